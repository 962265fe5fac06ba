//! `gleaner agent`.

use std::{num::NonZeroUsize, path::Path, sync::Arc};

use anyhow::Result;
use gleaner_agent::{Agent, Enrolment, host_name};
use gleaner_operators::{Equipment, Worker};
use gleaner_protocol::ByteCount;
use gleaner_shared_fs::{Cache, Mount, Roots, Storage};

use crate::{
    args::{AgentArgs, Policy},
    home::Home,
    process::{Compute, cores, stop_signal},
};

pub(super) async fn run(args: AgentArgs) -> Result<()> {
    let (Policy::Dedicated, stop, home) = (args.policy, stop_signal()?, Home::find()?);
    let mount = |text: &String| match text.split_once('=').filter(|_| !Path::new(text).exists()) {
        Some((remote, local)) => Mount::mapped(Path::new(remote), Path::new(local)),
        None => Mount::shared(Path::new(text)),
    };
    let storage = Storage::new(Roots::Mounts(args.mount.iter().map(mount).collect::<Result<_, _>>()?))?;
    let enrolment = Enrolment::claim(&home.folder("agents")?, args.join.parse()?, args.name.unwrap_or_else(host_name))?;
    let (threads, memory) = (args.threads.map_or_else(cores, NonZeroUsize::get), ByteCount(args.memory.0));
    let scratch = enrolment.empty_scratch()?;
    let storage = storage.with_cache(Cache::new(scratch.clone(), ByteCount(args.cache.0)));
    let equipment = Equipment {
        folder: None,
        python: args.allow_python,
        gpu: !args.no_gpu,
        exports: args.export,
        price: args.price,
    };
    let worker = Worker::new(Arc::new(storage), memory, &scratch, equipment)?;
    let compute = Compute::start(threads)?;
    let agent = Agent { enrolment, worker, threads, memory, compute: compute.clone() };
    let ended = agent.run(stop).await;
    agent.enrolment.empty_scratch()?;
    Ok(ended?)
}
