//! Puts together what runs an agent's units, for one stretch of work.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use gleaner_agent::{Board, Enrolment, Session, Shift};
use gleaner_operators::{Equipment, Worker};
use gleaner_protocol::ByteCount;
use gleaner_shared_fs::{Cache, Mount, Roots, Storage};
use serde::{Deserialize, Serialize};

use crate::{args::split_mount, process::Compute};

/// What an owner lends. It holds secrets.
#[derive(Serialize, Deserialize)]
pub(super) struct Loan {
    pub(super) enrolment: Enrolment,
    pub(super) threads: usize,
    pub(super) cache: ByteCount,
    pub(super) mounts: Vec<String>,
    pub(super) exports: Vec<String>,
    pub(super) python: Option<PathBuf>,
    pub(super) gpu: bool,
    pub(super) price: f64,
}

impl Loan {
    pub(super) async fn work(&self, shift: Shift, board: &Board, end: impl Future<Output = ()>) -> Result<()> {
        let (enrolment, threads, memory) = (&self.enrolment, self.threads, shift.memory);
        let mount = |text: &String| match split_mount(text) {
            (Some(remote), local) => Mount::mapped(Path::new(remote), Path::new(local)),
            (None, path) => Mount::shared(Path::new(path)),
        };
        let storage = Storage::new(Roots::Mounts(self.mounts.iter().map(mount).collect::<Result<_, _>>()?))?;
        let storage = storage.with_cache(Cache::new(enrolment.folder("cache")?, self.cache));
        let equipment = Equipment {
            folder: Some(enrolment.folder("functions")?),
            python: self.python.clone(),
            gpu: self.gpu,
            exports: self.exports.clone(),
            price: self.price,
        };
        let worker = Worker::new(Arc::new(storage), memory, &enrolment.empty_scratch()?, equipment)?;
        board.offer(worker.offer());
        if shift.trial {
            return Ok(());
        }
        let compute = Compute::start(threads)?;
        let session =
            Session { enrolment, board, worker, threads, memory, compute: compute.clone(), tidy: &|| compute.tidy() };
        Ok(session.run(end).await?)
    }
}
