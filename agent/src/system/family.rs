//! A worker and every process that it starts: one session.

use std::{fs, io, os::fd::AsRawFd};

use rustix::process::{Pid, PidfdFlags, Signal, getpid, kill_process, pidfd_open, setsid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Family(i32);

impl Family {
    /// Makes this process the head of a family, unless systemd has.
    pub(crate) fn found() -> io::Result<Self> {
        let family = Self(getpid().as_raw_pid());
        if !family.has(family.0) {
            setsid()?;
        }
        Ok(family)
    }

    pub(super) fn has(self, pid: i32) -> bool {
        session(pid) == Some(self.0)
    }

    fn members(self) -> impl Iterator<Item = Pid> {
        let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(move |&pid| self.has(pid)).filter_map(Pid::from_raw)
    }

    /// The CPU time of its members, and of the children that they have waited for.
    pub(super) fn ticks(self) -> u64 {
        let ticks = |pid: Pid| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            // Fields 14 to 17 of proc(5). The second is the program's name, which may hold spaces.
            let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
            Some(times.filter_map(|field| field.parse::<u64>().ok()).sum::<u64>())
        };
        self.members().filter_map(ticks).sum()
    }

    /// Kills every member, and frees their memory in the caller's own time: at idle priority on a
    /// busy machine, they would take many seconds over it.
    pub(crate) fn end(self) {
        let (mut killed, mut dying) = (vec![getpid()], Vec::new());
        // A member may have started another since the last look.
        while let fresh @ [_, ..] = &self.members().filter(|pid| !killed.contains(pid)).collect::<Vec<_>>()[..] {
            for &pid in fresh {
                dying.extend(pidfd_open(pid, PidfdFlags::empty()));
                _ = kill_process(pid, Signal::KILL);
            }
            killed.extend(fresh);
        }
        for process in dying {
            // SAFETY: it takes no pointer, and refuses a process that is not dying.
            unsafe { libc::syscall(libc::SYS_process_mrelease, process.as_raw_fd(), 0) };
        }
    }
}

/// `None` if there is no such process. rustix's own call cannot return the kernel's session, 0.
pub(super) fn session(pid: i32) -> Option<i32> {
    // SAFETY: it takes no pointer.
    Some(unsafe { libc::getsid(pid) }).filter(|&session| session >= 0)
}
