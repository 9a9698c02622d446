//! The old generation: chunks, whose holes it hands out in regions, and huge objects.

mod segregated;
mod sticky;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use self::segregated::Segregated;
use self::sticky::Young;
use super::allocator::{Allocator, Supply};
use super::cards;
use super::chunk::{BLOCK, CHUNK, Chunk, Piece, USABLE};
use super::directory::{Area, Huge};
use super::free::{FreeLists, LONG_HOLE, Region};
use crate::tracing::object::{self, Header, Object, POISON, WORD};

/// An object of this size gets a mapping of its own.
pub const HUGE_BYTES: usize = CHUNK / 4 + BLOCK;
/// A shorter hole holds too few objects to be worth a step of the allocator.
const MIN_HOLE: usize = 24;
/// An allocation sweeps at most so many chunks in search of room, before it maps another.
const MAX_SWEPT: usize = 8;
/// Under stress, freed memory is not used again until so much has been handed out.
const QUARANTINE_BYTES: usize = 6 << 20;

#[derive(Default)]
pub struct Old {
    chunks: Vec<Chunk>,
    huge: Vec<Huge>,
    /// The areas that the last marking has left to be swept.
    unswept: Vec<Chunk>,
    unswept_huge: Vec<Huge>,
    /// How much more vacant memory that sweep may keep.
    kept_bytes: usize,
    free: FreeLists,
    segregated: Segregated,
    /// For the objects that never move.
    fixed: Allocator,
    /// The usable size of all areas.
    capacity: usize,
    /// Whether new objects start out marked.
    is_marking: bool,
    poison: bool,
    /// Under stress, how much has been handed out since freed memory was last let go.
    quarantine: Option<usize>,
    /// It is `None` unless marks are sticky.
    young: Option<Young>,
}

/// The published object that holds `probe`, which may be any address, unless it is dead.
pub fn find(probe: usize) -> Option<Object> {
    let object = match Area::of(probe)? {
        Area::Huge(huge) => (!huge.is_dead()).then(|| huge.object())?,
        Area::Chunk(chunk) => match chunk.piece(probe) {
            (_, Piece::Hole) => return None,
            (_, Piece::White) if chunk.is_condemned() => return None,
            // SAFETY: the tables say that an object starts there.
            (start, _) => unsafe { Object::at(start) },
        },
    };
    object.range().contains(&probe).then_some(object)
}

/// The same for the object that any untagged word points into or just past.
pub fn referent(word: usize) -> Option<Object> {
    find((word & !(WORD - 1)).wrapping_sub(WORD))
}

/// Takes back the mark of an object.
pub fn unmark(object: Object) {
    match Area::of(object.address()) {
        Some(Area::Chunk(chunk)) => chunk.unmark(object),
        Some(Area::Huge(huge)) => huge.head().is_white.store(true, Relaxed),
        None => {}
    }
}

/// Whether the marking under way has yet to reach an object of either generation.
pub fn is_white(object: Object) -> bool {
    match Area::of(object.address()) {
        Some(Area::Chunk(chunk)) => chunk.is_white(object.address()) == Some(true),
        Some(Area::Huge(huge)) => huge.head().is_white.load(Relaxed),
        None => false,
    }
}

impl Old {
    pub fn new(poison: bool, quarantine: bool) -> Self {
        Self { poison, quarantine: quarantine.then_some(0), ..Self::default() }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The memory that cannot be given back.
    pub fn occupied_bytes(&self) -> usize {
        self.capacity - self.free.vacant_bytes
    }

    /// The same, less the holes that are yet to be allocated from.
    pub fn used_bytes(&self) -> usize {
        self.occupied_bytes() - self.free.hole_bytes
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// The chunks whose objects may be evacuated.
    pub fn movable_chunks(&self) -> &[Chunk] {
        if self.is_sticky() { &[] } else { self.chunks() }
    }

    /// Takes back the `rest` of a region, and gives one with a hole of `bytes`. It fails if that would
    /// occupy more than `room`, or if the system has no memory.
    pub fn supply(&mut self, rest: Region, bytes: usize, room: usize) -> Option<Supply> {
        self.give_back(rest);
        let wanted = if bytes > LONG_HOLE { bytes } else { BLOCK };
        let mut swept = 0;
        loop {
            let Some(mut region) = self.free.take(bytes) else {
                if (swept < MAX_SWEPT || room < CHUNK) && self.sweep_chunk() {
                    swept += 1;
                } else {
                    (room >= wanted).then(|| self.grow())??;
                }
                continue;
            };
            if region.is_vacant() && room < wanted {
                self.free.add(region);
                return None;
            }
            let (chunk, start) = (region.chunk(), region.start);
            let mut end = if region.is_one_hole() { region.end.min(start + wanted) } else { region.end };
            let mut blocks = (start / BLOCK * BLOCK..end).step_by(BLOCK);
            let evacuated = blocks.find(|&block| self.is_marking && chunk.round(block).load(Relaxed) != 0);
            evacuated.into_iter().for_each(|block| end = block + BLOCK);
            if region.is_one_hole() && end < region.end {
                chunk.split(end);
                self.free.add(Region::of_hole(end..region.end));
                region = Region::of_hole(start..end);
            }
            if evacuated.is_none() {
                chunk.touch(start..end);
                chunk.frontier().fetch_max((end % CHUNK) as u32, Relaxed);
                self.quarantine = self.quarantine.map(|given| given + region.free);
                self.young.iter_mut().filter(|_| !self.is_marking).for_each(|young| young.add(region));
                return Some(Supply { region, is_black: self.is_marking });
            }
        }
    }

    pub fn give_back(&mut self, region: Region) {
        if self.is_marking || self.young.as_mut().is_none_or(|young| young.take_back(region)) {
            self.free.add(region);
        }
    }

    fn map_chunk(&self) -> Option<Chunk> {
        // A small heap stays small, and starts faster, with ordinary pages.
        Chunk::map(self.capacity > 0 && self.quarantine.is_none())
    }

    fn grow(&mut self) -> Option<()> {
        let chunk = self.map_chunk()?;
        self.add(Area::Chunk(chunk));
        self.free.add(Region::of_hole(chunk.usable()));
        Some(())
    }

    fn add(&mut self, area: Area) {
        area.enter();
        if self.is_sticky() {
            cards::note_bounds();
        }
        match area {
            Area::Chunk(chunk) => self.chunks.push(chunk),
            Area::Huge(huge) => self.huge.push(huge),
        }
        self.capacity += capacity(area);
    }

    /// # Safety
    /// No list has the area, and nothing in it is used again.
    unsafe fn discard(&mut self, area: Area) {
        self.capacity -= capacity(area);
        // SAFETY: the caller's obligation.
        unsafe { area.discard() };
    }

    /// An object that never moves. Only a huge one is zeroed. Fails as [`Self::supply`] does.
    pub fn allocate_fixed(&mut self, header: Header, room: usize) -> Option<Object> {
        let bytes = header.bytes();
        if bytes >= HUGE_BYTES {
            let huge = (Huge::size_for(bytes) <= room).then(|| Huge::map(bytes, self.is_marking))??;
            huge.object().set_header(header);
            self.add(Area::Huge(huge));
            self.young.iter_mut().filter(|_| !self.is_marking).for_each(|young| young.bytes += bytes);
            return Some(huge.object());
        }
        let mut fixed = std::mem::take(&mut self.fixed);
        let object = loop {
            let object = fixed.take(bytes, false);
            if object.is_some() || fixed.exchange(|rest| self.supply(rest, bytes, room)).is_none() {
                break object;
            }
        };
        object.into_iter().for_each(|object| object.set_header(header));
        fixed.publish();
        // It starts with no references, and gets them through the barrier.
        fixed.unscanned.reset();
        self.fixed = fixed;
        object
    }

    /// Frees objects, which are sorted, outside a marking.
    ///
    /// # Safety
    /// Nothing refers to them, and none of their slots is remembered.
    pub unsafe fn free_at_once(&mut self, objects: &[Object]) {
        let is_huge = |object: &Object| object.bytes() >= HUGE_BYTES;
        // Huge objects that are still young are the newest ones.
        for &object in objects.iter().filter(|&object| is_huge(object)) {
            let index = self.huge.iter().rposition(|huge| huge.object() == object).expect("it is listed");
            self.huge[index].head().is_condemned.store(true, Relaxed);
        }
        let ranges = objects.iter().filter(|&object| !is_huge(object)).map(|object| object.range());
        for adjacent in Vec::from_iter(ranges).chunk_by(|one, next| one.end == next.start) {
            let hole = adjacent[0].start..adjacent[adjacent.len() - 1].end;
            let region = Region::of_hole(hole.clone());
            if self.poison {
                // SAFETY: the caller's obligation.
                unsafe { object::fill(hole.clone(), POISON) };
            }
            region.chunk().free(hole);
            self.free.add(region);
        }
        for dead in Vec::from_iter(self.huge.extract_if(.., |huge| huge.is_dead())) {
            // SAFETY: the caller's obligation.
            unsafe { self.discard(Area::Huge(dead)) };
        }
    }

    /// Takes over a chunk of the nursery, with the objects that are left in it.
    ///
    /// # Safety
    /// As for [`Chunk::new`]. The objects are sorted, and are all that lives there.
    pub unsafe fn adopt(&mut self, start: usize, objects: &[Object]) -> Chunk {
        // SAFETY: the caller's obligation.
        let chunk = unsafe { Chunk::new(start, true) };
        for object in objects {
            chunk.split(object.address());
        }
        for (index, object) in objects.iter().enumerate() {
            let limit = objects.get(index + 1).map_or(chunk.usable().end, |next| next.address());
            chunk.touch(object.address()..object.range().end + 1);
            // SAFETY: it is one object, at the start of a hole.
            unsafe { chunk.publish(object.range(), limit, false) };
        }
        self.add(Area::Chunk(chunk));
        self.list_holes(chunk);
        objects
            .iter()
            .filter(|_| self.is_marking)
            .for_each(|&object| _ = chunk.mark(object.address(), false));
        chunk
    }

    fn retire_fixed(&mut self) {
        self.fixed.retire().into_iter().for_each(|region| self.give_back(region));
        self.fixed.unscanned.reset();
    }

    /// The sweep is over, and the callers' allocators have been retired.
    pub fn start_marking(&mut self) {
        self.retire_fixed();
        self.is_marking = true;
        if self.is_sticky() {
            self.paint(true);
        }
    }

    /// From now on, white objects are dead.
    pub fn condemn(&mut self) {
        self.chunks.iter().for_each(|chunk| chunk.condemn());
        self.huge.iter().for_each(|huge| huge.head().is_condemned.store(true, Relaxed));
    }

    /// Ends a marking, whose allocators have been retired. Without [`Self::condemn`], nothing is freed.
    /// Vacant memory beyond about `kept_bytes` will go back to the system.
    pub fn start_sweeping(&mut self, kept_bytes: usize) {
        self.retire_fixed();
        self.free.clear();
        (self.is_marking, self.kept_bytes) = (false, kept_bytes);
        // The oldest chunks are swept first, and so are the ones that are kept.
        self.unswept = std::mem::take(&mut self.chunks);
        self.unswept.reverse();
        self.unswept_huge = std::mem::take(&mut self.huge);
        if self.quarantine.is_some_and(|given| given >= QUARANTINE_BYTES) {
            self.unswept.iter().for_each(|chunk| chunk.frontier().store(0, Relaxed));
            self.quarantine = Some(0);
        }
        self.segregated.clear(self.quarantine.is_some_and(|given| given > 0));
    }

    pub fn keep_at_most(&mut self, bytes: usize) {
        self.kept_bytes = self.kept_bytes.min(bytes);
    }

    /// Whether an object of this size would fit in memory that is occupied already.
    pub fn has_hole(&mut self, bytes: usize) -> bool {
        let region = (bytes < HUGE_BYTES).then(|| self.free.take(bytes.max(MIN_HOLE))).flatten();
        region.inspect(|&region| self.free.add(region)).is_some_and(|region| !region.is_vacant())
    }

    pub fn is_swept(&self) -> bool {
        self.unswept.is_empty() && self.unswept_huge.is_empty()
    }

    /// Sweeps up to so many areas.
    pub fn sweep(&mut self, areas: usize) {
        for _ in 0..areas {
            match self.unswept_huge.pop() {
                // SAFETY: its object is unreachable, and its remembered slots have been dropped.
                Some(huge) if huge.is_dead() => unsafe { self.discard(Area::Huge(huge)) },
                Some(huge) => {
                    huge.head().is_condemned.store(false, Relaxed);
                    huge.head().is_white.store(!self.is_sticky(), Relaxed);
                    self.huge.push(huge);
                }
                None if self.sweep_chunk() => {}
                None => break,
            }
        }
    }

    /// Returns whether there was one.
    fn sweep_chunk(&mut self) -> bool {
        let Some(chunk) = self.unswept.pop() else { return false };
        self.free.vacant_bytes -= chunk.free_bytes().swap(0, Relaxed) as usize;
        let is_segregated = self.is_sticky() && chunk.is_segregated();
        let is_kept = if is_segregated { self.list_slabs(chunk) } else { self.list_holes(chunk) };
        if is_kept {
            self.chunks.push(chunk);
        } else {
            // SAFETY: it holds no object, and none of it has been listed.
            unsafe { self.discard(Area::Chunk(chunk)) };
        }
        true
    }

    /// Sweeps a chunk. Returns false if it is empty, and not worth keeping.
    fn list_holes(&mut self, chunk: Chunk) -> bool {
        let (mut region, mut is_kept) = (Region::default(), true);
        let min_hole = if self.quarantine.is_some() { usize::MAX } else { MIN_HOLE };
        chunk.sweep(self.poison, self.is_sticky(), |hole| {
            if hole.len() >= LONG_HOLE {
                self.free.add(std::mem::take(&mut region));
                is_kept = self.list_long_hole(chunk, hole);
            } else if hole.len() >= min_hole {
                if hole.start / BLOCK != region.start / BLOCK {
                    self.free.add(std::mem::replace(&mut region, Region::of_hole(hole.start..hole.start)));
                }
                (region.end, region.free) = (hole.end, region.free + hole.len());
                region.longest = region.longest.max(hole.len());
            }
        });
        self.free.add(region);
        is_kept
    }

    #[inline(never)]
    fn list_long_hole(&mut self, chunk: Chunk, mut hole: Range<usize>) -> bool {
        if self.quarantine.is_some() {
            let frontier = chunk.range().start + chunk.frontier().load(Relaxed) as usize;
            let held = hole.start..frontier.clamp(hole.start, hole.end);
            if !held.is_empty() && held.end < hole.end {
                chunk.split(held.end);
            }
            hole.start = held.end;
            self.free.count(Region::of_hole(held), 1);
        } else if self.kept_bytes == 0 && hole == chunk.usable() {
            return false;
        } else if self.kept_bytes == 0 {
            chunk.release(hole.clone());
        }
        self.kept_bytes = self.kept_bytes.saturating_sub(hole.len());
        self.free.add(Region::of_hole(hole));
        true
    }
}

fn capacity(area: Area) -> usize {
    if matches!(area, Area::Huge(_)) { area.range().len() } else { USABLE.len() }
}
