//! Data and pools that the tests share.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{LazyLock, Mutex, MutexGuard},
};

use gleaner_bench::{lab::Lab, tpch};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_gleaner");
pub(crate) const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// TPC-H at scale 1, made once and kept with the build.
pub(crate) static SF1: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(SCRATCH).join("tpch-sf1");
    tpch::generate(&folder, 1.0, &tpch::TABLES).unwrap();
    folder
});

/// Held by the tests that count on how work is shared, so that they do not starve each other.
pub(crate) fn machine() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// A coordinator over `data`, with agents `a0`, `a1` and so on of one thread each.
pub(crate) fn lab(data: &Path, agents: usize) -> Lab {
    let mut lab = Lab::start(Path::new(BINARY), data, Path::new(SCRATCH), &[]).unwrap();
    for index in 0..agents {
        lab.add_agent(&format!("a{index}"), &["--threads", "1"]).unwrap();
    }
    lab.wait_for_agents(agents).unwrap();
    lab
}

/// `gleaner sql` from a home that knows no coordinator, with `folder` as its data.
pub(crate) fn local(folder: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command
        .env("GLEANER_HOME", folder.join(".home"))
        .current_dir(folder)
        .stdin(Stdio::null())
        .args(["sql", "--data", "."]);
    command
}

/// Asserts that the command fails with one line that holds `cause`, and prints no result.
#[track_caller]
pub(crate) fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.starts_with("error: ") && said.contains(cause), "expected '{cause}' in: {said}");
    assert_eq!((said.lines().count(), output.stdout.len()), (1, 0), "{said}");
}
