//! Flags, variables and the settings file.

use std::{fs, process::Stdio};

use gleaner_bench::machine::Machine;
use gleaner_protocol::ByteCount;

use crate::fixtures::{assert_refused, lab};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let (lab, file) = (lab(folder.path(), 0), folder.path().join(".settings"));
    let settings = "policy = 'dedicated'\nname = 'file'\nthreads = 1\nmemory = '64MiB'\nprice = 0.25\nno-gpu = true";
    fs::write(&file, format!("{settings}\njoin = '{}'\nmount = [{:?}]", lab.token, folder.path())).unwrap();
    let mut command = lab.command("agent");
    command.args(["agent", "--threads", "3"]).env("GLEANER_CONFIG", &file).stderr(Stdio::null());
    let _agent =
        Machine::start(command.env("GLEANER_AGENT_THREADS", "2").env("GLEANER_AGENT_NAME", "variable")).unwrap();
    lab.wait_for_agents(1).unwrap();
    let agent = lab.status().unwrap().agents.remove(0);
    assert_eq!(
        (&*agent.name, agent.threads, agent.memory, agent.offer.price),
        ("variable", 3, ByteCount::mib(64), 0.25)
    );
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is_shown() {
    let home = tempfile::tempdir().unwrap();
    let command = |daemon: &str| {
        let mut command = std::process::Command::new(crate::fixtures::BINARY);
        command.env("GLEANER_HOME", home.path()).env_remove("GLEANER_TOKEN").arg(daemon);
        command
    };
    let cases = [
        ("agent", "thread = 2", "agent.toml: there is no setting thread"),
        ("agent", "threads = 0", "invalid value '0' for '--threads"),
        ("agent", "threads = [1, 2]", "cannot be used multiple times"),
        ("agent", "price = nan", "invalid value 'NaN' for '--price"),
        ("agent", "price = -1", "from 0 to a billion"),
        ("agent", "hours = ['night']", "hours look like"),
        ("agent", "[export]\nlab = 'postgres://u:hunter2@db/lab'", "export must be text"),
        ("agent", "\nexport = ['lab=postgres://u:hunter2@db/lab", "agent.toml: line 2: "),
        ("agent", "join = 'hunter2'", "not a whole Gleaner token"),
        ("coordinator", "listen = '127.0.0.1:0'\nmemory = '1MiB'", "coordinator.toml: invalid value '1MiB'"),
    ];
    for (daemon, settings, cause) in cases {
        fs::write(home.path().join(daemon).with_extension("toml"), settings).unwrap();
        assert_refused(&mut command(daemon), cause);
        assert!(!String::from_utf8(command(daemon).output().unwrap().stderr).unwrap().contains("hunter2"));
    }
    fs::remove_file(home.path().join("agent.toml")).unwrap();
    assert_refused(command("agent").env("GLEANER_AGENT_POLICY", "rude"), "GLEANER_AGENT_POLICY: invalid value 'rude'");
    assert_refused(command("agent").args(["--config", "absent.toml"]), "cannot use absent.toml");
}
