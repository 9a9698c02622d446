//! The blocks of segregated chunks, which threads take for their [free lists](crate::tracing::spaces::cells).

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::cells::CLASSES;

use super::{MAX_SWEPT, Old};
use crate::tracing::spaces::chunk::{BLOCK, CHUNK, Chunk, Class, Swept, block_of};
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::free::Region;

/// A block with less free memory is not allocated from. New objects would dirty the cards of many old ones.
const MIN_FREE: usize = BLOCK / 8;

#[derive(Default)]
struct Blocks {
    /// Those that have both objects and free cells.
    partial: Vec<Region>,
    /// What threads have left of theirs since the last sweep.
    rests: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Segregated {
    /// For each class, from the first allocation on.
    classes: Vec<Blocks>,
    /// The last were used last, and may still be in the cache.
    empty: VecDeque<usize>,
    /// The blocks that have been handed out since the last collection.
    young: Vec<usize>,
}

impl Segregated {
    /// Forgets the listed blocks, before a sweep finds them again. In a quarantine it would not find the rests.
    pub(super) fn clear(&mut self, keeps_rests: bool) {
        self.classes.iter_mut().for_each(|blocks| blocks.partial.clear());
        self.empty.clear();
        self.forget_young(keeps_rests);
    }

    fn forget_young(&mut self, keeps_rests: bool) {
        self.classes.iter_mut().filter(|_| !keeps_rests).for_each(|blocks| blocks.rests.clear());
        self.young.clear();
    }
}

impl Old {
    /// The rows of a block that has free cells of a class. Fails as [`Self::supply`] does.
    pub fn supply_cells(&mut self, class: Class, room: usize) -> Option<Range<usize>> {
        self.segregated.classes.resize_with(CLASSES, Blocks::default);
        let rows = match self.segregated.classes[class.0].rests.pop() {
            Some(rest) => {
                // A quarantine keeps rests over a marking, whose sweep must not see new objects.
                while self.quarantine.is_some()
                    && self.unswept.iter().any(|it| it.range().contains(&rest.start))
                {
                    self.sweep_chunk();
                }
                rest
            }
            None => {
                let block = self.take_block(class, room)?;
                self.free.count(block, -1);
                block.chunk().frontier().fetch_max((block.end % CHUNK) as u32, Relaxed);
                self.quarantine = self.quarantine.map(|given| given + block.free);
                self.young
                    .iter_mut()
                    .filter(|_| !self.is_marking)
                    .for_each(|young| young.bytes += block.free);
                block.start..block.end
            }
        };
        self.segregated.young.push(block_of(rows.start).start);
        Some(rows)
    }

    fn take_block(&mut self, class: Class, room: usize) -> Option<Region> {
        let mut swept = 0;
        loop {
            if let Some(block) = self.segregated.classes[class.0].partial.pop() {
                return Some(block);
            } else if let Some(block) = self.segregated.empty.pop_back_if(|_| room >= BLOCK) {
                let block = Region::of_hole(block_of(block));
                block.chunk().format(block.start, class);
                return Some(block);
            } else if (swept < MAX_SWEPT || room < CHUNK) && self.sweep_chunk() {
                swept += 1;
            } else {
                let chunk = (room >= BLOCK).then(|| self.map_chunk())??;
                chunk.segregate();
                self.add(Area::Chunk(chunk));
                chunk.whole_blocks().rev().for_each(|block| self.list_empty(block, true));
            }
        }
    }

    pub fn give_back_cells(&mut self, class: Class, rest: Range<usize>) {
        self.segregated.classes[class.0].rests.push(rest);
    }

    fn list_empty(&mut self, block: usize, is_resident: bool) {
        self.free.count(Region::of_hole(block_of(block)), 1);
        if is_resident {
            self.segregated.empty.push_back(block)
        } else {
            self.segregated.empty.push_front(block)
        }
    }

    fn list_partial(&mut self, block: usize, Swept { class, free, .. }: Swept) {
        if free >= MIN_FREE {
            let region = Region { start: block, end: block + BLOCK, free, longest: class.bytes() };
            self.free.count(region, 1);
            self.segregated.classes[class.0].partial.push(region);
        }
    }

    /// The part of [`Self::sweep_young`] for cells.
    pub(super) fn sweep_young_cells(&mut self) {
        let mut young = std::mem::take(&mut self.segregated.young);
        young.sort_unstable();
        young.dedup();
        self.segregated.forget_young(self.quarantine.is_some());
        for block in young.into_iter().rev() {
            // SAFETY: blocks lie in chunks.
            match unsafe { Chunk::around(block) }.sweep_cells(block, true, self.poison) {
                _ if self.quarantine.is_some() => {}
                Some(swept) if swept.used > 0 => self.list_partial(block, swept),
                _ => self.list_empty(block, true),
            }
        }
    }

    /// Like [`Self::list_holes`].
    pub(super) fn list_blocks(&mut self, chunk: Chunk) -> bool {
        let (is_condemned, mut empty) = (chunk.take_condemned(), Vec::new());
        let frontier =
            self.quarantine.map_or(0, |_| chunk.range().start + chunk.frontier().load(Relaxed) as usize);
        for block in chunk.whole_blocks().rev() {
            match chunk.sweep_cells(block, is_condemned, self.poison).filter(|swept| swept.used > 0) {
                Some(_) if block < frontier => {}
                Some(swept) => self.list_partial(block, swept),
                None if block < frontier => self.free.count(Region::of_hole(block_of(block)), 1),
                None => empty.push(block),
            }
        }
        let is_kept = self.kept_bytes > 0 || self.quarantine.is_some();
        if !is_kept && empty.len() == chunk.whole_blocks().count() {
            return false;
        }
        for adjacent in empty.chunk_by(|one, next| *one == next + BLOCK).filter(|_| !is_kept) {
            chunk.release(adjacent[adjacent.len() - 1]..adjacent[0] + BLOCK);
        }
        self.kept_bytes = self.kept_bytes.saturating_sub(empty.len() * BLOCK);
        empty.into_iter().for_each(|block| self.list_empty(block, is_kept));
        true
    }
}
