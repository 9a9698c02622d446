//! The marking of the whole heap, which also moves objects out of the blocks chosen for evacuation.
//!
//! It follows a minor collection that aged nothing, so the only young objects are pinned ones.
//! Marks are bits at the side, and an object is first read when it is scanned, after a prefetch.

use super::{Ephemerons, Trace, Work, serial};
use crate::tracing::object::{Object, Slot, flag};
use crate::tracing::spaces::area::Area;
use crate::tracing::spaces::chunk::{Chunk, LINE};
use crate::tracing::spaces::nursery::Age;
use crate::tracing::spaces::old::HUGE_BYTES;
use crate::tracing::spaces::{Spaces, stale};

/// A long array is scanned so many words at a time, which bounds the stack of unscanned objects.
const SLICE_WORDS: usize = 1024;

#[derive(Clone, Copy, Default)]
pub struct Census {
    pub live_bytes: usize,
    pub live_objects: usize,
    pub moved_bytes: usize,
}

pub struct Full<'a> {
    spaces: &'a mut Spaces,
    /// Marked objects in chunks.
    unscanned: Vec<Object>,
    /// Objects of any space whose words from an index on are yet to be scanned.
    unfinished: Vec<(Object, usize)>,
    stayed: Vec<Object>,
    ephemerons: Ephemerons,
    census: Census,
}

impl<'a> Full<'a> {
    pub fn new(spaces: &'a mut Spaces) -> Self {
        spaces.remembered.drain().for_each(drop);
        spaces.old.unmark();
        Self {
            spaces,
            unscanned: Vec::new(),
            unfinished: Vec::new(),
            stayed: Vec::new(),
            ephemerons: Ephemerons::default(),
            census: Census::default(),
        }
    }

    /// Frees what was not reached.
    pub fn finish(self) -> Census {
        self.spaces.nursery.sweep(self.stayed);
        self.spaces.old.sweep();
        self.census
    }

    /// Returns whether the slot may be young.
    #[inline(always)]
    fn visit(&mut self, slot: Slot) -> bool {
        let probe = self.spaces.decoder.probe(slot.get());
        match self.spaces.old.directory.find(probe) {
            Some(Area::Chunk(chunk)) => self.visit_in_chunk(chunk, slot, probe),
            None if !self.spaces.nursery.young.contains(probe) => {}
            _ => return self.visit_outside_chunks(slot),
        }
        false
    }

    #[inline(always)]
    fn visit_in_chunk(&mut self, chunk: Chunk, slot: Slot, probe: usize) {
        let Some(object) = self.spaces.referent_in_heap(slot.get(), probe) else { return };
        if chunk.is_evacuating(object.address()) {
            slot.follow(object, self.evacuate(chunk, object));
        } else {
            self.mark(chunk, object);
        }
    }

    #[inline(never)]
    fn visit_outside_chunks(&mut self, slot: Slot) -> bool {
        let Some(object) = self.spaces.referent(slot.get()) else { return false };
        self.reach(object);
        let is_young = self.spaces.nursery.young.contains(object.address());
        if is_young {
            self.spaces.remember(slot.address());
        }
        is_young
    }

    #[inline(always)]
    fn mark(&mut self, chunk: Chunk, object: Object) -> Object {
        if chunk.marks().set(object.address()) {
            self.unscanned.push(object);
        }
        object
    }

    #[inline(never)]
    fn evacuate(&mut self, chunk: Chunk, object: Object) -> Object {
        let header = object.header();
        if header.is_unused() {
            stale(object.address());
        }
        if !header.is_present() {
            return header.copy();
        }
        let stays = header.has_any(flag::PINNED | flag::FIXED) || chunk.marks().get(object.address());
        let Some(copy) = (!stays).then(|| self.spaces.old.allocate(header.bytes_when_moved())).flatten()
        else {
            return self.mark(chunk, object);
        };
        if header.has_any(flag::AWAITED) {
            self.ephemerons.key_reached(object);
        }
        if header.has_any(flag::HASHED) {
            object.move_keeping_hash(copy, 0);
        } else {
            object.move_to(copy, header.bytes());
        }
        self.census.moved_bytes += header.bytes();
        // SAFETY: `allocate` gives memory in chunks.
        self.mark(unsafe { Chunk::around(copy.address()) }, copy)
    }

    #[inline(always)]
    fn scan(&mut self, object: Object) {
        let header = object.header();
        // SAFETY: only objects in chunks are put on `unscanned`.
        let chunk = unsafe { Chunk::around(object.address()) };
        let mask = match header.record_mask() {
            Some(mask) if header.is_ordinary() => mask,
            _ if header.is_ordinary() && header.is_plain() && header.bytes() <= LINE => 0,
            _ => return self.scan_other(chunk, object),
        };
        self.count(header.bytes());
        chunk.keep(object.address(), header.bytes());
        for slot in object.masked_slots(mask) {
            // Most words are null or lead to the same chunk, and need no directory.
            let probe = self.spaces.decoder.probe(slot.get());
            if chunk.contains(probe) {
                self.visit_in_chunk(chunk, slot, probe);
            } else if slot.get() != 0 {
                self.visit(slot);
            }
        }
    }

    #[inline(never)]
    fn scan_other(&mut self, chunk: Chunk, object: Object) {
        let header = object.header();
        if !header.is_present() || header.bytes() >= HUGE_BYTES {
            stale(object.address());
        }
        chunk.keep(object.address(), header.bytes());
        if header.has_any(flag::PINNED | flag::FIXED) {
            chunk.pin(object.address()..object.address() + header.bytes());
        }
        self.count_and_enqueue(object);
    }

    #[inline(always)]
    fn count(&mut self, bytes: usize) {
        self.census.live_bytes += bytes;
        self.census.live_objects += 1;
    }

    /// Counts an object of any kind and space, and has its references visited.
    fn count_and_enqueue(&mut self, object: Object) {
        let header = object.header();
        self.count(header.bytes());
        if header.has_any(flag::AWAITED) {
            self.ephemerons.key_reached(object);
        }
        if header.is_ephemeron() {
            self.ephemerons.found.push(object);
        } else if !header.is_plain() {
            self.unfinished.push((object, 0));
        }
    }

    #[inline(never)]
    fn drain_chunks(&mut self) {
        serial::drain(self);
    }
}

impl Work for Full<'_> {
    type Item = Object;

    #[inline(always)]
    fn work_list(&mut self) -> &mut Vec<Object> {
        &mut self.unscanned
    }

    #[inline(always)]
    fn address_of(&self, object: Object) -> usize {
        object.address()
    }

    #[inline(always)]
    fn process(&mut self, object: Object) {
        self.scan(object);
    }
}

impl Trace for Full<'_> {
    #[inline(always)]
    fn visit_root(&mut self, slot: Slot) -> bool {
        self.visit(slot)
    }

    #[inline(never)]
    fn visit_field(&mut self, slot: Slot) {
        self.visit(slot);
    }

    fn reach(&mut self, object: Object) -> Object {
        let address = object.address();
        match self.spaces.old.directory.find(address) {
            Some(Area::Chunk(chunk)) if chunk.is_evacuating(address) => return self.evacuate(chunk, object),
            Some(Area::Chunk(chunk)) => return self.mark(chunk, object),
            Some(Area::Huge(huge)) if huge.set_marked(true) => return object,
            Some(Area::Huge(_)) => {}
            None if self.spaces.nursery.age(address) == Age::Free
                || !self.spaces.nursery.starts().get(address) =>
            {
                stale(address)
            }
            None if object.header().has_any(flag::STAYED) => return object,
            None => {
                object.set_flag(flag::STAYED);
                self.stayed.push(object);
            }
        }
        self.count_and_enqueue(object);
        object
    }

    fn drain(&mut self) {
        self.drain_chunks();
        while let Some((object, start)) = self.unfinished.pop() {
            let end = start + SLICE_WORDS;
            self.unfinished.extend((end < object.header().words()).then_some((object, end)));
            if object.header().is_references() {
                for index in start..end.min(object.header().words()) {
                    self.visit(object.slot(index));
                }
            } else {
                object.for_each_slot(start..end, |slot| self.visit_field(slot));
            }
            self.drain_chunks();
        }
    }

    fn is_reached(&self, object: Object) -> bool {
        match self.spaces.old.directory.find(object.address()) {
            Some(Area::Chunk(chunk)) => chunk.marks().get(object.address()) || !object.header().is_present(),
            Some(Area::Huge(huge)) => huge.is_marked(),
            None => object.header().has_any(flag::STAYED),
        }
    }

    fn referent(&mut self, word: usize) -> Option<Object> {
        self.spaces.referent(word)
    }

    fn ephemerons(&mut self) -> &mut Ephemerons {
        &mut self.ephemerons
    }
}
