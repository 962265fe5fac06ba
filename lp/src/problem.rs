//! What goes in and what comes out.

/// One part of a stage's cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// In seconds of an agent whose rate is 1.
    pub work: f64,
    /// Over the link that all agents share.
    pub transfer_bytes: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// Paid by each agent for each of its columns.
    pub setup: Cost,
    /// Paid by each agent for each of its columns, times the column's width.
    pub build: Cost,
    /// Paid times the height of a share.
    pub probe: Cost,
    /// Paid times the height of a share and the width of its column.
    pub area: Cost,
    /// Held by each agent.
    pub setup_memory_bytes: f64,
    /// Held by each agent, times its column's width.
    pub build_memory_bytes: f64,
    /// The most columns that the space can be cut into.
    pub column_atoms: usize,
    /// The most shares that a column can be cut into.
    pub row_atoms: usize,
    pub link_bytes_per_second: f64,
    /// The size of the files that a column streams.
    pub probe_file_bytes: f64,
    pub budget: Option<f64>,
}

impl Problem {
    /// What an agent pays before it can start on a column.
    pub(crate) fn entry(&self, width: f64) -> Cost {
        plus(self.setup, self.build, width)
    }

    /// What a column's whole height costs.
    pub(crate) fn stream(&self, width: f64) -> Cost {
        plus(self.probe, self.area, width)
    }

    /// What of the streamed files crosses the link, if the agents have so much of them in all and
    /// each split goes to one that has it.
    pub(crate) fn relayed(&self, columns: f64, cached_bytes: f64) -> f64 {
        (self.probe_file_bytes * columns - cached_bytes).max(0.0)
    }

    pub(crate) fn cached(&self, agent: &Agent) -> f64 {
        self.probe_file_bytes - agent.uncached.probe_bytes
    }

    /// The widest column that fits in so much memory, from 0 to 1.
    pub(crate) fn widest(&self, memory_bytes: f64) -> f64 {
        if self.build_memory_bytes <= 0.0 {
            return 1.0;
        }
        ((memory_bytes - self.setup_memory_bytes) / self.build_memory_bytes).clamp(0.0, 1.0)
    }

    /// Nobody streams before it has its build, and the builds cross the link together, so their
    /// time adds to the computing. Streamed bytes overlap it.
    pub(crate) fn seconds(&self, computing: f64, entry_bytes: f64, stream_bytes: f64) -> f64 {
        entry_bytes / self.link_bytes_per_second + computing.max(stream_bytes / self.link_bytes_per_second)
    }
}

fn plus(fixed: Cost, scaled: Cost, width: f64) -> Cost {
    Cost {
        work: fixed.work + scaled.work * width,
        transfer_bytes: fixed.transfer_bytes + scaled.transfer_bytes * width,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Agent {
    /// Of all its threads together. Above zero.
    pub rate: f64,
    /// One thread builds while the others wait, so a build costs this many times its work.
    pub threads: u32,
    pub memory_bytes: f64,
    /// For a second of all its threads.
    pub price: f64,
    pub uncached: Uncached,
}

impl Agent {
    /// One core at no price that sees every file.
    pub const REFERENCE: Self = Self {
        rate: 1.0,
        threads: 1,
        memory_bytes: f64::INFINITY,
        price: 0.0,
        uncached: Uncached { setup_bytes: 0.0, build_bytes: 0.0, probe_bytes: 0.0 },
    };
}

/// The bytes of files that an agent would have to read over the link, for each part of the cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Uncached {
    pub setup_bytes: f64,
    pub build_bytes: f64,
    pub probe_bytes: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    /// When the last agent is expected to finish.
    pub seconds: f64,
    /// The agents' time at their prices.
    pub cost: f64,
    /// Their widths sum to 1. An agent that is in several takes them in turn.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub width: f64,
    /// Never empty. Their heights sum to 1.
    pub shares: Vec<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// A position among the agents given.
    pub agent: usize,
    pub height: f64,
}
