//! What the write barriers have logged, and which stores they log.
//!
//! Usually a barrier logs only the stores of references into the nursery. During a marking, and while there
//! are young large objects, it is *wide*: it logs every reference, and they are told apart here.

use std::ops::Range;

use super::{Heap, traced};
use crate::tracing::object::{Object, Slot, WORD, flag};
use crate::tracing::spaces::chunk::CHUNK;
use crate::tracing::spaces::directory::{self, Area};
use crate::tracing::spaces::nursery::Window;
use crate::tracing::spaces::{cards, exposed_address, old};
use crate::tracing::threads::Thread;

/// A wide barrier also logs references to so many bytes on either side of the heap, into which it may grow.
const MARGIN: usize = crate::limit::at_most_addressable(64 << 30);
/// Only an allocation can end the time of the wide barrier. A program that does little but store gives up
/// young large objects after so many stores.
const MAX_WIDE_STORES: usize = 1 << 16;

impl Heap {
    /// Sets the values that barriers log. The world is stopped, and the logs are empty.
    pub(super) fn set_barrier(&mut self, is_wide: bool) {
        let (young, old) = (self.spaces.nursery.young, directory::hull());
        let (low, high) = if old.is_empty() { (young.start, young.start) } else { (old.start, old.end) };
        let start = low.min(young.start).saturating_sub(MARGIN).max(WORD);
        let wide = Window { start, size: high.max(young.start + young.size) + MARGIN - start };
        (self.wide, self.wide_stores) = (is_wide.then_some(wide), 0);
        self.roots.threads.iter().for_each(|thread| self.tell_barrier(thread));
    }

    /// The thread is the caller, or the world is stopped.
    pub fn tell_barrier(&self, thread: &Thread) {
        if self.is_in_place() {
            // Typed modules log every store of a reference, which then dirties its card.
            return thread.set_barrier(Window::default(), Window { start: CHUNK, size: usize::MAX / 2 });
        }
        thread.set_barrier(self.spaces.nursery.young, self.wide.unwrap_or(self.spaces.nursery.young));
    }

    /// Does without the wide barrier until the next pause.
    pub fn narrow_barrier(&mut self) {
        self.cycle.abandon();
        self.spaces.promote_large();
        self.wide = None;
    }

    /// Takes over the slots that a thread's barrier has logged. It is the caller, or the world is stopped.
    pub fn flush_log(&mut self, thread: &Thread) {
        thread.log.drain_words(|words| self.accept_words(words));
        thread.log.drain_ranges(|range| self.accept_range(range));
    }

    /// Follows a flush by a running thread, which may be in a signal handler.
    pub fn after_flush(&mut self, thread: &Thread) {
        if self.wide.is_some() && self.wide_stores > MAX_WIDE_STORES.max(self.cycle.max_wide_stores()) {
            self.wide = None;
            self.cycle.abandon();
            self.spaces.large.is_given_up = true;
        }
        self.tell_barrier(thread);
    }

    #[inline(never)]
    fn accept_words(&mut self, words: &[usize]) {
        let mut last_exposed = 0;
        self.wide_stores += words.len();
        if self.is_in_place() {
            return self.accept_words_in_place(words);
        }
        for &word in words {
            // A word with the bit `EXPOSED` is in no area, so the usual slot needs no test for that bit.
            match Area::of(word) {
                Some(area) if self.wide.is_none() => self.spaces.remembered.insert_in(area, word),
                // SAFETY: the program has stored there, and nothing has been freed since.
                Some(_) => self.accept_slot(unsafe { Slot::at(word) }),
                None if std::mem::replace(&mut last_exposed, word) == word => {}
                None => exposed_address(word).into_iter().for_each(|address| self.accept_exposed(address)),
            }
        }
    }

    #[inline(always)]
    fn accept_slot(&mut self, slot: Slot) {
        match traced::holder(slot.address()) {
            Some(_) => self.spaces.remembered.insert(slot.address()),
            None => self.accept_reference(slot),
        }
    }

    #[inline(always)]
    pub(super) fn accept_reference(&mut self, slot: Slot) {
        if self.spaces.is_young(slot.get()) {
            self.spaces.remembered.insert(slot.address());
        } else if let Some(mut marker) = self.cycle.marker() {
            marker.visit(slot);
        }
    }

    #[inline(never)]
    pub(super) fn accept_exposed(&mut self, address: usize) {
        let probe = self.spaces.decoder.probe(address);
        match old::find(probe) {
            Some(object) => self.spaces.expose(object),
            // A pretenured object may not have been published yet.
            None if self.is_pretenuring && self.cycle.marker().is_some() => self.unpublished.push(probe),
            None => {}
        }
    }

    /// Looks at the references among overwritten words, which may lie outside the heap.
    pub fn accept_range(&mut self, range: Range<usize>) {
        if self.is_in_place() {
            return cards::dirty(range);
        }
        self.wide_stores += 1;
        // An object that has not been published was pretenured. It can refer to nothing young, and a marking
        // will scan it later.
        if let Some(object) = old::find(range.start) {
            let index = |address: usize| address.saturating_sub(object.payload()) / WORD;
            self.accept_object(object, index(range.start)..index(range.end));
        }
    }

    #[inline(never)]
    fn accept_object(&mut self, object: Object, words: Range<usize>) {
        if self.is_in_place() {
            return cards::dirty(object.range());
        }
        if object.is_traced() {
            let words = words.start..words.end.min(object.payload_bytes() / WORD);
            return words.for_each(|index| self.spaces.remembered.insert(object.slot(index).address()));
        }
        object.for_each_slot(words, |slot| self.accept_reference(slot));
    }

    /// Reads the exposed objects whole, and forgets those that are not pinned. The world is stopped.
    pub(super) fn accept_exposed_objects(&mut self) {
        if self.spaces.large.is_given_up {
            self.spaces.promote_large();
        }
        while let Some(probe) = self.unpublished.pop() {
            old::find(probe).into_iter().for_each(|object| self.spaces.expose(object));
        }
        let mut exposed = std::mem::take(&mut self.spaces.exposed);
        exposed.retain(|object| {
            self.accept_object(object, 0..usize::MAX);
            let is_pinned = self.roots.is_pinned(object);
            if !is_pinned {
                object.clear_flag(flag::EXPOSED);
            }
            is_pinned
        });
        self.spaces.exposed = exposed;
    }
}
