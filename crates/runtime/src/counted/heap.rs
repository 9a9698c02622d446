//! The heap's state, and counting itself. Freeing keeps its own stack, so a chain of any length takes
//! no more of the machine's than one object does.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::ffi::c_void;

use super::cells::Cells;
use super::cycles::Cycles;
use super::destructors::Destructors;
use super::ephemerons::Ephemerons;
use super::object::{Object, WORD, flag};
use super::owner;
use super::roots::Roots;
use super::tagging::Tagging;
use crate::settings::{Stress, settings};
use crate::{Stat, limit};

/// Fills freed objects under stress. As an address it faults.
const POISON: usize = 0xdead_dead_dead_dead;
/// Under stress, the most freed bytes that wait before they are used again.
const QUARANTINE_BYTES: usize = 256 << 10;

pub struct Heap {
    pub cells: Cells,
    pub cycles: Cycles,
    pub destructors: Destructors,
    pub ephemerons: Ephemerons,
    pub lingering: VecDeque<Object>,
    pub roots: Roots,
    pub tags: Tagging,
    pub stress: bool,
    /// Whether the next allocation must take the slow path.
    pub attention: bool,
    pub peak_bytes: usize,
    pub external_bytes: usize,
    /// Objects that lost their last reference, and still hold theirs.
    dying: Vec<Object>,
    quarantine: VecDeque<Object>,
    quarantined_words: usize,
}

struct Shared(UnsafeCell<Heap>);
// SAFETY: `heap` hands it to the owning thread only.
unsafe impl Sync for Shared {}

static HEAP: Shared = Shared(UnsafeCell::new(Heap {
    cells: Cells::new(),
    cycles: Cycles::new(),
    destructors: Destructors::new(),
    ephemerons: Ephemerons::new(),
    lingering: VecDeque::new(),
    roots: Roots::new(),
    tags: Tagging::NONE,
    stress: false,
    attention: false,
    peak_bytes: 0,
    external_bytes: 0,
    dying: Vec::new(),
    quarantine: VecDeque::new(),
    quarantined_words: 0,
}));

/// The heap, for the thread that owns it. A borrow must not be used after another call of this, or
/// after the program's code has run.
#[inline(always)]
pub fn heap() -> &'static mut Heap {
    owned_heap().unwrap_or_else(claim)
}

/// The same, unless this thread has yet to claim it.
#[inline(always)]
pub fn owned_heap() -> Option<&'static mut Heap> {
    // SAFETY: only the owner gets here, and it keeps to the rule above.
    owner::is_this_thread().then(|| unsafe { &mut *HEAP.0.get() })
}

#[cold]
fn claim() -> &'static mut Heap {
    extern "C" fn thread_exits(_: *mut c_void) {
        if owner::is_this_thread() {
            super::roots::release_thread_locals();
            owner::resign();
        }
    }
    owner::claim();
    owner::on_thread_exit(thread_exits);
    let heap = heap();
    heap.stress = settings().stress != Stress::Off;
    heap.attention = true;
    heap.tags = super::roots::tags();
    heap.roots.forget_variables();
    super::ambiguous::with_unlisted(|unlisted| unlisted.drain(..).for_each(|region| heap.roots.push(region)));
    heap
}

impl Heap {
    /// The object that an address points to, into or one past.
    #[inline(always)]
    pub fn enclosing(&mut self, address: usize) -> Option<Object> {
        // The byte before a payload is its header's, and the byte before its end is its own.
        let (arena, probe) = (&mut self.cells.arena, address.wrapping_sub(1));
        // SAFETY: no cell is at null.
        arena.contains(probe).then(|| unsafe { Object::at(arena.cell(probe)).unwrap_unchecked() })
    }

    /// The object that a word refers to, unless it is an immediate or points outside the heap.
    #[inline(always)]
    pub fn referent(&mut self, word: usize) -> Option<Object> {
        let object = self.enclosing(self.tags.untagged(word))?;
        self.tags.is_reference(word).then_some(object)
    }

    /// Visits what an object holds a count of, once for each count.
    #[inline(always)]
    pub fn for_each_child(&mut self, object: Object, mut visit: impl FnMut(&mut Self, Object)) {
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
            if !object.has(flag::SUSPECT | flag::ACYCLIC) {
                self.suspect(object);
            }
        } else if count == 0 {
            miscounted(object);
        }
        count == 1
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
    #[inline(always)]
    pub fn destroy(&mut self, mut object: Object) {
        loop {
            if !object.has(flag::WATCHED | flag::SUSPECT) || self.detach(object) {
                self.for_each_child(object, Self::release_later);
                self.free(object);
            }
            let Some(next) = self.dying.pop() else { return };
            object = next;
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
        self.cycles.acquit(object);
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
        let stress = self.stress;
        self.cells.free(object, stress);
        if stress {
            self.poison(object);
        }
    }

    #[cold]
    fn poison(&mut self, object: Object) {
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
    let count = object.count().wrapping_add(1);
    if count <= 1 {
        miscounted(object);
    }
    object.set_count(count);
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
