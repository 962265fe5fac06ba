//! The text of a service's unit files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Daemon, Service};

const AGENT: &[(&str, &str)] = &[
    ("gleaner-agent.service", include_str!("units/agent.service")),
    ("gleaner-agent-worker.socket", include_str!("units/agent-worker.socket")),
    ("gleaner-agent-worker@.service", include_str!("units/agent-worker@.service")),
    ("gleaner.slice", include_str!("units/gleaner.slice")),
];
const COORDINATOR: &[(&str, &str)] = &[("gleaner-coordinator.service", include_str!("units/coordinator.service"))];

/// One word of a unit file. systemd's settings disagree on how to escape what this refuses.
fn quoted(prefix: &str, path: &Path) -> Result<String> {
    let is_odd = |character: char| character.is_control() || "\"'\\${".contains(character);
    let text = path.to_str().filter(|text| !text.contains(is_odd));
    let text =
        text.with_context(|| format!("a service cannot use {path:?}: it has one of \" ' \\ $ {{ or is not text"))?;
    Ok(format!("\"{prefix}{}\"", text.replace('%', "%%")))
}

impl Service {
    pub(super) fn templates(&self) -> &'static [(&'static str, &'static str)] {
        if self.daemon == Daemon::Agent { AGENT } else { COORDINATOR }
    }

    /// Each file's name and text. The service runs `program`, and writes only in its home and `writable`.
    pub fn units(&self, program: &Path, writable: &[PathBuf]) -> Result<Vec<(&'static str, String)>> {
        let (mut service, mut socket) = (include_str!("units/common.conf").to_owned(), "");
        if self.of_system {
            service += include_str!("units/system.conf");
            for folder in writable {
                service += &format!("ReadWritePaths={}\n", quoted("", folder)?);
            }
            socket = "SocketUser=gleaner-{role}\n";
        }
        let (program, home) = (quoted("", program)?, quoted("GLEANER_HOME=", &self.home)?);
        let unit = |&(name, template): &(&'static str, &str)| {
            let more = match name.rsplit_once('.') {
                Some((_, "service")) => &service,
                Some((_, "socket")) => socket,
                _ => "",
            };
            let text = [template, more].concat().replace("{role}", self.daemon.name());
            let text = text.replace("{target}", if self.of_system { "multi-user.target" } else { "default.target" });
            (name, text.replace("{program}", &program).replace("{home}", &home))
        };
        Ok(self.templates().iter().map(unit).collect())
    }
}
