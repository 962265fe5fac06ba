//! The shell, and results on a terminal.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
};

use gleaner_bench::lab::wait_for;
use rustix::{
    fs::{Mode, OFlags, open},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};

use crate::fixtures::BINARY;

const WIDTH: usize = 60;
const PROMPT: &str = "gleaner> ";

/// `gleaner sql` on a terminal of its own.
struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    shell: Child,
}

impl Terminal {
    fn start(folder: &Path, arguments: &[&str]) -> Self {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap();
        let side = || File::from(open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap());
        let mut command = Command::new("setsid");
        command.args(["--ctty", "sh", "-c", &format!("stty cols {WIDTH} rows 24; exec \"$@\""), "sh"]);
        command.args([BINARY, "sql"]).args(arguments).current_dir(folder);
        command.env("GLEANER_HOME", folder.join(".home")).env("TERM", "xterm");
        let shell = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        let (keyboard, screen) = (File::from(keyboard), Arc::new(Mutex::new(Vec::new())));
        let (mut shown, seen, mut bytes) = (keyboard.try_clone().unwrap(), screen.clone(), [0; 4096]);
        thread::spawn(move || {
            while let Ok(count @ 1..) = shown.read(&mut bytes) {
                seen.lock().unwrap().extend(&bytes[..count]);
            }
        });
        Self { keyboard, screen, shell }
    }

    fn shell(folder: &Path) -> Self {
        let mut terminal = Self::start(folder, &[]);
        terminal.until(PROMPT);
        terminal
    }

    /// Takes what has been shown, up to and with `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        let found = wait_for(text, || {
            let mut screen = self.screen.lock().unwrap();
            let at = screen.windows(text.len()).position(|window| window == text.as_bytes());
            Ok(at.map(|at| screen.drain(..at + text.len()).collect::<Vec<_>>()))
        });
        let found = found.unwrap_or_else(|why| panic!("{why}: {}", self.screen.lock().unwrap().escape_ascii()));
        String::from_utf8(found).unwrap()
    }

    /// Types, and gives what is shown up to `text`. The shell has then prompted again.
    #[track_caller]
    fn enter(&mut self, keys: &str, text: &str) -> String {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let shown = self.until(text);
        self.until(PROMPT);
        shown
    }

    fn leave(mut self) {
        self.keyboard.write_all(b"\x04").unwrap();
        assert!(self.shell.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("samples.csv"), "Site,Wet Weight\nnorth,41\nsouth,1\n").unwrap();
    folder
}

#[test]
fn edits_over_lines_completes_times_and_remembers() {
    let folder = folder();
    let mut shell = Terminal::shell(folder.path());
    let shown = shell.enter("SELECT 6 *\r7 AS n;\r", " s\r\n");
    assert!(shown.contains("│ 42 │") && shown.contains("1 row\r\n0."), "{shown}");
    // The second tab is typed after Ctrl-A, in the middle of the statement.
    shell.enter(") + 1000 AS total FROM sam\t;\x01SELECT sum(we\t\r", "│  1042 │");
    shell.leave();

    let mut shell = Terminal::shell(folder.path());
    shell.enter("\x1b[A\r", "│  1042 │");
    shell.enter("\x126 *\r", "│ 42 │");
    shell.leave();
}

#[test]
fn points_at_an_error_and_goes_on_after_a_cancel() {
    let folder = folder();
    let mut shell = Terminal::shell(folder.path());
    for (typed, said, line, indent) in [
        ("SELECT 1,\r  'é', sitee FROM samples;\r", "Site", "  'é', sitee FROM samples", 7),
        ("SELECT * FROM sampels;\r", "Did you mean 'samples'?", "SELECT * FROM sampels", 14),
        ("SELECT sqr(4);\r", "Did you mean 'sqrt'?", "SELECT sqr(4)", 7),
        ("SELECT (1 2);\r", "Expected: )", "SELECT (1 2)", 10),
    ] {
        let shown = shell.enter(typed, "^\r\n");
        let message = shown.split("error: ").nth(1).unwrap();
        assert!(message.contains(said) && message.ends_with(&format!("  {line}\r\n  {:indent$}^\r\n", "")), "{shown}");
    }
    shell.keyboard.write_all(b"SELECT max(value % 7) FROM range(1000000000000);\r").unwrap();
    shell.until("stage 1");
    shell.enter("\x03", "error: cancelled");
    shell.enter(".format csv\r", "\r\n");
    shell.enter("SELECT min(site) AS first FROM samples;\r", "first\r\nnorth\r\n");
    shell.leave();
}

#[test]
fn tables_fit_the_terminal() {
    let folder = folder();
    let mut shell = Terminal::shell(folder.path());
    let wide = (0..20).map(|column| format!(", value + 1000000 AS c{column}")).collect::<String>();
    let shown = shell.enter(&format!("SELECT repeat('word ', 9) AS text{wide} FROM range(1000);\r"), "shown)\r\n");
    let table: Vec<_> = shown.lines().filter(|line| line.starts_with('│')).collect();
    assert!(table.iter().all(|line| line.chars().count() <= WIDTH), "{shown}");
    assert!(table[1].contains(" 1000000 ") && shown.contains(" 1000999 ") && !shown.contains(" 1000020 "), "{shown}");
    assert!(shown.contains("1000 rows (40 shown), 21 columns (the first 5 shown)"), "{shown}");
    shell.enter(".rows all\r", "\r\n");
    assert!(shell.enter("SELECT * FROM range(100);\r", "100 rows\r\n").contains(" 50 │"));
    shell.leave();
}

#[test]
fn data_cannot_command_the_terminal_in_any_format() {
    let folder = folder();
    let sql = "SELECT chr(27) || ']0;' || chr(155) || chr(7) || chr(13) || '!' AS \"\u{1b}[2J\"";
    for format in ["table", "csv", "json", "ndjson"] {
        let shown = Terminal::start(folder.path(), &["--format", format, sql]).until("!");
        let result = &shown[shown.find("[2J").unwrap() - 2..];
        assert!(!result.replace("\r\n", "").contains(char::is_control), "{format}: {shown:?}");
    }
}
