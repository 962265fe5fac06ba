//! `gleaner agent pause`, `resume` and `status`.

use std::{
    fs,
    io::{self, Write},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use gleaner_agent::{
    Status,
    control::{self, Order, Pause},
    system::service::Daemon,
};

use crate::{
    args::StatusFormat,
    home::{Home, services},
    output::printable,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(366 * 24 * 3600);

pub(super) fn pause(duration: Option<Duration>) -> Result<Order> {
    ensure!(duration <= Some(LONGEST_PAUSE), "a pause lasts a year at most, or with no duration until `resume`");
    Ok(Order::Pause(duration.map_or(Pause::UntilResumed, |duration| Pause::Until(SystemTime::now() + duration))))
}

/// Gives the order to the agents that run from this home and to the installed ones.
pub(super) async fn order(order: Order, format: StatusFormat) -> Result<()> {
    let files =
        fs::read_dir(Home::find()?.0.join(super::FOLDER)).into_iter().flatten().flatten().map(|file| file.path());
    let sockets = files.filter(|path| path.extension().is_some_and(|extension| extension == control::EXTENSION));
    let sockets = sockets.chain(services(Daemon::Agent).map(|service| service.control_socket()));
    let ask = async |socket: std::path::PathBuf| {
        control::ask(&socket, order).await.with_context(|| format!("the agent at {} does not answer", socket.display()))
    };
    let answers = join_all(sockets.map(ask)).await.into_iter().filter_map(Result::transpose);
    let mut statuses = answers.collect::<Result<Vec<_>>>()?;
    ensure!(!statuses.is_empty(), "no agent is running on this machine");
    statuses.sort_by(|a, b| a.name.cmp(&b.name));
    match format {
        StatusFormat::Json => Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&statuses)?)?),
        StatusFormat::Table => statuses.iter().try_for_each(print),
    }
}

pub(in crate::commands) fn print(status: &Status) -> Result<()> {
    Ok(status.to_string().lines().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?)
}
