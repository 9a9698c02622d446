//! The heap's state, and counting itself. Freeing keeps a work list, so a chain of any length takes no
//! more of the machine's stack than one object does.

pub mod cycles;
mod samples;
mod slots;
mod snapshot;

use std::collections::VecDeque;

use rootward_platform::arch::thread_pointer;

use self::cycles::Cycles;
use self::samples::Samples;
use super::object::{Fields, HEADER, Layout, Object, WORD, flag};
use super::roots::Roots;
use super::space::{Cells, Unlisted};
use super::weak::destructors::Destructors;
use super::weak::ephemerons::Ephemerons;
use crate::observe::timeline;
use crate::tagging::Tagging;
use crate::{Stat, limit};

/// Fills freed objects under stress. As an address it faults.
const POISON: usize = 0xdead_dead_dead_dead_u64 as usize;
/// Under stress, the most freed bytes that wait before they are used again.
const QUARANTINE_BYTES: usize = 256 << 10;

pub enum Glance {
    /// The word is an immediate, or points outside the heap.
    Nothing,
    Object(Object),
    /// It may point into an object, or have a rare tag.
    Unclear,
}

pub struct Heap {
    pub cells: Cells,
    pub cycles: Cycles,
    pub destructors: Destructors,
    pub ephemerons: Ephemerons,
    /// The autorelease pool, oldest first.
    pub pool: VecDeque<Object>,
    pub roots: Roots,
    pub samples: Samples,
    pub tags: Tagging,
    pub stress: bool,
    pub peak_bytes: usize,
    pub external_bytes: usize,
    /// The size that the timeline has last been given.
    shown_bytes: usize,
    /// Objects that lost their last reference, and still hold theirs.
    dying: Vec<Object>,
    quarantine: VecDeque<Object>,
    quarantined_words: usize,
}

impl Heap {
    pub const fn new() -> Self {
        Self {
            cells: Cells::new(),
            cycles: Cycles::new(),
            destructors: Destructors::new(),
            ephemerons: Ephemerons::new(),
            pool: VecDeque::new(),
            roots: Roots::new(),
            samples: Samples::new(),
            tags: Tagging::NONE,
            stress: false,
            peak_bytes: 0,
            external_bytes: 0,
            shown_bytes: 0,
            dying: Vec::new(),
            quarantine: VecDeque::new(),
            quarantined_words: 0,
        }
    }

    #[inline(always)]
    pub fn initialize(&mut self, cell: Object, layout: Layout) {
        cell.initialize(layout);
        if layout.trailer != 0 {
            cell.set(self.cells.capacity(cell) - 1, layout.trailer);
        }
    }

    pub fn take(&mut self, words: usize) -> Option<Object> {
        if self.stress || !self.pool.is_empty() {
            self.cells.close()
        } else {
            self.cells.open(thread_pointer())
        }
        let object = self.cells.take(words, limit::max_heap());
        let bytes = self.cells.arena.used_bytes();
        self.peak_bytes = self.peak_bytes.max(bytes);
        if timeline::is_on() && bytes.abs_diff(self.shown_bytes) > self.shown_bytes / 32 {
            self.show_size();
        }
        object
    }

    /// Adds the heap's size to the timeline.
    pub fn show_size(&mut self) {
        self.shown_bytes = self.cells.arena.used_bytes();
        timeline::heap_size(self.shown_bytes);
    }

    /// The object that an address points to, into or one past.
    #[inline(always)]
    pub fn enclosing(&mut self, address: usize) -> Option<Object> {
        // The byte before a payload is its header's, and the byte before its end is its own.
        let (arena, probe) = (&mut self.cells.arena, address.wrapping_sub(1));
        // SAFETY: the arena gives the start of a cell, which is never null.
        arena.contains(probe).then(|| unsafe { Object::at(arena.cell(probe)).unwrap_unchecked() })
    }

    /// The cell whose payload starts at an address.
    #[inline(always)]
    pub fn at_payload(&self, address: usize) -> Option<Object> {
        // SAFETY: a payload follows its cell's header, which is not at null.
        self.cells
            .arena
            .is_payload(address)?
            .then(|| unsafe { Object::at(address - HEADER).unwrap_unchecked() })
    }

    /// What a word refers to, as far as that can be told without a search for its cell.
    #[inline(always)]
    pub fn glance(&self, word: usize) -> Glance {
        let address = self.tags.untagged(word);
        match self.cells.arena.is_payload(address) {
            None => Glance::Nothing,
            Some(true) if self.tags.is_surely_reference(word) => {
                // SAFETY: a payload follows its cell's header, which is not at null.
                Glance::Object(unsafe { Object::at(address - HEADER).unwrap_unchecked() })
            }
            Some(_) => Glance::Unclear,
        }
    }

    /// The object that a word refers to, unless it is an immediate or points outside the heap.
    #[inline(always)]
    pub fn referent(&mut self, word: usize) -> Option<Object> {
        #[cold]
        fn search(heap: &mut Heap, word: usize) -> Option<Object> {
            heap.enclosing(heap.tags.untagged(word)).filter(|_| heap.tags.is_reference(word))
        }
        match self.glance(word) {
            Glance::Nothing => None,
            Glance::Object(object) => Some(object),
            Glance::Unclear => search(self, word),
        }
    }

    /// Visits what an object holds a count of, once for each count.
    #[inline(always)]
    pub fn for_each_child(&mut self, object: Object, mut visit: impl FnMut(&mut Self, Object)) {
        if let Some(fields) = object.plain_fields() {
            for word in fields {
                if let Some(child) = self.referent(word) {
                    visit(self, child);
                }
            }
            return;
        }
        object.for_each_reference(
            self.cells.capacity(object),
            0..usize::MAX,
            #[inline(always)]
            |index| {
                if let Some(child) = self.referent(object.get(index)) {
                    visit(self, child);
                }
            },
        );
    }

    #[inline(always)]
    pub fn retain(&mut self, word: usize) -> usize {
        if let Some(object) = self.referent(word) {
            hold(object);
        }
        word
    }

    /// Counts one less, and frees all that this leaves unreferenced. Destructors only become due.
    #[inline(always)]
    pub fn release(&mut self, word: usize) {
        if let Some(object) = self.referent(word) {
            self.release_object(object);
        }
    }

    #[inline(always)]
    pub fn release_object(&mut self, object: Object) {
        if self.count_down(object) {
            self.destroy(object);
        }
    }

    /// Counts one less, unless this is the last reference; returns whether it is.
    #[inline(always)]
    pub fn count_down(&mut self, object: Object) -> bool {
        let count = object.count();
        if count > 1 {
            object.set_count(count - 1);
            if !object.has(flag::SUSPECT | flag::ACYCLIC) && !self.cycles.try_suspect(object) {
                self.suspect(object);
            }
        } else if count == 0 {
            miscounted(object);
        }
        count == 1
    }

    /// Counts one less if that needs no call, and returns whether it did. The object then lives on.
    #[inline(always)]
    pub fn try_count_down(&mut self, object: Object) -> bool {
        let count = object.count();
        let is_easy =
            count > 1 && (object.has(flag::SUSPECT | flag::ACYCLIC) || self.cycles.try_suspect(object));
        if is_easy {
            object.set_count(count - 1);
        }
        is_easy
    }

    /// Takes away a reference while objects are being freed.
    #[inline(always)]
    pub fn release_later(&mut self, object: Object) {
        if self.count_down(object) {
            // With no count, it cannot be released again unnoticed.
            object.set_count(0);
            self.dying.push(object);
        }
    }

    /// Frees an object whose last reference is going, and all that only it holds.
    #[inline(never)]
    pub fn destroy(&mut self, object: Object) {
        self.destroy_from(object, object.plain_fields());
    }

    /// The same. `fields` are those of the object's [`Object::plain_fields`] that still hold a count.
    #[inline(always)]
    pub fn destroy_from(&mut self, mut object: Object, mut fields: Option<Fields>) {
        loop {
            // The last child to die is the next object, and never sees the work list.
            let mut next = None;
            if let Some(fields) = fields {
                self.cycles.remove_suspect(object);
                for word in fields {
                    if let Some(child) = self.referent(word)
                        && self.count_down(child)
                    {
                        child.set_count(0);
                        if let Some(earlier) = next.replace(child) {
                            self.dying.push(earlier);
                        }
                    }
                }
                self.free(object);
            } else {
                self.destroy_any(object);
            }
            let Some(next) = next.or_else(|| self.dying.pop()) else { return };
            (object, fields) = (next, next.plain_fields());
        }
    }

    /// Does as much of [`Self::destroy_from`] as needs no call, which is usually all if no child dies too.
    /// Returns the fields that are left if it stops.
    #[inline(always)]
    pub fn try_destroy(&mut self, object: Object, mut fields: Fields) -> Result<(), Fields> {
        loop {
            let left = fields;
            match fields.next().map(|word| self.glance(word)) {
                None => break,
                Some(Glance::Nothing) => {}
                Some(Glance::Object(child)) if self.try_count_down(child) => {}
                Some(_) => return Err(left),
            }
        }
        self.cycles.remove_suspect(object);
        self.cells.try_free(object).map_err(|_| fields)
    }

    /// Frees one object of any layout, and lists the children that die with it.
    #[inline(never)]
    fn destroy_any(&mut self, object: Object) {
        if !object.has(flag::IN_TABLE | flag::SUSPECT) || self.detach(object) {
            self.for_each_child(object, Self::release_later);
            self.free(object);
        }
    }

    /// Takes a dying object off the heap's lists. Returns false if its destructor has to run first.
    #[cold]
    fn detach(&mut self, object: Object) -> bool {
        if object.has(flag::DESTRUCTOR) {
            object.set_count(1);
            self.destructors.make_due(object);
            return false;
        }
        self.cycles.remove_suspect(object);
        self.samples.forget(object);
        self.ephemerons.forget(object);
        while let Some(value) = self.ephemerons.clear_one_of(object) {
            if let Some(value) = self.referent(value) {
                self.release_later(value);
            }
        }
        true
    }

    /// Gives back the cell of an object that holds no counts.
    #[inline(always)]
    pub fn free(&mut self, object: Object) {
        match self.cells.try_free(object) {
            Ok(()) => {}
            Err(Unlisted::NoRoom) if !self.stress => self.cells.free(object),
            Err(_) => self.free_unusually(object),
        }
    }

    #[cold]
    #[inline(never)]
    fn free_unusually(&mut self, object: Object) {
        if self.stress { self.poison(object) } else { self.cells.free_beyond_ration(object) }
    }

    #[cold]
    fn poison(&mut self, object: Object) {
        self.cells.withhold(object);
        let words = self.cells.capacity(object);
        (0..words).for_each(|index| object.set(index, POISON));
        self.quarantine.push_back(object);
        self.quarantined_words += words;
        self.shrink_quarantine(QUARANTINE_BYTES);
    }

    pub fn shrink_quarantine(&mut self, bytes: usize) {
        while self.quarantined_words * WORD > bytes
            && let Some(oldest) = self.quarantine.pop_front()
        {
            self.quarantined_words -= self.cells.capacity(oldest);
            self.cells.recycle(oldest);
        }
    }

    pub fn stat(&self, stat: Stat) -> Option<u64> {
        Some(match stat {
            Stat::AllocatedBytes => self.cells.allocated_bytes(),
            Stat::LiveBytes => self.cells.live_bytes(),
            Stat::LiveObjects => self.cells.live_objects(),
            Stat::HeapBytes => self.cells.arena.used_bytes() as u64,
            Stat::PeakHeapBytes => self.peak_bytes as u64,
            Stat::MaxHeapBytes => limit::max_heap() as u64,
            Stat::ExternalBytes => self.external_bytes as u64,
            Stat::PendingFinalizers => self.destructors.due_count() as u64,
            _ => return self.cycles.stat(stat),
        })
    }
}

/// Counts one more.
#[inline(always)]
pub fn hold(object: Object) {
    if !object.try_count_up() {
        miscounted(object);
    }
}

#[cold]
fn miscounted(object: Object) -> ! {
    if object.count() == u32::MAX {
        fatal!("the object at {:#x} has more than {} references", object.payload(), u32::MAX);
    }
    fatal!(
        "a reference to a freed object was used: something released it too often, or kept it where \
         it is not counted (see docs/counting.md)"
    )
}
