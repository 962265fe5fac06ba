//! A stage under way: its columns, who works in them, and what its units cost.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use gleaner_protocol::{AgentId, ByteCount, Unit};

use super::{
    Cost, Reads, Shape,
    agent::Agent,
    axis::Axis,
    column::Column,
    locality::Locality,
    pace::Paces,
    purse::Purse,
    rates::{Bias, Scale},
};

/// The work of starting a unit and delivering its output, however small it is.
const OVERHEAD_WORK: f64 = 0.0005;
pub(super) const LEAST_WORK: f64 = 1e-12;

pub(super) struct Stage {
    pub(super) shape: Shape,
    pub(super) rows: Axis,
    pub(super) column_axis: Axis,
    /// Empty until there is an agent to allocate to.
    pub(super) columns: Vec<Column>,
    pub(super) seats: BTreeMap<AgentId, Seat>,
    /// When it was allocated.
    pub(super) began: f64,
    /// Corrects the estimates of `probe` and `area`.
    pub(super) stream_scale: Scale,
    /// Corrects the estimates of `setup` and `build`.
    pub(super) entry_scale: Scale,
    /// Takes the place of `stream_scale` if it has a speciality.
    pub(super) paces: Option<Paces>,
    /// If it has a budget.
    pub(super) purse: Option<Purse>,
    pub(super) may_stop_early: bool,
    /// If any agent reads its files through the relay.
    pub(super) locality: Option<Locality>,
    /// How long its transfers alone could hold up a first unit.
    pub(super) link_seconds: f64,
    pub(super) moved: ByteCount,
    pub(super) committed: f64,
    /// How many of its attempts have not ended, and how many of those are spare.
    pub(super) attempts: usize,
    pub(super) spares: usize,
    /// Whether an agent that was passed over has had its chance to prove faster.
    pub(super) trial_given: bool,
    /// It can do without the agents that it avoids.
    pub(super) is_choosy: bool,
    pub(super) barred: BTreeSet<AgentId>,
    /// A unit that cannot be split ran out of memory on an agent that has this much.
    pub(super) too_little_memory: Option<ByteCount>,
    /// Why an agent was last ruled out.
    pub(super) refusal: Option<String>,
    /// Units that were running on agents that vanished.
    pub(super) strikes: Vec<Unit>,
}

/// An agent's place in a stage.
pub(super) struct Seat {
    pub(super) column: usize,
    /// It has finished a unit there, so it has the column's hash tables.
    pub(super) built: bool,
    /// How many of its attempts build those tables or wait for them.
    pub(super) entering: u32,
    /// How much of the stream scale's evidence is its own.
    pub(super) evidence_seconds: f64,
}

impl Stage {
    pub(super) fn new(shape: Shape, reads: Reads, bias: &Bias, now: f64) -> Self {
        Self {
            rows: Axis::new(&shape.rows),
            column_axis: Axis::new(&shape.columns),
            columns: Vec::new(),
            seats: BTreeMap::new(),
            began: now,
            stream_scale: Scale::new(bias.of(shape.kind)),
            entry_scale: Scale::new(bias.of(shape.kind)),
            paces: shape.needs.speciality.clone().map(Paces::new),
            purse: shape.needs.budget.map(Purse::new),
            may_stop_early: false,
            locality: Locality::new(reads),
            link_seconds: 0.0,
            moved: ByteCount(0),
            committed: 0.0,
            attempts: 0,
            spares: 0,
            trial_given: false,
            is_choosy: false,
            barred: BTreeSet::new(),
            too_little_memory: None,
            refusal: None,
            strikes: Vec::new(),
            shape,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.attempts == self.spares && self.columns.iter().all(|column| column.regions.is_empty())
    }

    /// Whether any of its units has finished.
    pub(super) fn is_learnt(&self) -> bool {
        self.paces.as_ref().map_or(self.stream_scale.is_learnt(), Paces::is_learnt)
    }

    /// Whether it has a speciality at which the agent has yet to finish a unit.
    pub(super) fn is_new_to(&self, agent: &Agent) -> bool {
        self.paces.as_ref().is_some_and(|paces| paces.of(agent).is_none())
    }

    pub(super) fn seat(&mut self, agent: AgentId, column: usize) {
        let evidence_seconds = self.unseat(agent).map_or(0.0, |seat| seat.evidence_seconds);
        self.seats.insert(agent, Seat { column, built: false, entering: 0, evidence_seconds });
    }

    pub(super) fn unseat(&mut self, agent: AgentId) -> Option<Seat> {
        let seat = self.seats.remove(&agent)?;
        self.columns[seat.column].disown(agent);
        Some(seat)
    }

    pub(super) fn seat_in(&self, agent: AgentId, column: usize) -> Option<&Seat> {
        self.seats.get(&agent).filter(|seat| seat.column == column)
    }

    /// Whether the agent has the column's build, or is making it.
    pub(super) fn has_entered(&self, agent: AgentId, column: usize) -> bool {
        self.seat_in(agent, column).is_some_and(|seat| seat.built || seat.entering > 0)
    }

    /// One measure of what it costs to enter a column.
    pub(super) fn entry(&self, column: usize, measure: impl Fn(&Cost) -> f64) -> f64 {
        measure(&self.shape.setup) + measure(&self.shape.build) * self.columns[column].width
    }

    /// One measure of what a column's whole height costs.
    pub(super) fn stream(&self, column: usize, measure: impl Fn(&Cost) -> f64) -> f64 {
        measure(&self.shape.probe) + measure(&self.shape.area) * self.columns[column].width
    }

    pub(super) fn entry_work(&self, column: usize) -> f64 {
        self.entry(column, work) + OVERHEAD_WORK
    }

    pub(super) fn unit_work(&self, column: usize, rows: &Range<u32>) -> f64 {
        // A speciality's estimate may be so low that the overhead would drown it.
        let overhead = if self.paces.is_some() { 0.0 } else { OVERHEAD_WORK };
        (self.stream(column, work) * self.rows.share(rows) + overhead).max(LEAST_WORK)
    }

    /// How long one of the agent's threads takes over so much estimated work.
    pub(super) fn stream_seconds(&self, agent: &Agent, work: f64) -> f64 {
        match &self.paces {
            Some(paces) => work * paces.seconds_per_work(agent, &self.shape.needs),
            None => work * self.stream_scale.value() / agent.thread_rate(self.shape.kind),
        }
    }

    /// The same for one unit, which has a least time however small it is.
    pub(super) fn unit_seconds(&self, agent: &Agent, work: f64) -> f64 {
        self.stream_seconds(agent, work).max(self.least_seconds(agent))
    }

    /// Known only for a GPU, where it is the time of many atoms.
    pub(super) fn least_seconds(&self, agent: &Agent) -> f64 {
        self.paces.as_ref().and_then(|paces| paces.of(agent)).map_or(0.0, |pace| pace.least_seconds())
    }

    pub(super) fn entry_seconds(&self, agent: &Agent, column: usize) -> f64 {
        self.entry_work(column) * self.entry_scale.value() / agent.thread_rate(self.shape.kind)
    }

    /// How long a new attempt in the column would wait for a build that is not yet under way.
    pub(super) fn wait_to_enter(&self, id: AgentId, agent: &Agent, column: usize) -> f64 {
        if self.has_entered(id, column) { 0.0 } else { self.entry_seconds(agent, column) }
    }

    /// Cuts a column in two. It must have no attempts.
    pub(super) fn halve(&mut self, column: usize) {
        let Column { atoms, mut regions, .. } = self.columns[column].clone();
        regions.iter_mut().for_each(|region| region.owner = None);
        let middle = atoms.start.midpoint(atoms.end);
        let half = |atoms: Range<u32>| Column::new(atoms.clone(), self.column_axis.share(&atoms), regions.clone());
        self.columns[column] = half(atoms.start..middle);
        self.columns.push(half(middle..atoms.end));
        self.seats.retain(|_, seat| seat.column != column);
    }
}

pub(super) fn work(cost: &Cost) -> f64 {
    // An estimate that is not a number, or is infinite, must not spread into the rates.
    if cost.work > 0.0 { cost.work.min(1e12) } else { 0.0 }
}

pub(super) fn transfer(cost: &Cost) -> f64 {
    cost.transfer.0 as f64
}

pub(super) fn memory(cost: &Cost) -> f64 {
    cost.memory.0 as f64
}
