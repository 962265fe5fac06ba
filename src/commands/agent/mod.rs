//! `gleaner agent`.

mod shift;
pub(super) mod steer;

use std::path::PathBuf;

use anyhow::Result;
use futures::future::BoxFuture;
use gleaner_agent::{
    Board, Desktop, Enrolment, Shift, Supervisor,
    control::{self, Order},
    host_name,
    policy::Rules,
    system::service::{Daemon, control_socket, worker_socket},
    worker_process::{self, Source},
};
use gleaner_protocol::{ByteCount, transport::Token};

use self::shift::Loan;
use super::install;
use crate::{
    args::{AgentAction, AgentArgs, AgentCommand, DesktopArgs, Policy, StatusFormat},
    home::Home,
    process::{cores, stop_signal},
};

const FOLDER: &str = "agents";

pub(super) async fn run(command: AgentCommand) -> Result<()> {
    match command.action {
        None => lend(command.given.resolve(Daemon::Agent)?, command.runtime).await,
        Some(AgentAction::Install { whose, given }) => install::agent(&whose, &given).await,
        Some(AgentAction::Uninstall(whose)) => install::remove(Daemon::Agent, &whose, true),
        Some(AgentAction::Pause { duration }) => steer::order(steer::pause(duration)?, StatusFormat::Table).await,
        Some(AgentAction::Resume) => steer::order(Order::Resume, StatusFormat::Table).await,
        Some(AgentAction::Status { format }) => steer::order(Order::Status, format).await,
        Some(AgentAction::Worker) => {
            let stop = stop_signal()?;
            worker_process::serve(async |(loan, shift): (Loan, Shift), board, end| {
                loan.work(shift, board, async { _ = futures::future::select(end, Box::pin(stop)).await }).await
            })
            .await
        }
    }
}

async fn lend(args: AgentArgs, runtime: Option<PathBuf>) -> Result<()> {
    let token = args.join.as_deref().map(Token::read).transpose()?;
    let (stop, folder) = (stop_signal()?, Home::find()?.folder(FOLDER)?);
    let (enrolment, _lock) = Enrolment::claim(&folder, token, args.name.unwrap_or_else(host_name), args.wait)?;
    let socket = runtime.as_deref().map_or_else(|| enrolment.file(control::EXTENSION), control_socket);
    let loan = Loan {
        enrolment,
        threads: args.threads.map_or_else(cores, usize::from),
        cache: ByteCount(args.cache.0),
        mounts: args.mount,
        exports: args.export,
        python: args.allow_python,
        gpu: !args.no_gpu,
        price: args.price,
    };
    let (board, memory) = (Board::default(), ByteCount(args.memory.0));
    let DesktopArgs { idle, most_load, keep_free, hours, terminals } = args.desktop;
    let rules = Rules { idle, most_load, keep_free: ByteCount(keep_free.0), memory, hours };
    let desktop = (args.policy == Policy::Desktop).then(|| Desktop::new(rules, terminals));
    let workers = runtime.as_deref().map(worker_socket);
    let source = workers.as_deref().map_or(Source::Child(&["agent", "worker"]), Source::Service);
    let work = async |shift: Shift, end: BoxFuture<'static, ()>| match &desktop {
        Some(desktop) => worker_process::employ(&source, &(&loan, shift), (&board, desktop), end).await,
        None => loan.work(shift, &board, end).await,
    };
    Supervisor::new(&loan.enrolment, &board, desktop.as_ref(), memory)?.run(socket, stop, work).await
}
