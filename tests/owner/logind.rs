//! A private bus with a stand-in for logind, which has one session.

use std::{
    io::{BufRead, BufReader, Read},
    os::unix::net::UnixStream,
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use gleaner_bench::machine::Machine;
use tokio::runtime::Runtime;
use zbus::{Connection, OwnedFd, OwnedObjectPath, connection::Builder, interface};

const SESSION: &str = "/org/freedesktop/login1/session/_32";
const BUS: &str = r#"<busconfig><listen>@ADDRESS@</listen><policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"#;

type Locks = Arc<Mutex<Vec<(String, UnixStream)>>>;

struct Manager(Locks);

#[interface(name = "org.freedesktop.login1.Manager")]
impl Manager {
    fn list_sessions(&self) -> Vec<(String, u32, String, String, OwnedObjectPath)> {
        vec![("2".into(), 1000, "owner".into(), "seat0".into(), SESSION.try_into().unwrap())]
    }

    fn inhibit(&self, what: &str, _who: &str, _why: &str, mode: &str) -> OwnedFd {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        self.0.lock().unwrap().push((format!("{mode} {what}"), ours));
        std::os::fd::OwnedFd::from(theirs).into()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Session {
    pub(super) class: &'static str,
    pub(super) idle: bool,
    pub(super) locked: bool,
}

#[interface(name = "org.freedesktop.login1.Session")]
impl Session {
    #[zbus(property, name = "Type")]
    fn kind(&self) -> &str {
        "wayland"
    }

    #[zbus(property)]
    fn class(&self) -> &str {
        self.class
    }

    #[zbus(property)]
    fn state(&self) -> &str {
        "active"
    }

    #[zbus(property)]
    fn idle_hint(&self) -> bool {
        self.idle
    }

    #[zbus(property)]
    fn locked_hint(&self) -> bool {
        self.locked
    }
}

pub(super) struct Logind {
    pub(super) address: String,
    locks: Locks,
    bus: Connection,
    runtime: Runtime,
    _daemon: Machine,
}

impl Logind {
    pub(super) fn start(folder: &Path, session: Session) -> Self {
        let (address, config) = (format!("unix:path={}/bus", folder.display()), folder.join("bus.conf"));
        std::fs::write(&config, BUS.replace("@ADDRESS@", &address)).unwrap();
        let (ready, told) = std::io::pipe().unwrap();
        let daemon = Machine::start(
            Command::new("dbus-daemon")
                .args(["--print-address", "--config-file"])
                .arg(config)
                .stdout(told)
                .stderr(Stdio::null()),
        );
        let _daemon = daemon.unwrap();
        assert!(BufReader::new(ready).lines().next().is_some(), "dbus-daemon did not start");
        let (locks, runtime) = (Locks::default(), Runtime::new().unwrap());
        let bus = runtime.block_on(async {
            let builder = Builder::address(address.as_str()).name("org.freedesktop.login1");
            builder.serve_at("/org/freedesktop/login1", Manager(locks.clone())).serve_at(SESSION, session).build().await
        });
        Self { address, locks, bus: bus.unwrap(), runtime, _daemon }
    }

    pub(super) fn set(&self, session: Session) {
        self.runtime.block_on(async {
            let served = self.bus.object_server().interface::<_, Session>(SESSION).await.unwrap();
            *served.get_mut().await = session;
            session.idle_hint_changed(served.signal_emitter()).await.unwrap();
        });
    }

    /// Those that are still held.
    pub(super) fn locks(&self) -> Vec<String> {
        let is_held = |mut lock: &UnixStream| lock.read(&mut [0]).is_err();
        self.locks.lock().unwrap().iter().filter(|(_, lock)| is_held(lock)).map(|(what, _)| what.clone()).collect()
    }
}
