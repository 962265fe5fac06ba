//! When anyone last typed in a terminal, at the machine or over SSH.

use std::{
    fs::{self, Metadata},
    path::PathBuf,
    time::Duration,
};

/// Each path is a terminal or a folder of them. The kernel sets a terminal's access time when it
/// is made and when a program reads from it, at most once in 8 s.
pub(crate) fn terminals_idle(paths: &[PathBuf]) -> Duration {
    let terminals = |path: &PathBuf| -> Vec<Metadata> {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => {
                // Reading from ptmx is a terminal's output being shown.
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                entries.filter(|entry| entry.file_name() != "ptmx").flat_map(|entry| entry.metadata()).collect()
            }
            found => found.into_iter().collect(),
        }
    };
    let last = paths.iter().flat_map(terminals).flat_map(|terminal| terminal.accessed()).max();
    last.map_or(Duration::MAX, |last| last.elapsed().unwrap_or_default())
}
