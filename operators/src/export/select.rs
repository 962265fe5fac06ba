//! Reads rows from an exported database.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use arrow::{
    array::{BooleanArray, RecordBatch, RecordBatchOptions},
    compute::filter_record_batch,
    datatypes::SchemaRef,
};
use datafusion::{common::exec_datafusion_err, error::Result};
use futures::{StreamExt, stream::BoxStream};
use gleaner_protocol::{Failure, KeyFilter, QueryId};
use gleaner_sources::Select;
use serde::{Deserialize, Serialize};

use crate::{external, input::Reads, key_set, volume::volume};

/// What one leaf asks of a database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub export: String,
    /// Whose snapshot it reads.
    pub query: QueryId,
    pub select: Select,
}

impl Selection {
    pub(crate) fn read(
        &self,
        key_filters: Vec<KeyFilter>,
        reads: Arc<Reads>,
        output: SchemaRef,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let snapshot = reads.exports.snapshots.lock().get(&(self.export.clone(), self.query)).cloned().flatten();
        let snapshot = snapshot.ok_or_else(|| {
            exec_datafusion_err!("the agent of {} left and so lost this query's snapshot; run it again", self.export)
        })?;
        let export = self.export.clone();
        let batches = snapshot.select(&self.select).map(move |batch| {
            let mut batch = batch.map_err(|error| external(Failure::Query(format!("export {export}: {error}"))))?;
            reads.file_bytes.fetch_add(volume(&batch) as u64, Relaxed);
            for filter in &key_filters {
                let kept = key_set::test(&filter.keys, batch.column(filter.column as usize))?;
                batch = filter_record_batch(&batch, &BooleanArray::new(kept, None))?;
            }
            let (_, columns, rows) = batch.into_parts();
            let rows = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(output.clone(), columns, &rows)?)
        });
        Ok(batches.boxed())
    }
}
