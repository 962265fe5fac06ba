//! Runs one unit of a stage.
//!
//! Each attempt decodes the stage's plan afresh, so attempts share no state by accident. They
//! share one thing on purpose: the hash table of each join whose build side does not depend on
//! the unit's rows. Those are built once for each column and grafted into every unit's plan.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::Instant,
};

use bytes::Bytes;
use datafusion::{
    common::{
        JoinType, internal_datafusion_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::{DataFusionError, Result},
    physical_plan::{ExecutionPlan, collect, empty::EmptyExec, execute_stream, joins::HashJoinExec},
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{
    FutureExt, TryFutureExt, TryStreamExt,
    future::{BoxFuture, Shared, try_join_all},
};
use gleaner_protocol::{
    ByteCount, Exchange, InputCut, InputSpec, OutputSpec, PieceRange, Slice, StageSpec, UnitSpec, Upload, Usage,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    InputExec, Worker, codec, external, faster,
    function::spawn_shared,
    input::{Binding, Reads},
    meter::Meters,
    output::Output,
    scan::Overlaps,
};

type Plan = Arc<dyn ExecutionPlan>;
/// The shared joins of one column, with their hash tables built, in the order of the plan.
type Builds = Shared<BoxFuture<'static, std::result::Result<Vec<Plan>, Arc<DataFusionError>>>>;

enum Template {
    Shipped(Box<PhysicalPlanNode>),
    /// A plan that runs once, where it was made.
    Single(Plan),
}

/// A stage, with what its units share on this machine.
pub struct PreparedStage {
    template: Template,
    inputs: Vec<InputSpec>,
    output: OutputSpec,
    pub metered: bool,
    columns: Mutex<Columns>,
    overlaps: Arc<Overlaps>,
}

/// Only the latest column is kept for later units; earlier ones last while units use them.
#[derive(Default)]
struct Columns {
    latest: Option<Arc<Column>>,
    known: HashMap<Range<u32>, Weak<Column>>,
}

#[derive(Default)]
struct Column {
    builds: Mutex<Option<Builds>>,
    kept: faster::Kept,
    pieces: Mutex<HashMap<PieceRange, Arc<OnceCell<Vec<Bytes>>>>>,
}

impl PreparedStage {
    pub fn shipped(spec: StageSpec) -> Result<Self> {
        let template = Template::Shipped(Box::new(codec::parse(&spec.plan)?));
        Ok(Self {
            template,
            inputs: spec.inputs,
            output: spec.output,
            metered: spec.metered,
            columns: Mutex::default(),
            overlaps: Arc::default(),
        })
    }

    /// A stage that will be run as one unit, once.
    pub fn single(plan: Plan, inputs: Vec<InputSpec>, output: OutputSpec) -> Self {
        Self {
            template: Template::Single(plan),
            inputs,
            output,
            metered: false,
            columns: Mutex::default(),
            overlaps: Arc::default(),
        }
    }

    /// All that a unit reads.
    pub(crate) fn slices<'a>(&'a self, unit: &'a UnitSpec) -> impl Iterator<Item = &'a Slice> {
        self.inputs.iter().zip(&unit.slices).filter_map(|(input, cut)| match &input.cut {
            InputCut::Whole(slice) => Some(slice),
            InputCut::Rows | InputCut::Columns => cut.as_ref(),
        })
    }

    fn column(&self, range: &Range<u32>) -> Arc<Column> {
        let mut columns = self.columns.lock();
        let column = columns.known.get(range).and_then(Weak::upgrade).unwrap_or_default();
        columns.known.insert(range.clone(), Arc::downgrade(&column));
        columns.latest.insert(column).clone()
    }

    fn follows_rows(&self, plan: &Plan) -> bool {
        match plan.downcast_ref::<InputExec>() {
            Some(leaf) => self.inputs.iter().any(|input| input.id == leaf.id && input.cut == InputCut::Rows),
            None => plan.children().into_iter().any(|child| self.follows_rows(child)),
        }
    }

    /// A join can be shared only if it emits while probing: others keep marks in their build.
    fn as_shared<'a>(&self, plan: &'a Plan) -> Option<&'a HashJoinExec> {
        use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
        plan.downcast_ref::<HashJoinExec>().filter(|join| {
            matches!(join.join_type(), Inner | Right | RightSemi | RightAnti | RightMark)
                && !join.null_aware
                && !self.follows_rows(join.left())
                && self.follows_rows(join.right())
        })
    }

    fn bind(&self, plan: Plan, unit: &UnitSpec, reads: &Arc<Reads>, column: Option<&Column>) -> Result<Plan> {
        let bound = plan.transform_up(|node| {
            let Some(leaf) = node.downcast_ref::<InputExec>() else { return Ok(Transformed::no(node)) };
            let missing = || internal_datafusion_err!("the unit has no slice for {leaf:?}");
            let (input, cut) =
                self.inputs.iter().zip(&unit.slices).find(|(i, _)| i.id == leaf.id).ok_or_else(missing)?;
            let slice = match &input.cut {
                InputCut::Whole(slice) => slice.clone(),
                InputCut::Rows | InputCut::Columns => cut.clone().ok_or_else(missing)?,
            };
            let kept = match (&slice, column) {
                (Slice::Spool(range, _), Some(column)) if input.cut != InputCut::Rows => {
                    Some(column.pieces.lock().entry(range.clone()).or_default().clone())
                }
                _ => None,
            };
            let binding = Binding { slice, key_filters: input.key_filters.clone(), reads: reads.clone(), kept };
            Ok(Transformed::yes(Arc::new(leaf.bind(binding)) as Plan))
        });
        Ok(bound?.data)
    }

    /// Starts building the shared hash tables, each on a task of its own, by probing with nothing.
    fn build(&self, plan: &Plan, worker: &Worker) -> Result<Builds> {
        let mut tasks = Vec::new();
        plan.apply(|node| {
            if let Some(join) = self.as_shared(node) {
                let join = with_probe(join, Arc::new(EmptyExec::new(join.right().schema())))?;
                let built = collect(join.clone(), worker.task.clone()).map_ok(|_| join);
                tasks.push(spawn_shared(built));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(try_join_all(tasks).map_err(Arc::new).boxed().shared())
    }

    fn graft(&self, plan: Plan, built: Vec<Plan>) -> Result<Plan> {
        let mut built = built.into_iter();
        let grafted = plan.transform_down(|node| {
            let Some(fresh) = self.as_shared(&node) else { return Ok(Transformed::no(node)) };
            let template = built.next();
            let template = template.as_ref().and_then(|join| join.downcast_ref());
            let template = template.ok_or_else(|| internal_datafusion_err!("a shared join was not built"))?;
            with_probe(template, fresh.right().clone()).map(Transformed::yes)
        });
        Ok(grafted?.data)
    }
}

/// The same join, hash table and all, with another probe side.
fn with_probe(join: &HashJoinExec, probe: Plan) -> Result<Plan> {
    join.builder().with_new_children(vec![join.left().clone(), probe])?.build_exec()
}

/// Runs `unit` and puts its output into `upload`, which the caller then finishes.
pub async fn run_unit(
    worker: &Worker,
    stage: &PreparedStage,
    unit: &UnitSpec,
    exchange: Arc<dyn Exchange>,
    upload: &mut dyn Upload,
) -> Result<Usage> {
    let began = Instant::now();
    let mut usage = Usage::default();
    let reads = Arc::new(Reads {
        storage: worker.storage.clone(),
        exports: worker.exports.clone(),
        exchange,
        overlaps: stage.overlaps.clone(),
        file_bytes: Arc::default(),
        fetched_bytes: Arc::default(),
    });
    let meters = Meters::default();
    let bind = |plan, column| {
        let bound = stage.bind(plan, unit, &reads, column)?;
        if stage.metered { meters.attach(bound) } else { Ok(bound) }
    };
    let column = stage.column(&unit.unit.columns);
    let plan = match &stage.template {
        Template::Single(plan) => bind(plan.clone(), None)?,
        Template::Shipped(node) => {
            let builds = match &mut *column.builds.lock() {
                Some(builds) => builds.clone(),
                none => {
                    let template = bind(codec::instantiate(node, &worker.task)?, None)?;
                    none.insert(stage.build(&template, worker)?).clone()
                }
            };
            let built = builds.await.inspect_err(|_| *column.builds.lock() = None).map_err(DataFusionError::Shared)?;
            usage.build = began.elapsed();
            stage.graft(bind(codec::instantiate(node, &worker.task)?, Some(&column))?, built)?
        }
    };

    let plan = faster::speed_up(plan, worker, &column.kept, &|plan| stage.follows_rows(plan))?;
    let waiting = Instant::now();
    column.kept.built().await;
    usage.build += waiting.elapsed();
    let mut batches = execute_stream(plan, worker.task.clone())?;
    let mut output = Output::new(&stage.output);
    while let Some(batch) = batches.try_next().await? {
        for piece in output.push(batch)? {
            upload.put(piece).await.map_err(external)?;
        }
    }
    drop(batches);
    for piece in output.flush()? {
        upload.put(piece).await.map_err(external)?;
    }
    usage.meters = meters.read(output.volume);
    usage.wall = began.elapsed();
    usage.file_bytes = ByteCount(reads.file_bytes.load(Relaxed));
    usage.fetched_bytes = ByteCount(reads.fetched_bytes.load(Relaxed));
    Ok(usage)
}
