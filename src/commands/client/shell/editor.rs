//! Line editing and history, on a thread that may block.

use std::{path::Path, sync::mpsc as blocking};

use anyhow::{Context as _, Result};
use rustyline::{
    Behavior, CompletionType, Config, Context, Helper,
    completion::{Completer, Pair},
    error::ReadlineError,
    highlight::Highlighter,
    hint::Hinter,
    history::FileHistory,
    validate::{ValidationContext, ValidationResult, Validator},
};
use tokio::sync::mpsc;

use super::complete::{Names, Question};
use crate::{home::Home, statements};

const HISTORY_ENTRIES: usize = 5000;

pub(super) enum Heard {
    /// Whole statements, or a command.
    Entry(String),
    Question(Question),
    End,
}

pub(super) struct Editor {
    prompts: blocking::Sender<()>,
    heard: mpsc::Receiver<Result<Heard>>,
    is_prompting: bool,
}

pub(super) fn is_command(entry: &str) -> bool {
    let entry = entry.trim().trim_end_matches(';');
    entry.starts_with('.') || ["help", "quit", "exit"].iter().any(|word| entry.eq_ignore_ascii_case(word))
}

impl Editor {
    pub(super) fn start() -> Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.history_ignore_space(true);
        let config = config.auto_add_history(true).completion_type(CompletionType::List).behavior(Behavior::PreferTerm);
        let mut editor = rustyline::Editor::<Help, FileHistory>::with_config(config.build())?;
        // The shell works without a history, as on a read-only home.
        let history = Home::find().and_then(|home| home.folder("shell")).map(|folder| folder.join("history")).ok();
        _ = history.as_ref().map(|history| editor.load_history(history));
        let ((prompts, prompted), (tell, heard)) = (blocking::channel(), mpsc::channel(1));
        std::thread::spawn(move || {
            for () in prompted {
                // The last statement may have made or dropped a table.
                let ask = tell.clone();
                editor
                    .set_helper(Some(Help(Names::new(move |asked| _ = ask.blocking_send(Ok(Heard::Question(asked)))))));
                _ = tell.blocking_send(read(&mut editor, history.as_deref()));
            }
        });
        Ok(Self { prompts, heard, is_prompting: false })
    }

    pub(super) async fn next(&mut self) -> Result<Heard> {
        if !self.is_prompting {
            self.prompts.send(())?;
        }
        let heard = self.heard.recv().await.context("the line editor stopped")??;
        self.is_prompting = matches!(heard, Heard::Question(_));
        Ok(heard)
    }
}

fn read(editor: &mut rustyline::Editor<Help, FileHistory>, history: Option<&Path>) -> Result<Heard> {
    match editor.readline("gleaner> ") {
        Ok(entry) => {
            _ = history.map(|history| editor.append_history(history));
            Ok(Heard::Entry(entry))
        }
        Err(ReadlineError::Interrupted) => Ok(Heard::Entry(String::new())),
        Err(ReadlineError::Eof) => Ok(Heard::End),
        Err(other) => Err(other.into()),
    }
}

struct Help(Names);

impl Completer for Help {
    type Candidate = Pair;

    fn complete(&self, entry: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (start, words) = self.0.complete(entry, cursor);
        Ok((start, words.into_iter().map(|word| Pair { display: word.clone(), replacement: word }).collect()))
    }
}

impl Validator for Help {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_whole = is_command(context.input()) || statements::split(context.input()).1.is_none();
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Help {
    type Hint = String;
}

impl Highlighter for Help {}

impl Helper for Help {}
