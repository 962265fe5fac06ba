//! Runs one case on one engine.

use std::{
    path::Path,
    slice,
    sync::mpsc::RecvTimeoutError,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail, ensure};

use crate::{
    Places, data,
    engine::{Engine, Gleaner, Reply, Rival},
    fault::Schedule,
    proof::{self, Witness},
    results::{Asked, Ending, Run},
    scenario::{Case, EngineName},
    soak,
    workload::{self, Query, Rows},
};

/// For queries that no fault disturbs. A rival's first includes its start.
const LEAST_LIMIT_SECONDS: f64 = 300.0;
const MOST_ERROR_CHARACTERS: usize = 240;

pub(crate) struct Trial<'a> {
    pub(crate) places: &'a Places,
    pub(crate) case: &'a Case,
    engine: EngineName,
    pub(crate) data: &'a Path,
    pub(crate) work: &'a [(Query, Rows)],
}

/// The runs, and what was amiss in them.
pub(crate) fn measure(places: &Places, case: &Case, engine: EngineName) -> Result<(Vec<Run>, Vec<String>)> {
    let data = data::prepare(places, case.scale, case.shuffled)?;
    let queries = workload::read(&places.suite, &case.queries)?;
    let answers = workload::answers(places, case.scale, &queries)?;
    let work: Vec<_> = queries.into_iter().zip(answers).collect();
    let trial = Trial { places, case, engine, data: &data, work: &work };
    // A pool may move its thread into namespaces, which must not outlast the case.
    let runs =
        thread::scope(|scope| scope.spawn(|| trial.runs()).join()).map_err(|_| anyhow!("the case panicked"))??;
    let problems = runs.iter().flat_map(|run| trial.problems(run)).collect();
    Ok((runs, problems))
}

impl Trial<'_> {
    fn runs(&self) -> Result<Vec<Run>> {
        if let Some(soak) = &self.case.soak {
            return Ok(vec![soak::run(self, soak)?]);
        }
        if self.case.faults.is_empty() {
            let mut pool = self.warm_pool()?;
            return (0..self.case.runs).map(|_| self.undisturbed(&mut *pool)).collect();
        }
        // A new pool each time, so that no run learns from another's fault.
        (0..self.case.runs).map(|number| self.disturbed(&mut *self.warm_pool()?, number)).collect()
    }

    fn warm_pool(&self) -> Result<Box<dyn Engine>> {
        let first = slice::from_ref(&self.work[0]);
        let mut pool: Box<dyn Engine> = match self.engine {
            EngineName::Gleaner => Box::new(Gleaner::start(self.places, self.case, self.data)?),
            rival => Box::new(Rival::start(self.places, rival, self.case, self.data)?),
        };
        // A rival is still at full speed here, which gets its start and its compiling done sooner.
        self.calmly(&mut *pool, first)?;
        if self.engine != EngineName::Gleaner {
            self.calmly(&mut *pool, first)?;
            pool.hosts().iter_mut().try_for_each(|host| host.pace(1.0))?;
        }
        Ok(pool)
    }

    fn undisturbed(&self, pool: &mut dyn Engine) -> Result<Run> {
        let run = self.calmly(pool, self.work)?;
        // A rival whose workers failed to register still answers, and would be timed on a smaller pool.
        let (used, cores): (f64, f64) = (run.cpu_seconds.iter().sum(), self.case.agents.iter().sum());
        for (host, own) in pool.hosts().iter().zip(&run.cpu_seconds).filter(|_| self.engine != EngineName::Gleaner) {
            ensure!(*own >= 0.25 * used * host.cores / cores, "{} used {own:.2} of {used:.2} s of CPU", host.name);
        }
        Ok(run)
    }

    fn disturbed(&self, pool: &mut dyn Engine, number: usize) -> Result<Run> {
        let before = self.undisturbed(pool)?;
        let run = ask(pool, self.work, Schedule::new(self.case, number), &before.queries, self.case.limit)?;
        if self.case.fails_with.is_some() {
            pool.mend()?;
            self.calmly(pool, self.work).map_err(|error| error.context("after the fault was mended"))?;
        }
        Ok(Run { undisturbed: before.seconds(), ..run })
    }

    /// With no fault, any answer but the right one ends the case.
    fn calmly(&self, pool: &mut dyn Engine, work: &[(Query, Rows)]) -> Result<Run> {
        let run = ask(pool, work, Schedule::new(&Case::default(), 0), &[], self.case.limit.max(LEAST_LIMIT_SECONDS))?;
        run.mishap().map_or(Ok(run), |mishap| bail!("with no fault: {mishap}"))
    }

    fn problems(&self, run: &Run) -> Vec<String> {
        let mut problems = proof::unproven(self.case, &run.faults);
        let is_rival = self.engine != EngineName::Gleaner;
        problems.extend(run.queries.iter().filter_map(|query| match (&query.ending, &self.case.fails_with) {
            (Ending::Failed(why), Some(words)) if why.contains(words) => None,
            (Ending::Right, Some(words)) => Some(format!("it should have failed with \"{words}\"")),
            (Ending::Failed(_) | Ending::NoAnswer, _) if is_rival => None,
            (Ending::NoAnswer, _) if self.case.may_hang => None,
            _ => query.mishap(),
        }));
        problems.extend(
            run.checks.iter().filter(|check| !check.passed).map(|check| format!("{}: {}", check.what, check.found)),
        );
        problems
    }
}

/// Asks the queries in turn while the faults fall, and stops at the first that is not answered rightly.
fn ask(
    pool: &mut dyn Engine,
    work: &[(Query, Rows)],
    mut schedule: Schedule,
    before: &[Asked],
    limit: f64,
) -> Result<Run> {
    let (mut witness, mut queries) = (Witness::new(pool), Vec::new());
    for (index, (query, expected)) in work.iter().enumerate() {
        let undisturbed = Duration::from_secs_f64(before.get(index).map_or(0.0, |query| query.seconds));
        let began = Instant::now();
        let deadline = began + Duration::from_secs_f64(limit);
        schedule.arm(index + 1, undisturbed, began);
        witness.strike_due(pool, &mut schedule)?;
        let replies = pool.begin(&query.sql)?;
        let reply = loop {
            match replies.recv_timeout(schedule.next(deadline).saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {
                    witness.strike_due(pool, &mut schedule)?
                }
                reply => break reply.ok(),
            }
        };
        queries.push(record(query, expected, reply, began, witness.began));
        if queries[index].ending != Ending::Right {
            break;
        }
    }
    Ok(Run {
        faults: witness.testify(pool, &queries),
        cpu_seconds: witness.cpu_seconds(pool),
        queries,
        ..Run::default()
    })
}

pub(crate) fn record(
    query: &Query,
    expected: &Rows,
    reply: Option<Reply>,
    began: Instant,
    run_began: Instant,
) -> Asked {
    let brief = |text: &str| {
        text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MOST_ERROR_CHARACTERS).collect()
    };
    let ending = match reply.as_ref().map(|reply| &reply.rows) {
        Some(Ok(rows)) => workload::compare(rows, expected)
            .map_or_else(|how| Ending::Wrong(brief(&how.to_string())), |()| Ending::Right),
        Some(Err(why)) => Ending::Failed(brief(why)),
        None => Ending::NoAnswer,
    };
    Asked {
        name: query.name.clone(),
        sql: query.sql.clone(),
        start: (began - run_began).as_secs_f64(),
        seconds: (reply.as_ref().map_or_else(Instant::now, |reply| reply.ended) - began).as_secs_f64(),
        ending,
        report: reply.and_then(|reply| reply.report),
    }
}
