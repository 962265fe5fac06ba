//! Joins with no equality. A kernel finds candidates, and the join's own filter decides on them.

mod build;
mod choose;
mod filter;
mod gather;
mod nearest;
mod probe;
mod translate;

use std::sync::Arc;

use datafusion::{
    common::{JoinSide, JoinType},
    error::{DataFusionError, Result},
    physical_plan::{
        execution_plan::{replace_children_if_necessary, reset_plan_states},
        joins::NestedLoopJoinExec,
    },
};
use futures::{FutureExt, StreamExt, TryFutureExt, channel::mpsc, future, stream};
use gleaner_kernels::{Join, Kernel, Side, Similarity, Wanted};

use self::{
    build::Build,
    choose::{Choice, Method},
    gather::Layout,
    probe::Prober,
};
use super::{Batches, Plan, Setting, StreamExec};
use crate::coalesce::coalesce;
pub(crate) use build::Kept;
pub use choose::{PairWork, pair_work};
pub(super) use filter::on_gpu;
pub use nearest::{among_nearest, nearest_marker};

type Expr = Arc<dyn datafusion::physical_expr::PhysicalExpr>;

/// Below this DataFusion's loop is the faster, since it runs along the probe rows.
const FEWEST_THETA_ROWS: usize = 48;

pub(super) fn stand_in(node: &Plan, setting: &Setting) -> Result<Option<Batches>> {
    let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() else { return Ok(None) };
    let Some(filter) = join.filter() else { return Ok(None) };
    let side = |column: usize| match filter.column_indices()[column].side {
        JoinSide::Left => Side::Build,
        _ => Side::Probe,
    };
    let Some(Choice { method, inputs, test }) = Choice::of(filter.expression(), filter.schema(), &side) else {
        return Ok(None);
    };
    let run = Run { node, join, setting, layout: Arc::new(Layout::new(join, filter, inputs, test)) };
    Ok(match method {
        Method::Theta(theta) => Some(run.start(theta, FEWEST_THETA_ROWS, Prober::join)?),
        Method::Similar { owner: Side::Build, .. } => None,
        Method::Similar { metric, low, wanted, .. } => {
            let kernel = Similarity::new(metric, low, wanted, &setting.worker.gpus);
            Some(match wanted {
                Wanted::Threshold(_) => run.start(kernel, 0, Prober::join)?,
                Wanted::Best { count, .. } => run.start(kernel, 0, move |prober| prober.nearest(count))?,
            })
        }
    })
}

struct Run<'a> {
    node: &'a Plan,
    join: &'a NestedLoopJoinExec,
    setting: &'a Setting<'a>,
    layout: Arc<Layout>,
}

impl Run<'_> {
    fn start<K: Kernel, Probing: Future<Output = Result<()>> + Send + 'static>(
        self,
        kernel: K,
        fewest_rows: usize,
        probe: impl FnOnce(Prober<K>) -> Probing + Send + 'static,
    ) -> Result<Batches> {
        let Self { node, join, setting, layout } = self;
        let is_shared = !(setting.follows_rows)(join.left()) && (setting.follows_rows)(join.right());
        let read = || Build::read(Join::new(kernel, &setting.worker.gpus), join.left(), layout.clone(), setting.worker);
        let building = if is_shared { setting.kept.get_or(node, read)? } else { read()? };
        // DataFusion's loop spills, but on vectors it is so slow that a narrower column is the better cure.
        let may_narrow = is_shared && fewest_rows == 0 && *join.join_type() == JoinType::Inner;
        let (node, left, right) = (node.clone(), join.left().clone(), setting.speed_up(join.right().clone())?);
        let task = setting.worker.task.clone();
        let batches = async move {
            let left = match Build::<K>::wait(building).await {
                Ok(build) if build.rows() >= fewest_rows => {
                    let (output, batches) = mpsc::channel(0);
                    let probing = probe(Prober { build, layout, input: right.execute(0, task)?.boxed(), output });
                    let failure = probing.into_stream().filter_map(|ended| future::ready(ended.err().map(Err)));
                    return Ok(coalesce(stream::select(batches.map(Ok), failure).boxed(), node.schema()));
                }
                Ok(build) => StreamExec::like(&left, stream::iter(build.batches()).map(Ok).boxed()),
                Err(error) if !may_narrow && matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                    reset_plan_states(left)?
                }
                Err(error) => return Err(error),
            };
            Ok(replace_children_if_necessary(node, vec![left, right])?.execute(0, task)?.boxed())
        };
        Ok(batches.try_flatten_stream().boxed())
    }
}
