//! The minor collection: copies the young objects that roots and remembered slots reach.
//!
//! A new object is copied within the nursery while a budget lasts, and otherwise promoted. One that
//! is pinned, or for which the system has no memory, stays where it is. Every old slot that is left
//! with a young reference is remembered again.

use rootward_platform::arch;

use super::{Ephemerons, Trace, Work, serial};
use crate::tracing::decoder::Decoder;
use crate::tracing::object::{Header, Object, Slot, flag};
use crate::tracing::spaces::nursery::{Age, BLOCK, Young};
use crate::tracing::spaces::old::Bump;
use crate::tracing::spaces::{Spaces, stale};

/// So many remembered slots are fetched ahead of their use.
const REMEMBERED_BATCH: usize = 256;

pub struct Minor<'a> {
    spaces: &'a mut Spaces,
    young: Young,
    decoder: Decoder,
    /// Words of objects that are yet to be visited. Depth first, to keep children near their parents.
    pending: Vec<Slot>,
    survivors: Bump,
    /// Blocks that survivors may yet take. While there are none, new objects are promoted.
    aging_blocks: usize,
    stayed: Vec<Object>,
    ephemerons: Ephemerons,
    moved_bytes: usize,
}

impl<'a> Minor<'a> {
    pub fn new(spaces: &'a mut Spaces, aging_bytes: usize) -> Self {
        Self {
            young: spaces.nursery.young,
            decoder: spaces.decoder,
            spaces,
            pending: Vec::new(),
            survivors: Bump::default(),
            aging_blocks: aging_bytes.div_ceil(BLOCK),
            stayed: Vec::new(),
            ephemerons: Ephemerons::default(),
            moved_bytes: 0,
        }
    }

    pub fn visit_remembered(&mut self) {
        for slot in self.spaces.remembered.drain() {
            arch::prefetch(slot.address());
            self.pending.push(slot);
            if self.pending.len() >= REMEMBERED_BATCH {
                self.drain();
            }
        }
    }

    /// Frees the rest of the nursery, and returns how many bytes were copied.
    pub fn finish(self) -> usize {
        self.spaces.nursery.note_run(self.survivors.filled());
        self.spaces.nursery.sweep(self.stayed);
        self.moved_bytes
    }

    #[inline(always)]
    fn looks_young(&self, slot: Slot) -> bool {
        self.young.contains(self.decoder.probe(slot.get()))
    }

    /// Returns whether the slot is left young.
    #[inline(always)]
    fn visit(&mut self, slot: Slot) -> bool {
        let word = slot.get();
        let probe = self.decoder.probe(word);
        if !self.young.contains(probe) {
            return false;
        }
        let Some(object) = self.spaces.referent_in_heap(word, probe) else { return false };
        let copy = self.evacuate(object);
        slot.follow(object, copy);
        self.young.contains(copy.address())
    }

    #[inline(never)]
    fn visit_out_of_line(&mut self, slot: Slot) -> bool {
        self.visit(slot)
    }

    #[inline(never)]
    fn remember(&mut self, slot: Slot) {
        self.spaces.remember(slot.address());
    }

    #[inline(always)]
    fn evacuate(&mut self, object: Object) -> Object {
        let age = self.spaces.nursery.age(object.address());
        match age {
            Age::New | Age::Aged => {}
            Age::Copies => return object,
            Age::Free => stale(object.address()),
        }
        let header = object.header();
        if !header.is_ordinary() {
            return if header.is_present() { self.evacuate_flagged(object, age) } else { header.copy() };
        }
        let bytes = header.bytes();
        let Some(copy) = self.allocate(bytes, age) else { return self.stay(object) };
        object.move_to(copy, bytes);
        self.moved(copy, header, bytes)
    }

    #[inline(never)]
    fn evacuate_flagged(&mut self, object: Object, age: Age) -> Object {
        if object.header().has_any(flag::AWAITED) {
            self.ephemerons.key_reached(object);
        }
        let header = object.header();
        if header.has_any(flag::STAYED | flag::PINNED) {
            return self.stay(object);
        }
        let Some(copy) = self.allocate(header.bytes_when_moved(), age) else { return self.stay(object) };
        object.move_keeping_hash(copy, self.spaces.nursery.salt(object));
        self.moved(copy, header, header.bytes_when_moved())
    }

    #[inline(always)]
    fn moved(&mut self, copy: Object, header: Header, bytes: usize) -> Object {
        self.moved_bytes += bytes;
        self.scan(copy, header);
        copy
    }

    #[cold]
    fn stay(&mut self, object: Object) -> Object {
        if !object.header().has_any(flag::STAYED) {
            object.set_flag(flag::STAYED);
            self.stayed.push(object);
            self.scan(object, object.header());
        }
        object
    }

    #[inline(always)]
    fn allocate(&mut self, bytes: usize, age: Age) -> Option<Object> {
        if self.aging_blocks > 0 && age == Age::New {
            self.survivors.take(bytes).or_else(|| self.allocate_in_next_block(bytes))
        } else {
            self.spaces.old.allocate(bytes)
        }
    }

    #[cold]
    fn allocate_in_next_block(&mut self, bytes: usize) -> Option<Object> {
        self.aging_blocks -= usize::from(!self.survivors.filled().is_empty());
        let Some(block) = (self.aging_blocks > 0).then(|| self.spaces.nursery.take_for_copies()).flatten()
        else {
            self.aging_blocks = 0;
            return self.spaces.old.allocate(bytes);
        };
        self.spaces.nursery.note_run(self.survivors.filled());
        self.survivors = Bump::new(block);
        self.survivors.take(bytes)
    }

    #[inline(always)]
    fn scan(&mut self, object: Object, header: Header) {
        if let Some(mask) = header.record_mask() {
            for slot in object.masked_slots(mask) {
                self.add(slot);
            }
        } else if !header.is_plain() {
            self.scan_other(object);
        }
    }

    #[inline(never)]
    fn scan_other(&mut self, object: Object) {
        if object.header().is_ephemeron() {
            self.ephemerons.found.push(object);
        } else if object.header().is_references() {
            (0..object.header().words()).for_each(|index| self.add(object.slot(index)));
        } else {
            object.for_each_slot(0..usize::MAX, |slot| self.add(slot));
        }
    }

    #[inline(always)]
    fn add(&mut self, slot: Slot) {
        if self.looks_young(slot) {
            self.pending.push(slot);
        }
    }
}

impl Work for Minor<'_> {
    type Item = Slot;

    #[inline(always)]
    fn work_list(&mut self) -> &mut Vec<Slot> {
        &mut self.pending
    }

    #[inline(always)]
    fn address_of(&self, slot: Slot) -> usize {
        self.decoder.probe(slot.get())
    }

    #[inline(always)]
    fn process(&mut self, slot: Slot) {
        if self.visit(slot) && !self.young.contains(slot.address()) {
            self.remember(slot);
        }
    }
}

impl Trace for Minor<'_> {
    #[inline(always)]
    fn visit_root(&mut self, slot: Slot) -> bool {
        self.looks_young(slot) && self.visit_out_of_line(slot)
    }

    fn visit_field(&mut self, slot: Slot) {
        self.add(slot);
    }

    #[inline(never)]
    fn reach(&mut self, object: Object) -> Object {
        if self.young.contains(object.address()) { self.evacuate(object) } else { object }
    }

    #[inline(never)]
    fn drain(&mut self) {
        serial::drain(self);
    }

    fn is_reached(&self, object: Object) -> bool {
        !self.young.contains(object.address())
            || self.spaces.nursery.age(object.address()) == Age::Copies
            || !object.header().is_present()
            || object.header().has_any(flag::STAYED)
    }

    fn referent(&mut self, word: usize) -> Option<Object> {
        self.spaces.is_young(word).then(|| self.spaces.referent(word)).flatten()
    }

    fn ephemerons(&mut self) -> &mut Ephemerons {
        &mut self.ephemerons
    }
}
