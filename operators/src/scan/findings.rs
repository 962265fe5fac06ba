//! A survey as a scan, so that it can be a stage: each stretch gives one row, of what it holds.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{BinaryArray, RecordBatch},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::error::Result;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::FileSplits;
use gleaner_shared_fs::read_ahead;

use super::form::Forms;
use crate::{external, input::Reads, survey::Errand};

/// Each value is a [`Found`](crate::survey::Found), as JSON.
pub static SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("found", DataType::Binary, false)])));

pub(super) fn read(
    files: Vec<FileSplits>,
    far: bool,
    reads: Arc<Reads>,
    output: SchemaRef,
) -> BoxStream<'static, Result<RecordBatch>> {
    let mut forms = Forms::default();
    let errands = stream::iter(files).map(move |FileSplits { file, places, form, .. }| -> Result<_> {
        let form = forms.decode(&form)?;
        Ok(stream::iter(places).map(move |place| -> Result<_> {
            Ok(Errand {
                file: file.clone(),
                form: form.clone(),
                stretch: serde_json::from_str(&place).map_err(external)?,
            })
        }))
    });
    let loads = errands.try_flatten().map_ok(move |errand| {
        let reads = reads.clone();
        (errand.bytes(), async move {
            let source = errand.fetch(&reads.storage, Some(reads.clone()), reads.file_bytes.clone()).await;
            Ok((errand, source))
        })
    });
    let found = read_ahead(far, loads).and_then(move |(errand, source)| {
        let output = output.clone();
        async move {
            let json = serde_json::to_vec(&errand.run(source).await?).map_err(external)?;
            Ok(RecordBatch::try_new(output, vec![Arc::new(BinaryArray::from_iter_values([json]))])?)
        }
    });
    found.boxed()
}
