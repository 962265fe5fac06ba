//! A rival's pool. What is particular to each engine is in `rivals/rival.py`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Instant,
};

use anyhow::{Result, ensure};
use gleaner_bench::machine::Machine;
use tempfile::TempDir;

use super::{Engine, Reply, threads};
use crate::{
    Places,
    outside::{Host, namespace},
    scenario::{Case, EngineName},
};

pub(crate) struct Rival {
    workers: Vec<Host>,
    /// The scheduler and the client, which are never paced.
    _head: Vec<Host>,
    questions: PipeWriter,
    answers: PipeReader,
    log: PathBuf,
    _folder: TempDir,
}

impl Rival {
    /// The Python that has the rival's packages.
    fn python(places: &Places, engine: EngineName) -> PathBuf {
        places.rivals.join(match engine {
            EngineName::Ballista => "ballista-python",
            EngineName::Spark => "spark/bin/python",
            EngineName::Duckdb | EngineName::Gleaner => "python",
        })
    }

    /// Its workers run freely until they are paced. DuckDB gets one machine with the whole pool's CPU.
    pub(crate) fn start(places: &Places, engine: EngineName, case: &Case, data: &Path) -> Result<Self> {
        let (name, python, alone) =
            (engine.title().to_lowercase(), Self::python(places, engine), engine == EngineName::Duckdb);
        let installer = places.suite.join("rivals/install.sh");
        ensure!(python.exists(), "first run: {} {} {name}", installer.display(), places.rivals.display());
        ensure!(alone || places.quotas, "a rival's workers are trees of processes, which only cgroups can pace");
        let speeds = if alone { vec![case.agents.iter().sum()] } else { case.agents.clone() };
        if !alone {
            namespace::private_network(speeds.len())?;
        }

        let (folder, log) = (tempfile::tempdir_in(&places.scratch)?, places.out.join(format!("{name}.log")));
        let log_file = File::create(&log)?;
        let start = |part: &str, cores: f64, input: Stdio, output: Stdio| {
            let mut command = Command::new(&python);
            command.arg(places.suite.join("rivals/rival.py")).args([&name, part]).arg(data);
            command.args([speeds.len().to_string(), threads(speeds[0])]);
            command.current_dir(folder.path()).env("TMPDIR", folder.path()).env("SPARK_LOCAL_DIRS", folder.path());
            let machine = Machine::start(command.stdin(input).stdout(output).stderr(log_file.try_clone()?))?;
            Host::new(format!("worker {part}"), cores, machine, places.quotas)
        };
        let daemon = |part: &str, cores| start(part, cores, Stdio::null(), log_file.try_clone()?.into());
        let ((input, questions), (answers, output)) = (io::pipe()?, io::pipe()?);
        let client = start("client", speeds[0], input.into(), output.into())?;
        let (workers, head) = if alone {
            (vec![client], Vec::new())
        } else {
            let workers = speeds.iter().enumerate().map(|(index, &cores)| daemon(&index.to_string(), cores));
            (workers.collect::<Result<_>>()?, vec![client, daemon("head", 1.0)?])
        };
        Ok(Self { workers, _head: head, questions, answers, log, _folder: folder })
    }
}

impl Engine for Rival {
    fn begin(&mut self, sql: &str) -> Result<Receiver<Reply>> {
        writeln!(self.questions, "{}", serde_json::to_string(sql)?)?;
        let ((sender, receiver), answers, log) = (mpsc::channel(), self.answers.try_clone()?, self.log.clone());
        thread::spawn(move || {
            let (line, ended) = (BufReader::new(answers).lines().next(), Instant::now());
            let rows = line.and_then(|line| serde_json::from_str(&line.ok()?).ok());
            let rows = rows.unwrap_or_else(|| Err(format!("the client ended; see {}", log.display())));
            _ = sender.send(Reply { ended, rows, report: None });
        });
        Ok(receiver)
    }

    fn hosts(&mut self) -> &mut [Host] {
        &mut self.workers
    }
}
