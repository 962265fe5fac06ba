//! Keeps instances within the machine's memory and its GPUs'.

use std::time::Duration;

use gleaner_protocol::{ByteCount, CodeHash};

use super::{Phase, Pool, Seat, Slot, State};
use crate::{Function, GpuUse, Language, instance::Fault};

/// An instance idle for this long is not between two batches.
const UNWANTED_AFTER: Duration = Duration::from_secs(2);

impl State {
    fn bytes(&self) -> u64 {
        self.slots.iter().map(|slot| slot.bytes).sum()
    }

    fn gpu_count(&self) -> usize {
        self.slots.iter().filter(|slot| slot.gpu.is_some()).count()
    }

    /// Whether one more instance fits, after ending idle ones of functions that have more than their share.
    pub(super) fn make_room(&mut self, version: CodeHash, bytes: u64, uses_gpu: bool, memory: ByteCount) -> bool {
        loop {
            let lacks_gpu = uses_gpu && self.gpu_slots.is_some_and(|most| self.gpu_count() >= most);
            if self.slots.is_empty() || !lacks_gpu && self.bytes() + bytes <= memory.0 {
                return true;
            }
            let own = self.count(version);
            let is_spare = |slot: &Slot| {
                let Phase::Idle(_, since) = slot.phase else { return false };
                (slot.gpu.is_some() || !lacks_gpu)
                    && self.functions.get(&slot.version).is_none_or(|known| known.waiting == 0)
                    && (own == 0 || self.count(slot.version) > own + 1 || since.elapsed() > UNWANTED_AFTER)
            };
            let Some(spare) = self.slots.iter().rposition(is_spare) else { return false };
            self.slots.remove(spare);
        }
    }
}

impl Pool {
    /// Takes note that even one instance does not fit on the GPU.
    pub(crate) fn do_without_gpu(&self, function: &Function, cause: &str) -> Result<(), Fault> {
        if function.gpu == GpuUse::Require {
            return Err(Fault::machine(cause));
        }
        tracing::info!(function = function.name, cause, "runs on the CPU");
        let mut state = self.state.lock();
        self.known(&mut state, function).uses_gpu = false;
        let is_idle_on_gpu = |slot: &Slot| slot.gpu.is_some() && matches!(slot.phase, Phase::Idle(..));
        state.slots.retain(|slot| slot.version != function.version || !is_idle_on_gpu(slot));
        Ok(())
    }
}

impl Seat {
    /// Takes note of the memory that the instance has, or is about to have.
    pub(crate) fn hold(&self, bytes: u64) -> Result<(), Fault> {
        let (function, memory) = (&self.function, self.pool.settings.memory);
        let most = match (function.memory, function.language) {
            (ByteCount(0), Language::Wasm) => ByteCount::mib(1024).min(memory),
            (ByteCount(0), Language::Python) => ByteCount::mib(4096).min(memory),
            (stated, _) => stated,
        };
        if bytes > most.0 {
            return Err(Fault::Raised(format!("it took more than {most} of memory; the memory option sets the limit")));
        }
        let mut state = self.pool.state.lock();
        let known = self.pool.known(&mut state, function);
        known.bytes = known.bytes.max(bytes);
        if let Some(own) = state.slots.iter_mut().find(|slot| slot.id == self.slot) {
            own.bytes = own.bytes.max(bytes);
        }
        while state.bytes() > memory.0 {
            let idle = state.slots.iter().rposition(|slot| matches!(slot.phase, Phase::Idle(..)));
            let Some(idle) = idle else {
                // Leaving at once lets the last of several that grow together go on.
                state.slots.retain(|slot| slot.id != self.slot);
                return Err(Fault::Crowded);
            };
            state.slots.remove(idle);
        }
        Ok(())
    }

    /// After the GPU ran out of memory: whether other instances shared it. If so, fewer will.
    pub(crate) fn is_gpu_crowded(&self) -> bool {
        let mut state = self.pool.state.lock();
        let count = state.gpu_count();
        // Instances that run out together lower the number once.
        let is_known = state.gpu_slots != self.gpu_slots;
        if !is_known && count > 1 {
            let fewer = count.min(state.gpu_slots.unwrap_or(count)) * 3 / 4;
            state.gpu_slots = Some(fewer.max(1));
        }
        is_known || count > 1
    }
}
