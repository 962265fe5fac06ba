//! Undoes a file's compression and its character encoding.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::{Error, Options, Result, Source};

const FIRST_READ_BYTES: u64 = 64 << 10;
const READ_BYTES: u64 = 1 << 20;
/// Lets `zstd --long=31` through, whose window is the size of the file at most.
const ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Coding {
    compression: Option<Compression>,
    /// `None` for UTF-8, which is passed on unchecked.
    encoding: Option<String>,
    /// The length of the byte order mark.
    pub(crate) mark_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Compression {
    Gzip,
    Zstd,
}

impl Coding {
    /// By the file's first bytes. A byte order mark outranks the option.
    pub(crate) fn detect(source: &Arc<dyn Source>, options: &Options) -> Result<Self> {
        let mut start = source.read(0..source.size().min(4))?.to_vec();
        let compression = match start[..] {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
            _ => None,
        };
        let packed = Self { compression, ..Self::default() };
        if compression.is_some() {
            start.clear();
            packed.open(source, 0)?.take(4).read_to_end(&mut start).map_err(|cause| Error::of_io(&**source, cause))?;
        }
        let told = options.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
        let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or(match start[..] {
            [1..=127, 0, 1..=127, 0] => (told.unwrap_or(UTF_16LE), 0),
            [0, 1..=127, 0, 1..=127] => (told.unwrap_or(UTF_16BE), 0),
            _ => (told.unwrap_or(UTF_8), 0),
        });
        let encoding = (encoding != UTF_8).then(|| encoding.name().to_owned());
        Ok(Self { encoding, mark_bytes: mark_bytes as u64, ..packed })
    }

    /// Whether the file's bytes are the text's, so that it can be read from anywhere.
    pub(crate) fn is_plain(&self) -> bool {
        self.compression.is_none() && self.encoding.is_none()
    }

    /// The text as UTF-8, with no byte order mark. `from` is a place in the file, and is 0 unless it is
    /// plain. Pass the reader's errors to [`Error::of_io`].
    pub(crate) fn open(&self, source: &Arc<dyn Source>, from: u64) -> Result<Box<dyn Read + Send>> {
        let failed = |cause| Error::of_io(&**source, cause);
        let raw = Raw { source: source.clone(), next: from, step: FIRST_READ_BYTES, unread: Bytes::new() };
        let mut text: Box<dyn Read + Send> = match self.compression {
            None => Box::new(raw),
            Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(raw)),
            Some(Compression::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(raw).map_err(failed)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(failed)?;
                Box::new(decoder)
            }
        };
        io::copy(&mut text.by_ref().take(self.mark_bytes.saturating_sub(from)), &mut io::sink()).map_err(failed)?;
        Ok(match self.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes())) {
            None => text,
            Some(encoding) => {
                let decoder = Some(encoding.new_decoder_without_bom_handling());
                Box::new(Transcoded { bytes: io::BufReader::new(text), decoder, unread: io::Cursor::default() })
            }
        })
    }

    pub(crate) fn detected(&self) -> Vec<String> {
        let compression = self.compression.map(|compression| format!("{compression:?}").to_lowercase());
        compression.into_iter().chain(self.encoding.clone()).collect()
    }
}

struct Raw {
    source: Arc<dyn Source>,
    next: u64,
    step: u64,
    unread: Bytes,
}

impl BufRead for Raw {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let end = self.source.size().min(self.next + self.step);
        if self.unread.is_empty() && self.next < end {
            self.unread = self.source.read(self.next..end).map_err(io::Error::other)?;
            (self.next, self.step) = (end, READ_BYTES);
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, count: usize) {
        self.unread.advance(count);
    }
}

impl Read for Raw {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

/// What the encoding cannot account for becomes a byte that UTF-8 never has, so that the format
/// reports it with its line.
struct Transcoded {
    bytes: io::BufReader<Box<dyn Read + Send>>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    unread: io::Cursor<Vec<u8>>,
}

impl Read for Transcoded {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.unread.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.bytes.fill_buf()?;
            let mut text = vec![0; bytes.len() * 3 + 16];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, bytes.is_empty());
            text.truncate(written);
            match result {
                DecoderResult::Malformed(..) => text.push(0xff),
                DecoderResult::InputEmpty if bytes.is_empty() => self.decoder = None,
                _ => {}
            }
            self.bytes.consume(read);
            self.unread = io::Cursor::new(text);
        }
        self.unread.read(into)
    }
}
