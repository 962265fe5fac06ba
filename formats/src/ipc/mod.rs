//! Arrow IPC files, which Feather files are, and streams. A split is a run of batches.

mod messages;
mod projection;

use std::{iter::from_fn, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Schema},
    ipc::{MetadataVersion, reader::FileDecoder},
};
use serde::{Deserialize, Serialize};

use self::messages::{Footer, Kind, Message, Messages};
use crate::{
    Error, Finding, Options, Result, STRETCH_BYTES, Source, Split, Stretch, Windows,
    layout::Reader,
    reading::Wanted,
    typed::{self, damaged, guarded},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Head {
    File,
    Stream,
}

impl Head {
    pub(crate) fn read(source: &Arc<dyn Source>) -> Result<Self> {
        match source.read(0..source.size().min(6))?[..] {
            [b'A', b'R', b'R', b'O', b'W', b'1'] => Ok(Self::File),
            [] | [0xff, 0xff, 0xff, 0xff, ..] => Ok(Self::Stream),
            [b'F', b'E', b'A', b'1', ..] => {
                Err(Error::malformed(&**source, "it is Feather version 1; write it again as version 2"))
            }
            _ => Err(Error::malformed(&**source, "it is not an Arrow file or stream")),
        }
    }
}

impl Reader for Head {
    fn examine(&self, source: &Arc<dyn Source>, _: &Options, _: &Stretch) -> Result<Finding> {
        guarded(&**source, || {
            let (mut messages, mut splits) = (Messages::new(source), Vec::new());
            let schema = match self {
                _ if source.size() == 0 => Schema::empty(),
                Self::File => {
                    let Footer { schema, batches, .. } = Footer::read(&**source)?;
                    for start in batches {
                        add(&mut splits, messages.listed(start)?, STRETCH_BYTES);
                    }
                    schema
                }
                Self::Stream => {
                    let (schema, mut at) = messages.schema()?;
                    let fields = schema.flattened_fields();
                    // A stream may change its dictionaries as it goes.
                    let is_coded = fields.iter().any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
                    while let Some(message) = messages.at(at)? {
                        at = message.bytes.end;
                        add(&mut splits, message, if is_coded { u64::MAX } else { STRETCH_BYTES });
                    }
                    schema
                }
            };
            Ok(Finding { bytes: Some(0..source.size()), lines: 0, columns: typed::columns(&schema), splits })
        })
    }

    fn read(&self, source: &Arc<dyn Source>, _: &Options, split: &Split, wanted: Vec<Wanted>) -> Result<Windows> {
        let (mut messages, bytes) = (Messages::new(source), split.bytes.clone());
        typed::windows(source, split, wanted, |positions| {
            let (schema, messages): (_, Box<dyn Iterator<Item = _> + Send>) = match self {
                Self::File => {
                    let Footer { schema, dictionaries, batches } = Footer::read(&**source)?;
                    let starts =
                        dictionaries.into_iter().chain(batches.into_iter().filter(move |at| bytes.contains(at)));
                    (schema, Box::new(starts.map(move |start| messages.listed(start))))
                }
                Self::Stream => {
                    let (schema, mut at) = (messages.schema()?.0, bytes.start);
                    let next = move || {
                        let message = (at < bytes.end).then(|| messages.listed(at))?;
                        at = message.as_ref().map_or(bytes.end, |message| message.bytes.end);
                        Some(message)
                    };
                    (schema, Box::new(from_fn(next)))
                }
            };
            let (source, schema, positions) = (source.clone(), Arc::new(schema), positions.to_vec());
            // With this version, the decoder takes each message's own.
            let mut decoder = FileDecoder::new(schema.clone(), MetadataVersion::V1).with_projection(positions.clone());
            let mut decode = move |message: Message| {
                let (block, bytes) = (message.block(), projection::read(&*source, &message, &schema, &positions)?);
                let batch = match message.kind {
                    Kind::Batch { .. } => decoder.read_record_batch(&block, &bytes),
                    _ => decoder.read_dictionary(&block, &bytes).map(|()| None),
                };
                let batch = batch.map_err(|cause| damaged(&*source, cause))?;
                Ok(batch.map(|batch: RecordBatch| (batch.num_rows(), batch.columns().to_vec())))
            };
            Ok(messages.filter_map(move |message| message.and_then(&mut decode).transpose()))
        })
    }

    fn detected(&self) -> Vec<String> {
        matches!(self, Self::Stream).then(|| "stream".to_owned()).into_iter().collect()
    }
}

fn add(splits: &mut Vec<Split>, Message { bytes, kind, .. }: Message, enough: u64) {
    let rows = if let Kind::Batch { rows, .. } = kind { rows.into() } else { 0 };
    match splits.last_mut() {
        Some(last) if last.bytes.end - last.bytes.start < enough => {
            last.bytes.end = bytes.end;
            last.rows += rows;
        }
        _ => splits.push(Split { bytes, rows, ..Split::default() }),
    }
}
