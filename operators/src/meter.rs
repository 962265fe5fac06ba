//! Counts the bytes that leave each operator of a plan, for `EXPLAIN ANALYZE`.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::PhysicalExpr,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, aggregates::AggregateExec, filter::FilterExec,
        joins::HashJoinExec, projection::ProjectionExec, stream::RecordBatchStreamAdapter,
    },
};
use futures::TryStreamExt;
use gleaner_protocol::ByteCount;
use parking_lot::Mutex;

use crate::{InputExec, volume::volume};

type Plan = Arc<dyn ExecutionPlan>;

/// Whether a node gets a meter. One above or between the operators that `faster` stands in for
/// would hide them from it, and so change what is measured.
pub fn is_metered(node: &Plan) -> bool {
    let plain = node.is::<InputExec>()
        || node.is::<FilterExec>()
        || node.is::<ProjectionExec>()
        || node.is::<AggregateExec>()
        || node.is::<HashJoinExec>();
    node.is::<MeterExec>() || plain && node.children().into_iter().all(is_metered)
}

/// One count for each node of a plan, children first.
#[derive(Default)]
pub(crate) struct Meters(Mutex<Vec<Arc<AtomicU64>>>);

impl Meters {
    pub(crate) fn attach(&self, plan: Plan) -> Result<Plan> {
        let (mut counts, mut position) = (self.0.lock(), 0);
        let metered = plan.transform_up(|input| {
            position += 1;
            if counts.len() < position {
                counts.push(Arc::default());
            }
            Ok(match is_metered(&input) {
                true => Transformed::yes(Arc::new(MeterExec { input, bytes: counts[position - 1].clone() }) as Plan),
                false => Transformed::no(input),
            })
        });
        Ok(metered?.data)
    }

    /// The last node is the root, whose `output` is known whether or not it has a meter.
    pub(crate) fn read(&self, output: ByteCount) -> Vec<ByteCount> {
        let mut counts: Vec<_> = self.0.lock().iter().map(|count| ByteCount(count.load(Relaxed))).collect();
        if let Some(root) = counts.last_mut() {
            *root = output;
        }
        counts
    }
}

#[derive(Debug)]
struct MeterExec {
    input: Plan,
    bytes: Arc<AtomicU64>,
}

impl DisplayAs for MeterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for MeterExec {
    fn name(&self) -> &str {
        "MeterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), bytes: self.bytes.clone() }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (batches, bytes) = (self.input.execute(partition, task)?, self.bytes.clone());
        let counted = batches.inspect_ok(move |batch| _ = bytes.fetch_add(volume(batch) as u64, Relaxed));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted)))
    }
}
