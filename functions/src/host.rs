//! What a machine keeps for functions: their code, and their running instances.

use std::{path::PathBuf, sync::Arc};

use gleaner_protocol::{ByteCount, Failure};
use tokio::runtime::Handle;

use crate::{
    CodeFolder, CodeSource, Function, Language,
    instance::{Fault, Program},
    pool::Pool,
    python, wasm,
};

const CACHED_CODE: ByteCount = ByteCount::mib(8192);

pub struct Settings {
    /// Keeps code and Python environments from one run to the next.
    pub folder: PathBuf,
    pub scratch: PathBuf,
    pub python: Option<PathBuf>,
    /// How many GPUs there are, if they may be used.
    pub gpus: Option<usize>,
    /// For all instances together.
    pub memory: ByteCount,
}

/// It touches no file and starts no thread before the first call.
pub struct Host {
    pub(crate) pool: Arc<Pool>,
}

impl Host {
    pub fn new(settings: Settings) -> Self {
        Self { pool: Pool::new(settings) }
    }

    /// Ends every instance that is idle or loading, so that the machine's owner has its memory back.
    pub fn release(&self) {
        self.pool.release();
    }
}

/// Fetches what the machine lacks, and compiles it or lays it out.
pub(crate) fn prepare(
    settings: &Settings,
    function: &Arc<Function>,
    source: &CodeSource,
    runtime: &Handle,
) -> Result<Arc<dyn Program>, Fault> {
    let code = CodeFolder(settings.folder.join("code"));
    for hash in function.hashes().filter(|&hash| !code.touch(hash)) {
        if runtime.block_on(code.add(source(hash))).map_err(Fault::Stopped)? != hash {
            return Err(Fault::Stopped(Failure::Query("its code is damaged; create it again".into())));
        }
        tracing::info!(function = function.name, "fetched code");
    }
    code.trim(CACHED_CODE);
    Ok(match function.language {
        Language::Wasm => {
            let module = std::fs::read(code.path(function.code)).map_err(Fault::machine)?;
            Arc::new(wasm::Compiled::new(function, &module).map_err(Fault::Raised)?)
        }
        Language::Python => Arc::new(python::Layout::new(settings, function, &code).map_err(Fault::machine)?),
    })
}
