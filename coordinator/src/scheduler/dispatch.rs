//! Hands out units: from an agent's own region, or by stealing.

use std::ops::Range;

use gleaner_protocol::{AgentId, AttemptId, Origin, StageId};

use super::{
    Command, Scheduler,
    agent::Agent,
    attempt::{Attempt, Outlook},
    column::Region,
    link::SMALL_POOL,
    size::LONGEST_WARY_SECONDS,
    stage::{Seat, Stage, memory, transfer},
};

/// A build that overruns holds up the stage, so it has to pay with room to spare.
const ENTRY_MARGIN: f64 = 1.25;
const FAR_FASTER: f64 = 4.0;

/// A unit for an agent.
pub(super) struct Offer {
    pub(super) column: usize,
    pub(super) rows: Range<u32>,
    pub(super) origin: Origin,
    pub(super) spare: bool,
}

impl Scheduler {
    /// Goes round the agents, fastest first, so that free threads are filled before queues.
    pub(super) fn feed_all(&mut self) {
        let mut hungry: Vec<(bool, f64, AgentId)> = (self.agents.iter())
            .filter(|(_, agent)| agent.has_room())
            .map(|(&id, agent)| (!agent.has_free_thread(), -agent.speed.overall() / f64::from(agent.threads), id))
            .collect();
        if hungry.is_empty() {
            return;
        }
        hungry.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        for stage in self.fairness.order() {
            self.survey(stage);
        }
        while !hungry.is_empty() {
            hungry.retain(|&(_, _, id)| self.feed(id));
        }
    }

    /// Gives the agent one unit, if any stage has one for it.
    pub(super) fn feed(&mut self, id: AgentId) -> bool {
        let Some(agent) = self.agents.get(&id).filter(|agent| agent.has_room()) else { return false };
        let order = self.fairness.order();
        let offered = order.iter().find_map(|&stage| Some((stage, self.offer(stage, id, agent)?)));
        let Some((stage, offer)) = offered else { return false };
        for &passed in order.iter().take_while(|&&passed| passed != stage) {
            if !self.stages[&passed].allows(agent) {
                self.fairness.pass_over(passed, stage);
            }
        }
        self.launch(stage, id, offer);
        true
    }

    fn offer(&self, stage_id: StageId, id: AgentId, agent: &Agent) -> Option<Offer> {
        let stage = self.stages.get(&stage_id).filter(|stage| stage.allows(agent))?;
        let holds = || agent.attempts.iter().filter(|held| held.stage == stage_id).count();
        if stage.is_new_to(agent) && (holds() >= agent.threads as usize || self.gives_way(stage, agent)) {
            return None;
        }
        let offer_in = |column: usize| {
            let region = self.choose_region(stage, column, agent)?;
            agent.can_work_in(stage_id, column).then(|| self.cut(stage, column, region, id, agent))
        };
        let seated = stage.seats.get(&id).map(|seat| seat.column);
        if let Some(column) = seated {
            let horizon = &stage.columns[column].horizon;
            let ready = agent.next_free + stage.wait_to_enter(id, agent, column);
            // Without stealing nobody else may take the rows, however much sooner it would finish.
            if self.policy.stealing && ready + stage.stream_seconds(agent, horizon.atom_work) > horizon.time {
                if !stage.columns[column].regions.is_empty() {
                    // Whoever would be sooner may lack the files, and so leave the rows to it.
                    let region = stage.cached_region(id, column).filter(|_| agent.can_work_in(stage_id, column))?;
                    return Some(self.cut(stage, column, region, id, agent));
                }
            } else if let Some(offer) = offer_in(column) {
                return Some(offer);
            }
        }
        let others = (0..stage.columns.len()).filter(|&column| Some(column) != seated);
        let worthwhile = others.filter(|&column| self.would_enter(stage_id, stage, column, agent));
        let offers = worthwhile.filter_map(offer_in);
        offers.min_by(|a, b| stage.columns[b.column].horizon.time.total_cmp(&stage.columns[a.column].horizon.time))
    }

    /// Builds share the link, so a GPU gets its own across before agents that add little beside it.
    fn gives_way(&self, stage: &Stage, agent: &Agent) -> bool {
        let rate = |agent: &Agent| f64::from(agent.threads) / stage.stream_seconds(agent, 1.0);
        let fetch = |seat: &Seat| stage.entry(seat.column, transfer) / self.link.bytes_per_second();
        let is_far_faster =
            |id: &AgentId| self.agents.get(id).is_some_and(|other| rate(other) > FAR_FASTER * rate(agent));
        let fetching = stage.seats.iter().filter(|(id, seat)| !seat.built && fetch(seat) > 0.0 && is_far_faster(id));
        self.now - stage.began < fetching.map(|(_, seat)| fetch(seat)).sum()
    }

    fn would_enter(&self, id: StageId, stage: &Stage, column: usize, agent: &Agent) -> bool {
        let horizon = &stage.columns[column].horizon;
        if stage.columns[column].regions.is_empty() || !self.has_memory_for(id, stage, column, agent) {
            return false;
        }
        let left = horizon.time - self.now;
        let link = self.link.planned(horizon.members + 1);
        let fetch = stage.entry(column, transfer) / link;
        if horizon.members >= SMALL_POOL {
            // On a full link a further agent takes more from the others than it adds.
            let delays_others = self.link.is_busy(self.now) && fetch > left / horizon.members as f64;
            if delays_others || stage.stream(column, transfer) * horizon.height / link > left {
                return false;
            }
        }
        let entry = (stage.entry_seconds(agent, column) + fetch) * ENTRY_MARGIN;
        let entry = entry + self.hurdle(stage.uncached_entry(agent.id, column));
        agent.next_free + entry + stage.stream_seconds(agent, horizon.atom_work) < horizon.time
    }

    /// An agent with room for one column finishes it before it takes another. Where none has room,
    /// the largest try anyway, because the size is an estimate and a failure splits the column.
    pub(super) fn has_memory_for(&self, id: StageId, stage: &Stage, column: usize, agent: &Agent) -> bool {
        let elsewhere = agent.attempts.iter().find(|held| held.stage == id && held.column != column);
        let needed = stage.entry(column, memory) + elsewhere.map_or(0.0, |held| stage.entry(held.column, memory));
        let larger = |other: &Agent| other.memory > agent.memory && !other.stalled && stage.allows(other);
        needed <= agent.memory.0 as f64 || (elsewhere.is_none() && !self.agents.values().any(larger))
    }

    /// Work that was given back comes first, then the agent's own, then what would be finished last.
    fn choose_region<'a>(&self, stage: &'a Stage, column: usize, agent: &Agent) -> Option<&'a Region> {
        let regions = &stage.columns[column].regions;
        let owned_by = |owner| regions.iter().find(|region| region.owner == owner);
        owned_by(None).or_else(|| owned_by(Some(agent.id))).or_else(|| {
            if stage.locality.is_some() && self.policy.stealing {
                return self.choose_victim(stage, column, agent);
            }
            let finish = |region: &'a Region| {
                let owner = self.agents.get(&region.owner?)?;
                if owner.stalled {
                    return (self.policy.stealing || self.policy.reassignment).then_some((f64::INFINITY, region));
                }
                let seconds = stage.stream_seconds(owner, stage.unit_work(column, &region.rows));
                self.policy.stealing.then_some((owner.mean_free + seconds / f64::from(owner.threads), region))
            };
            regions.iter().filter_map(finish).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, region)| region)
        })
    }

    pub(super) fn launch(&mut self, stage_id: StageId, id: AgentId, Offer { column, rows, origin, spare }: Offer) {
        let Some(stage) = self.stages.get_mut(&stage_id) else { return };
        let unit = stage.columns[column].unit(rows);
        let rivals = if origin == Origin::Reassigned && stage.spares > 0 {
            let live = self.agents.values().filter(|agent| !agent.silent).flat_map(|agent| &agent.attempts);
            live.filter(|held| held.overlaps(stage_id, &unit)).count() as i32
        } else {
            0
        };
        let Some(agent) = self.agents.get_mut(&id) else { return };
        let uncached = stage.uncached(id, &unit.rows) + stage.uncached_entry(id, column);
        let relay_seconds = if uncached > 0.0 { self.link.book(uncached, self.now) } else { 0.0 };
        let may_load = stage.is_new_to(agent);
        let arrives = stage.seat_in(id, column).is_none();
        if arrives {
            stage.seat(id, column);
            self.link.book(stage.entry(column, transfer), self.now);
        }
        let Some(seat) = stage.seats.get_mut(&id) else { return };
        let enters = !seat.built && seat.entering < agent.threads;
        seat.entering += u32::from(enters);
        stage.attempts += 1;
        if spare {
            stage.spares += 1;
        } else {
            stage.columns[column].take(&unit.rows);
        }
        // Shares are of the agents' time, however much more of a speciality some do in it.
        let seconds = stage.stream_seconds(agent, stage.unit_work(column, &unit.rows));
        let seconds = if may_load { LONGEST_WARY_SECONDS } else { seconds };
        self.fairness.charge(stage_id, seconds * agent.thread_rate(stage.shape.kind));
        stage.paces.iter_mut().for_each(|paces| paces.note_try(id));

        self.next_attempt += 1;
        let attempt = AttemptId(self.next_attempt);
        self.holders.insert(attempt, id);
        self.commands.push_back(Command::Run { agent: id, attempt, stage: stage_id, unit: unit.clone(), origin });
        let (started, confirmed, outlook) = (None, false, Outlook::default());
        agent.push(
            Attempt {
                id: attempt,
                stage: stage_id,
                column,
                unit,
                enters,
                may_load,
                relay_seconds,
                spare,
                rivals,
                started,
                confirmed,
                outlook,
            },
            self.now,
        );
        agent.forecast(self.now, &self.stages);
        if self.audit(stage_id).is_some() || arrives {
            self.survey(stage_id);
        }
    }
}
