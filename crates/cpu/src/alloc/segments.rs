//! Large blocks, cut from mappings by best fit and merged with their neighbours when freed.

use std::collections::{BTreeMap, BTreeSet};

use memmap2::MmapMut;

/// The least size of a mapping. Pages that are never touched cost only address space.
const SEGMENT: usize = 256 << 20;
/// A mapping larger than this holds one block and is unmapped with it, so that one huge tensor is not kept for good.
const LARGEST_KEPT: usize = 1 << 30;

pub(super) struct Segments {
    mappings: BTreeMap<usize, MmapMut>,
    /// The length of each free range, by its address.
    free: BTreeMap<usize, usize>,
    /// The same ranges as `(length, address)`.
    by_length: BTreeSet<(usize, usize)>,
}

impl Segments {
    pub(super) const fn new() -> Self {
        Self { mappings: BTreeMap::new(), free: BTreeMap::new(), by_length: BTreeSet::new() }
    }

    /// The address of `size` bytes.
    pub(super) fn take(&mut self, size: usize) -> Option<usize> {
        let (length, address) = match self.by_length.range((size, 0)..).next() {
            Some(&(length, address)) => {
                self.claim(address, length);
                (length, address)
            }
            None => self.map(size)?,
        };
        if length > size {
            self.offer(address + size, length - size);
        }
        Some(address)
    }

    /// Takes back what `take` gave.
    pub(super) fn give(&mut self, mut address: usize, mut size: usize) {
        if size > LARGEST_KEPT {
            self.mappings.remove(&address);
            return;
        }
        // Mappings may be neighbours, but a range never spans two.
        let end = address + size;
        if let Some(&length) = self.free.get(&end).filter(|_| !self.mappings.contains_key(&end)) {
            self.claim(end, length);
            size += length;
        }
        if let Some((&start, &length)) = self.free.range(..address).next_back()
            && start + length == address
            && !self.mappings.contains_key(&address)
        {
            self.claim(start, length);
            (address, size) = (start, size + length);
        }
        self.offer(address, size);
    }

    /// Unmaps the mappings that hold no block.
    pub(super) fn release_unused(&mut self) {
        self.mappings.retain(|address, mapping| {
            let unused = self.by_length.remove(&(mapping.len(), *address));
            if unused {
                self.free.remove(address);
            }
            !unused
        });
    }

    pub(super) fn reserved(&self) -> usize {
        self.mappings.values().map(|mapping| mapping.len()).sum()
    }

    fn map(&mut self, size: usize) -> Option<(usize, usize)> {
        // Whatever is unused now is too small for the sizes that the program has moved on to.
        self.release_unused();
        let mut mapping = MmapMut::map_anon(size.max(SEGMENT)).or_else(|_| MmapMut::map_anon(size)).ok()?;
        #[cfg(target_os = "linux")]
        // Only a hint: a kernel without huge pages refuses it.
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let range = (mapping.len(), mapping.as_mut_ptr().expose_provenance());
        self.mappings.insert(range.1, mapping);
        Some(range)
    }

    fn offer(&mut self, address: usize, length: usize) {
        self.free.insert(address, length);
        self.by_length.insert((length, address));
    }

    fn claim(&mut self, address: usize, length: usize) {
        self.free.remove(&address);
        self.by_length.remove(&(length, address));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn blocks_never_overlap_and_all_memory_comes_back(steps in prop::collection::vec((1..80usize, 0..40usize), 60)) {
            let mut segments = Segments::new();
            let mut live: Vec<(usize, usize)> = Vec::new();
            for (units, victim) in steps {
                let size = units << 22;
                let address = segments.take(size).unwrap();
                prop_assert!(live.iter().all(|&(other, length)| other + length <= address || address + size <= other));
                let (start, mapping) = segments.mappings.range(..=address).next_back().unwrap();
                prop_assert!(address + size <= start + mapping.len());
                live.push((address, size));
                if victim < live.len() {
                    let (address, size) = live.swap_remove(victim);
                    segments.give(address, size);
                }
            }
            live.into_iter().for_each(|(address, size)| segments.give(address, size));
            segments.release_unused();
            prop_assert_eq!((segments.reserved(), segments.free.len()), (0, 0));
        }
    }
}
