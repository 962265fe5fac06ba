//! Many clients at once, with faults and cancellations, and then a look at what is left over.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    slice,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use gleaner_bench::lab::wait_for;
use rustix::process::Signal;

use crate::{
    engine::{Engine, Gleaner},
    fault::{Action, Schedule},
    outside::process,
    proof::Witness,
    results::{Asked, Check, Ending, Run, median},
    scenario::Soak,
    trial::{Trial, record},
    workload::{self, Query},
};

/// Faults and cancellations fall on these ticks.
const TICK: Duration = Duration::from_millis(10);
/// A cancellation comes at most this long after its query began.
const MOST_CANCEL_DELAY: Duration = Duration::from_millis(300);
/// An agent lets go of a cancelled unit a little after the coordinator does.
const WINDING_DOWN: Duration = Duration::from_secs(2);
/// An allocator keeps some of what was freed.
const MOST_GROWTH: f64 = 1.25;
const SLACK_MIB: u64 = 32;

struct Client {
    pid: u32,
    /// Its index in the workload, unless it is the long one.
    query: Option<usize>,
    began: Instant,
    cancel_at: Option<Instant>,
    interrupted: bool,
}

#[derive(Default)]
struct Crowd {
    /// The short queries that were not cancelled.
    answered: Vec<Asked>,
    cancelled: usize,
    /// How long each long query ran, and why it failed if it did.
    long: Vec<(f64, Option<String>)>,
}

/// Held by the coordinator and by the first agent, which the scenario should spare.
struct Holdings {
    processes: u64,
    descriptors: [Vec<String>; 2],
    resident_mib: [u64; 2],
}

pub(crate) fn run(trial: &Trial, soak: &Soak) -> Result<Run> {
    let long = workload::read(&trial.places.suite, slice::from_ref(&soak.long))?.remove(0);
    let mut pool = Gleaner::start(trial.places, trial.case, trial.data)?;
    // Caches and allocators fill during a first, shorter round, so that growth after it is a leak.
    let mut witness = Witness::new(&mut pool);
    let warming = round(trial, &Soak { count: soak.count / 5, ..soak.clone() }, &long, &mut pool, &mut witness)?;
    let before = settle(&mut pool, trial)?;
    let mut witness = Witness::new(&mut pool);
    let crowd = round(trial, soak, &long, &mut pool, &mut witness)?;
    let faults = witness.testify(&mut pool, &crowd.answered);
    let after = settle(&mut pool, trial)?;

    let mut checks = Vec::new();
    let mut check = |what: &str, passed, found| checks.push(Check { what: what.to_owned(), found, passed });
    let mishap = warming.answered.iter().chain(&crowd.answered).find_map(Asked::mishap);
    let right = crowd.answered.iter().filter(|query| query.ending == Ending::Right).count();
    let tally = format!("{right} right and {} cancelled of {}", crowd.cancelled, soak.count);
    check(
        "queries",
        mishap.is_none() && crowd.cancelled > 0,
        mishap.map_or(tally.clone(), |mishap| format!("{tally}; {mishap}")),
    );
    let blows = faults.iter().filter(|blow| !blow.returned);
    let hits = blows.clone().filter(|blow| blow.hit).count();
    check("faults", hits > 0, format!("{}, of which {hits} were seen to hit", blows.count()));
    let times = || crowd.answered.iter().map(|query| query.seconds);
    let (usual, slowest) = (median(times()).unwrap_or_default(), times().fold(0.0, f64::max));
    check("short queries", slowest <= soak.most_seconds, format!("median {usual:.2} s, slowest {slowest:.2} s"));
    let longest = crowd.long.iter().map(|(seconds, _)| *seconds).fold(0.0, f64::max);
    let failure = crowd.long.iter().find_map(|(_, failure)| failure.clone());
    check(
        "long query",
        failure.is_none() && longest > slowest,
        failure.unwrap_or(format!("always one running, for up to {longest:.1} s")),
    );
    let (bytes, files) = (pool.lab.status()?.spool.0, count_files(&pool.spool())?);
    check("spool", bytes == 0 && files == 0, format!("{bytes} bytes, {files} files"));
    let change = |before: u64, after: u64| format!("{before} before, {after} after");
    check("processes", after.processes <= before.processes, change(before.processes, after.processes));
    for (index, whose) in ["coordinator's", "agent's"].into_iter().enumerate() {
        let (was, is) = (&before.descriptors[index], &after.descriptors[index]);
        let (grew, mut found) = (is.len() > was.len(), change(was.len() as u64, is.len() as u64));
        found.extend(is.iter().filter(|target| grew && !was.contains(target)).map(|target| format!("; new: {target}")));
        check(&format!("{whose} descriptors"), !grew, found);
        let (was, is) = (before.resident_mib[index], after.resident_mib[index]);
        check(&format!("{whose} resident MiB"), is <= (was as f64 * MOST_GROWTH) as u64 + SLACK_MIB, change(was, is));
    }
    Ok(Run { faults, checks, ..Run::default() })
}

fn round(trial: &Trial, soak: &Soak, long: &Query, pool: &mut Gleaner, witness: &mut Witness) -> Result<Crowd> {
    let (mut schedule, mut random) = (Schedule::new(trial.case, 0), fastrand::Rng::with_seed(trial.case.seed));
    schedule.arm(1, Duration::ZERO, Instant::now());
    let (sender, replies) = mpsc::channel();
    let (mut clients, mut crowd) = (HashMap::<usize, Client>::new(), Crowd::default());
    let (mut sent, mut tickets) = (0, 0..);
    loop {
        let finished = crowd.answered.len() + crowd.cancelled == soak.count;
        if finished && clients.is_empty() {
            return Ok(crowd);
        }
        let needs_long = !finished && clients.values().all(|client| client.query.is_some());
        if needs_long || (sent < soak.count && clients.len() < soak.clients) {
            let query = (!needs_long).then(|| random.usize(..trial.work.len()));
            let cancel = query.is_some() && random.f64() < soak.cancelled;
            let (ticket, sender, began) = (tickets.next().unwrap_or_default(), sender.clone(), Instant::now());
            let sql = &query.map_or(long, |index| &trial.work[index].0).sql;
            let pid = pool.send(sql, move |reply| _ = sender.send((ticket, reply)))?;
            let cancel_at = cancel.then(|| began + MOST_CANCEL_DELAY.mul_f64(random.f64()));
            clients.insert(ticket, Client { pid, query, began, cancel_at, interrupted: false });
            sent += usize::from(query.is_some());
            continue;
        }
        if let Ok((ticket, reply)) = replies.recv_timeout(TICK)
            && let Some(client) = clients.remove(&ticket)
        {
            match client.query.map(|index| &trial.work[index]) {
                None => crowd.long.push((
                    (reply.ended - client.began).as_secs_f64(),
                    reply.rows.err().filter(|_| !client.interrupted),
                )),
                Some(_) if client.interrupted && reply.rows.is_err() => crowd.cancelled += 1,
                Some((query, rows)) => {
                    crowd.answered.push(record(query, rows, Some(reply), client.began, witness.began))
                }
            }
        }
        witness.strike_due(pool, &mut schedule)?;
        for client in clients.values_mut() {
            let waited = client.began.elapsed().as_secs_f64();
            ensure!(
                client.query.is_none() || waited < trial.case.limit,
                "a short query had no answer in {waited:.0} s"
            );
            if !client.interrupted && (finished || client.cancel_at.is_some_and(|due| due <= Instant::now())) {
                process::signal(client.pid, Signal::INT);
                client.interrupted = true;
            }
        }
    }
}

/// Ends the faults, and waits until the coordinator knows only the living agents, and all are idle.
fn settle(pool: &mut Gleaner, trial: &Trial) -> Result<Holdings> {
    let agents = trial.case.agents.len();
    (0..agents).try_for_each(|place| pool.inject(Action::Return, place).map(drop))?;
    let living = pool.hosts().iter().filter(|host| !host.is_killed()).count();
    wait_for("the pool to be idle", || {
        std::thread::sleep(20 * TICK);
        let status = pool.lab.status()?;
        let idle = status.queries.is_empty() && status.agents.iter().all(|agent| agent.attempts == 0);
        Ok((idle && status.agents.len() == living).then_some(()))
    })?;
    std::thread::sleep(WINDING_DOWN);
    let [coordinator, agent] = [pool.lab.coordinator.pid(), pool.hosts()[0].pid()];
    Ok(Holdings {
        processes: process::descendants(std::process::id())?,
        descriptors: [process::descriptors(coordinator)?, process::descriptors(agent)?],
        resident_mib: [process::resident_mib(coordinator)?, process::resident_mib(agent)?],
    })
}

fn count_files(folder: &Path) -> Result<usize> {
    let count = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry?.path();
        if path.is_dir() { count_files(&path) } else { Ok(1) }
    };
    fs::read_dir(folder)?.map(count).sum()
}
