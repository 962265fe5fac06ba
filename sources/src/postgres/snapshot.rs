//! One connection holds a snapshot, and each select imports it on a connection of its own.

use std::{pin::pin, sync::Arc};

use arrow::array::RecordBatch;
use bytes::BytesMut;
use futures::TryStreamExt;
use tokio_postgres::{
    Client,
    types::{Format, IsNull, ToSql, Type, to_sql_checked},
};

use super::{
    Server,
    decode::{Fault, Raw, decode},
};
use crate::{
    Literal, Select,
    batch::{Batcher, Value},
    error::{Error, Result},
    outlet::{Outlet, Results, apart},
    sql::{Literals, Statement},
};

/// Tables that this transaction has locked, and whose files are not those that its snapshot shows.
/// Truncating, rewriting or replacing a table empties it even for an earlier snapshot.
const REWRITTEN: &str = "
    SELECT l.relation::regclass::text
    FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation'
        AND pg_index_has_property(l.relation, 'clusterable') IS NULL
        AND (c.oid IS NULL OR c.relfilenode NOT IN (0, pg_relation_filenode(l.relation)))";

pub(crate) struct Snapshot {
    server: Arc<Server>,
    id: String,
    /// The transaction lasts until this is dropped.
    _holder: Results<String>,
}

impl Snapshot {
    pub(crate) async fn take(server: Arc<Server>) -> Result<Self> {
        let holding = server.clone();
        let mut holder = apart(async move |outlet| {
            let hold = async |client: &Client| {
                client.batch_execute("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
                outlet.send(client.query_one("SELECT pg_export_snapshot()", &[]).await?.try_get(0)?).await?;
                outlet.abandoned().await;
                Ok(())
            };
            holding.session(outlet, hold).await
        })?;
        Ok(Self { server, id: holder.first().await?, _holder: holder })
    }

    pub(crate) fn select(&self, select: Select) -> Result<Results<RecordBatch>> {
        let (server, id) = (self.server.clone(), self.id.replace('\'', "''"));
        apart(async move |outlet| {
            let work = async |client: &Client| {
                // Planning locks the table with its partitions, or the tables beneath a view.
                let start = format!("SET TRANSACTION SNAPSHOT '{id}'; SELECT FROM {} LIMIT 0", select.table.relation());
                client.batch_execute(&start).await?;
                match client.query_typed(REWRITTEN, &[]).await?.first() {
                    Some(row) => Err(Error::Changed(row.try_get(0)?)),
                    None => read(client, &select, outlet).await,
                }
            };
            server.session(outlet, work).await
        })
    }
}

async fn read(client: &Client, select: &Select, outlet: &Outlet<RecordBatch>) -> Result<()> {
    let Statement { text, parameters } = Statement::of(select, Literals::Bound);
    let mut rows = pin!(client.query_raw(&text, parameters).await?);
    let (outputs, mut batcher) = (select.outputs(), Batcher::new(select));
    while let Some(row) = rows.try_next().await? {
        let value = |index: usize| {
            let output = &outputs[index];
            let Some(Raw(raw)) = row.try_get(index)? else { return Ok(Value::Null) };
            decode(&output.kind, row.columns()[index].type_(), raw).map_err(|fault| match fault {
                Fault::Misfit(value) => select.misfit(&output.name, &output.kind, &value),
                Fault::OtherType => Error::Changed(select.table.name.clone()),
            })
        };
        if let Some(batch) = batcher.push(value)? {
            outlet.send(batch).await?;
        }
    }
    match batcher.take()? {
        Some(batch) => outlet.send(batch).await,
        None => Ok(()),
    }
}

/// A parameter goes as text, and the statement gives its type.
impl ToSql for Literal {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(self.text().as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
