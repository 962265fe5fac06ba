//! A node of a logical plan that stands for one input, and is already a physical plan.

use std::{cmp::Ordering, fmt, hash::Hash, sync::Arc, sync::atomic::Ordering::Relaxed};

use arrow::datatypes::{Field, Schema};
use datafusion::{
    common::DFSchemaRef,
    error::Result,
    logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore},
    physical_plan::ExecutionPlan,
};
use gleaner_operators::{InputExec, Source};
use gleaner_protocol::InputId;

use super::{
    Planner, Spooled,
    estimate::Estimate,
    input::{Data, Input},
};

#[derive(Clone)]
pub(super) struct Leaf {
    pub(super) input: Input,
    pub(super) plan: Arc<dyn ExecutionPlan>,
    pub(super) schema: DFSchemaRef,
    pub(super) estimate: Estimate,
    /// The shipped aggregates whose states its plan merges.
    pub(super) merged: Vec<Expr>,
}

impl Leaf {
    pub(super) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    pub(super) fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }
}

impl Planner<'_> {
    pub(super) fn next_input(&self) -> InputId {
        InputId(self.inputs.fetch_add(1, Relaxed))
    }

    /// Reads a finished stage, whose first columns go by the names in `schema`.
    pub(super) fn spool_leaf(&self, spooled: Arc<Spooled>, schema: DFSchemaRef, mut estimate: Estimate) -> Leaf {
        let id = self.next_input();
        let mut fields: Vec<Field> = spooled.schema.fields().iter().map(|field| Field::clone(field)).collect();
        fields.iter_mut().zip(schema.fields()).for_each(|(field, named)| field.set_name(named.name()));
        (estimate.rows, estimate.measures) = (spooled.rows() as f64, Some(self.measures.clone()));
        estimate.columns.iter_mut().for_each(|column| column.clustered = false);
        let plan = Arc::new(InputExec::new(id, Source::Spool, Arc::new(Schema::new(fields))));
        Leaf {
            input: Input { id, data: Data::Spool(spooled), key_filters: Vec::new() },
            plan,
            schema,
            estimate,
            merged: Vec::new(),
        }
    }
}

impl UserDefinedLogicalNodeCore for Leaf {
    fn name(&self) -> &str {
        "Input"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

impl fmt::Debug for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input {}: {}", self.input.id, self.input.name())
    }
}

impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        self.input.id == other.input.id
    }
}

impl Eq for Leaf {}

impl PartialOrd for Leaf {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.input.id.partial_cmp(&other.input.id)
    }
}

impl Hash for Leaf {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.input.id.hash(state);
    }
}
