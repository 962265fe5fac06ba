//! Runs a WebAssembly module that imports nothing. docs/functions.md describes what it exports.

mod guest;
mod read;
mod write;

use std::sync::{Arc, OnceLock};

use wasmtime::{Config, Engine, ExternType, Module, ValType};

use crate::Function;

/// What a guest is told of a column, and tells of its result: five 32-bit words.
#[derive(Clone, Copy, Default)]
struct Column<Address> {
    length: usize,
    validity: Address,
    values: Address,
    offsets: Address,
    children: Address,
}

const COLUMN_BYTES: usize = 20;

static ENGINE: OnceLock<Result<Engine, String>> = OnceLock::new();

/// Has every running call check its watch.
pub(crate) fn tick() {
    if let Some(Ok(engine)) = ENGINE.get() {
        engine.increment_epoch();
    }
}

/// Says what is wrong with a module, without running any of it.
pub fn check_module(function: &Arc<Function>, module: &[u8]) -> Result<(), String> {
    Compiled::new(function, module).map(drop)
}

pub(crate) struct Compiled {
    function: Arc<Function>,
    module: Module,
}

impl Compiled {
    pub(crate) fn new(function: &Arc<Function>, module: &[u8]) -> Result<Self, String> {
        let engine = ENGINE.get_or_init(|| {
            let mut config = Config::new();
            config
                .epoch_interruption(true)
                .relaxed_simd_deterministic(true)
                .wasm_multi_memory(false)
                .wasm_memory64(false);
            Engine::new(&config).map_err(|error| error.to_string())
        });
        let module = Module::new(engine.as_ref()?, module);
        let module = module.map_err(|error| format!("it is not a WebAssembly module: {}", error.root_cause()))?;
        if let Some(import) = module.imports().next() {
            return Err(format!("it imports {}.{}, and a function may import nothing", import.module(), import.name()));
        }
        if !matches!(module.get_export("memory"), Some(ExternType::Memory(_))) {
            return Err("it does not export its memory as `memory`".into());
        }
        let entries = function.signatures.iter().map(|signature| (signature.name.as_str(), 3, 0));
        for (name, parameters, results) in entries.chain([("reserve", 1, 1)]) {
            let fits = module.get_export(name).as_ref().and_then(ExternType::func).is_some_and(|found| {
                (found.params().len(), found.results().len()) == (parameters, results)
                    && found.params().chain(found.results()).all(|kind| matches!(kind, ValType::I32))
            });
            if !fits {
                let result = if results == 0 { "" } else { " -> i32" };
                return Err(format!("it does not export {name}({}){result}", vec!["i32"; parameters].join(", ")));
            }
        }
        Ok(Self { function: function.clone(), module })
    }
}
