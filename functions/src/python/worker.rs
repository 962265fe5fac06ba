//! The agent's side of the conversation with `gleaner_worker.py`.

use std::{io, process::Command, sync::Arc, time::Duration};

use arrow::{
    array::{ArrayRef, RecordBatch},
    buffer::Buffer,
    datatypes::{Field, Schema},
    error::ArrowError,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};

use super::channel::Channel;
use crate::{
    Entry, Function,
    instance::{Fault, Instance},
    watch::Watch,
};

/// To start the interpreter and install packages.
const SETUP_TIME: Duration = Duration::from_secs(1800);

const DONE: u64 = 0;
const RAISED: u64 = 1;
const MISSHAPEN: u64 = 2;

/// What CUDA and the libraries over it say when the card is full.
const GPU_FULL: [&str; 4] = ["out of memory", "OutOfMemoryError", "STATUS_ALLOC_FAILED", "RESOURCE_EXHAUSTED"];
/// After most errors of CUDA's own, every later call in that process fails too.
const GPU_LOST: &str = "CUDA error";

pub(super) struct Worker {
    channel: Channel,
    function: Arc<Function>,
    has_gpu: bool,
    /// For each entry, an Arrow stream each way.
    streams: Vec<(StreamWriter<Vec<u8>>, StreamDecoder)>,
    is_sound: bool,
}

impl Worker {
    pub(super) fn spawn(command: Command, function: Arc<Function>, has_gpu: bool) -> io::Result<Self> {
        Ok(Self { channel: Channel::spawn(command)?, function, has_gpu, streams: Vec::new(), is_sound: true })
    }

    pub(super) fn load(&mut self, setup: &[u8], watch: &mut Watch) -> Result<(), Fault> {
        watch.restart_clock(SETUP_TIME);
        self.ask(0, setup, watch).map_err(|fault| match fault {
            Fault::Raised(cause) => Fault::machine(cause),
            Fault::Late => Fault::machine(format!("its packages were not ready within {SETUP_TIME:?}")),
            other => other,
        })?;
        watch.restart_clock(self.function.load_timeout());
        for signature in &self.function.signatures {
            let result = Schema::new(vec![Field::new("0", signature.result.clone(), true)]);
            let result = std::mem::take(StreamWriter::try_new(Vec::new(), &result)?.get_mut());
            let (mut writer, mut decoder) =
                (StreamWriter::try_new(Vec::new(), &signature.arguments)?, StreamDecoder::new());
            self.channel.send(0, writer.get_mut(), watch)?;
            self.channel.send(0, &result, watch)?;
            decoder.decode(&mut Buffer::from_vec(result))?;
            self.streams.push((writer, decoder));
        }
        self.reply(watch)?;
        self.channel.measure(watch)
    }

    fn ask(&mut self, tag: u64, body: &[u8], watch: &mut Watch) -> Result<Buffer, Fault> {
        self.is_sound = false;
        self.channel.send(tag, body, watch)?;
        self.reply(watch)
    }

    fn reply(&mut self, watch: &mut Watch) -> Result<Buffer, Fault> {
        let (tag, body) = self.channel.receive(watch)?;
        self.is_sound = true;
        if tag == DONE {
            return Ok(body);
        }
        let message = String::from_utf8_lossy(&body).into_owned();
        self.is_sound = !message.contains(GPU_LOST);
        Err(match tag {
            RAISED if self.has_gpu && GPU_FULL.iter().any(|sign| message.contains(sign)) => Fault::GpuFull(message),
            MISSHAPEN => Fault::Misshapen(message),
            _ => Fault::Raised(message),
        })
    }
}

impl Instance for Worker {
    fn call(&mut self, entry: Entry, arguments: &RecordBatch, watch: &mut Watch) -> Result<ArrayRef, Fault> {
        let writer = &mut self.streams[entry.index()].0;
        writer.get_mut().clear();
        writer.write(arguments)?;
        let request = std::mem::take(writer.get_mut());
        let reply = self.ask(entry.index() as u64, &request, watch);
        let (writer, decoder) = &mut self.streams[entry.index()];
        *writer.get_mut() = request;
        let result =
            decoder.decode(&mut reply?).and_then(|batch| batch.ok_or(ArrowError::IpcError("cut short".into())));
        result.map(|batch| batch.column(0).clone()).map_err(|cause| {
            self.is_sound = false;
            Fault::Misshapen(format!("its result is not valid: {cause}"))
        })
    }

    fn is_sound(&self) -> bool {
        self.is_sound
    }
}
