//! A daemon's settings. Each is a flag, or else a variable, or else a key in a TOML file.

use std::{
    fs::File,
    io::{self, Read},
    marker::PhantomData,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource, value_parser};
use gleaner_agent::system::service::Daemon;
use toml::{Table, Value};

use crate::home::Home;

const CONFIG: &str = "config";
const MOST_FILE_BYTES: u64 = 1 << 20;

/// The flags of `T` that the command line gave.
pub(crate) struct Given<T>(ArgMatches, PhantomData<T>);

impl<T> FromArgMatches for Given<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl<T: Args> Args for Given<T> {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new(CONFIG).long(CONFIG).value_name("FILE").env("GLEANER_CONFIG");
        let help = "A TOML file whose keys are these flags [default: agent.toml or coordinator.toml in the home]";
        T::augment_args(command).arg(config.value_parser(value_parser!(PathBuf)).help(help))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Args> Given<T> {
    pub(crate) fn resolve(&self, daemon: Daemon) -> Result<T> {
        Self::parse(&self.gather(daemon, &Home::find()?.0.join(daemon.name()).with_extension("toml"))?)
    }

    /// Every setting that is not left to its default. `usual` is read if no file is named.
    pub(crate) fn gather(&self, daemon: Daemon, usual: &Path) -> Result<Table> {
        let file = self.0.get_one::<PathBuf>(CONFIG).map(PathBuf::as_path).or(usual.exists().then_some(usual));
        let read = |file| Self::read(file).with_context(|| format!("cannot use {}", file.display()));
        let mut settings = file.map(read).transpose()?.unwrap_or_default();
        let mut command = Self::flags();
        command.build();
        for (arg, key) in command.get_arguments().filter_map(|arg| Some((arg, arg.get_long()?))) {
            let id = arg.get_id().as_str();
            let variable = format!("GLEANER_{}_{key}", daemon.name()).replace('-', "_").to_uppercase();
            if matches!(self.0.value_source(id), Some(ValueSource::CommandLine | ValueSource::EnvVariable)) {
                let texts = self.0.get_raw(id).into_iter().flatten().map(|text| text.to_str());
                let texts = texts.collect::<Option<_>>().with_context(|| format!("--{key} is not UTF-8"))?;
                settings.insert(key.into(), value(arg, texts));
            } else if let Some(text) = std::env::var_os(&variable).filter(|text| !text.is_empty()) {
                let text = text.to_str().with_context(|| format!("{variable} is not UTF-8"))?;
                let setting = Table::from_iter([(key.into(), value(arg, text.lines().collect()))]);
                Self::parse(&setting).context(variable)?;
                settings.extend(setting);
            }
        }
        Ok(settings)
    }

    /// Has clap check and convert the settings, as if they had all been flags.
    pub(crate) fn parse(settings: &Table) -> Result<T> {
        let (command, mut words) = (Self::flags(), Vec::new());
        for (key, value) in settings {
            ensure!(command.get_arguments().any(|arg| arg.get_long() == Some(key)), "there is no setting {key}");
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match value {
                    Value::Boolean(set) => words.extend(set.then(|| format!("--{key}"))),
                    Value::String(text) => words.push(format!("--{key}={text}")),
                    Value::Integer(number) => words.push(format!("--{key}={number}")),
                    Value::Float(number) => words.push(format!("--{key}={number}")),
                    _ => bail!("{key} must be text, a number, true, false or a list of those"),
                }
            }
        }
        let parsed = command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
        parsed.map_err(|error| {
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
            anyhow!(cause.map(str::trim).collect::<Vec<_>>().join(" "))
        })
    }

    fn flags() -> Command {
        T::augment_args(Command::new("gleaner")).no_binary_name(true).disable_help_flag(true)
    }

    fn read(file: &Path) -> Result<Table> {
        let text = io::read_to_string(File::open(file)?.take(MOST_FILE_BYTES))?;
        ensure!((text.len() as u64) < MOST_FILE_BYTES, "it is over the limit of 1 MiB");
        // The library's own message quotes the line, which may hold a secret.
        let settings = text.parse().map_err(|error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            anyhow!("line {}: {}", before.filter(|&byte| byte == b'\n').count() + 1, error.message())
        })?;
        Self::parse(&settings).map(|_| settings)
    }
}

/// A flag's or a variable's words, as the file would have them.
fn value(arg: &Arg, texts: Vec<&str>) -> Value {
    let is_switch = arg.get_num_args().is_some_and(|count| count.min_values() == 0);
    match texts[..] {
        ["true" | "1"] if is_switch => true.into(),
        ["false" | "0"] if is_switch => false.into(),
        [text] => text.into(),
        _ => texts.into(),
    }
}
