//! The slabs of segregated chunks, which threads take for their [free lists](crate::tracing::spaces::cells).
//! Adjacent ones are listed and taken together, as a region of up to a block's size.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::cells::CLASSES;

use super::{MAX_SWEPT, Old};
use crate::tracing::spaces::chunk::{BLOCK, CHUNK, Chunk, Class, SLAB, slab_of};
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::free::Region;

/// A slab with less free memory is not allocated from. New objects would dirty the cards of many old ones.
const MIN_FREE: usize = SLAB / 8;

#[derive(Default)]
struct Slabs {
    /// Those that have both objects and free cells.
    partial: Vec<Region>,
    /// What threads have left of theirs since the last sweep.
    rests: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Segregated {
    /// For each class, from the first allocation on.
    classes: Vec<Slabs>,
    /// The last were used last, and may still be in the cache.
    empty: VecDeque<Range<usize>>,
    /// The slabs that have been handed out since the last collection.
    young: Vec<Range<usize>>,
}

impl Segregated {
    /// Forgets the listed slabs, before a sweep finds them again. In a quarantine it would not find the rests.
    pub(super) fn clear(&mut self, keeps_rests: bool) {
        self.classes.iter_mut().for_each(|slabs| slabs.partial.clear());
        self.empty.clear();
        self.forget_young(keeps_rests);
    }

    fn forget_young(&mut self, keeps_rests: bool) {
        self.classes.iter_mut().filter(|_| !keeps_rests).for_each(|slabs| slabs.rests.clear());
        self.young.clear();
    }
}

impl Old {
    /// Rows that have free cells of a class. Of empty slabs, it takes at `most` so many bytes. Fails as
    /// [`Self::supply`] does.
    pub fn supply_cells(&mut self, class: Class, most: usize, room: usize) -> Option<Range<usize>> {
        self.segregated.classes.resize_with(CLASSES, Slabs::default);
        let Some(rest) = self.segregated.classes[class.0].rests.pop() else {
            let region @ Region { start, end, free, .. } = self.take_slabs(class, most, room)?;
            region.chunk().frontier().fetch_max((end % CHUNK) as u32, Relaxed);
            self.quarantine = self.quarantine.map(|given| given + free);
            self.young.iter_mut().filter(|_| !self.is_marking).for_each(|young| young.bytes += free);
            self.segregated.young.push(start..end);
            return Some(start..end);
        };
        // A quarantine keeps rests over collections, whose sweeps must not see new objects as theirs.
        if self.quarantine.is_some() {
            while self.unswept.iter().any(|chunk| chunk.range().contains(&rest.start)) {
                self.sweep_chunk();
            }
            self.segregated.young.push(slab_of(rest.start).start..rest.end);
        }
        Some(rest)
    }

    fn take_slabs(&mut self, class: Class, most: usize, room: usize) -> Option<Region> {
        let mut swept = 0;
        loop {
            if let Some(region) = self.segregated.classes[class.0].partial.pop() {
                self.free.count(region, -1);
                return Some(region);
            } else if let Some(empty) = self.segregated.empty.pop_back_if(|_| room >= BLOCK) {
                let region = Region::of_hole(empty.start..empty.end.min(empty.start + most));
                self.segregated.empty.extend((region.end < empty.end).then_some(region.end..empty.end));
                self.free.count_vacant(region, -1);
                region.chunk().touch(region.start..region.end);
                (region.start..region.end).step_by(SLAB).for_each(|slab| region.chunk().format(slab, class));
                return Some(region);
            } else if (swept < MAX_SWEPT || room < CHUNK) && self.sweep_chunk() {
                swept += 1;
            } else {
                let chunk = (room >= BLOCK).then(|| self.map_chunk())??;
                chunk.segregate();
                self.add(Area::Chunk(chunk));
                self.list_empty(chunk.slabs());
            }
        }
    }

    pub fn give_back_cells(&mut self, class: Class, rest: Range<usize>) {
        self.segregated.classes[class.0].rests.push(rest);
    }

    /// Sweeps go downwards, so that allocation goes upwards.
    fn list_empty(&mut self, slabs: Range<usize>) {
        self.free.count_vacant(Region::of_hole(slabs.clone()), 1);
        match self.segregated.empty.back_mut() {
            Some(above) if above.start == slabs.end => above.start = slabs.start,
            _ => self.segregated.empty.push_back(slabs),
        }
    }

    fn list_partial(&mut self, slab: usize, class: Class, free: usize) {
        if free < MIN_FREE {
            return;
        }
        let region = Region { start: slab, end: slab + SLAB, free, longest: class.bytes() };
        self.free.count(region, 1);
        let partial = &mut self.segregated.classes[class.0].partial;
        match partial.last_mut() {
            Some(above) if above.start == region.end && above.end - slab <= BLOCK => {
                (above.start, above.free) = (slab, above.free + free);
            }
            _ => partial.push(region),
        }
    }

    /// The part of [`Self::sweep_young`] for cells.
    pub(super) fn sweep_young_cells(&mut self) {
        let mut young = std::mem::take(&mut self.segregated.young);
        young.sort_unstable_by_key(|slabs| slabs.start);
        self.segregated.forget_young(self.quarantine.is_some());
        for slab in young.into_iter().rev().flat_map(|slabs| slabs.step_by(SLAB).rev()) {
            // SAFETY: slabs lie in chunks.
            match unsafe { Chunk::around(slab) }.sweep_cells(slab, true, self.poison) {
                _ if self.quarantine.is_some() => {}
                Some((class, free)) => self.list_partial(slab, class, free),
                None => self.list_empty(slab_of(slab)),
            }
        }
    }

    /// Like [`Self::list_holes`].
    pub(super) fn list_slabs(&mut self, chunk: Chunk) -> bool {
        let (is_condemned, mut empty) = (chunk.take_condemned(), Vec::new());
        let frontier =
            self.quarantine.map_or(0, |_| chunk.range().start + chunk.frontier().load(Relaxed) as usize);
        for slab in chunk.slabs().step_by(SLAB).rev() {
            match chunk.sweep_cells(slab, is_condemned, self.poison) {
                Some(_) if slab < frontier => {}
                Some((class, free)) => self.list_partial(slab, class, free),
                None if slab < frontier => self.free.count_vacant(Region::of_hole(slab_of(slab)), 1),
                None => empty.push(slab),
            }
        }
        let is_kept = self.kept_bytes > 0 || self.quarantine.is_some();
        if !is_kept && empty.len() * SLAB == chunk.slabs().len() {
            return false;
        }
        self.kept_bytes = self.kept_bytes.saturating_sub(empty.len() * SLAB);
        for adjacent in empty.chunk_by(|one, next| *one == next + SLAB) {
            let slabs = adjacent[adjacent.len() - 1]..adjacent[0] + SLAB;
            if is_kept {
                self.list_empty(slabs);
            } else {
                chunk.release_slabs(slabs.clone());
                self.free.count_vacant(Region::of_hole(slabs.clone()), 1);
                self.segregated.empty.push_front(slabs);
            }
        }
        true
    }
}
