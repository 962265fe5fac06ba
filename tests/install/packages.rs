//! The tarball and the .deb.

use std::process::Command;

use gleaner_bench::lab::output;

use crate::fixtures::{BINARY, machine};

#[test]
fn both_packages_hold_a_program_that_runs_and_completes() {
    let (_machine, folder) = (machine(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let run = |program: &str, words: &[&str]| {
        output(Command::new(program).args(words).current_dir(&folder).env("GZIP_LEVEL", "1")).unwrap()
    };
    let made = run(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/build"), &[".", BINARY]);
    let [deb, tarball] = made.lines().collect::<Vec<_>>()[..] else { panic!("{made}") };
    let glibc = tarball.split_once("-glibc2.").unwrap().1.strip_suffix(".tar.gz").unwrap();
    assert_eq!(run("dpkg-deb", &["--field", deb, "Depends"]), format!("libc6 (>= 2.{glibc}), libgcc-s1\n"));
    run("dpkg-deb", &["--extract", deb, "deb"]);
    run("tar", &["--extract", "--one-top-level=tar", "--file", tarball]);
    for prefix in ["deb/usr", "tar"] {
        let script = format!(
            "{prefix}/bin/gleaner sql --local --format csv 'SELECT 6 * 7 AS n'
            . {prefix}/share/bash-completion/completions/gleaner
            COMP_WORDS=(gleaner agent pau) COMP_CWORD=2; _gleaner gleaner pau agent; echo $COMPREPLY"
        );
        assert_eq!(run("bash", &["-c", &script]), "n\n42\npause\n");
    }
}
