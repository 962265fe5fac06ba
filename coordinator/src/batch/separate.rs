//! Gives each query its own rows of a shared result. They wait in the spool, so that a slow reader
//! holds up no other.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchOptions, UInt32Array},
    compute::{concat_batches, take_arrays},
    datatypes::{Field, Schema},
};
use bytes::Bytes;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use gleaner_operators::{
    external,
    shared::{QuerySet, rows_by_query},
};
use gleaner_protocol::Piece;
use gleaner_shared_fs::spool::{self, Object, Spool, Stored};

use super::{mark::Wanted, template::Instance};
use crate::planner::Spooled;

/// Small pieces are dealt together, since each query's part of them has a fixed cost.
const ROWS_AT_ONCE: usize = 64 << 10;
const BYTES_AT_ONCE: usize = 8 << 20;

/// One query's result: at least one piece.
#[derive(Clone)]
pub struct Rows {
    pieces: Vec<Stored>,
    object: Arc<Object>,
}

impl Rows {
    pub fn read(self) -> BoxStream<'static, gleaner_shared_fs::Result<Bytes>> {
        let Self { pieces, object } = self;
        spool::read(pieces).inspect(move |_| _ = &object).boxed()
    }
}

impl Wanted {
    /// Those of a query's `rows` that it wants, if it has had so many `before`.
    pub(super) fn among<'a>(&self, rows: &'a [u32], before: usize) -> &'a [u32] {
        let end = self.end.map_or(rows.len(), |end| end.saturating_sub(before).min(rows.len()));
        &rows[self.skip.saturating_sub(before).min(end)..end]
    }
}

pub(super) async fn separate(
    shared: &Spooled,
    wanted: Wanted,
    members: &QuerySet,
    instances: &[&Instance],
    spool: &Arc<Spool>,
) -> Result<Vec<(usize, Rows)>> {
    let (mut writer, mut pieces) = (spool.writer(), shared.read());
    let (mut seen, mut has_piece) = (vec![0; instances.len()], vec![false; instances.len()]);
    let (mut held, mut rows, mut bytes, mut is_last) = (Vec::new(), 0, 0, false);
    while !is_last {
        match pieces.try_next().await?.map(spool::decode).transpose()? {
            Some(batch) => {
                (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
                held.push(batch);
            }
            None => is_last = true,
        }
        if rows < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE && !is_last {
            continue;
        }
        let all = concat_batches(&shared.schema, &std::mem::take(&mut held))?;
        let (columns, sets) = all.columns().split_at(all.num_columns() - 1);
        let by_query = rows_by_query(&sets[0], members)?;
        for query in members.iter() {
            let own = wanted.among(&by_query[query], seen[query]);
            seen[query] += by_query[query].len();
            if own.is_empty() && (has_piece[query] || !is_last) {
                continue;
            }
            let fields = shared.schema.fields().iter().zip(&*instances[query].names);
            let schema =
                Schema::new(fields.map(|(field, name)| Field::clone(field).with_name(name)).collect::<Vec<_>>());
            let taken = take_arrays(columns, &UInt32Array::from(own.to_vec()), None)?;
            let count = RecordBatchOptions::new().with_row_count(Some(own.len()));
            let data = spool::encode(&RecordBatch::try_new_with_options(Arc::new(schema), taken, &count)?)?;
            writer.write(Piece { bucket: query as u32, rows: own.len() as u64, data }).await.map_err(external)?;
            has_piece[query] = true;
        }
        (rows, bytes) = (0, 0);
        tokio::task::yield_now().await;
    }
    let (object, mut own) = (Arc::new(writer.close().await.map_err(external)?), vec![Vec::new(); instances.len()]);
    object.pieces().iter().for_each(|piece| own[piece.bucket as usize].push(piece.clone()));
    let rows = |query: usize| (query, Rows { pieces: std::mem::take(&mut own[query]), object: object.clone() });
    Ok(members.iter().map(rows).collect())
}
