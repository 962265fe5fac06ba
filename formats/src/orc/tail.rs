//! An ORC file's metadata. The library follows its types without end if they form a cycle, so they are checked first.

use std::io::Read;

use bytes::Bytes;
use orc_rust::{
    compression::Decompressor,
    reader::metadata::{FileMetadata, read_metadata},
    schema::RootDataType,
};
use prost::Message;

use super::bridge::File;
use crate::{Error, Result, Source, typed::damaged};

const MOST_DEPTH: u8 = 24;
/// A block's header has 23 bits for its length.
const MOST_BLOCK_BYTES: u64 = 1 << 23;
const CPP_WRITER: u32 = 1;
const LONG: i32 = 4;
const STRUCT: i32 = 12;

#[derive(Clone, Message)]
struct PostScript {
    #[prost(uint64, optional, tag = "1")]
    footer_length: Option<u64>,
    #[prost(int32, optional, tag = "2")]
    compression: Option<i32>,
    #[prost(uint64, optional, tag = "3")]
    block_length: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    metadata_length: Option<u64>,
}

#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(uint32, optional, tag = "9")]
    writer: Option<u32>,
}

#[derive(Message)]
struct Type {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    children: Vec<u32>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    names: Vec<Vec<u8>>,
}

/// With whether the C++ library wrote the file, as it does for Arrow.
pub(super) fn read(source: &dyn Source) -> Result<(FileMetadata, bool)> {
    if source.read(0..source.size().min(3))? != "ORC" {
        return Err(Error::malformed(source, "it is not an ORC file"));
    }
    let broken = || damaged(source, "its footer cannot be decoded");
    let tail = source.read(source.size().saturating_sub(256)..source.size())?;
    let (&length, rest) = tail.split_last().ok_or_else(broken)?;
    let script = rest.len().checked_sub(length.into()).and_then(|start| PostScript::decode(&rest[start..]).ok());
    let script = script.filter(|script| script.block_length() <= MOST_BLOCK_BYTES).ok_or_else(broken)?;
    let end = source.size() - 1 - u64::from(length);
    let stored = source.read(end.checked_sub(script.footer_length()).ok_or_else(broken)?..end)?;
    let mut footer = Vec::new();
    let mut plain = Decompressor::new(stored, made_up(script, &[]).ok_or_else(broken)?.compression(), Vec::new());
    plain.read_to_end(&mut footer).map_err(|_| broken())?;

    let Footer { types, writer } = Footer::decode(&footer[..]).map_err(|_| broken())?;
    if types.first().is_some_and(|root| root.kind != STRUCT) {
        return Err(Error::malformed(source, "its rows are not structs, and so have no columns"));
    }
    let mut depths = vec![0; types.len()];
    for (parent, kind) in types.iter().enumerate() {
        for child in kind.children.iter().map(|&child| child as usize) {
            if child <= parent || depths.get(child) != Some(&0) {
                return Err(broken());
            } else if depths[parent] == MOST_DEPTH {
                return Err(Error::malformed(source, format!("its columns are nested more than {MOST_DEPTH} deep")));
            }
            depths[child] = depths[parent] + 1;
        }
    }
    Ok((File::with(source, read_metadata)?, writer == Some(CPP_WRITER)))
}

/// A table whose one column has that number and is of integers.
pub(super) fn as_integers(column: usize) -> Option<RootDataType> {
    Some(made_up(PostScript::default(), &[column as u32])?.root_data_type().clone())
}

/// The library gives codecs and types only for a file that it has opened, so it is given one with no rows.
fn made_up(script: PostScript, integers: &[u32]) -> Option<FileMetadata> {
    let root = Type { kind: STRUCT, children: integers.into(), names: vec![Vec::new(); integers.len()] };
    let others = (0..integers.last().copied().unwrap_or(0)).map(|_| Type { kind: LONG, ..Type::default() });
    let mut footer = Footer { types: [root].into_iter().chain(others).collect(), writer: None }.encode_to_vec();
    if script.compression() != 0 {
        // The header of a block that is stored as it is.
        footer = [&(footer.len() * 2 + 1).to_le_bytes()[..3], &footer].concat();
    }
    let script = PostScript { footer_length: Some(footer.len() as u64), metadata_length: Some(0), ..script };
    read_metadata(&mut Bytes::from([footer, script.encode_to_vec(), vec![script.encoded_len() as u8]].concat())).ok()
}
