//! Opens a file read-only, and stops work that nobody waits for.

use std::{
    ffi::{c_int, c_void},
    fs,
    io::Read,
    path::{self, Path, PathBuf},
    ptr,
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, ffi};

use crate::{
    error::{Error, Result},
    outlet::{Outlet, apart},
};

const HEADER: &[u8] = b"SQLite format 3\0";
/// How long to wait for a writer that has locked the whole file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct File(PathBuf);

impl File {
    pub(crate) fn at(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::Target(format!("cannot read {}: {error}", path.display()));
        let mut header = Vec::new();
        fs::File::open(path).and_then(|file| file.take(16).read_to_end(&mut header)).map_err(unreadable)?;
        // A database that has no table yet is empty.
        if !header.is_empty() && header != HEADER {
            return Err(Error::Target(format!("{} is neither a folder nor a SQLite database", path.display())));
        }
        // SQLite would take a relative path that starts with `file:` for a URL.
        path::absolute(path).map(Self).map_err(unreadable)
    }

    /// A connection in a transaction that has fixed what it sees.
    pub(super) fn open(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.0, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch("BEGIN")?;
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        Ok(connection)
    }

    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.clone();
        let mut answers = apart(async move |outlet| {
            let connection = file.open()?;
            let answer = while_wanted(&connection, outlet, || question(&connection))?;
            drop(connection);
            outlet.send(answer).await
        })?;
        answers.first().await
    }
}

/// Makes the statement that `work` steps fail once `outlet` is abandoned. An interrupt would fail
/// the connection's other statements too.
pub(super) fn while_wanted<T, R>(connection: &Connection, outlet: &Outlet<T>, work: impl FnOnce() -> R) -> R {
    const INSTRUCTIONS: c_int = 10_000;

    extern "C" fn is_abandoned<T>(outlet: *mut c_void) -> c_int {
        // SAFETY: this is the `&Outlet<T>` given below, and the handler is removed before that borrow ends.
        unsafe { &*outlet.cast::<Outlet<T>>() }.is_abandoned().into()
    }

    struct Handler<'a>(&'a Connection);

    impl Drop for Handler<'_> {
        fn drop(&mut self) {
            // SAFETY: the borrowed connection is open, and only this thread uses it.
            unsafe { ffi::sqlite3_progress_handler(self.0.handle(), 0, None, ptr::null_mut()) }
        }
    }

    let (_handler, outlet) = (Handler(connection), ptr::from_ref(outlet).cast_mut().cast());
    // SAFETY: as in `drop`, which runs on return and on a panic.
    unsafe { ffi::sqlite3_progress_handler(connection.handle(), INSTRUCTIONS, Some(is_abandoned::<T>), outlet) };
    work()
}
