//! One thread's place on a card: a stream, a probe, and room for candidates.

use std::{collections::HashMap, sync::Arc};

use arrow::buffer::MutableBuffer;
use cudarc::driver::{
    CudaEvent, CudaFunction, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg,
    sys::CUevent_flags,
};
use parking_lot::Mutex;

use super::card::{Card, Open};
use crate::kernel::{Launch, Pair, Window};

/// Of candidates from one launch. One probe row's always fit.
pub(crate) const CAPACITY: usize = 1 << 19;
/// As in `common.cu`.
const THREADS: u32 = 128;
/// Blocks leave this share of a card's memory to probes, to models and to its owner.
const SPARED_SHARE: usize = 8;

/// A block's image on each card, or `None` where there was no room.
#[derive(Default)]
pub(crate) struct Copies(Mutex<HashMap<usize, Option<Arc<CudaSlice<u8>>>>>);

pub(crate) struct Seat {
    card: Arc<Card>,
    open: Arc<Open>,
    function: CudaFunction,
    /// Taken only by a fault, or to be given back.
    lane: Option<Lane>,
}

/// Lanes are used again, since allocating on a card holds up all of its streams.
pub(super) struct Lane {
    stream: Arc<CudaStream>,
    /// Waiting for this sleeps, where waiting for the stream would spin.
    done: CudaEvent,
    probe: CudaSlice<u8>,
    floors: CudaSlice<f32>,
    pairs: CudaSlice<Pair>,
    count: CudaSlice<u32>,
}

/// As in `common.cu`.
#[repr(C)]
struct Job([u32; 6], f32);

// SAFETY: it is plain numbers, laid out as the kernels expect.
unsafe impl DeviceRepr for Job {}
// SAFETY: as above.
unsafe impl DeviceRepr for Pair {}

impl Seat {
    pub(super) fn new(card: Arc<Card>, open: Arc<Open>, function: CudaFunction) -> Result<Self, DriverError> {
        let spare = open.lanes.lock().pop();
        let lane = spare.map_or_else(|| Lane::new(&open), Ok)?;
        Ok(Self { card, open, function, lane: Some(lane) })
    }

    fn with_lane<T>(&mut self, work: impl FnOnce(&mut Lane, &CudaFunction) -> Result<T, DriverError>) -> Option<T> {
        let mut lane = self.lane.take()?;
        let done = self.card.attempt(work(&mut lane, &self.function))?;
        self.lane = Some(lane);
        Some(done)
    }

    /// The block on this card, uploaded by the first thread that asks.
    pub(crate) fn keep(
        &mut self,
        copies: &Copies,
        image: impl FnOnce() -> MutableBuffer,
    ) -> Option<Arc<CudaSlice<u8>>> {
        let mut copies = copies.0.lock();
        if let Some(copy) = copies.get(&self.card.ordinal) {
            return copy.clone();
        }
        let copy = self.with_lane(|lane, _| lane.keep(&image()))?;
        if copy.is_none() {
            self.card.set_note("was too full for part of a join, which it left to the CPU");
        }
        copies.entry(self.card.ordinal).or_insert(copy.map(Arc::new)).clone()
    }

    pub(crate) fn load(&mut self, probe: &[u8]) -> Option<()> {
        self.with_lane(|lane, _| upload(&lane.stream, probe, &mut lane.probe))
    }

    /// The window's candidates, or their number if they did not fit. `None` after a fault.
    pub(crate) fn run(
        &mut self,
        build: Option<&CudaSlice<u8>>,
        floors: &[f32],
        window: &Window,
        launch: Launch,
    ) -> Option<Result<Vec<Pair>, usize>> {
        let Window { build: across, probe: down } = window;
        let job = Job(
            [across.start, across.end, down.start, down.end, launch.size, CAPACITY].map(|n| n as u32),
            launch.margin,
        );
        let grid_dim = (launch.blocks.0.max(1) as u32, launch.blocks.1.max(1) as u32, 1);
        self.with_lane(|lane, function| {
            let Lane { stream, probe, pairs, count, .. } = lane;
            upload(stream, floors, &mut lane.floors)?;
            stream.memset_zeros(count)?;
            let mut call = stream.launch_builder(function);
            call.arg(build.unwrap_or(probe)).arg(&*probe).arg(&lane.floors).arg(&job).arg(pairs).arg(count);
            // SAFETY: the arguments are those of `KERNEL`. Each kernel reads only its own images,
            // within the window, and writes at most `CAPACITY` pairs.
            unsafe { call.launch(LaunchConfig { grid_dim, block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 }) }?;
            lane.wait()?;
            Ok(match lane.stream.clone_dtoh(&lane.count)?[0] as usize {
                0 => Ok(Vec::new()),
                count @ ..=CAPACITY => Ok(lane.stream.clone_dtoh(&lane.pairs.slice(..count))?),
                count => Err(count),
            })
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.open.lanes.lock().extend(self.lane.take());
    }
}

impl Lane {
    fn new(open: &Open) -> Result<Self, DriverError> {
        let stream = open.context.new_stream()?;
        Ok(Self {
            done: open.context.new_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?,
            probe: stream.alloc_zeros(1)?,
            floors: stream.alloc_zeros(1)?,
            // SAFETY: only the pairs that a kernel has written are read.
            pairs: unsafe { stream.alloc(CAPACITY) }?,
            count: stream.alloc_zeros(1)?,
            stream,
        })
    }

    fn wait(&self) -> Result<(), DriverError> {
        self.done.record(&self.stream)?;
        self.done.synchronize()
    }

    fn keep(&self, image: &[u8]) -> Result<Option<CudaSlice<u8>>, DriverError> {
        let (free, total) = self.stream.context().mem_get_info()?;
        if free < image.len() + total / SPARED_SHARE {
            return Ok(None);
        }
        let copy = self.stream.clone_htod(image)?;
        self.wait()?;
        Ok(Some(copy))
    }
}

/// The driver has taken `values` when this returns, since they are not in pinned memory.
fn upload<T: DeviceRepr>(stream: &Arc<CudaStream>, values: &[T], to: &mut CudaSlice<T>) -> Result<(), DriverError> {
    if values.is_empty() {
        return Ok(());
    }
    if to.len() < values.len() {
        // SAFETY: only what is copied into it is read.
        *to = unsafe { stream.alloc(values.len().next_power_of_two()) }?;
    }
    stream.memcpy_htod(values, to)
}
