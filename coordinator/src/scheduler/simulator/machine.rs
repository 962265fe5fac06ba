//! An agent as the coordinator sees it from outside: threads, a queue, heartbeats and a connection.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
    time::Duration,
};

use gleaner_protocol::{AgentId, AttemptId, ByteCount, Failure, HEARTBEAT, StageId, Unit, Usage};

use super::{
    ledger::Ledger,
    network::{Happening, Network, Order},
    quota::Quota,
    scenario::{Flaw, Hardware},
    truth::OVERHEAD_WORK,
};
use crate::scheduler::Event;

pub(super) struct Machine {
    index: usize,
    pub(super) hardware: Hardware,
    pub(super) alive: bool,
    /// The scheduler has been told that it joined, and not that it left.
    pub(super) connected: bool,
    pub(super) spool_lost_until: f64,
    /// Messages wait in both directions until then.
    cut_until: f64,
    frozen: bool,
    held: Vec<Happening>,
    /// Orders arrive in the order sent.
    last_order: f64,
    beating: bool,
    threads: Vec<Thread>,
    queue: VecDeque<(AttemptId, StageId, Unit)>,
    built: Vec<(StageId, Range<u32>)>,
    /// When the speciality is loaded. Loading starts again if all that waited for it are cancelled.
    loaded_at: Option<f64>,
    /// When its GPU will have done all that it has been given.
    gpu_free: f64,
    /// Each split by its table's size and its position.
    pub(super) cached: BTreeSet<(usize, u32)>,
}

struct Thread {
    quota: Quota,
    task: Option<Task>,
    plan: u64,
}

struct Task {
    attempt: AttemptId,
    stage: StageId,
    unit: Unit,
    phase: Phase,
    began: f64,
    build_seconds: f64,
    bytes: f64,
    /// A phase first waits for its bytes, its loading or its GPU, then does its work.
    fetched_at: Option<f64>,
    work_left: f64,
}

#[derive(PartialEq)]
enum Phase {
    Building,
    Streaming,
}

fn latest(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

impl Machine {
    pub(super) fn new(index: usize, hardware: Hardware, network: &mut Network) -> Self {
        let phase = network.random.f64();
        let thread = |_| Thread { quota: Quota::new(hardware.quota, phase, network.now), task: None, plan: 0 };
        Self {
            index,
            hardware,
            alive: true,
            connected: true,
            spool_lost_until: 0.0,
            cut_until: 0.0,
            frozen: false,
            held: Vec::new(),
            last_order: 0.0,
            beating: false,
            threads: (0..hardware.threads).map(thread).collect(),
            queue: VecDeque::new(),
            built: Vec::new(),
            loaded_at: None,
            gpu_free: 0.0,
            cached: BTreeSet::new(),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.threads.iter().any(|thread| thread.task.is_some())
    }

    pub(super) fn send(&mut self, order: Order, network: &mut Network) {
        self.last_order = self.last_order.max(network.arrival());
        network.at(self.last_order, Happening::Order(self.index, order));
    }

    /// News travels on several streams, so one message may overtake another.
    fn tell(&mut self, news: Event, network: &mut Network) {
        let news = Happening::News(news);
        if self.cut_until > 0.0 {
            self.held.push(news);
        } else {
            let arrival = network.arrival();
            network.at(arrival, news);
        }
    }

    fn heartbeat(&mut self, network: &mut Network) {
        self.tell(Event::Heartbeat(AgentId(self.index as u64)), network);
    }

    pub(super) fn beat(&mut self, network: &mut Network) {
        self.beating = self.alive && !self.frozen && self.is_busy();
        if self.beating {
            self.heartbeat(network);
            // A throttled process is late even with its heartbeats.
            let next = network.now + HEARTBEAT.as_secs_f64() + 0.02 * network.random.f64();
            network.at(next, Happening::Beat(self.index));
        }
    }

    pub(super) fn receive(&mut self, order: Order, network: &mut Network, ledger: &mut Ledger) {
        if !self.alive {
            return;
        }
        if self.cut_until > 0.0 {
            return self.held.push(Happening::Order(self.index, order));
        }
        match order {
            Order::Run(attempt, stage, unit) => self.queue.push_back((attempt, stage, unit)),
            Order::Cancel(attempt) => {
                self.account(network.now, ledger);
                self.queue.retain(|queued| queued.0 != attempt);
                for thread in &mut self.threads {
                    thread.task.take_if(|task| task.attempt == attempt);
                }
                if !self.is_busy() && self.loaded_at.take_if(|time| *time > network.now).is_some() {
                    ledger.fire("loading cancelled");
                }
                self.heartbeat(network);
            }
        }
        self.start_queued(network, ledger);
    }

    /// Credits each running task with the CPU time that it has had.
    fn account(&mut self, now: f64, ledger: &mut Ledger) {
        for thread in &mut self.threads {
            let task = thread.task.as_mut().filter(|task| task.fetched_at.is_none() && self.alive && !self.frozen);
            let work = thread.quota.advance(now, task.is_some()) * self.hardware.speed;
            if let Some(task) = task {
                task.work_left -= work;
                ledger.spend(task.attempt, work);
            }
        }
    }

    fn start_queued(&mut self, network: &mut Network, ledger: &mut Ledger) {
        while let Some(thread) = self.threads.iter().position(|thread| thread.task.is_none()) {
            let Some((attempt, stage, unit)) = self.queue.pop_front() else { break };
            self.account(network.now, ledger);
            self.tell(Event::Started(attempt), network);
            let mut entry = ledger.truth(stage).entry(&unit);
            if self.built.contains(&(stage, unit.columns.clone())) {
                entry = Default::default();
            }
            // Threads that wait for a build lose its time, but fetch nothing.
            let building = |task: &Task| task.stage == stage && task.unit.columns == unit.columns;
            if self.threads.iter().filter_map(|thread| thread.task.as_ref()).any(building) {
                entry.bytes = 0.0;
            }
            let truth = ledger.truth(stage);
            let loading = truth.job.loading[usize::from(truth.is_on_gpu(&self.hardware))];
            let loaded = (loading > 0.0).then(|| *self.loaded_at.get_or_insert(network.now + loading));
            self.threads[thread].task = Some(Task {
                attempt,
                stage,
                unit,
                phase: Phase::Building,
                began: network.now,
                build_seconds: 0.0,
                bytes: entry.bytes,
                fetched_at: latest((entry.bytes > 0.0).then(|| network.transfer(entry.bytes)), loaded),
                work_left: entry.work,
            });
            self.plan(thread, network);
        }
        self.keep_beating(network);
    }

    fn keep_beating(&mut self, network: &mut Network) {
        if !self.beating && self.is_busy() {
            self.beating = true;
            network.at(network.now + HEARTBEAT.as_secs_f64(), Happening::Beat(self.index));
        }
    }

    fn plan(&mut self, index: usize, network: &mut Network) {
        let thread = &mut self.threads[index];
        thread.plan += 1;
        if let Some(task) = thread.task.as_ref().filter(|_| self.alive && !self.frozen) {
            let time = task.fetched_at.unwrap_or_else(|| thread.quota.finish(task.work_left / self.hardware.speed));
            network.at(time, Happening::Step { machine: self.index, thread: index, plan: thread.plan });
        }
    }

    pub(super) fn step(&mut self, thread: usize, plan: u64, network: &mut Network, ledger: &mut Ledger) {
        if self.threads[thread].plan != plan {
            return;
        }
        self.account(network.now, ledger);
        let Some(task) = &mut self.threads[thread].task else { return };
        if task.fetched_at.take().is_some() {
            return self.plan(thread, network);
        }
        let truth = ledger.truth(task.stage);
        if task.phase == Phase::Building {
            let mut stream = truth.stream(&task.unit);
            let splits = task.unit.rows.clone().filter(|_| self.hardware.relays && truth.job.split_bytes > 0);
            let missed = splits.filter(|&row| self.cached.insert((truth.job.shape.rows.len(), row))).count();
            let relayed = missed as u64 * truth.job.split_bytes;
            stream.bytes += relayed as f64;
            task.fetched_at = (stream.bytes > 0.0).then(|| network.transfer(stream.bytes));
            if truth.is_on_gpu(&self.hardware) {
                let given = task.fetched_at.unwrap_or(network.now);
                self.gpu_free = self.gpu_free.max(given) + (stream.work - OVERHEAD_WORK) / self.hardware.gpu;
                (task.fetched_at, stream.work) = (Some(self.gpu_free + truth.job.gpu_delay), OVERHEAD_WORK);
            }
            ledger.relay(task.stage, relayed);
            (task.phase, task.work_left) = (Phase::Streaming, stream.work);
            task.build_seconds = network.now - task.began;
            task.bytes += stream.bytes;
            let column = (task.stage, task.unit.columns.clone());
            if !self.built.contains(&column) {
                self.built.push(column);
            }
            return self.plan(thread, network);
        }
        if truth.has(&task.unit, Flaw::Fatal) {
            return network.at(network.now, Happening::Crash(self.index));
        }
        let cut_off = (network.now < self.spool_lost_until).then(|| Failure::Link("no spool".into()));
        let (wall, build) = (network.now - task.began, task.build_seconds);
        let usage = Usage {
            functions: Vec::new(),
            meters: Vec::new(),
            wall: Duration::from_secs_f64(wall),
            build: Duration::from_secs_f64(build),
            file_bytes: ByteCount(0),
            fetched_bytes: ByteCount(task.bytes as u64),
        };
        let news = match cut_off.or_else(|| truth.failure(&task.unit, &self.hardware)) {
            Some(failure) => Event::Failed(task.attempt, failure),
            None => Event::Finished { attempt: task.attempt, usage, output: ByteCount(0) },
        };
        self.threads[thread].task = None;
        self.tell(news, network);
        self.start_queued(network, ledger);
    }

    /// Applies a change to how fast its threads run.
    fn change(&mut self, network: &mut Network, ledger: &mut Ledger, change: impl FnOnce(&mut Self)) {
        self.account(network.now, ledger);
        change(self);
        (0..self.threads.len()).for_each(|thread| self.plan(thread, network));
    }

    pub(super) fn throttle(&mut self, factor: f64, network: &mut Network, ledger: &mut Ledger) {
        self.change(network, ledger, |machine| machine.threads.iter_mut().for_each(|t| t.quota.throttle(factor)));
    }

    pub(super) fn kill(&mut self, network: &mut Network, ledger: &mut Ledger) {
        self.change(network, ledger, |machine| machine.alive = false);
    }

    pub(super) fn cut_off(&mut self, seconds: f64, freeze: bool, network: &mut Network, ledger: &mut Ledger) {
        self.cut_until = self.cut_until.max(network.now + seconds);
        self.change(network, ledger, |machine| machine.frozen |= freeze);
        network.at(self.cut_until, Happening::Resume(self.index));
    }

    pub(super) fn resume(&mut self, network: &mut Network, ledger: &mut Ledger) {
        if !self.alive || network.now < self.cut_until {
            return;
        }
        self.cut_until = 0.0;
        self.change(network, ledger, |machine| machine.frozen = false);
        for message in std::mem::take(&mut self.held) {
            match message {
                Happening::Order(_, order) => self.receive(order, network, ledger),
                news => network.at(network.now, news),
            }
        }
        self.keep_beating(network);
    }
}
