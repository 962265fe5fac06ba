//! Unpacks groups of eight values of a few bits each, with AVX2 where the processor has it.

/// Enough bytes for any group, and for the loads that reach past its end.
const REACH: usize = 40;

type Group = [u32; 8];

pub(super) struct Unpacker {
    width: usize,
    #[cfg(target_arch = "x86_64")]
    wide: Option<avx2::Layout>,
}

impl Unpacker {
    /// `width` is at most 32.
    pub(super) fn new(width: u8) -> Self {
        let width = usize::from(width);
        Self {
            width,
            #[cfg(target_arch = "x86_64")]
            wide: avx2::Layout::new(width),
        }
    }

    /// Appends `groups` groups, taking any bytes that `data` lacks as zeros.
    pub(super) fn unpack(&self, data: &[u8], groups: usize, values: &mut Vec<u32>) {
        #[cfg(target_arch = "x86_64")]
        if let Some(layout) = &self.wide {
            // SAFETY: a layout exists only if the processor has AVX2.
            return unsafe { layout.unpack(data, groups, values) };
        }
        self.unpack_anywhere(data, groups, values);
    }

    fn unpack_anywhere(&self, data: &[u8], groups: usize, values: &mut Vec<u32>) {
        each_group(data, self.width, groups, values, |bytes| {
            std::array::from_fn(|index| {
                let bit = (index * self.width) % 256;
                let word = u64::from_le_bytes(std::array::from_fn(|byte| bytes[bit / 8 + byte]));
                (word >> (bit % 8) & ((1 << self.width) - 1)) as u32
            })
        });
    }
}

#[inline(always)]
fn each_group(data: &[u8], width: usize, groups: usize, values: &mut Vec<u32>, unpack: impl Fn(&[u8; REACH]) -> Group) {
    let before = values.len();
    values.resize(before + groups * 8, 0);
    for (index, group) in values[before..].as_chunks_mut().0.iter_mut().enumerate() {
        let rest = data.get(index * width..).unwrap_or_default();
        *group = match rest.first_chunk() {
            Some(bytes) => unpack(bytes),
            None => unpack(&std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0))),
        };
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::{
        arch::x86_64::{
            __m256i, _mm256_and_si256, _mm256_loadu2_m128i, _mm256_set1_epi32, _mm256_shuffle_epi8, _mm256_srlv_epi32,
        },
        mem::transmute,
    };

    use super::{Group, each_group};

    /// Four values are shuffled out of each half of a vector, then shifted into place.
    pub(super) struct Layout {
        width: usize,
        bytes: [u8; 32],
        shifts: Group,
    }

    impl Layout {
        pub(super) fn new(width: usize) -> Option<Self> {
            // A value and the bits before it in its first byte must fit in four bytes.
            (width <= 25 && is_x86_feature_detected!("avx2")).then(|| {
                let bit = |value: usize| value * width - value / 4 * (width / 2 * 8);
                let bytes = std::array::from_fn(|index| (bit(index / 4) / 8 + index % 4) as u8);
                Self { width, bytes, shifts: std::array::from_fn(|value| bit(value) as u32 % 8) }
            })
        }

        #[target_feature(enable = "avx2")]
        pub(super) fn unpack(&self, data: &[u8], groups: usize, values: &mut Vec<u32>) {
            // SAFETY: each is 32 bytes of plain integers, as a vector is.
            let (order, shifts) =
                unsafe { (transmute::<[u8; 32], __m256i>(self.bytes), transmute::<Group, __m256i>(self.shifts)) };
            let (mask, half) = (_mm256_set1_epi32((1 << self.width) - 1), self.width / 2);
            each_group(data, self.width, groups, values, |bytes| {
                // SAFETY: each load takes 16 of the 40 bytes, from no further in than 12.
                let packed = unsafe { _mm256_loadu2_m128i(bytes.as_ptr().add(half).cast(), bytes.as_ptr().cast()) };
                let group = _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(packed, order), shifts), mask);
                // SAFETY: a vector is 32 bytes of plain integers, as a group is.
                unsafe { transmute::<__m256i, Group>(group) }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_agree_with_reading_bit_by_bit() {
        for width in 0..=32 {
            let data: Vec<_> = (0..9 * usize::from(width)).map(|index| (index * 167 + 13) as u8).collect();
            let bit = |index: usize| u32::from(data[index / 8] >> (index % 8) & 1);
            let value = |index: usize| {
                (0..usize::from(width)).map(|place| bit(index * usize::from(width) + place) << place).sum()
            };
            let expected: Vec<u32> = (0..72).map(value).collect();
            for unpack in [Unpacker::unpack, Unpacker::unpack_anywhere] {
                let mut found = Vec::new();
                unpack(&Unpacker::new(width), &data, 9, &mut found);
                assert_eq!(found, expected, "width {width}");
            }
        }
    }
}
