//! A user's services, with the test in systemd's place, and the system's unit files.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use gleaner_agent::system::service::{Daemon, Service};
use gleaner_bench::{
    lab::{output, wait_for},
    machine::Machine,
};
use tempfile::TempDir;

use crate::fixtures::{BINARY, assert_refused, machine};

/// An account whose `systemctl` only notes what it is asked.
struct Account(TempDir);

impl Account {
    fn new() -> Self {
        let account = Self(tempfile::Builder::new().prefix("50% of a home").tempdir().unwrap());
        ["bin", "run/gleaner-agent", "data"].iter().for_each(|folder| fs::create_dir_all(account.at(folder)).unwrap());
        let made = "printf '#!/bin/sh\\necho \"$*\" >> \"$HOME/asked\"\\n' > systemctl; chmod +x systemctl";
        output(Command::new("sh").args(["-c", made]).current_dir(account.at("bin"))).unwrap();
        account
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.at("bin").display(), std::env::var("PATH").unwrap());
        command.env_clear().env("PATH", path).env("HOME", self.0.path()).env("XDG_RUNTIME_DIR", self.at("run"));
        // A named home keeps commands away from any service of the machine that runs the tests.
        command.env("GLEANER_HOME", self.at(".local/share/gleaner-coordinator"));
        command.env("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/dev/null").current_dir(self.0.path());
        command
    }

    /// Runs a unit's command in its environment, under `wrapper`.
    fn start(&self, unit: &str, wrapper: &str) -> Machine {
        let text = fs::read_to_string(self.at(".config/systemd/user").join(unit)).unwrap();
        let text = text.replace("%E", "$HOME/.config").replace("%t", "\"$XDG_RUNTIME_DIR\"").replace("%%", "%");
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim_start_matches('-');
        let script = format!("cd /; exec {wrapper} env {} {}", value("Environment="), value("ExecStart="));
        Machine::start(self.command("sh").args(["-c", &script]).stderr(Stdio::null())).unwrap()
    }

    /// Returns what the command printed, and the service.
    fn install(&self, daemon: &str, flags: &[&str]) -> (String, Machine) {
        _ = fs::remove_file(self.at("asked"));
        let mut command = self.command(BINARY);
        std::thread::scope(|scope| {
            let installing = scope.spawn(|| output(command.args([daemon, "install", "--user"]).args(flags)));
            let asked = || fs::read_to_string(self.at("asked")).unwrap_or_default();
            let start =
                format!("--user daemon-reload\n--user enable gleaner-{daemon}\n--user restart gleaner-{daemon}\n");
            wait_for("a start", || Ok((asked().ends_with(&start) || installing.is_finished()).then_some(()))).unwrap();
            let service = (!installing.is_finished()).then(|| self.start(&format!("gleaner-{daemon}.service"), ""));
            (installing.join().unwrap().unwrap(), service.unwrap())
        })
    }

    fn files(&self) -> String {
        output(self.command("find").args([".config", ".local", "-type", "f"])).unwrap()
    }
}

fn verify(command: &mut Command, folder: &Path) {
    let units = fs::read_dir(folder).unwrap().map(|unit| unit.unwrap().path());
    let said = command.args(["verify", "--man=no"]).args(units).output().expect("systemd-analyze is needed");
    let (complaints, ours) = (String::from_utf8(said.stderr).unwrap(), folder.to_str().unwrap());
    assert!(said.status.success() && !complaints.contains(ours), "{complaints}");
}

#[test]
fn a_user_installs_a_pool_installs_again_and_leaves_nothing() {
    let (_machine, account) = (machine(), Account::new());
    let gleaner = |words: &[&str]| output(account.command(BINARY).args(words));
    assert_refused(account.command(BINARY).args(["agent", "install", "--user"]), "needs a token");
    assert_refused(account.command(BINARY).args(["agent", "install", "--user", "--join", "x"]), "not a whole");
    assert_refused(account.command(BINARY).args(["agent", "uninstall", "--user"]), "is not installed");
    assert!(!account.at(".config").exists());

    fs::write(account.at("data/t.csv"), "x\n1\n2\n").unwrap();
    let address = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let (line, coordinator) = account.install("coordinator", &["--listen", &address, "--data", "data"]);
    let token = line.strip_prefix("echo ").unwrap().strip_suffix(" | sudo gleaner agent install --join -\n").unwrap();
    assert_eq!(gleaner(&["sql", "--format", "csv", "SELECT sum(x) AS s FROM t"]).unwrap(), "s\n3\n");

    fs::write(account.at("token"), token).unwrap();
    let flags = ["--join", "@token", "--name", "desk", "--mount", "data", "--policy", "dedicated", "--no-gpu"];
    let (said, agent) = account.install("agent", &flags);
    assert_eq!(said, "desk: ready, with no query to work on\n");
    let settings = account.at(".config/gleaner/agent.toml");
    assert_eq!(settings.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        output(account.command("grep").args(["-rl", token, ".config"])).unwrap(),
        ".config/gleaner/agent.toml\n"
    );
    verify(account.command("systemd-analyze").arg("--user"), &account.at(".config/systemd/user"));

    // A second install keeps the identity and the other settings. Its workers come through the socket.
    drop(agent);
    let activate = "systemd-socket-activate --accept --inetd --listen \"$XDG_RUNTIME_DIR/gleaner-agent-worker.sock\"";
    let workers = account.start("gleaner-agent-worker@.service", activate);
    wait_for("the socket", || Ok(account.at("run/gleaner-agent-worker.sock").exists().then_some(()))).unwrap();
    let flags = ["--policy", "desktop", "--terminals", "none", "--most-load", "10000", "--keep-free", "0"];
    let (_, mut agent) = account.install("agent", &flags);
    let has_joined = || Ok(gleaner(&["status", "--format", "json"])?.contains("\"threads\"").then_some(()));
    wait_for("a worker to join", has_joined).unwrap();
    assert_eq!(
        gleaner(&["token", "list"])
            .unwrap()
            .lines()
            .filter(|row| row.contains("agent") && row.contains(" 1  "))
            .count(),
        1
    );
    assert!(agent.terminate().unwrap());
    drop((workers, coordinator));

    gleaner(&["agent", "uninstall", "--user"]).unwrap();
    assert!(fs::read_to_string(account.at("asked")).unwrap().contains("--user disable --now gleaner-agent.service\n"));
    gleaner(&["coordinator", "uninstall", "--user"]).unwrap();
    let kept = account.files();
    assert!(kept.contains("catalog.sqlite") && !kept.contains("agent") && !kept.contains("systemd"), "{kept}");
    gleaner(&["coordinator", "uninstall", "--user", "--purge"]).unwrap();
    assert_eq!(account.files(), "");
}

#[test]
fn the_systems_units_are_valid_and_hardened() {
    let (folder, program) = (tempfile::tempdir().unwrap(), Path::new(BINARY));
    for daemon in [Daemon::Agent, Daemon::Coordinator] {
        for (name, text) in Service::of_system(daemon).units(program, &["/srv/100% full".into()]).unwrap() {
            fs::write(folder.path().join(name), text).unwrap();
        }
    }
    verify(&mut Command::new("systemd-analyze"), folder.path());
    for unit in ["gleaner-agent.service", "gleaner-agent-worker@.service", "gleaner-coordinator.service"] {
        let mut command = Command::new("systemd-analyze");
        output(command.args(["security", "--offline=true", "--threshold=35"]).arg(folder.path().join(unit))).unwrap();
    }
    for odd in ["/srv/a\nExecStartPre=/bin/false", "/srv/a\" \"/etc", "/srv/$HOME"] {
        assert!(Service::of_system(Daemon::Coordinator).units(program, &[odd.into()]).is_err(), "{odd}");
    }
}
