//! Asks logind whether anyone is at the desk, and keeps it from suspending the machine.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures::StreamExt;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use zbus::{
    Connection, DeserializeDict, MatchRule, MessageStream, OwnedFd, OwnedObjectPath, Type, connection::Builder, message,
};

const SERVICE: Option<&str> = Some("org.freedesktop.login1");
const PATH: &str = "/org/freedesktop/login1";
const MANAGER: Option<&str> = Some("org.freedesktop.login1.Manager");
const PATIENCE: Duration = Duration::from_secs(5);
/// Not every change comes with a signal.
const REFRESH: Duration = Duration::from_secs(30);

async fn connect() -> zbus::Result<Connection> {
    let connecting = timeout(PATIENCE, Builder::system().method_timeout(PATIENCE).build());
    connecting.await.map_err(std::io::Error::from)?
}

/// Locks that last until they are dropped, and why any was refused. Anyone may hold off logind's
/// own idle action, but a desktop's timer asks for sleep, and to block that takes polkit's leave.
pub(crate) async fn keep_awake() -> (Vec<OwnedFd>, Option<String>) {
    let mut locks = Vec::new();
    let locking = async {
        let bus = connect().await?;
        for what in ["idle", "sleep"] {
            let lock = (what, "Gleaner", "Working on a query", "block");
            locks.push(bus.call_method(SERVICE, PATH, MANAGER, "Inhibit", &lock).await?.body().deserialize()?);
        }
        zbus::Result::Ok(())
    };
    let refusal = locking.await.err().map(|error| error.to_string());
    (locks, refusal)
}

#[derive(DeserializeDict, Type)]
#[zbus(signature = "a{sv}", rename_all = "PascalCase")]
struct Session {
    #[zbus(rename = "Type")]
    kind: String,
    class: String,
    state: String,
    idle_hint: bool,
    locked_hint: bool,
}

impl Session {
    /// Text sessions are left to their terminals, and a login screen has no owner. A desktop that
    /// never tells logind that it is idle counts as in use until it is locked.
    fn is_in_use(&self) -> bool {
        matches!(&*self.kind, "x11" | "wayland" | "mir")
            && self.class.starts_with("user")
            && self.state == "active"
            && !(self.idle_hint || self.locked_hint)
    }
}

#[derive(Default)]
pub(crate) struct Sessions {
    in_use: Cell<Option<bool>>,
    failure: RefCell<Option<String>>,
}

impl Sessions {
    /// `None` until logind has answered or failed to.
    pub(crate) fn in_use(&self) -> Option<bool> {
        self.in_use.get()
    }

    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    /// Never returns. While logind is away, its last answer stands.
    pub(crate) async fn follow(&self) {
        loop {
            let why = self.listen().await.err().map_or("the bus closed".into(), |error| error.to_string());
            if self.failure.replace(Some(why.clone())).is_none() {
                tracing::warn!("cannot see desktop sessions, only terminals and load: {why}");
            }
            self.in_use.set(self.in_use().or(Some(false)));
            sleep(PATIENCE).await;
        }
    }

    async fn listen(&self) -> zbus::Result<()> {
        let (bus, changed) = (connect().await?, Notify::new());
        let rule = MatchRule::builder().msg_type(message::Type::Signal).path_namespace(PATH).build()?;
        // Signals left unread would hold up the replies behind them.
        let signals = MessageStream::for_match_rule(rule, &bus, None).await?.for_each(async |_| changed.notify_one());
        let reading = async {
            loop {
                self.in_use.set(Some(any_in_use(&bus).await?));
                self.failure.take();
                _ = timeout(REFRESH, changed.notified()).await;
            }
        };
        tokio::select! {
            () = signals => Ok(()),
            failed = reading => failed,
        }
    }
}

async fn any_in_use(bus: &Connection) -> zbus::Result<bool> {
    let listed = bus.call_method(SERVICE, PATH, MANAGER, "ListSessions", &()).await?;
    for (.., path) in listed.body().deserialize::<Vec<(String, u32, String, String, OwnedObjectPath)>>()? {
        let properties = Some("org.freedesktop.DBus.Properties");
        // A session may have ended since it was listed.
        if let Ok(reply) =
            bus.call_method(SERVICE, &path, properties, "GetAll", &"org.freedesktop.login1.Session").await
            && reply.body().deserialize::<Session>()?.is_in_use()
        {
            return Ok(true);
        }
    }
    Ok(false)
}
