//! A stage, ready to run.

use std::{ops::Range, sync::Arc};

use datafusion::{common::tree_node::TreeNode, error::Result, logical_expr::LogicalPlan, physical_plan::ExecutionPlan};
use gleaner_functions::Definition;
use gleaner_protocol::{Ability, ByteCount, FileVersion, InputCut, InputSpec, OutputSpec, StageId, Unit, UnitSpec};
use gleaner_shared_fs::spool::{Allowance, Object};

use super::{
    PoolModel, Spooled,
    calls::{add_needs, functions_under},
    cost,
    estimate::Estimate,
    fragment::{Axis, Fragment, Reason},
    input::{Data, Input},
    pairs,
    space::Atoms,
};
use crate::{
    catalog::Table,
    scheduler::{Needs, Shape, WorkKind},
};

/// In small stages: the most that the coordinator does itself to save its link.
const MOST_LOCAL_WORK: f64 = 24.0;
/// In small stages: a longer atom would keep other queries waiting, and make a long tail.
const MOST_ATOM_WORK: f64 = 8.0;
/// Of an output that is not dealt, such as a result. It is read in order, which a file serves as well.
const MOST_IN_MEMORY: ByteCount = ByteCount(32 << 20);

pub struct Stage {
    pub plan: Arc<dyn ExecutionPlan>,
    pub output: OutputSpec,
    pub allowance: Option<Allowance>,
    /// Any this many rows will do, so the stage may stop once it has them.
    pub enough_rows: Option<u64>,
    pub shape: Shape,
    /// It is a merge, or too small to be worth a round trip: the coordinator runs it.
    pub is_local: bool,
    /// Its axes in words, or why it has none.
    pub axes: String,
    /// The shipped functions that it calls.
    pub functions: Vec<Definition>,
    /// The export at whose agent it runs.
    pub export: Option<String>,
    pub(super) logical: LogicalPlan,
    estimated_rows: f64,
    estimated_bytes: f64,
    pub(super) inputs: Vec<Input>,
    rows: Atoms,
    columns: Atoms,
}

impl Stage {
    pub(super) fn new(
        fragment: &Fragment,
        plan: Arc<dyn ExecutionPlan>,
        output: OutputSpec,
        enough_rows: Option<u64>,
        pool: &PoolModel,
    ) -> Result<Self> {
        let is_file = matches!(output, OutputSpec::File(_));
        let encoding = cost::work(if is_file { fragment.estimate.bytes() * cost::ENCODE_BYTE } else { 0.0 });
        let is_small = fragment.costs.total().work + encoding.work <= pool.small_work;
        let estimated_bytes = cost::spooled_bytes(&fragment.estimate);
        let mut fragment = fragment.clone();
        fragment.charge(cost::sum([encoding, cost::transfer(estimated_bytes)]));
        let (total, reads_files) =
            (fragment.costs.total(), fragment.inputs.iter().any(|input| matches!(input.data, Data::Files(_))));
        let functions = functions_under(&fragment.plan);
        let export = fragment.inputs.iter().find_map(Input::export).map(str::to_owned);
        let mut needs = Needs { abilities: Vec::from_iter(export.clone().map(Ability::Export)), ..Needs::default() };
        pairs::add_needs(&mut needs, &fragment.plan, total.work);
        add_needs(&mut needs, &functions);
        let is_anywhere = functions.is_empty() && export.is_none();
        let beats_moving = is_anywhere
            && !reads_files
            && total.work <= (pool.price(total) - total.work).min(MOST_LOCAL_WORK * pool.small_work);
        if is_small || beats_moving {
            fragment = fragment.into_whole(Reason::Small);
        }
        let wanted = pool.wanted_atoms();
        let streamed = fragment.costs.probe.work + fragment.costs.area.work;
        let rows =
            Atoms::new(&fragment.rows, &fragment.inputs, wanted)?.finer(streamed, MOST_ATOM_WORK * pool.small_work);
        let columns = Atoms::new(&Axis::Split(Vec::from_iter(fragment.columns)), &fragment.inputs, wanted)?;
        let joins = fragment.plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
        let axes = match (&fragment.rows, fragment.columns) {
            (Axis::Whole(Reason::Small), _) if is_small => "one unit: too small to spread".to_owned(),
            _ if beats_moving => "one unit: less work than moving its rows".to_owned(),
            (Axis::Whole(Reason::Small | Reason::Merge), _) => "one unit: a merge".to_owned(),
            (Axis::Whole(Reason::NoRule(why)), _) => format!("one unit: {why}"),
            (_, None) => rows.description.clone(),
            (_, Some(_)) => format!("{} x {}", rows.description, columns.description),
        };
        let costs = fragment.costs;
        let is_merge = fragment.rows == Axis::Whole(Reason::Merge) && !joins;
        Ok(Self {
            shape: Shape {
                rows: rows.shares.clone(),
                columns: columns.shares.clone(),
                kind: if joins { WorkKind::Join } else { WorkKind::Scan },
                setup: costs.setup,
                build: costs.build,
                probe: costs.probe,
                area: costs.area,
                needs,
            },
            is_local: is_anywhere && (is_small || beats_moving || is_merge && !reads_files),
            functions,
            export,
            logical: fragment.plan,
            estimated_rows: fragment.estimate.rows,
            inputs: fragment.inputs,
            plan,
            allowance: output.bucketing().is_none().then(|| Allowance::new(MOST_IN_MEMORY)),
            output,
            enough_rows,
            axes,
            estimated_bytes,
            rows,
            columns,
        })
    }

    /// Of doing all of it once.
    pub fn work(&self) -> f64 {
        let Shape { setup, build, probe, area, .. } = &self.shape;
        setup.work + build.work + probe.work + area.work
    }

    /// Of its output, as Arrow.
    pub fn estimated_volume(&self) -> f64 {
        Estimate::of(&self.logical).bytes()
    }

    /// The whole space as one unit.
    pub fn whole(&self) -> Unit {
        Unit { columns: 0..self.shape.columns.len() as u32, rows: 0..self.shape.rows.len() as u32 }
    }

    pub fn inputs(&self) -> Vec<InputSpec> {
        let spec = |input: &Input| {
            let cut = match (self.rows.slice(input.id, &(0..1)), self.columns.slice(input.id, &(0..1))) {
                (Some(_), _) => InputCut::Rows,
                (_, Some(_)) => InputCut::Columns,
                _ => InputCut::Whole(input.slice(0..input.part_count())),
            };
            InputSpec { id: input.id, cut, key_filters: input.key_filters.clone() }
        };
        self.inputs.iter().map(spec).collect()
    }

    pub fn unit(&self, unit: Unit) -> UnitSpec {
        let slice = |input: &Input| {
            self.rows.slice(input.id, &unit.rows).or_else(|| self.columns.slice(input.id, &unit.columns))
        };
        UnitSpec { slices: self.inputs.iter().map(slice).collect(), unit }
    }

    /// The unit's share of the space.
    pub fn share(&self, unit: &Unit) -> f64 {
        let along =
            |shares: &[f64], atoms: &Range<u32>| shares[atoms.start as usize..atoms.end as usize].iter().sum::<f64>();
        along(&self.shape.rows, &unit.rows) * along(&self.shape.columns, &unit.columns)
    }

    pub fn reads_database(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.data, Data::Database(_)))
    }

    pub fn tables(&self) -> Vec<String> {
        self.inputs.iter().filter(|input| !matches!(input.data, Data::Spool(_))).map(Input::name).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &FileVersion> {
        self.scans().flatten().flat_map(|(table, _)| &table.files).map(|file| &file.version)
    }

    /// For each of `inputs`, its table and the columns read, if the coordinator could relay it.
    pub fn scans(&self) -> impl Iterator<Item = Option<(&Table, &[usize])>> {
        self.inputs.iter().map(|input| match &input.data {
            Data::Files(files) if files.table.export.is_none() => Some((&*files.table, &files.projection.columns[..])),
            _ => None,
        })
    }

    /// Each input in words.
    pub fn describe_inputs(&self) -> Vec<String> {
        let describe = |input: &Input| {
            let mut line = format!("input {} is {}", input.id, input.name());
            if let sets @ 1.. = input.key_filters.len() {
                line += &format!(", pruned by {sets} key set(s)");
            }
            if let Data::Database(selection) = &input.data {
                line += &format!(": {}", selection.select.sql());
            }
            line
        };
        self.inputs.iter().map(describe).collect()
    }

    /// The stage's output, from the committed attempt at each of its units.
    pub fn spooled(&self, id: StageId, mut objects: Vec<(Unit, Object)>) -> Spooled {
        objects.sort_by_key(|(unit, _)| (unit.rows.start, unit.columns.start));
        Spooled::new(id, self.plan.schema(), &self.output, objects.into_iter().map(|(_, object)| object).collect())
    }

    /// An output of the estimated size that holds no data, for planning on without running.
    pub fn pretended(&self, id: StageId) -> Spooled {
        Spooled::new(id, self.plan.schema(), &self.output, Vec::new())
            .pretend(self.estimated_rows, self.estimated_bytes)
    }
}
