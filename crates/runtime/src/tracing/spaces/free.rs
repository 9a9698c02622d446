//! The free memory of chunks, as regions that are binned by their longest hole.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::chunk::{BLOCK, Chunk};

/// A hole of this length is a region of its own, which can be cut to measure.
pub const LONG_HOLE: usize = 4 << 10;
/// A region with less free memory is not worth a trip to the allocator.
const MIN_FREE: usize = 512;
/// Four for each doubling, from 16 bytes to a whole chunk.
const BINS: usize = 4 * 18;
/// So many regions of the bin of the size itself are tried, before one of a larger bin is taken.
const TRIES: usize = 8;

/// A part of a chunk that starts and ends with a piece. Its holes belong to whoever has the region.
#[derive(Clone, Copy, Default)]
pub struct Region {
    pub start: usize,
    pub end: usize,
    /// The length of its holes together.
    pub free: usize,
    /// No hole is longer.
    pub longest: usize,
}

impl Region {
    pub fn of_hole(hole: Range<usize>) -> Self {
        Self { start: hole.start, end: hole.end, free: hole.len(), longest: hole.len() }
    }

    pub fn is_one_hole(self) -> bool {
        self.free == self.end - self.start
    }

    /// Whether it could be given back to the system, and so does not count as a part of the heap.
    pub fn is_vacant(self) -> bool {
        self.is_one_hole() && self.free >= BLOCK
    }

    #[inline(always)]
    pub fn chunk(self) -> Chunk {
        // SAFETY: regions lie in chunks, and are forgotten before a sweep unmaps any.
        unsafe { Chunk::around(self.start) }
    }
}

fn bin(bytes: usize) -> usize {
    let power = bytes.ilog2() as usize;
    4 * (power - 4) + (bytes >> (power - 2) & 3)
}

#[derive(Default)]
pub struct FreeLists {
    bins: Vec<Vec<Region>>,
    /// The bins that are not empty.
    filled: u128,
    /// The free memory in the listed regions that are not vacant.
    pub hole_bytes: usize,
    /// The sum of each chunk's `free_bytes`, which outlasts [`Self::clear`].
    pub vacant_bytes: usize,
}

impl FreeLists {
    pub fn add(&mut self, region: Region) {
        if region.free >= MIN_FREE && region.longest >= 16 {
            self.bins.resize_with(BINS, Vec::new);
            self.bins[bin(region.longest)].push(region);
            self.filled |= 1 << bin(region.longest);
            self.count(region, 1);
        }
    }

    /// Adds a region to the figures, or with a `sign` of -1 takes it out.
    pub fn count(&mut self, region: Region, sign: isize) {
        if region.is_vacant() {
            self.count_vacant(region, sign);
        } else {
            self.hole_bytes = self.hole_bytes.wrapping_add_signed(sign * region.free as isize);
        }
    }

    /// The same for memory that does not count as a part of the heap.
    pub fn count_vacant(&mut self, region: Region, sign: isize) {
        let change = sign * region.free as isize;
        region.chunk().free_bytes().fetch_add(change as u32, Relaxed);
        self.vacant_bytes = self.vacant_bytes.wrapping_add_signed(change);
    }

    /// Removes a region whose longest hole is as short as will hold `bytes`.
    pub fn take(&mut self, bytes: usize) -> Option<Region> {
        let own = bin(bytes);
        let list = self.bins.get(own)?;
        let (chosen, index) = match list.iter().rev().take(TRIES).position(|region| region.longest >= bytes) {
            Some(from_end) => (own, list.len() - 1 - from_end),
            None => {
                let larger = own + 1 + (self.filled >> (own + 1)).trailing_zeros() as usize;
                (larger, self.bins.get(larger)?.len() - 1)
            }
        };
        let region = self.bins[chosen].swap_remove(index);
        self.filled &= !(u128::from(self.bins[chosen].is_empty()) << chosen);
        self.count(region, -1);
        Some(region)
    }

    /// Forgets the regions, before a sweep finds them again.
    pub fn clear(&mut self) {
        self.bins.clear();
        (self.filled, self.hole_bytes) = (0, 0);
    }
}
