//! A running pool of one engine, as a scenario sees it.

mod gleaner;
mod rival;

use std::{sync::mpsc::Receiver, time::Instant};

use anyhow::{Result, bail};
use gleaner_protocol::QueryReport;

pub(crate) use self::{gleaner::Gleaner, rival::Rival};
use crate::{fault::Action, outside::Host, workload::Rows};

pub(crate) struct Reply {
    pub(crate) ended: Instant,
    pub(crate) rows: Result<Rows, String>,
    pub(crate) report: Option<QueryReport>,
}

/// Dropping it ends all its processes.
pub(crate) trait Engine {
    fn begin(&mut self, sql: &str) -> Result<Receiver<Reply>>;

    /// The case's agents in their places, then those that joined or were replaced.
    fn hosts(&mut self) -> &mut [Host];

    /// Gives the name of the host that shows the effect.
    fn inject(&mut self, action: Action, place: usize) -> Result<String> {
        strike(&mut self.hosts()[place], action)
    }

    /// Undoes the faults that fail a query.
    fn mend(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The faults that need no knowledge of the engine.
fn strike(host: &mut Host, action: Action) -> Result<String> {
    match action {
        Action::Kill => host.kill(),
        Action::Freeze => host.freeze(),
        Action::Slow(share) => host.pace(share)?,
        Action::Return => host.pace(1.0)?,
        other => bail!("this engine cannot be {other}"),
    }
    Ok(host.name.clone())
}

fn threads(cores: f64) -> String {
    cores.ceil().to_string()
}
