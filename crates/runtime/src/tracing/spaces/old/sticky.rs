//! Generations by *sticky mark bits*, for a heap in which nothing moves.
//!
//! All objects lie in chunks or are huge. Between markings the old ones stay black, and new ones are white. So
//! a minor collection is a marking that stops at every old object, and then sweeps only the regions that have
//! been allocated from since the last.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Old;
use crate::tracing::spaces::chunk::{BLOCK, Chunk};
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::free::{LONG_HOLE, Region};
use crate::tracing::spaces::{SERVES_PLAIN, cards};

/// Holes that are shorter on average are not filled again before the next marking has ended. Each costs a
/// step of the allocator, and they would be the first to be used after every minor collection.
/// A small heap does without longer ones too, since its markings are cheap.
const MIN_MEAN_HOLE: usize = 256;
const MIN_MEAN_HOLE_IF_SMALL: usize = 1024;
const SMALL_HEAP: usize = 32 << 20;

#[derive(Default)]
pub struct Young {
    /// The regions that have been handed out since the last collection.
    regions: Vec<Range<usize>>,
    /// Their free memory at that time, and the size of the new huge objects.
    pub bytes: usize,
    /// Their size with the old objects between the holes, most of which lie on cards that new objects dirty.
    extent: usize,
}

impl Young {
    pub(super) fn add(&mut self, region: Region) {
        self.regions.push(region.start..region.end);
        self.bytes += region.free;
        self.extent += region.end - region.start;
    }

    /// Returns whether the rest of a region may be handed out again. Otherwise the next sweep finds it.
    pub(super) fn take_back(&mut self, rest: Region) -> bool {
        let is_long = rest.is_one_hole() && rest.free >= LONG_HOLE;
        let own = self.regions.iter_mut().rev().take(64).find(|region| is_long && region.end == rest.end);
        let Some(region) = own else { return false };
        (region.end, self.bytes, self.extent) = (rest.start, self.bytes - rest.free, self.extent - rest.free);
        true
    }
}

impl Old {
    #[inline(always)]
    pub fn is_sticky(&self) -> bool {
        SERVES_PLAIN && self.young.is_some()
    }

    pub fn young_bytes(&self) -> usize {
        self.young.as_ref().map_or(0, |young| young.bytes)
    }

    /// About how many bytes of old objects the next minor collection reads only because they lie among young ones.
    pub fn interleaved_bytes(&self) -> usize {
        self.young.as_ref().map_or(0, |young| young.extent.saturating_sub(young.bytes))
    }

    /// The memory of every area, swept or not.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let chunks = self.chunks.iter().chain(&self.unswept).map(|chunk| chunk.range());
        chunks.chain(self.huge.iter().chain(&self.unswept_huge).map(|huge| huge.range()))
    }

    /// Makes every object old, from now on by its color. No marking or sweep is under way.
    pub fn make_sticky(&mut self) {
        self.retire_fixed();
        self.paint(false);
        cards::note_bounds();
    }

    /// Gives all objects one color, and forgets which are young.
    pub(super) fn paint(&mut self, is_white: bool) {
        self.chunks.iter().for_each(|chunk| chunk.paint(is_white));
        self.huge.iter().for_each(|huge| huge.head().is_white.store(is_white, Relaxed));
        self.young = Some(Young::default());
    }

    /// Frees the young objects that are white.
    ///
    /// # Safety
    /// A minor collection has marked all that is reachable, and the threads' allocators have been retired.
    pub unsafe fn sweep_young(&mut self) {
        self.retire_fixed();
        self.sweep_young_cells();
        let mut regions = self.young.replace(Young::default()).expect("the marks are sticky").regions;
        regions.retain(|region| !region.is_empty());
        regions.sort_unstable_by_key(|region| region.start);
        for adjacent in regions.chunk_by(|one, next| one.end == next.start) {
            self.sweep_part(adjacent[0].start..adjacent[adjacent.len() - 1].end);
        }
        for dead in Vec::from_iter(self.huge.extract_if(.., |huge| huge.head().is_white.load(Relaxed))) {
            // SAFETY: the caller's obligation.
            unsafe { self.discard(Area::Huge(dead)) };
        }
    }

    fn sweep_part(&mut self, part: Range<usize>) {
        // SAFETY: regions lie in chunks.
        let chunk = unsafe { Chunk::around(part.start) };
        let (mut region, mut holes) = (Region::default(), 0);
        let is_quarantined = self.quarantine.is_some();
        let least = if self.capacity <= SMALL_HEAP { MIN_MEAN_HOLE_IF_SMALL } else { MIN_MEAN_HOLE };
        let is_worthwhile = |region: Region, holes| !is_quarantined && region.free >= holes * least;
        chunk.sweep_white(part, self.poison, |hole| {
            if hole.len() >= LONG_HOLE || hole.start / BLOCK != region.start / BLOCK {
                if is_worthwhile(region, holes) {
                    self.free.add(region);
                }
                (region, holes) = (Region::default(), 0);
            }
            match hole.len() {
                LONG_HOLE.. if is_quarantined => _ = self.list_long_hole(chunk, hole),
                LONG_HOLE.. => self.free.add(Region::of_hole(hole)),
                _ if holes == 0 => (region, holes) = (Region::of_hole(hole), 1),
                bytes => {
                    (region.end, region.free) = (hole.end, region.free + bytes);
                    (region.longest, holes) = (region.longest.max(bytes), holes + 1);
                }
            }
        });
        if is_worthwhile(region, holes) {
            self.free.add(region);
        }
    }
}
