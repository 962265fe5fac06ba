//! Numbers each pair of a group and a set that an aggregate meets.

use super::sets::Set;

/// Only a cache finds a pair again. It stays in the core's own, and a pair that has fallen out of
/// it merely gets a second entry.
const CACHE_BITS: u32 = 16;

pub(super) struct Entries<const W: usize> {
    pub(super) groups: Vec<u32>,
    pub(super) sets: Vec<Set<W>>,
    /// Part of a pair's hash, and its entry.
    cache: Vec<(u32, u32)>,
}

impl<const W: usize> Entries<W> {
    pub(super) fn new() -> Self {
        Self { groups: Vec::new(), sets: Vec::new(), cache: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn size(&self) -> usize {
        self.groups.capacity() * 4 + (self.sets.capacity() * W + self.cache.len()) * 8
    }

    /// The entry of each pair.
    pub(super) fn find(&mut self, groups: &[usize], sets: &[Set<W>]) -> Vec<usize> {
        self.cache.resize(1 << CACHE_BITS, (0, 0));
        let entries = groups.iter().zip(sets).map(|(&group, set)| {
            // The group is spread first, or its low bits and those of the set would cancel.
            let hash = set.iter().fold((group as u64).wrapping_mul(0xd6e8_feb8_6659_fd93), |hash, word| {
                let wide = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
                wide as u64 ^ (wide >> 64) as u64
            });
            let (tag, (known, entry)) = (hash as u32 | 1, &mut self.cache[(hash >> (64 - CACHE_BITS)) as usize]);
            if *known != tag || self.groups[*entry as usize] != group as u32 || self.sets[*entry as usize] != *set {
                (*known, *entry) = (tag, self.groups.len() as u32);
                self.groups.push(group as u32);
                self.sets.push(*set);
            }
            *entry as usize
        });
        entries.collect()
    }

    /// The entries in order of group, and where each of the `groups` begins among them.
    pub(super) fn by_group(&self, groups: usize) -> (Vec<u32>, Vec<usize>) {
        let mut starts = vec![0; groups + 2];
        self.groups.iter().for_each(|&group| starts[group as usize + 2] += 1);
        (2..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut order = vec![0; self.len()];
        for (entry, &group) in (0..).zip(&self.groups) {
            let next = &mut starts[group as usize + 1];
            order[*next] = entry;
            *next += 1;
        }
        (order, starts)
    }
}
