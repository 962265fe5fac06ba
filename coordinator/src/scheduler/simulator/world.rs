//! Performs a scenario: carries events to the scheduler, and its commands to the machines.

use std::{collections::BTreeMap, time::Duration};

use gleaner_protocol::{AgentId, ByteCount, ClientId, Outcome, StageId};

use super::{
    ledger::{Ledger, Score, Verdict},
    machine::Machine,
    network::{Happening, Network, Order},
    scenario::{Blow, Fault, Hardware, Job, Scenario},
    truth::Truth,
};
use crate::scheduler::{AgentView, Chunk, Command, Event, Rates, Readers, Reads, Scheduler};

/// No scenario needs nearly this long, so reaching it means that the scheduler is stuck.
const MOST_SECONDS: f64 = 3600.0;
const MOST_STEPS: usize = 20_000_000;
/// A machine that a unit kills is restarted after this long.
const RESTART_SECONDS: f64 = 0.5;

#[derive(Debug, PartialEq)]
pub(super) struct Report {
    /// For each client, for each of its jobs.
    pub(super) scores: Vec<Vec<Score>>,
    pub(super) fired: BTreeMap<&'static str, u32>,
    pub(super) agents: Vec<AgentView>,
    pub(super) rates: BTreeMap<String, Rates>,
}

impl Report {
    /// Of the first client's last job.
    pub(super) fn last(&self) -> &Score {
        self.scores[0].last().unwrap()
    }
}

pub(super) fn wants_transcript() -> bool {
    std::env::var_os("GLEANER_TRANSCRIPT").is_some()
}

/// Panics if the scheduler breaks a rule, or fails to finish.
pub(super) fn simulate(scenario: &Scenario) -> Report {
    let mut world = World {
        scenario,
        scheduler: Scheduler::new(scenario.policy),
        network: Network::new(scenario.seed, scenario.link_bytes_per_second, scenario.latency),
        machines: Vec::new(),
        ledger: Ledger::default(),
        jobs: Vec::new(),
        clients_left: scenario.clients.len(),
        transcript: wants_transcript(),
    };
    scenario.pool.iter().for_each(|&hardware| world.join(hardware));
    (0..scenario.clients.len()).for_each(|client| world.plan_job(client, 0));
    let steps = (0..MOST_STEPS).take_while(|_| world.step()).count();
    assert!(steps < MOST_STEPS, "the scheduler never settles");
    assert_eq!(world.clients_left, 0, "a healed pool does not finish");
    world.report()
}

struct World<'a> {
    scenario: &'a Scenario,
    scheduler: Scheduler,
    network: Network,
    machines: Vec<Machine>,
    ledger: Ledger<'a>,
    /// Each stage's client, and its position among that client's jobs.
    jobs: Vec<(usize, usize)>,
    clients_left: usize,
    /// Whether to print each command.
    transcript: bool,
}

impl World<'_> {
    fn step(&mut self) -> bool {
        assert!(self.network.now < MOST_SECONDS, "a healed pool does not finish");
        let deadline = self.scheduler.next_deadline().map(|deadline| deadline.as_secs_f64());
        if let Some(deadline) = deadline.filter(|&deadline| self.network.next_time().is_none_or(|t| deadline < t)) {
            assert!(deadline > self.network.now - 1e-6, "a deadline lies in the past");
            self.network.now = self.network.now.max(deadline);
            let serves = |machine: &Machine| {
                machine.connected && self.ledger.running().any(|truth| truth.is_eligible(&machine.hardware))
            };
            assert!(self.machines.iter().any(serves), "the scheduler ticks for stages that nobody can run");
            self.tell(Event::Tick);
            return true;
        }
        let Some(happening) = self.network.pop() else { return self.heal() };
        let (network, ledger) = (&mut self.network, &mut self.ledger);
        match happening {
            Happening::Submit { client, job } => self.submit(client, job),
            Happening::Fault(stage, fault) => self.inject(stage, fault),
            Happening::Order(machine, order) => self.machines[machine].receive(order, network, ledger),
            // News is passed on even after its agent has left, as a shell's queues might do.
            Happening::News(event) => self.tell(event),
            Happening::Step { machine, thread, plan } => self.machines[machine].step(thread, plan, network, ledger),
            Happening::Beat(machine) => self.machines[machine].beat(network),
            Happening::Resume(machine) => self.machines[machine].resume(network, ledger),
            Happening::Crash(machine) if self.machines[machine].alive => {
                self.kill(machine, "fatal unit", false);
                self.rejoin(machine, RESTART_SECONDS);
            }
            Happening::Crash(_) => {}
            Happening::Disconnect { machine, orderly } => {
                self.machines[machine].connected = false;
                self.tell(Event::AgentLeft { agent: AgentId(machine as u64), orderly });
            }
        }
        true
    }

    /// Once all is still, a stage that no machine is fit for gets one that is.
    fn heal(&mut self) -> bool {
        let pool = self.pool();
        let waits = self.ledger.running().any(|truth| !pool.iter().any(|hardware| truth.is_eligible(hardware)));
        if waits {
            self.ledger.fire("unmet needs");
            self.join(Hardware { has_python: true, ..Hardware::CORE });
        }
        waits
    }

    /// The machines that the scheduler knows of.
    fn pool(&self) -> Vec<Hardware> {
        self.machines.iter().filter(|machine| machine.connected).map(|machine| machine.hardware).collect()
    }

    fn tell(&mut self, event: Event) {
        self.ledger.note(&event, self.network.now);
        self.scheduler.handle(Duration::from_secs_f64(self.network.now), event);
        while let Some(command) = self.scheduler.poll_command() {
            if self.transcript {
                println!("{:9.4} {command:?}", self.network.now);
            }
            match command {
                Command::Run { agent, attempt, stage, unit, origin } => {
                    let machine = &mut self.machines[agent.0 as usize];
                    assert!(machine.connected, "attempt {attempt} goes to an agent that has left");
                    self.ledger.run(&machine.hardware, agent, attempt, stage, unit.clone(), origin);
                    machine.send(Order::Run(attempt, stage, unit), &mut self.network);
                }
                Command::End { attempt, outcome } => {
                    let machine = self.ledger.end(attempt, outcome, self.network.now);
                    if outcome == Outcome::Cancelled {
                        self.machines[machine].send(Order::Cancel(attempt), &mut self.network);
                    }
                }
                Command::StageDone(stage) => self.close(stage, Verdict::Done),
                Command::StageFailed(stage, message) => self.close(stage, Verdict::Failed(message)),
            }
        }
    }

    fn join(&mut self, mut hardware: Hardware) {
        let index = self.machines.len();
        hardware.name.get_or_insert(index);
        self.machines.push(Machine::new(index, hardware, &mut self.network));
        self.tell(Event::AgentJoined(AgentId(index as u64), hardware.profile()));
    }

    fn plan_job(&mut self, client: usize, job: usize) {
        match self.scenario.clients[client].get(job) {
            Some(next) => self.network.at(self.network.now + next.delay, Happening::Submit { client, job }),
            None => self.clients_left -= 1,
        }
    }

    fn submit(&mut self, client: usize, position: usize) {
        let job = &self.scenario.clients[client][position];
        let stage = self.ledger.open(Truth::new(job, &mut self.network.random), self.network.now);
        self.jobs.push((client, position));
        for &(after, fault) in &job.faults {
            self.network.at(self.network.now + after, Happening::Fault(stage, fault));
        }
        let may_stop_early = job.faults.iter().any(|(_, fault)| matches!(fault, Fault::Withdraw));
        let (shape, reads) = (Box::new(job.shape.clone()), self.reads(job));
        self.tell(Event::StageSubmitted { stage, client: ClientId(client as u64), shape, reads, may_stop_early });
    }

    fn reads(&self, job: &Job) -> Reads {
        let (atoms, bytes) = (job.shape.rows.len(), ByteCount(job.split_bytes));
        let relaying = || (0..).map(AgentId).zip(&self.machines).filter(|(_, it)| it.connected && it.hardware.relays);
        let chunk = |row: u32| {
            let holders = relaying().filter(|(_, machine)| machine.cached.contains(&(atoms, row)));
            Chunk { readers: Readers::Rows(row..row + 1), bytes, cached: holders.map(|(id, _)| (id, bytes)).collect() }
        };
        let chunks = (0..atoms as u32).filter(|_| bytes.0 > 0).map(chunk).collect();
        Reads { relayed: relaying().map(|(id, _)| id).collect(), chunks }
    }

    fn close(&mut self, stage: StageId, verdict: Verdict) {
        self.ledger.close(stage, verdict, self.network.now, &self.pool());
        let (client, job) = self.jobs[stage.0 as usize];
        self.plan_job(client, job + 1);
    }

    fn inject(&mut self, stage: StageId, fault: Fault) {
        let alive: Vec<usize> = (0..self.machines.len()).filter(|&machine| self.machines[machine].alive).collect();
        let running = self.ledger.score(stage).verdict.is_none();
        match fault {
            Fault::Hit(_, _) if alive.is_empty() => {}
            Fault::Hit(position, blow) => self.hit(alive[position % alive.len()], blow),
            Fault::KillAll => alive.into_iter().for_each(|machine| self.kill(machine, "all lost", false)),
            Fault::Join(hardware) => {
                self.fire_if(running, "join");
                self.join(hardware);
            }
            Fault::Bandwidth(factor) => {
                self.fire_if(running, "bandwidth");
                self.network.bytes_per_second *= factor;
            }
            Fault::Withdraw if running => {
                self.ledger.fire("withdrawal");
                self.tell(Event::StageWithdrawn(stage));
                self.close(stage, Verdict::Withdrawn);
            }
            Fault::Withdraw => self.tell(Event::StageWithdrawn(stage)),
        }
    }

    fn hit(&mut self, machine: usize, blow: Blow) {
        let busy = self.machines[machine].is_busy();
        match blow {
            Blow::Kill => self.kill(machine, "kill", false),
            Blow::Leave => self.kill(machine, "leave", true),
            Blow::Freeze(seconds) | Blow::Partition(seconds) => {
                let freeze = matches!(blow, Blow::Freeze(_));
                let name = if freeze { "freeze" } else { "partition" };
                if seconds > self.scenario.timeout {
                    self.kill(machine, name, false);
                    self.rejoin(machine, seconds);
                } else {
                    self.fire_if(busy, name);
                    self.machines[machine].cut_off(seconds, freeze, &mut self.network, &mut self.ledger);
                }
            }
            Blow::Throttle(factor) => {
                self.fire_if(busy, "throttle");
                self.machines[machine].throttle(factor, &mut self.network, &mut self.ledger);
            }
            Blow::LoseSpool(seconds) => self.machines[machine].spool_lost_until = self.network.now + seconds,
        }
    }

    fn fire_if(&mut self, met_work: bool, fault: &'static str) {
        if met_work {
            self.ledger.fire(fault);
        }
    }

    fn kill(&mut self, machine: usize, fault: &'static str, orderly: bool) {
        self.fire_if(self.machines[machine].is_busy(), fault);
        self.machines[machine].kill(&mut self.network, &mut self.ledger);
        let noticed = if orderly { self.network.arrival() } else { self.network.now + self.scenario.timeout };
        self.network.at(noticed, Happening::Disconnect { machine, orderly });
    }

    fn rejoin(&mut self, machine: usize, after: f64) {
        let join = Fault::Join(self.machines[machine].hardware);
        self.network.at(self.network.now + after, Happening::Fault(StageId(0), join));
    }

    fn report(self) -> Report {
        let Scheduler { stages, holders, fairness, .. } = &self.scheduler;
        assert!(stages.is_empty() && holders.is_empty() && fairness.is_empty(), "state is left behind");
        assert_eq!(self.scheduler.next_deadline(), None);
        let agents = self.scheduler.agents();
        assert_eq!(agents.len(), self.machines.iter().filter(|machine| machine.connected).count());
        assert!(agents.iter().all(|agent| agent.attempts == 0 && agent.rate.0.is_normal()), "{agents:?}");
        assert!(self.scheduler.agents.values().all(|agent| !agent.silent), "a live agent stays silent");
        let mut scores = vec![Vec::new(); self.scenario.clients.len()];
        for (stage, &(client, _)) in self.jobs.iter().enumerate() {
            scores[client].push(self.ledger.score(StageId(stage as u64)).clone());
        }
        Report { scores, fired: self.ledger.fired, agents, rates: self.scheduler.rates() }
    }
}
