//! What is simulated: a pool, clients with stages to run, and faults. Times are in seconds.

use gleaner_protocol::{Ability, AgentProfile, ByteCount, Offer, Rate};

use crate::scheduler::{Cost, Policy, Shape, WorkKind};

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    /// For the atoms' true costs, the quotas' phases and the messages' delays.
    pub(super) seed: u64,
    pub(super) policy: Policy,
    pub(super) pool: Vec<Hardware>,
    /// Each runs its jobs one after another.
    pub(super) clients: Vec<Vec<Job>>,
    pub(super) link_bytes_per_second: f64,
    /// A message takes between this and twice this.
    pub(super) latency: f64,
    /// How long the coordinator takes to notice that a connection is dead.
    pub(super) timeout: f64,
}

impl Scenario {
    pub(super) fn new(seed: u64, pool: Vec<Hardware>, jobs: Vec<Job>) -> Self {
        let policy = Policy::default();
        Self { seed, policy, pool, clients: vec![jobs], link_bytes_per_second: 1e9, latency: 0.0002, timeout: 10.0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hardware {
    pub(super) threads: u32,
    /// Of one thread running flat out. This is what calibration sees.
    pub(super) speed: f64,
    /// The part of each period that a thread may run for.
    pub(super) quota: f64,
    pub(super) memory: ByteCount,
    pub(super) has_mount: bool,
    pub(super) has_python: bool,
    /// What its GPU does in a second at a speciality that can use one; 0 if it has none.
    pub(super) gpu: f64,
    /// For a second of all its threads.
    pub(super) price: f64,
    /// It reads files through the relay, and keeps them.
    pub(super) relays: bool,
    /// Set when it first joins, and kept if it comes back.
    pub(super) name: Option<usize>,
}

impl Hardware {
    pub(super) const CORE: Self = Self {
        threads: 1,
        speed: 1.0,
        quota: 1.0,
        memory: ByteCount::mib(1024),
        has_mount: true,
        has_python: false,
        gpu: 0.0,
        price: 0.0,
        relays: false,
        name: None,
    };

    pub(super) fn has(&self, ability: &Ability) -> bool {
        match ability {
            Ability::Python => self.has_python,
            Ability::Gpu => self.gpu > 0.0,
            Ability::Export(_) => false,
        }
    }

    pub(super) fn profile(&self) -> AgentProfile {
        let abilities = [Ability::Python, Ability::Gpu].into_iter().filter(|ability| self.has(ability)).collect();
        AgentProfile {
            name: format!("{:?}", self.name),
            threads: self.threads,
            memory: self.memory,
            rate: Rate(self.speed * f64::from(self.threads)),
            offer: Offer { abilities, notes: Vec::new(), price: self.price * 3600.0 },
        }
    }
}

/// A stage, the truth about it, and what happens while it runs.
#[derive(Clone, Debug)]
pub(super) struct Job {
    /// Waited before it is submitted.
    pub(super) delay: f64,
    pub(super) shape: Shape,
    /// True work over estimated work.
    pub(super) error: f64,
    /// True memory over estimated memory.
    pub(super) memory_error: f64,
    /// Each row atom's true cost is off by up to this part, either way.
    pub(super) spread: f64,
    /// A row atom that is out of the ordinary.
    pub(super) flaw: Option<(u32, Flaw)>,
    pub(super) needs_mount: bool,
    /// How long an agent takes to load the speciality, without a GPU and with one.
    pub(super) loading: [f64; 2],
    /// What each unit on a GPU waits, whatever its size.
    pub(super) gpu_delay: f64,
    /// The size of each row atom's split. Jobs with as many atoms read the same table.
    pub(super) split_bytes: u64,
    /// Each comes so long after the submission.
    pub(super) faults: Vec<(f64, Fault)>,
}

impl Job {
    /// A scan of equal atoms.
    pub(super) fn scan(work: f64, atoms: usize) -> Self {
        let none = Cost::default();
        let (rows, probe) = (vec![1.0 / atoms as f64; atoms], Cost { work, ..none });
        let shape = Shape {
            needs: Default::default(),
            rows,
            columns: vec![1.0],
            kind: WorkKind::Scan,
            setup: none,
            build: none,
            probe,
            area: none,
        };
        let faults = Vec::new();
        Self {
            delay: 0.002,
            shape,
            error: 1.0,
            memory_error: 1.0,
            spread: 0.3,
            flaw: None,
            needs_mount: false,
            loading: [0.0; 2],
            gpu_delay: 0.0,
            split_bytes: 0,
            faults,
        }
    }

    /// A join whose build side can be cut into `columns`.
    pub(super) fn join(build: Cost, columns: usize, probe_work: f64, rows: usize) -> Self {
        let mut job = Self::scan(probe_work, rows);
        job.shape = Shape { columns: vec![1.0 / columns as f64; columns], kind: WorkKind::Join, build, ..job.shape };
        job
    }

    /// With a speciality, for which a GPU is guessed to add `gpu_rate`.
    pub(super) fn special(mut self, gpu_rate: f64) -> Self {
        (self.shape.needs.speciality, self.shape.needs.gpu_rate) = (Some("model".into()), gpu_rate);
        self
    }

    pub(super) fn within(mut self, budget: f64) -> Self {
        self.shape.needs.budget = Some(budget);
        self
    }

    /// The same true work, estimated so many times too low.
    pub(super) fn misjudged(mut self, error: f64) -> Self {
        let Shape { setup, build, probe, area, .. } = &mut self.shape;
        [setup, build, probe, area].into_iter().for_each(|cost| cost.work /= error);
        self.error *= error;
        self
    }

    pub(super) fn with(mut self, after: f64, fault: Fault) -> Self {
        self.faults.push((after, fault));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    /// It costs this many times what it should.
    Heavy(f64),
    /// It fails wherever it runs.
    BadCast,
    /// It kills whoever runs it.
    Fatal,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// The machine is named by its position among those still alive, wrapping round.
    Hit(usize, Blow),
    Join(Hardware),
    KillAll,
    /// Multiplies the link's speed.
    Bandwidth(f64),
    Withdraw,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Blow {
    Kill,
    /// It closes its connection, as when its owner returns.
    Leave,
    /// For so long. Past the time-out it comes back as a new agent.
    Freeze(f64),
    /// It runs on, but no message passes for so long. This is also what packet loss looks like.
    Partition(f64),
    /// Multiplies its quota.
    Throttle(f64),
    /// It cannot reach the spool for so long.
    LoseSpool(f64),
}
