//! What an agent costs its machine's owner. Run it on a machine that is otherwise idle.

use std::{
    fs,
    hint::black_box,
    process::Stdio,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gleaner_bench::{
    lab::{Lab, output, wait_for},
    machine::Machine,
    terminal::Terminal,
    tpch,
};
use gleaner_protocol::{Outcome, PoolStatus};
use rustix::process::Signal;

use super::Setting;
use crate::outside::process::{cpu_seconds, signal};

/// Holds a large hash table, and does not end.
const HEAVY: &str = "SELECT count(*) FROM lineitem a JOIN lineitem b
    ON a.l_suppkey % 50 = b.l_suppkey % 50 AND a.l_comment || b.l_shipinstruct < b.l_comment || a.l_shipinstruct";
const CHECKED_QUERY: usize = 9;
const HEAVY_MB: f64 = 300.0;
const IDLE_MB: f64 = 50.0;
const STEP: Duration = Duration::from_millis(10);
const TURN: Duration = Duration::from_millis(300);
const TURNS: usize = 19;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// How long an idle agent is watched
    #[arg(long, default_value_t = 10)]
    idle_seconds: u64,
}

/// A pool whose one agent has the desktop policy, watches only the owner's terminal, and comes back soon.
struct Desk {
    agent: Machine,
    lab: Lab,
    terminal: Terminal,
}

impl Desk {
    fn start(setting: &Setting, flags: &[&str]) -> Result<Self> {
        let data = setting.data()?.join("sf1");
        tpch::generate(&data, 1.0, &tpch::TABLES)?;
        let (lab, terminal) = (Lab::start(&setting.gleaner()?, &data, &std::env::temp_dir(), &[])?, Terminal::open()?);
        let mut command = lab.command("desk");
        command.args(["agent", "--idle", "3s", "--mount"]).arg(data).arg("--terminals").arg(&terminal.path).args(flags);
        let agent = Machine::start(command.env("GLEANER_TOKEN", &lab.token).stderr(Stdio::null()))?;
        Ok(Self { agent, lab, terminal })
    }

    /// Asks seldom, since asking is itself load that the agent would give way to.
    fn until(&self, what: &str, holds: impl Fn(&PoolStatus) -> bool) -> Result<()> {
        let waited = wait_for(what, || {
            sleep(Duration::from_millis(200));
            Ok(holds(&self.lab.status()?).then_some(()))
        });
        waited.with_context(|| output(self.lab.command("desk").args(["agent", "status"])).unwrap_or_default())
    }

    fn until_ready(&self) -> Result<()> {
        self.until("the agent to join", |pool| !pool.agents.is_empty())
    }

    /// The agent, and then its workers.
    fn pids(&self) -> Vec<u32> {
        let pid = self.agent.pid();
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        [pid].into_iter().chain(children.split_whitespace().flat_map(str::parse::<u32>)).collect()
    }

    /// Of the threads that are alive. Unlike a process's total, it is exact to the nanosecond.
    fn thread_seconds(&self) -> f64 {
        let threads = self.pids().into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task"))).flatten();
        let nanoseconds = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
        };
        threads.flatten().filter_map(nanoseconds).sum::<f64>() / 1e9
    }

    /// What is not a copy of some file.
    fn private_mb(&self) -> f64 {
        let kib = |pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<f64>().ok()
        };
        self.pids().into_iter().filter_map(kib).sum::<f64>() * 1024.0 / 1e6
    }

    fn idle(&self, state: &str, seconds: u64) {
        let (before, began) = (self.thread_seconds(), Instant::now());
        sleep(Duration::from_secs(seconds));
        let percent = (self.thread_seconds() - before) / began.elapsed().as_secs_f64() * 100.0;
        println!("| {state} | {percent:.3}% of a core, {:.1} MB |", self.private_mb());
    }

    /// Runs `act` while the agent works on [`HEAVY`].
    fn during_work<T>(&mut self, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.until_ready()?;
        let mut running = self.lab.begin(HEAVY)?;
        let works =
            |pool: &PoolStatus| self.private_mb() > HEAVY_MB && pool.agents.iter().any(|agent| agent.attempts > 0);
        let done = self.until("the agent to build its hash table", works).and_then(|()| act(self));
        signal(running.client.id(), Signal::INT);
        running.client.wait()?;
        done
    }

    /// The memory that it held, the seconds until its worker and that memory were gone, and the
    /// share of a core that it used in the second after.
    fn leaving(&self) -> Result<[f64; 3]> {
        let (began, mut held) = (Instant::now(), 0.0_f64);
        while self.private_mb() > IDLE_MB {
            ensure!(began.elapsed() < Duration::from_secs(30), "the agent did not give way");
            held = held.max(self.private_mb());
            sleep(STEP);
        }
        let (seconds, total) = (began.elapsed(), || self.pids().into_iter().map(cpu_seconds).sum::<f64>());
        sleep(Duration::from_secs(1).saturating_sub(seconds));
        let before = total();
        sleep(Duration::from_secs(1));
        Ok([held, seconds.as_secs_f64(), (total() - before) * 100.0])
    }
}

/// Runs the owner's job on `threads` threads for as long as `meanwhile`, which can count its rounds.
fn foreground<T>(threads: usize, meanwhile: impl FnOnce(&AtomicU64) -> T) -> T {
    let (over, rounds) = (AtomicBool::new(false), AtomicU64::new(0));
    let job = || {
        while !over.load(Relaxed) {
            let mut random = fastrand::Rng::with_seed(1);
            let mut numbers: Vec<u32> = (0..2000).map(|_| random.u32(..)).collect();
            black_box(&mut numbers).sort_unstable();
            rounds.fetch_add(1, Relaxed);
        }
    };
    thread::scope(|scope| {
        (0..threads).for_each(|_| _ = scope.spawn(job));
        let found = meanwhile(&rounds);
        over.store(true, Relaxed);
        found
    })
}

/// Compares turns with the worker stopped and running.
fn print_loss(desk: &Desk, threads: usize, rounds: &AtomicU64) {
    let turn = |order: Signal| {
        desk.pids()[1..].iter().for_each(|&worker| signal(worker, order));
        let (before, began) = (rounds.load(Relaxed), Instant::now());
        sleep(TURN);
        (rounds.load(Relaxed) - before) as f64 / began.elapsed().as_secs_f64()
    };
    let before = desk.thread_seconds();
    let mut losses = [(); TURNS].map(|()| (1.0 - turn(Signal::STOP).recip() * turn(Signal::CONT)) * 100.0);
    let taken = (desk.thread_seconds() - before) / (TURN.as_secs_f64() * TURNS as f64) * 100.0;
    losses.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quartile| losses[TURNS * quartile / 4]);
    println!(
        "| it goes on beside a job of {threads} thread(s) | {taken:.1}% of a core; the job loses {median:.1}% \
        (quartiles {low:.1} and {high:.1}) |"
    );
}

fn print_leaving(cause: &str, [held, seconds, percent]: [f64; 3]) {
    println!("| {cause} | {held:.0} MB freed after {seconds:.2} s, then {percent:.0}% of a core |");
}

pub(super) fn run(Options { setting, repeats, idle_seconds }: &Options) -> Result<()> {
    let cores = thread::available_parallelism()?.get();
    let mut desk = Desk::start(setting, &[])?;
    println!("| case | agent |\n|---|---|");
    for _ in 0..*repeats {
        let left = desk.during_work(|desk| desk.terminal.press_enter().and_then(|()| desk.leaving()))?;
        print_leaving("the owner types", left);
        desk.terminal.leave()?;
    }

    // The query is cut short only if the owner comes while it runs.
    let checked = wait_for("a query to lose a unit to the owner", || {
        desk.until_ready()?;
        let running = desk.lab.begin(&tpch::query(CHECKED_QUERY)?)?;
        desk.terminal.press_enter()?;
        desk.until("the agent to rest", |pool| !pool.resting.is_empty())?;
        desk.terminal.leave()?;
        let answer = running.finish()?;
        let lost = answer.report.attempts().any(|attempt| attempt.outcome == Outcome::Lost);
        Ok(lost.then_some(answer))
    })?;
    tpch::check_published_answer(CHECKED_QUERY, &checked.csv)?;
    println!("| the owner types during TPC-H {CHECKED_QUERY} | the published answer |");

    sleep(Duration::from_secs(6));
    ensure!(desk.pids().len() == 2, "other load has made the agent rest");
    desk.idle("ready, 6 s after a query", *idle_seconds);
    let left = desk.during_work(|desk| foreground(cores, |_| desk.leaving()))?;
    print_leaving("a job starts on every core, with nobody there", left);
    output(desk.lab.command("desk").args(["agent", "pause"]))?;
    desk.idle("resting", *idle_seconds);
    drop(desk);

    // This agent does not give way to load, so priority alone protects the job.
    Desk::start(setting, &["--most-load", "100000"])?.during_work(|desk| {
        for threads in [cores, 1] {
            foreground(threads, |rounds| print_loss(desk, threads, rounds));
        }
        Ok(())
    })
}
