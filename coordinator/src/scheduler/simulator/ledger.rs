//! Checks each of the scheduler's commands against books of its own, and keeps the score.

use std::collections::BTreeMap;

use gleaner_protocol::{AgentId, AttemptId, Failure, Origin, Outcome, StageId, Unit};

use super::{scenario::Hardware, truth::Truth};
use crate::scheduler::Event;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Done,
    Failed(String),
    Withdrawn,
}

/// How one job went.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Score {
    pub(super) seconds: f64,
    pub(super) verdict: Option<Verdict>,
    pub(super) units: u32,
    pub(super) stolen: u32,
    pub(super) reassigned: u32,
    /// The work of all attempts, and of those that committed.
    pub(super) work: f64,
    pub(super) useful_work: f64,
    /// Each attempt's time from its `Started` to its end, at its agent's price.
    pub(super) cost: f64,
    pub(super) relayed_bytes: u64,
    /// How many atoms each machine committed.
    pub(super) atoms: BTreeMap<usize, usize>,
}

impl Score {
    pub(super) fn duplicated(&self) -> f64 {
        1.0 - self.useful_work / self.work
    }
}

struct StageBook<'a> {
    truth: Truth<'a>,
    began: f64,
    committed: Vec<bool>,
    /// For each atom, how many agents vanished while running it.
    losses: Vec<u8>,
    open_attempts: usize,
    saw_bad_cast: bool,
    score: Score,
}

struct AttemptBook {
    machine: usize,
    stage: StageId,
    unit: Unit,
    /// For a second of one thread.
    price: f64,
    started: Option<f64>,
    finished: bool,
    ended: bool,
    work: f64,
}

#[derive(Default)]
pub(super) struct Ledger<'a> {
    /// By id.
    stages: Vec<StageBook<'a>>,
    /// By id, less one.
    attempts: Vec<AttemptBook>,
    /// The agent that the latest event said had left, and whether in an orderly way.
    left: Option<(usize, bool)>,
    /// How often each fault met running work, and each failure was reported.
    pub(super) fired: BTreeMap<&'static str, u32>,
}

impl<'a> Ledger<'a> {
    pub(super) fn open(&mut self, truth: Truth<'a>, now: f64) -> StageId {
        let atoms = truth.job.shape.rows.len() * truth.job.shape.columns.len();
        let (committed, losses, score) = (vec![false; atoms], vec![0; atoms], Score::default());
        let book = StageBook { truth, began: now, committed, losses, open_attempts: 0, saw_bad_cast: false, score };
        self.stages.push(book);
        StageId(self.stages.len() as u64 - 1)
    }

    pub(super) fn truth(&self, stage: StageId) -> &Truth<'a> {
        &self.stages[stage.0 as usize].truth
    }

    pub(super) fn score(&self, stage: StageId) -> &Score {
        &self.stages[stage.0 as usize].score
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Truth<'a>> {
        self.stages.iter().rev().filter(|book| book.score.verdict.is_none()).map(|book| &book.truth)
    }

    pub(super) fn fire(&mut self, fault: &'static str) {
        *self.fired.entry(fault).or_default() += 1;
    }

    fn attempt(&mut self, id: AttemptId) -> (&mut AttemptBook, &mut StageBook<'a>) {
        let attempt = &mut self.attempts[id.0 as usize - 1];
        let stage = &mut self.stages[attempt.stage.0 as usize];
        (attempt, stage)
    }

    pub(super) fn spend(&mut self, id: AttemptId, work: f64) {
        let (attempt, stage) = self.attempt(id);
        attempt.work += work;
        stage.score.work += work;
    }

    pub(super) fn relay(&mut self, stage: StageId, bytes: u64) {
        self.stages[stage.0 as usize].score.relayed_bytes += bytes;
    }

    pub(super) fn note(&mut self, event: &Event, now: f64) {
        self.left = None;
        match event {
            Event::Started(id) => self.attempt(*id).0.started = Some(now),
            Event::Finished { attempt, .. } => self.attempt(*attempt).0.finished = true,
            Event::AgentLeft { agent, orderly } => self.left = Some((agent.0 as usize, *orderly)),
            Event::Failed(id, failure) => {
                self.attempt(*id).1.saw_bad_cast |= matches!(failure, Failure::Query(_));
                self.fire(match failure {
                    Failure::Query(_) => "bad cast",
                    Failure::Machine(_) => "missing mount",
                    Failure::Memory(_) => "out of memory",
                    Failure::Link(_) => "lost spool",
                });
            }
            _ => {}
        }
    }

    pub(super) fn run(
        &mut self,
        hardware: &Hardware,
        agent: AgentId,
        id: AttemptId,
        stage: StageId,
        unit: Unit,
        origin: Origin,
    ) {
        assert_eq!(id.0 as usize, self.attempts.len() + 1, "attempt ids are handed out in turn");
        let book = &mut self.stages[stage.0 as usize];
        assert_eq!(book.score.verdict, None, "attempt {id} runs after its stage is over");
        assert!(book.truth.is_eligible(hardware), "attempt {id} goes to an agent that lacks what it needs");
        assert!(!unit.rows.is_empty() && !unit.columns.is_empty(), "attempt {id} is empty");
        assert!(unit.rows.end as usize <= book.truth.job.shape.rows.len(), "attempt {id} is outside the space");
        assert!(atoms(&book.truth, &unit).all(|atom| !book.committed[atom]), "attempt {id} redoes a committed atom");
        book.open_attempts += 1;
        book.score.units += 1;
        book.score.stolen += u32::from(origin == Origin::Stolen);
        book.score.reassigned += u32::from(origin == Origin::Reassigned);
        let (machine, started, finished, ended) = (agent.0 as usize, None, false, false);
        let price = hardware.price / f64::from(hardware.threads);
        self.attempts.push(AttemptBook { machine, stage, unit, price, started, finished, ended, work: 0.0 });
    }

    /// Gives the attempt's machine.
    pub(super) fn end(&mut self, id: AttemptId, outcome: Outcome, now: f64) -> usize {
        let left = self.left;
        let (attempt, stage) = self.attempt(id);
        assert!(!std::mem::replace(&mut attempt.ended, true), "attempt {id} ends twice");
        stage.open_attempts -= 1;
        stage.score.cost += attempt.started.map_or(0.0, |started| (now - started) * attempt.price);
        let budget = stage.truth.job.shape.needs.budget.unwrap_or(f64::INFINITY);
        assert!(stage.score.cost <= budget * (1.0 + 1e-6), "attempt {id} takes its stage over its budget");
        let atoms = atoms(&stage.truth, &attempt.unit);
        if outcome == Outcome::Committed {
            assert!(attempt.finished, "attempt {id} commits before it has finished");
            for atom in atoms {
                assert!(!std::mem::replace(&mut stage.committed[atom], true), "attempt {id} commits an atom again");
            }
            stage.score.useful_work += attempt.work;
            *stage.score.atoms.entry(attempt.machine).or_default() +=
                attempt.unit.rows.len() * attempt.unit.columns.len();
        } else if outcome == Outcome::Lost {
            assert_eq!(left.map(|left| left.0), Some(attempt.machine), "attempt {id} is lost, but its agent is not");
            if attempt.started.is_some() && left == Some((attempt.machine, false)) {
                atoms.for_each(|atom| stage.losses[atom] += 1);
            }
        }
        attempt.machine
    }

    /// `pool` is the agents that the scheduler knows of.
    pub(super) fn close(&mut self, stage: StageId, verdict: Verdict, now: f64, pool: &[Hardware]) {
        let book = &mut self.stages[stage.0 as usize];
        assert_eq!(book.open_attempts, 0, "stage {stage} is over before its attempts");
        match &verdict {
            Verdict::Done => assert!(book.committed.iter().all(|&done| done), "stage {stage} is done too soon"),
            Verdict::Failed(message) => {
                let pool: Vec<_> = pool.iter().filter(|hardware| book.truth.is_eligible(hardware)).collect();
                let justified = match message.as_str() {
                    "bad cast" => book.saw_bad_cast,
                    "no mount" | "no memory" => !pool.is_empty() && !pool.iter().any(|one| book.truth.suits(one)),
                    _ if message.starts_with("over budget") => {
                        let is_free =
                            |one: &&Hardware| one.price == 0.0 && book.truth.suits(one) && !book.truth.avoids(one);
                        book.truth.job.shape.needs.budget.is_some() && !pool.is_empty() && !pool.iter().any(is_free)
                    }
                    _ => book.losses.iter().any(|&losses| losses >= 3),
                };
                assert!(justified, "stage {stage} fails without cause: {message}");
            }
            Verdict::Withdrawn => {}
        }
        assert_eq!(book.score.verdict.replace(verdict), None, "stage {stage} is over twice");
        book.score.seconds = now - book.began;
    }
}

fn atoms(truth: &Truth, unit: &Unit) -> impl Iterator<Item = usize> + use<> {
    let (height, rows) = (truth.job.shape.rows.len(), unit.rows.clone());
    unit.columns.clone().flat_map(move |column| rows.clone().map(move |row| column as usize * height + row as usize))
}
