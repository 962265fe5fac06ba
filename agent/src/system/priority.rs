//! Puts a worker behind every other program.

use std::{fs, io, thread, time::Duration};

const IOPRIO_WHO_PROCESS: libc::c_int = 1;
const IOPRIO_IDLE: libc::c_int = 3 << 13;

/// For the calling thread, and the threads and processes that it starts. The caller must head a
/// session of its own.
pub(crate) fn step_back() -> io::Result<()> {
    rustix::thread::set_name(c"gleaner-worker")?;
    // SAFETY: the parameter outlives the call, and ioprio_set takes no pointer.
    let failed = unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 }) != 0
            || libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_IDLE) != 0
    };
    if failed {
        return Err(io::Error::last_os_error());
    }
    fs::write("/proc/self/oom_score_adj", "1000")?;
    // Where the kernel shares the CPU among sessions first, a thread's priority counts only within
    // its session. It takes one change to a session's in each 100 ms, over the whole machine.
    for _ in 0..50 {
        match fs::write("/proc/self/autogroup", "19") {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(100)),
            _ => break,
        }
    }
    Ok(())
}
