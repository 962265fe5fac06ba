//! A process that stands in for one computer, with its speed imposed from outside.

use std::{
    process::{Child, Command},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

const PERIOD: Duration = Duration::from_millis(20);

/// Dropping it ends the process.
pub struct Machine {
    child: Child,
    /// The thread that stops and continues the process, and the channel whose closing ends it.
    duty_cycle: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Machine {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { child, duty_cycle: None })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Holds a process that has one busy thread to `cores`, by stopping and continuing it.
    pub fn throttle(&mut self, cores: f64) -> Result<()> {
        self.thaw();
        if cores >= 1.0 {
            return Ok(());
        }
        let (pid, (sender, ended)) = (Pid::from_child(&self.child), mpsc::channel());
        let cycle = move || {
            for (signal, share) in [(Signal::CONT, cores), (Signal::STOP, 1.0 - cores)].into_iter().cycle() {
                _ = kill_process(pid, signal);
                if ended.recv_timeout(PERIOD.mul_f64(share)) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        self.duty_cycle = Some((sender, thread::Builder::new().spawn(cycle)?));
        Ok(())
    }

    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
    }

    /// Lets the process run freely.
    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        _ = self.child.wait();
    }

    /// Asks the process to stop, and says whether it did so cleanly.
    pub fn terminate(&mut self) -> Result<bool> {
        self.thaw();
        self.signal(Signal::TERM);
        Ok(self.child.wait()?.success())
    }

    fn signal(&mut self, signal: Signal) {
        if let Some((sender, thread)) = self.duty_cycle.take() {
            drop(sender);
            _ = thread.join();
        }
        // Once a process has been waited for, its id may be another's.
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.kill();
    }
}
