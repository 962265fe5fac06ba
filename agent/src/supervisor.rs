//! Has an agent work when it may, and rest when it may not.

use std::{
    cell::RefCell,
    convert::Infallible,
    future::pending,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use futures::{FutureExt, future::BoxFuture};
use gleaner_protocol::{
    ByteCount, RestingAgent,
    transport::{Error, Link, Request, load_private, save_private},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Board, Desktop, Enrolment, Status,
    connection::keep_connected,
    control::{Control, Order, Pause},
    policy::Reason,
    worker_process::Crashed,
};

/// With the time that a worker gets to say goodbye, this keeps a returning owner's wait under 1 s.
const TICK: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// One stretch of work.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shift {
    pub memory: ByteCount,
    /// It only checks the settings and posts its offer.
    pub trial: bool,
}

pub struct Supervisor<'a> {
    enrolment: &'a Enrolment,
    board: &'a Board,
    /// `None` on a dedicated machine.
    desktop: Option<&'a Desktop>,
    memory: ByteCount,
    pause: watch::Sender<Option<Pause>>,
    reason: watch::Sender<Option<Reason>>,
    /// What ended the last shift, while it keeps the agent from starting another.
    failure: RefCell<Option<String>>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        enrolment: &'a Enrolment,
        board: &'a Board,
        desktop: Option<&'a Desktop>,
        memory: ByteCount,
    ) -> Result<Self> {
        let pause = watch::Sender::new(load_private(&enrolment.file("pause"))?.flatten());
        Ok(Self { enrolment, board, desktop, memory, pause, reason: Default::default(), failure: Default::default() })
    }

    /// Runs until `stop`. `work` must end soon after the future that it is given does.
    pub async fn run(
        &self,
        socket: PathBuf,
        stop: impl Future<Output = ()>,
        work: impl AsyncFn(Shift, BoxFuture<'static, ()>) -> Result<()>,
    ) -> Result<()> {
        let control = Control::bind(&socket).inspect_err(|error| {
            tracing::warn!("`gleaner agent pause` will not work: cannot listen at {}: {error}", socket.display());
        });
        let stopping = CancellationToken::new();
        self.judge();
        let serving = async {
            if let Ok(control) = &control {
                control.serve(|order| self.obey(order)).await;
            }
        };
        let watching = async {
            if let Some(desktop) = self.desktop {
                desktop.follow_sessions().await;
            }
        };
        let beside = async {
            tokio::join!(serving, watching, self.keep_judging(), stop.map(|()| stopping.cancel()));
            pending().await
        };
        tokio::select! {
            ended = self.alternate(&stopping, work) => ended,
            never = beside => never,
        }
    }

    async fn alternate(
        &self,
        stopping: &CancellationToken,
        work: impl AsyncFn(Shift, BoxFuture<'static, ()>) -> Result<()>,
    ) -> Result<()> {
        let or_stop = |end: BoxFuture<'static, ()>| stopping.clone().run_until_cancelled_owned(end).map(drop).boxed();
        while !stopping.is_cancelled() {
            let (mut reasons, resting) = (self.reason.subscribe(), self.reason.borrow().is_some());
            let change = async move { _ = reasons.wait_for(|reason| reason.is_some() != resting).await };
            if resting && self.board.0.borrow().offer.is_some() {
                self.rest(or_stop(change.boxed())).await?;
                continue;
            }
            let memory = self.desktop.map_or(self.memory, Desktop::spare_memory);
            let end = if resting { pending().boxed() } else { change.boxed() };
            let ended = work(Shift { memory, trial: resting }, or_stop(end)).await;
            self.board.disconnected();
            self.enrolment.empty_scratch()?;
            match ended {
                Err(error) if self.enrolment.patient || error.is::<Crashed>() => {
                    tracing::warn!("{error:#}; trying again");
                    self.failure.replace(Some(format!("{error:#}")));
                    self.rest(or_stop(sleep(AFTER_FAILURE).boxed())).await?;
                    self.failure.take();
                }
                ended => ended?,
            }
        }
        Ok(())
    }

    /// Stays listed at the coordinator, with the reason for not working.
    async fn rest(&self, end: impl Future<Output = ()>) -> Result<()> {
        let notice = || RestingAgent {
            name: self.enrolment.name.clone(),
            reason: self.failure.borrow().clone().or(self.status().resting).unwrap_or_default(),
            offer: self.board.0.borrow().offer.clone().unwrap_or_default(),
        };
        let listed = async |link: &Link| -> Result<Infallible, Error> {
            let mut reasons = self.reason.subscribe();
            let (mut sender, mut receiver) = link.request(&Request::Rest(notice())).await?;
            receiver.reply().await?;
            self.board.connected();
            let telling = async {
                while reasons.changed().await.is_ok() {
                    _ = sender.send(&notice()).await;
                }
                pending().await
            };
            tokio::select! {
                reply = receiver.reply() => reply.and(Err(Error::unexpected())),
                never = telling => never,
            }
        };
        let serve = async |link: &Link| {
            let Err(broke) = listed(link).await;
            broke
        };
        keep_connected(self.enrolment, self.board, end, serve).await?;
        self.board.disconnected();
        Ok(())
    }

    async fn keep_judging(&self) {
        let mut pauses = self.pause.subscribe();
        loop {
            let may_change = self.desktop.is_some() || self.reason.borrow().is_some();
            tokio::select! {
                () = sleep(TICK), if may_change => self.judge(),
                _ = pauses.changed() => {}
            }
        }
    }

    fn judge(&self) {
        let pause =
            self.pause.borrow().filter(|&pause| !matches!(pause, Pause::Until(end) if end <= SystemTime::now()));
        let was = *self.reason.borrow();
        let hindrance = self.desktop.and_then(|desktop| desktop.hindrance(was.is_none()));
        let reason = pause.map(Reason::Paused).or(hindrance);
        if reason != was {
            reason.filter(|&reason| reason != Reason::Starting).inspect(|reason| tracing::info!("resting: {reason}"));
            self.reason.send_replace(reason);
        }
    }

    fn obey(&self, order: Order) -> Status {
        let pause = match order {
            Order::Status => return self.status(),
            Order::Pause(pause) => Some(pause),
            Order::Resume => None,
        };
        self.pause.send_replace(pause);
        self.judge();
        let mut status = self.status();
        if let Err(error) = save_private(&self.enrolment.file("pause"), &pause) {
            status.notes.push(format!("this lasts only until the agent restarts: {error}"));
        }
        status
    }

    fn status(&self) -> Status {
        let condition = self.board.0.borrow();
        let may_suspend = condition.may_suspend.iter().map(|why| format!("cannot keep this machine awake: {why}"));
        Status {
            name: self.enrolment.name.clone(),
            resting: self.reason.borrow().map(|reason| reason.to_string()),
            failure: self.failure.borrow().clone(),
            contact: condition.contact.clone(),
            busy: condition.busy,
            notes: self.desktop.and_then(Desktop::blindness).into_iter().chain(may_suspend).collect(),
        }
    }
}
