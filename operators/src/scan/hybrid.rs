//! Parquet's hybrid of run lengths and bit packing, which holds dictionary codes and NULL flags.

use parquet::errors::{ParquetError, Result};

use super::unpack::Unpacker;

fn truncated() -> ParquetError {
    ParquetError::EOF("a run of values is cut short".into())
}

/// Decodes `count` values of `width` bits each.
pub(super) fn decode(mut data: &[u8], width: u8, count: usize) -> Result<Vec<u32>> {
    if width > 32 {
        return Err(ParquetError::General(format!("a code cannot have {width} bits")));
    }
    let (unpacker, mut values) = (Unpacker::new(width), Vec::with_capacity(count + 8));
    while values.len() < count {
        let header = prost::encoding::decode_varint(&mut data).map_err(|_| truncated())?;
        let (length, wanted) = ((header >> 1) as usize, count - values.len());
        if header & 1 == 0 {
            let (value, rest) = data.split_at_checked(usize::from(width).div_ceil(8)).ok_or_else(truncated)?;
            let value = value.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
            values.resize(values.len() + length.min(wanted), value);
            data = rest;
        } else {
            // Some writers leave the padding of the last group out.
            let groups = length.min(wanted.div_ceil(8));
            if data.len() * 8 < wanted.min(groups * 8) * usize::from(width) {
                return Err(truncated());
            }
            unpacker.unpack(data, groups, &mut values);
            data = data.get(groups * usize::from(width)..).unwrap_or_default();
        }
    }
    values.truncate(count);
    Ok(values)
}

/// Whether `data` is one run of at least `count` ones, as a page with no NULL has.
pub(super) fn is_all_ones(mut data: &[u8], count: usize) -> bool {
    let header = prost::encoding::decode_varint(&mut data).unwrap_or(1);
    header & 1 == 0 && header >> 1 >= count as u64 && data.first() == Some(&1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_the_example_of_the_specification_and_a_run() {
        let data = [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010, 3 << 1, 5];
        assert_eq!(decode(&data, 3, 11).unwrap(), [0, 1, 2, 3, 4, 5, 6, 7, 5, 5, 5]);
        assert!(decode(&data, 3, 12).is_err());
        assert!(decode(&data[..3], 3, 8).is_err());
    }
}
