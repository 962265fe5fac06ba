//! The stored record that says whose an extent is, where it lies, and whether it is whole.

pub(super) const RECORD_BYTES: usize = 40;

/// A hash of a file's version.
pub(super) type Key = [u64; 2];

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) segment: u64,
    pub(super) position: u32,
    pub(super) length: u32,
    pub(super) checksum: u64,
}

pub(super) fn encode(key: Key, offset: u64, place: Place) -> [[u8; 8]; 5] {
    [key[0], key[1], offset, u64::from(place.position) << 32 | u64::from(place.length), place.checksum]
        .map(u64::to_le_bytes)
}

pub(super) fn decode(segment: u64, record: &[u8; RECORD_BYTES]) -> Option<((Key, u64), Place)> {
    let [high, low, offset, packed, checksum] = <[_; 5]>::try_from(record.as_chunks().0).ok()?.map(u64::from_le_bytes);
    let place = Place { segment, position: (packed >> 32) as u32, length: packed as u32, checksum };
    let length = u64::from(place.length);
    let is_possible = (1..=super::MOST_EXTENT_BYTES).contains(&length) && offset.checked_add(length).is_some();
    is_possible.then_some((([high, low], offset), place))
}

/// Of the bytes and of whose they are. Every hit pays for it, so it is not cryptographic: each
/// step is one-to-one, and four run side by side.
pub(super) fn checksum(key: Key, offset: u64, bytes: &[u8]) -> u64 {
    let step = |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let mut lanes = [key[0], key[1], offset, bytes.len() as u64].map(|seed| step(1, seed));
    let (blocks, rest) = bytes.as_chunks::<32>();
    for block in blocks {
        for (lane, word) in lanes.iter_mut().zip(block.as_chunks().0) {
            *lane = step(*lane, u64::from_le_bytes(*word));
        }
    }
    lanes.into_iter().chain(rest.iter().map(|&byte| u64::from(byte))).fold(1, step)
}
