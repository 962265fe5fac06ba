//! One instance of a module.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use wasmtime::{Error, Memory, ResourceLimiter, Store, TypedFunc, UpdateDeadline};

use super::{COLUMN_BYTES, Compiled, read, write};
use crate::{
    Entry, Function,
    instance::{Fault, Instance, Program},
    watch::Watch,
};

const MOST_TABLE_ENTRIES: usize = 1 << 20;
const MOST_MESSAGE_BYTES: usize = 4096;

#[derive(Default)]
struct Guard {
    /// Present during a call.
    watch: Option<Watch>,
    /// Why the host stopped the guest, if it did.
    fault: Option<Fault>,
}

impl Guard {
    fn ask(&mut self, question: impl FnOnce(&mut Watch) -> Result<(), Fault>) -> wasmtime::Result<()> {
        self.watch.as_mut().map_or(Ok(()), question).map_err(|fault| {
            self.fault = Some(fault);
            Error::msg("stopped")
        })
    }

    fn explain(&mut self, trap: &Error) -> Fault {
        self.fault.take().unwrap_or_else(|| Fault::Raised(trap.root_cause().to_string()))
    }
}

impl ResourceLimiter for Guard {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.ask(|watch| watch.seat.hold(desired as u64)).map(|()| true)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= MOST_TABLE_ENTRIES)
    }

    fn tables(&self) -> usize {
        1
    }
}

struct Guest {
    function: Arc<Function>,
    store: Store<Guard>,
    memory: Memory,
    reserve: TypedFunc<u32, u32>,
    message: Option<TypedFunc<(), u32>>,
    entries: Vec<TypedFunc<(u32, u32, u32), ()>>,
    /// A trap leaves the guest's stack and heap in any state.
    trapped: bool,
}

impl Program for Compiled {
    fn start(&self, _: Option<usize>, watch: &mut Watch) -> Result<Box<dyn Instance>, Fault> {
        let mut store = Store::new(self.module.engine(), Guard { watch: Some(watch.clone()), fault: None });
        store.limiter(|guard| guard);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().ask(Watch::check).map(|()| UpdateDeadline::Continue(1))
        });
        let mut exports = || -> wasmtime::Result<_> {
            let instance = wasmtime::Instance::new(&mut store, &self.module, &[])?;
            let entries = self.function.signatures.iter().map(|entry| instance.get_typed_func(&mut store, &entry.name));
            Ok((
                entries.collect::<wasmtime::Result<_>>()?,
                instance.get_memory(&mut store, "memory").ok_or_else(|| Error::msg("it has no memory"))?,
                instance.get_typed_func(&mut store, "reserve")?,
                instance.get_typed_func(&mut store, "message").ok(),
            ))
        };
        let (entries, memory, reserve, message) = exports().map_err(|trap| store.data_mut().explain(&trap))?;
        store.data_mut().watch = None;
        Ok(Box::new(Guest {
            function: self.function.clone(),
            store,
            memory,
            reserve,
            message,
            entries,
            trapped: false,
        }))
    }
}

impl Guest {
    /// Gives the address of the result's column.
    fn run(&mut self, entry: Entry, arguments: &RecordBatch) -> wasmtime::Result<usize> {
        let block = write::Block::new(arguments, &self.function.signatures[entry.index()].result);
        let base = self.reserve.call(&mut self.store, u32::try_from(block.size)?)? as usize;
        let reserved = self.memory.data_mut(&mut self.store).get_mut(base..base + block.size);
        let reserved = reserved.filter(|_| base > 0 && base.is_multiple_of(16));
        block.write(reserved.ok_or_else(|| Error::msg("reserve did not give a block aligned to 16 bytes"))?, base);
        let (rows, result) = (arguments.num_rows() as u32, base + COLUMN_BYTES * arguments.num_columns());
        self.entries[entry.index()].call(&mut self.store, (rows, base as u32, result as u32))?;
        Ok(result)
    }

    /// What the guest says of its trap.
    fn message(&mut self) -> Option<String> {
        let address = self.message.as_ref()?.call(&mut self.store, ()).ok().filter(|&address| address > 0)?;
        let bytes = self.memory.data(&self.store).get(address as usize..)?.iter().take(MOST_MESSAGE_BYTES);
        let bytes: Vec<u8> = bytes.copied().take_while(|&byte| byte != 0).collect();
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Instance for Guest {
    fn call(&mut self, entry: Entry, arguments: &RecordBatch, watch: &mut Watch) -> Result<ArrayRef, Fault> {
        self.store.data_mut().watch = Some(watch.clone());
        let ran = self.run(entry, arguments).map_err(|trap| {
            self.trapped = true;
            let message = self.store.data().fault.is_none().then(|| self.message()).flatten();
            message.map_or_else(|| self.store.data_mut().explain(&trap), Fault::Raised)
        });
        self.store.data_mut().watch = None;
        let result = read::column(self.memory.data(&self.store), ran?, &self.function.signatures[entry.index()].result);
        result.map_err(|cause| Fault::Misshapen(format!("its result is not valid: {cause}")))
    }

    fn is_sound(&self) -> bool {
        !self.trapped
    }
}
