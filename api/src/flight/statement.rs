//! A statement and its parameters. A prepared one's handle is just this, so the coordinator keeps nothing.

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::{Schema, UInt64Type},
    ipc::root_as_message,
};
use arrow_flight::{FlightData, decode::FlightRecordBatchStream, sql::ActionCreatePreparedStatementResult};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use gleaner_coordinator::server::{Client, Job, Parameters};
use prost::Message;

use super::{
    Result,
    encode::schema_bytes,
    status::{invalid, refused, stopped},
};
use crate::rows::{Rows, plain_schema};

/// With the SQL, they must fit in a message.
const MOST_PARAMETER_BYTES: usize = 2 << 20;
/// Each is a query of its own, and an `INSERT` makes a file.
const MOST_ROWS: usize = 1000;

#[derive(Message)]
pub(super) struct Statement {
    #[prost(string, tag = "1")]
    sql: String,
    /// As the client sent them.
    #[prost(message, repeated, tag = "2")]
    parameters: Vec<FlightData>,
}

impl Statement {
    pub(super) fn new(sql: String) -> Self {
        Self { sql, parameters: Vec::new() }
    }

    pub(super) fn of_handle(handle: Bytes) -> Result<Self> {
        Self::decode(handle).map_err(|_| invalid("this is not the handle of a prepared statement"))
    }

    pub(super) fn handle(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    pub(super) async fn prepare(self, client: &Client) -> Result<ActionCreatePreparedStatementResult> {
        let description = client.describe(self.sql.clone()).await.map_err(refused)?;
        let columns = description.columns.map(|columns| schema_bytes(&plain_schema(&columns)));
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle: self.handle(),
            dataset_schema: columns.transpose()?.unwrap_or_default(),
            parameter_schema: schema_bytes(&plain_schema(&description.parameters))?,
        })
    }

    pub(super) async fn schema(self, client: &Client) -> Result<Schema> {
        let columns = client.describe(self.sql).await.map_err(refused)?.columns;
        columns
            .map(|columns| plain_schema(&columns))
            .ok_or_else(|| invalid("its columns depend on its parameters; cast those"))
    }

    pub(super) async fn bind(mut self, sent: impl Stream<Item = Result<FlightData>>) -> Result<Self> {
        let (mut sent, mut bytes) = (std::pin::pin!(sent), 0);
        self.parameters.clear();
        while let Some(message) = sent.try_next().await? {
            let message = FlightData { flight_descriptor: None, ..message };
            bytes += message.encoded_len();
            if bytes > MOST_PARAMETER_BYTES {
                return Err(invalid(format!(
                    "a statement may have at most {} MiB of parameters",
                    MOST_PARAMETER_BYTES >> 20
                )));
            }
            self.parameters.extend((!message.data_header.is_empty()).then_some(message));
        }
        Ok(self)
    }

    /// `None` if nothing is bound, which is not the same as no rows.
    async fn rows_of_parameters(&self) -> Result<Option<Vec<Parameters>>> {
        if self.parameters.iter().any(is_compressed) {
            return Err(invalid("parameters must not be compressed"));
        }
        let mut batches = FlightRecordBatchStream::new_from_flight_data(stream::iter(self.parameters.clone()).map(Ok));
        let mut rows = Vec::new();
        while let Some(batch) =
            batches.try_next().await.map_err(|cause| invalid(format!("cannot read the parameters: {cause}")))?
        {
            if rows.len().saturating_add(batch.num_rows()) > MOST_ROWS {
                return Err(invalid(format!(
                    "a statement takes at most {MOST_ROWS} rows of parameters; send more with `gleaner put`"
                )));
            }
            for row in 0..batch.num_rows() {
                rows.push(Parameters::of_row(&batch, row).map_err(invalid)?);
            }
        }
        Ok(batches.schema().is_some_and(|schema| !schema.fields().is_empty()).then_some(rows))
    }

    async fn run(&self, client: &Client, parameters: Parameters) -> Result<Rows> {
        let job = Job { parameters, ..Job::new(vec![self.sql.clone()], None) };
        Rows::of(client.run(job, None).await.map_err(refused)?).await.map_err(stopped)
    }

    pub(super) async fn query(&self, client: &Client) -> Result<Rows> {
        match self.rows_of_parameters().await?.as_deref() {
            None => self.run(client, Parameters::default()).await,
            Some([parameters]) => self.run(client, parameters.clone()).await,
            Some(rows) => Err(invalid(format!("a query takes one row of parameters, not {}", rows.len()))),
        }
    }

    /// Runs once for each row of parameters, and gives the count of rows written, or -1 if that is not known.
    pub(super) async fn update(&self, client: &Client) -> Result<i64> {
        let mut total = Some(0);
        for parameters in self.rows_of_parameters().await?.unwrap_or_else(|| vec![Parameters::default()]) {
            let mut counts = self.run(client, parameters).await?.map(|batch| Ok(written(&batch)));
            while let Some(count) = counts.try_next().await.map_err(stopped)? {
                total = total.zip(count).and_then(|(total, count)| i64::checked_add_unsigned(total, count));
            }
        }
        Ok(total.unwrap_or(-1))
    }
}

/// What it says of its own size would be believed.
fn is_compressed(message: &FlightData) -> bool {
    root_as_message(&message.data_header).is_ok_and(|header| {
        let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
        batch.is_some_and(|batch| batch.compression().is_some())
    })
}

fn written(batch: &RecordBatch) -> Option<u64> {
    let counts = batch.column_by_name("count")?.as_primitive_opt::<UInt64Type>()?;
    (batch.num_columns() == 1 && counts.len() == 1).then(|| counts.value(0))
}
