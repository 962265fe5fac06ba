//! Packages that an interpreter lacks. uv is kept offline, with a folder of wheels made here.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use gleaner_bench::lab::output;

use super::{assert_fails, data, rows};
use crate::fixtures::{assert_refused, lab, local};

const CREATE: &str =
    "CREATE FUNCTION yields(BIGINT) RETURNS BIGINT LANGUAGE python WITH (packages = ['sheaf>=1.2']) AS $$
import sheaf
def yields(x): return [n * sheaf.GRAINS for n in x.to_pylist()] $$";

/// Puts the package into `site`, as if it were installed there.
fn write_package(site: &Path) {
    let about = site.join("sheaf-1.10.dist-info");
    fs::create_dir_all(&about).unwrap();
    fs::write(site.join("sheaf.py"), "GRAINS = 40\n").unwrap();
    fs::write(about.join("METADATA"), "Metadata-Version: 2.1\nName: sheaf\nVersion: 1.10\n").unwrap();
    fs::write(about.join("WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n").unwrap();
    fs::write(about.join("RECORD"), "").unwrap();
}

#[test]
fn uv_installs_a_missing_package_once() {
    let folder = data();
    let (site, wheels) = (folder.path().join("site"), folder.path().join("wheels"));
    let run = || {
        let mut command = local(folder.path());
        command.env("TMPDIR", folder.path()).env("UV_FIND_LINKS", &wheels);
        command.envs(["UV_OFFLINE", "UV_NO_CACHE", "UV_NO_CONFIG"].map(|name| (name, "1")));
        command.args(["--format", "csv", &format!("{CREATE}; SELECT yields(2) AS y")]);
        command
    };
    fs::create_dir(&wheels).unwrap();
    assert_refused(&mut run(), "lacks sheaf>=1.2, and uv failed");

    write_package(&site);
    let (mut zip, wheel) = (Command::new("python3"), wheels.join("sheaf-1.10-py3-none-any.whl"));
    output(zip.args(["-m", "zipfile", "-c"]).arg(&wheel).args(["sheaf.py", "sheaf-1.10.dist-info"]).current_dir(&site))
        .unwrap();
    assert_eq!(output(&mut run()).unwrap(), "y\n80\n");
    fs::remove_file(wheel).unwrap();
    assert_eq!(output(&mut run()).unwrap(), "y\n80\n");
}

#[test]
fn an_agent_that_cannot_get_a_package_is_passed_over() {
    let folder = data();
    let mut lab = lab(folder.path(), 0);
    rows(&lab, &CREATE.replace(">=1.2", ">=1.3"));
    write_package(&folder.path().join("rich-site"));
    for (count, name) in (1..).zip(["poor", "rich"]) {
        let python = folder.path().join(name);
        let script = "#!/bin/sh\nUV_OFFLINE=1 UV_NO_CACHE=1 PYTHONPATH=$0-site exec python3 \"$@\"\n";
        fs::write(&python, script).unwrap();
        fs::set_permissions(&python, Permissions::from_mode(0o755)).unwrap();
        lab.add_agent(name, &["--threads", "1", "--allow-python", python.to_str().unwrap()]).unwrap();
        lab.wait_for_agents(count).unwrap();
        if name == "poor" {
            assert_fails(&lab, "SELECT sum(yields(n)) FROM numbers", "lacks sheaf>=1.3");
        }
    }
    assert_eq!(rows(&lab, "SELECT sum(yields(n)) FROM numbers"), [(40 * 799 * 400).to_string()]);
}
