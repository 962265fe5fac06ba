//! A PostgreSQL server of a test's own, on loopback.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, geteuid, kill_process, set_parent_process_death_signal};
use tempfile::TempDir;

pub(crate) const USER: &str = "curator";
pub(crate) const PASSWORD: &str = "opensesame";

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Postgres {
    pub port: u16,
    process: Child,
    folder: TempDir,
}

impl Postgres {
    /// With a database that `setup` has filled.
    pub(crate) fn start(setup: &str) -> Self {
        let folder = TempDir::new().unwrap();
        hand_over(folder.path(), 0o700);
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        hand_over(&folder.path().join("password"), 0o600);
        let options = ["-D", "data", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"];
        run(server_program("initdb", folder.path()).args(options).args(["--no-locale", "--no-sync"]));

        // Another process may take the port between its choice and its use.
        let (port, process) = (0..5).find_map(|_| launch(folder.path())).expect("PostgreSQL did not start");
        let server = Self { port, process, folder };
        server.run(setup);
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://{USER}:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    /// What `psql` prints for the statements.
    pub(crate) fn run(&self, sql: &str) -> String {
        let mut psql = Command::new(programs().join("psql"));
        run(psql.env("PGCLIENTENCODING", "UTF8").args(["-XqAt", "-d", &self.url(), "-c", sql]))
    }

    /// It holds every statement.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Writes a file that only the server may read.
    pub(crate) fn give(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, contents).unwrap();
        hand_over(&path, 0o600);
        path
    }

    pub(crate) fn wait_for(&self, sql: &str, expected: &str) {
        let reached = (0..600).any(|_| {
            thread::sleep(Duration::from_millis(50));
            self.run(sql) == expected
        });
        assert!(reached, "{sql} never gave {expected}");
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::QUIT);
        let _ = self.process.wait();
    }
}

fn launch(folder: &Path) -> Option<(u16, Child)> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = server_program("postgres", folder);
    command.args(["-D", "data", "-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-F"]);
    command.args(["--log_statement=all", "--shared_buffers=16MB", "--autovacuum=off", "--TimeZone=Asia/Kolkata"]);
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::QUIT))?)) };
    let mut process = command.stderr(fs::File::create(folder.join("log")).unwrap()).spawn().unwrap();
    for _ in 0..3000 {
        if fs::read_to_string(folder.join("log")).unwrap().contains("ready to accept connections") {
            return Some((port, process));
        }
        if process.try_wait().unwrap().is_some() {
            break;
        }
        thread::sleep(Duration::from_millis(20));
    }
    let _ = process.kill();
    process.wait().unwrap();
    eprintln!("{}", fs::read_to_string(folder.join("log")).unwrap());
    None
}

/// Debian keeps the server's programs off the PATH.
fn programs() -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).chain(debian).find_map(|folder| folder.join("initdb").canonicalize().ok());
    found.expect("these tests need PostgreSQL's initdb on the PATH").with_file_name("")
}

fn server_program(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(programs().join(name));
    command.current_dir(folder).env("LC_ALL", "C");
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn hand_over(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}
