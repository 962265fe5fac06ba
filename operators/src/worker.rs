//! What a process needs to run units.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use datafusion::{
    error::Result,
    execution::{FunctionRegistry, SessionState, SessionStateBuilder, TaskContext, runtime_env::RuntimeEnvBuilder},
    prelude::SessionConfig,
};
use gleaner_functions::{Host, Settings};
use gleaner_kernels::Gpus;
use gleaner_protocol::{Ability, ByteCount, Offer};
use gleaner_shared_fs::Storage;

use crate::export::Exports;

/// The rest of a process's memory goes to what DataFusion does not count: pages being decoded,
/// batches in flight and output being encoded.
const OPERATOR_MEMORY_SHARE: f64 = 0.75;

/// What a machine's owner lets units use, beyond its cores and memory.
#[derive(Clone, Default)]
pub struct Equipment {
    /// Keeps functions' code and environments from one run to the next. Without one, they go
    /// under the scratch folder.
    pub folder: Option<PathBuf>,
    /// The interpreter for Python functions.
    pub python: Option<PathBuf>,
    pub gpu: bool,
    /// Each `NAME=PATH` or `NAME=URL`.
    pub exports: Vec<String>,
    /// For an hour of all its threads.
    pub price: f64,
}

pub struct Worker {
    pub(crate) equipment: Equipment,
    pub(crate) gpus: Gpus,
    pub(crate) exports: Arc<Exports>,
    pub(crate) functions: Host,
    pub scratch: PathBuf,
    pub storage: Arc<Storage>,
    pub session: SessionState,
    pub(crate) task: Arc<TaskContext>,
}

impl Worker {
    /// Operators that outgrow `memory` spill under `scratch`.
    pub fn new(storage: Arc<Storage>, memory: ByteCount, scratch: &Path, equipment: Equipment) -> Result<Arc<Self>> {
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(memory.0 as usize, OPERATOR_MEMORY_SHARE)
            .with_temp_file_path(scratch)
            .build_arc()?;
        // A unit is one partition on one thread: parallelism comes from running several units.
        let mut config = SessionConfig::new().with_target_partitions(1).with_information_schema(true);
        let options = config.options_mut();
        options.optimizer.enable_dynamic_filter_pushdown = false;
        options.optimizer.enable_join_dynamic_filter_pushdown = false;
        options.optimizer.enable_topk_dynamic_filter_pushdown = false;
        options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        options.sql_parser.collect_spans = true;
        // A stage's output may be found less nullable than the plan that it stands in for.
        options.execution.skip_physical_aggregate_schema_check = true;
        let mut session = SessionStateBuilder::new()
            .with_default_features()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_physical_optimizer_rules(Vec::new())
            .build();
        session.register_udf(crate::faster::nearest_marker())?;
        let exports = Arc::new(Exports::new(&equipment.exports)?);
        let gpus = if equipment.gpu { Gpus::find() } else { Gpus::default() };
        let functions = Host::new(Settings {
            folder: equipment.folder.clone().unwrap_or_else(|| scratch.join("functions")),
            scratch: scratch.to_owned(),
            python: equipment.python.clone(),
            gpus: equipment.gpu.then(|| gpus.count()),
            memory,
        });
        Ok(Arc::new(Self {
            functions,
            scratch: scratch.to_owned(),
            storage,
            task: session.task_ctx(),
            session,
            gpus,
            exports,
            equipment,
        }))
    }

    pub fn abilities(&self) -> Vec<Ability> {
        let python = self.equipment.python.is_some().then_some(Ability::Python);
        let gpu = self.gpus.is_present().then_some(Ability::Gpu);
        python.into_iter().chain(gpu).chain(self.exports.abilities()).collect()
    }

    /// It looks for a GPU's libraries, which takes some milliseconds.
    pub fn offer(&self) -> Offer {
        Offer { notes: self.gpus.notes(), abilities: self.abilities(), price: self.equipment.price }
    }
}
