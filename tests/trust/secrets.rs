//! Secrets go to terminals and private files, and nowhere else.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use gleaner_bench::{
    lab::{output, wait_for},
    machine::Machine,
};
use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::{
    daemon::Pool,
    fixtures::{BINARY, assert_refused},
};

/// Starts the command on a terminal, and gives the line that it shows for adding a machine.
fn on_a_terminal(mut command: Command) -> (Machine, String) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = openpt(flags).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let terminal = ioctl_tiocgptpeer(&screen, flags).unwrap();
    let process = Machine::start(command.stdout(terminal.try_clone().unwrap()).stderr(terminal)).unwrap();
    drop(command);
    let mut lines = BufReader::new(File::from(screen)).lines().map_while(Result::ok);
    let line = lines.find(|line| line.contains("echo ")).expect("a line to paste");
    // The terminal stays open for as long as the process writes to it.
    std::thread::spawn(|| lines.count());
    (process, line.trim().to_owned())
}

#[test]
fn the_lines_shown_on_a_terminal_admit_machines() {
    let pool = Pool::start(&[]);
    let (_coordinator, line) = on_a_terminal(pool.at("shown", &["coordinator", "--listen", "127.0.0.1:0"]));
    let token = line.strip_prefix("echo ").unwrap().strip_suffix(" | sudo gleaner agent install --join -").unwrap();
    let file = pool.folder.path().join("token");
    fs::write(&file, format!("{token}\n")).unwrap();
    let mut agent = pool.at("desk", &["agent", "--policy", "dedicated", "--name", "desk", "--join", "-"]);
    let _agent = Machine::start(agent.stdin(File::open(file).unwrap()).stderr(std::process::Stdio::null())).unwrap();
    wait_for("the agent", || Ok(pool.run("shown", &["status"]).contains("desk").then_some(()))).unwrap();

    let (_, line) = on_a_terminal(pool.at("shown", &["token", "create", "--role", "client"]));
    let mut shell = Command::new("/bin/sh");
    output(
        shell
            .args(["-c", &line])
            .env("PATH", Path::new(BINARY).parent().unwrap())
            .env("GLEANER_HOME", pool.home("ada")),
    )
    .unwrap();
    assert!(pool.run("ada", &["status"]).contains("desk"));
}

/// Each file beneath `path`, and whether others may read it by its own mode.
fn files(path: &Path) -> Vec<(String, Vec<u8>, bool)> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => {
            let file =
                fs::read(path).and_then(|content| Ok((content, path.metadata()?.permissions().mode() & 0o077 != 0)));
            file.map(|(content, is_open)| (path.display().to_string(), content, is_open)).into_iter().collect()
        }
    }
}

#[test]
fn no_log_or_file_holds_a_token_and_keys_are_private() {
    let mut pool = Pool::start(&[]);
    pool.add_worker("a0");
    pool.wait_for_agents(1).unwrap();
    let made = pool.at("head", &["token", "create", "--role", "client"]).env("GLEANER_LOG", "trace").output().unwrap();
    let token = String::from_utf8(made.stdout).unwrap();
    assert!(token.lines().count() == 1 && !String::from_utf8_lossy(&made.stderr).contains(token.trim()));
    let file = pool.folder.path().join("token");
    fs::write(&file, &token).unwrap();
    pool.run("ada", &["login", &format!("@{}", file.display())]);
    assert_refused(&mut pool.at("bob", &["login", "@absent"]), "cannot use absent");

    let (mut keys, secret) = (0, token.parse::<gleaner_protocol::transport::Token>().unwrap().secret);
    for (path, content, is_open) in files(pool.home("head").parent().unwrap()) {
        let holds = |part: &[u8]| content.windows(part.len()).any(|window| window == part);
        assert!(!holds(b"gleaner1.") && !holds(&secret), "{path} holds a token");
        assert!(!(is_open && (holds(b"PRIVATE KEY") || path.contains("catalog"))), "{path} is not private");
        keys += usize::from(holds(b"PRIVATE KEY"));
    }
    assert_eq!(keys, 4, "the authority's, the admin's, the agent's and the client's");
    for folder in ["head/coordinator", "head/workspace", "ada", "a0"] {
        assert_eq!(pool.home(folder).metadata().unwrap().permissions().mode() & 0o077, 0, "{folder}");
    }
}
