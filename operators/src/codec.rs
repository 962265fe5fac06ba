//! Ships a stage's plan as protobuf, with Gleaner's own leaf as an extension.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::{
    common::{internal_datafusion_err, internal_err},
    error::Result,
    execution::TaskContext,
    logical_expr::{AggregateUDF, ScalarUDF},
    physical_plan::ExecutionPlan,
};
use datafusion_proto::{
    physical_plan::{
        AsExecutionPlan, PhysicalExtensionCodec, PhysicalProtoConverterExtension, from_proto::parse_physical_expr,
    },
    protobuf,
};
use gleaner_protocol::InputId;
use prost::Message;

use crate::{
    InputExec, Source, Worker, external,
    function::{Shipped, shipped_aggregate, shipped_scalar},
    scan::Scan,
    shared,
};

#[derive(Message)]
struct InputNode {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, required, tag = "2")]
    schema: protobuf::Schema,
    #[prost(message, optional, tag = "3")]
    scan: Option<ScanNode>,
    /// As JSON.
    #[prost(string, optional, tag = "4")]
    selection: Option<String>,
}

#[derive(Message)]
struct ScanNode {
    #[prost(message, required, tag = "1")]
    columns: protobuf::Schema,
    #[prost(message, repeated, tag = "2")]
    predicates: Vec<protobuf::PhysicalExprNode>,
    /// As JSON.
    #[prost(string, tag = "3")]
    encoding: String,
    #[prost(string, optional, tag = "4")]
    export: Option<String>,
}

/// Fails for a plan that an agent could not decode, which the coordinator must then run itself.
pub fn encode_plan(plan: Arc<dyn ExecutionPlan>, worker: &Worker) -> Result<Vec<u8>> {
    let bytes = protobuf::PhysicalPlanNode::try_from_physical_plan(plan, &Codec)?.encode_to_vec();
    instantiate(&parse(&bytes)?, &worker.task)?;
    Ok(bytes)
}

pub(crate) fn parse(bytes: &[u8]) -> Result<protobuf::PhysicalPlanNode> {
    Message::decode(bytes).map_err(external)
}

/// A plan that shares no state with any other made from the same node.
pub(crate) fn instantiate(node: &protobuf::PhysicalPlanNode, task: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
    node.try_into_physical_plan(task, &Codec)
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let node = InputNode::decode(bytes).map_err(external)?;
        let source = match (node.scan, node.selection) {
            (None, None) => Source::Spool,
            (None, Some(json)) => Source::Database(Arc::new(serde_json::from_str(&json).map_err(external)?)),
            (Some(scan), _) => {
                let columns = decode_schema(&scan.columns)?;
                let predicates = scan.predicates.iter().map(|expr| parse_physical_expr(expr, task, &columns, self));
                let predicates = predicates.collect::<Result<_>>()?;
                let encoding = serde_json::from_str(&scan.encoding).map_err(external)?;
                Source::Files(Arc::new(Scan { columns, predicates, encoding, export: scan.export }))
            }
        };
        Ok(Arc::new(InputExec::new(InputId(node.id), source, decode_schema(&node.schema)?)))
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(input) = plan.downcast_ref::<InputExec>() else { return internal_err!("cannot ship {}", plan.name()) };
        let selection = match &input.source {
            Source::Database(selection) => Some(serde_json::to_string(&**selection).map_err(external)?),
            _ => None,
        };
        let scan = match &input.source {
            Source::Spool | Source::Database(_) => None,
            Source::Files(scan) => {
                let predicates = scan.predicates.iter().map(|expr| converter.physical_expr_to_proto(expr, self));
                Some(ScanNode {
                    columns: encode_schema(&scan.columns)?,
                    predicates: predicates.collect::<Result<_>>()?,
                    encoding: serde_json::to_string(&scan.encoding).map_err(external)?,
                    export: scan.export.clone(),
                })
            }
        };
        InputNode { id: input.id.0, schema: encode_schema(&input.schema())?, scan, selection }
            .encode(bytes)
            .map_err(external)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(if name == shared::NAME { shared::decode_scalar(bytes)? } else { Shipped::decode(bytes)?.into() }))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        shared::encode_scalar(function, bytes)?;
        Shipped::encode(shipped_scalar(function), bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        Ok(Arc::new(if name == shared::NAME {
            shared::decode_aggregate(bytes)?
        } else {
            Shipped::decode(bytes)?.into()
        }))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        shared::encode_aggregate(function, bytes)?;
        Shipped::encode(shipped_aggregate(function), bytes)
    }
}

fn encode_schema(schema: &Schema) -> Result<protobuf::Schema> {
    schema.try_into().map_err(|error| internal_datafusion_err!("{error}"))
}

fn decode_schema(schema: &protobuf::Schema) -> Result<SchemaRef> {
    Schema::try_from(schema).map(Arc::new).map_err(|error| internal_datafusion_err!("{error}"))
}
