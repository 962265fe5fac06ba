//! What goes to a terminal, which data must not be able to command.

use std::io::{self, IsTerminal, Write};

use unicode_width::UnicodeWidthStr;

use super::printable;
use crate::statements::Failed;

/// How much of a statement's line is shown on each side of an error's place.
const CONTEXT_CHARACTERS: usize = 36;

/// Standard output, with control characters escaped but for the ends of lines.
#[derive(Default)]
pub(super) struct Screen {
    /// A character may arrive in two writes, but a line is whole.
    line: Vec<u8>,
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') else { return self.line.write(bytes) };
        self.line.extend(&bytes[..=end]);
        self.flush().map(|()| end + 1)
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = std::mem::take(&mut self.line);
        let text = String::from_utf8_lossy(&text);
        let mut out = io::stdout().lock();
        out.write_all(text.split('\n').map(printable).collect::<Vec<_>>().join("\n").as_bytes())?;
        out.flush()
    }
}

/// One line; and for a person, the place in the statement.
pub(crate) fn print_error(error: &anyhow::Error) {
    eprintln!("error: {}", printable(&format!("{error:#}")));
    if let Some(Failed { line: (before, after), .. }) = error.downcast_ref().filter(|_| io::stderr().is_terminal()) {
        let skipped = before.chars().count().saturating_sub(CONTEXT_CHARACTERS);
        let part = |text: &str, skipped| {
            let part: String = text.chars().skip(skipped).take(CONTEXT_CHARACTERS).collect();
            printable(&part.replace('\t', " ")).into_owned()
        };
        let before = format!("{}{}", if skipped > 0 { "…" } else { "" }, part(before, skipped));
        eprintln!("  {before}{}\n  {}^", part(after, 0), " ".repeat(before.width()));
    }
}
