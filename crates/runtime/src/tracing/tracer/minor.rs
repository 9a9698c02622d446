//! The minor collection: copies the young objects that roots and remembered slots reach.
//!
//! A new object is copied within the nursery while a budget lasts, and otherwise promoted. One that
//! is pinned, or for which the system has no memory, stays where it is. Every old slot that is left
//! with a young reference is remembered again.
//!
//! It starts on one thread. If it turns out long, helpers join in, and then a thread claims an object by
//! swapping its header. All that is rare, they do with the [`Shared`] state locked.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rootward_platform::arch;

use super::{Ephemerons, batch, helpers};
use crate::observe::timeline;
use crate::tracing::decoder::Decoder;
use crate::tracing::list::List;
use crate::tracing::object::{Header, Object, Slot, flag, ones};
use crate::tracing::spaces::allocator::{Allocator, Bump};
use crate::tracing::spaces::chunk::BLOCK;
use crate::tracing::spaces::nursery::{Age, Tables, Window};
use crate::tracing::spaces::{Spaces, large, stale};

/// So many remembered or shared slots are taken at a time, and fetched ahead of their use.
const TAKEN_SLOTS: usize = 256;
/// Objects so close together are copied together. They mostly die together too, and leave long holes.
const NEAR_BYTES: usize = 4096;
/// A helper that finds no work looks so many times more before it goes back to sleep.
const PATIENCE: usize = 100;

/// What a thread keeps from one minor collection to the next.
#[derive(Default)]
pub struct Workspace {
    pub allocator: Allocator,
    /// Words of objects that are yet to be visited. Depth first, to keep children near their parents.
    pending: List<Slot>,
    /// Stands in for `pending` while a batch has that.
    spare: List<Slot>,
    /// The old slots that are left young.
    remembered: List<Slot>,
}

pub struct Plan {
    /// How much of the survivors may stay young.
    pub aging_bytes: usize,
    /// Helpers are invited once so much has been copied.
    pub helpers_from: usize,
}

pub struct Shared<'a> {
    spaces: &'a mut Spaces,
    /// Those that no thread is using.
    workspaces: &'a mut Vec<Workspace>,
    pending: List<Slot>,
    /// How many threads have slots of their own to visit.
    busy: usize,
    /// Blocks that survivors may yet take. While there are none, new objects are promoted.
    aging_blocks: usize,
    stayed: Vec<Object>,
    pub ephemerons: Ephemerons,
    moved_bytes: usize,
}

// SAFETY: the world is stopped, and the heap is used only with this locked.
unsafe impl Send for Shared<'_> {}

/// One thread's part in the collection.
pub struct Minor<'s, 'a> {
    shared: &'s Mutex<Shared<'a>>,
    own: Workspace,
    young: Window,
    tables: Tables,
    decoder: Decoder,
    has_large: bool,
    is_aging: bool,
    survivors: Bump,
    moved_bytes: usize,
    helpers_from: usize,
}

/// Runs a collection whose roots `trace` visits, frees the rest, and returns how many bytes were copied.
pub fn run(
    spaces: &mut Spaces,
    workspaces: &mut Vec<Workspace>,
    plan: Plan,
    trace: impl FnOnce(&mut Minor),
) -> usize {
    let (pending, stayed, ephemerons, aging_blocks) =
        (List::new(), Vec::new(), Ephemerons::default(), plan.aging_bytes.div_ceil(BLOCK));
    let shared = Mutex::new(Shared {
        spaces,
        workspaces,
        pending,
        busy: 0,
        aging_blocks,
        stayed,
        ephemerons,
        moved_bytes: 0,
    });
    let mut minor = Minor::join(&shared, plan.helpers_from);
    trace(&mut minor);
    minor.leave();
    let Shared { spaces, workspaces, stayed, moved_bytes, .. } =
        shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    for workspace in workspaces {
        workspace.allocator.end_runs();
        workspace.remembered.iter().for_each(|slot| spaces.remembered.insert(slot.address()));
        workspace.remembered.reset();
    }
    spaces.nursery.sweep(stayed);
    // SAFETY: the trace has cleared the flags, and `take_remembered` has dropped the slots.
    unsafe { spaces.large.sweep(&mut spaces.old) };
    moved_bytes
}

impl<'s, 'a> Minor<'s, 'a> {
    fn join(shared: &'s Mutex<Shared<'a>>, helpers_from: usize) -> Self {
        let mut state = shared.lock().unwrap_or_else(PoisonError::into_inner);
        Self {
            shared,
            own: state.workspaces.pop().unwrap_or_default(),
            young: state.spaces.nursery.young,
            tables: state.spaces.nursery.tables,
            decoder: state.spaces.decoder,
            has_large: !state.spaces.large.is_empty(),
            is_aging: state.aging_blocks > 0,
            survivors: Bump::default(),
            moved_bytes: 0,
            helpers_from,
        }
    }

    fn leave(self) {
        let mut shared = self.shared();
        shared.spaces.nursery.note_run(self.survivors.filled());
        shared.moved_bytes += self.moved_bytes;
        shared.workspaces.push(self.own);
    }

    pub fn shared(&self) -> MutexGuard<'s, Shared<'a>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How much all threads have copied so far.
    pub fn moved_bytes(&self) -> usize {
        self.moved_bytes + self.shared().moved_bytes
    }

    /// Reaches what a root refers to, updates it, and returns whether it is still young.
    #[inline(always)]
    pub fn visit_root(&mut self, slot: Slot) -> bool {
        (self.looks_young(slot) || self.has_large) && self.visit_root_slowly(slot)
    }

    #[inline(never)]
    fn visit_root_slowly(&mut self, slot: Slot) -> bool {
        self.visit::<false>(slot)
    }

    /// Reaches what a word of an object refers to.
    #[inline(always)]
    pub fn visit_field(&mut self, slot: Slot) {
        if self.looks_young(slot) || self.has_large {
            self.own.pending.push(slot);
        }
    }

    /// Reaches an object of any age, and returns where it now is.
    #[inline(never)]
    pub fn reach(&mut self, object: Object) -> Object {
        if self.young.contains(object.address()) {
            return self.evacuate::<false>(object);
        }
        self.reach_large(object);
        object
    }

    /// Reaches an object that must not move. That comes before all else.
    pub fn pin(&mut self, object: Object) {
        if self.young.contains(object.address()) { _ = self.stay(object) } else { self.reach_large(object) }
    }

    pub fn is_in_nursery(&self, object: Object) -> bool {
        self.young.contains(object.address())
    }

    /// Whether the object survives, as far as is known yet.
    pub fn is_reached(&self, object: Object) -> bool {
        if !self.young.contains(object.address()) {
            return !(self.has_large && object.header().is_young_large());
        }
        self.tables.age(object.address()) == Age::Copies
            || !object.header().is_present()
            || object.header().has_any(flag::STAYED)
    }

    /// The young object that a word refers to.
    pub fn referent(&self, word: usize) -> Option<Object> {
        let spaces = &self.shared().spaces;
        spaces.is_young(word).then(|| spaces.referent(word)).flatten()
    }

    /// Visits the remembered slots and those of reached objects, until none is left.
    #[inline(never)]
    pub fn drain(&mut self) {
        while !self.own.pending.is_empty() || self.take_remembered(&mut self.shared()) {
            if self.moved_bytes >= self.helpers_from && helpers::max_threads() > 1 {
                let shared = self.shared;
                let help = || {
                    let _phase = timeline::phase("minor collection");
                    let mut minor = Self::join(shared, 0);
                    minor.drain_with_others(PATIENCE);
                    minor.leave();
                };
                return helpers::alongside(&help, || self.drain_with_others(usize::MAX));
            }
            self.batch::<false>();
        }
    }

    /// Returns when all is done, or when it has found no work so many times in a row.
    fn drain_with_others(&mut self, patience: usize) {
        let (mut shared, mut batches, mut failures) = (self.shared(), 0usize, 0);
        loop {
            if self.own.pending.is_empty() {
                self.own.pending.take_from(&mut shared.pending, TAKEN_SLOTS);
            } else if shared.pending.is_empty() {
                self.own.pending.give_half(&mut shared.pending);
            }
            if self.own.pending.is_empty() && !self.take_remembered(&mut shared) {
                failures += 1;
                if shared.busy == 0 || failures > patience {
                    return;
                }
                drop(shared);
                std::thread::yield_now();
                shared = self.shared();
                continue;
            }
            shared.busy += 1;
            batches += 1;
            // Helpers that have gone back to sleep found too little, so they are woken less and less often.
            let invites =
                batches.is_power_of_two() && shared.pending.len() + shared.spaces.remembered.count > 0;
            drop(shared);
            if invites {
                helpers::invite(helpers::max_threads() - 1);
            }
            self.batch::<true>();
            (shared, failures) = (self.shared(), 0);
            shared.busy -= 1;
        }
    }

    /// Returns whether there were any.
    fn take_remembered(&mut self, shared: &mut Shared) -> bool {
        let count = shared.spaces.remembered.count;
        shared.spaces.remembered.remove(TAKEN_SLOTS, |slot| {
            // A young large object is read whole if it is reached, and otherwise keeps nothing alive.
            if !self.has_large || large::find(slot.address()).is_none() {
                arch::prefetch(slot.address());
                self.own.pending.push(slot);
            }
        });
        count > 0
    }

    /// `RACES` is set if other threads may be copying the same objects. The usual object is copied here.
    #[inline(never)]
    fn batch<const RACES: bool>(&mut self) {
        let (young, decoder, tables, mut moved_bytes) = (self.young, self.decoder, self.tables, 0);
        let is_plain = decoder.has_low_tags() && !decoder.interior && !self.has_large;
        let mut pending = std::mem::replace(&mut self.own.pending, std::mem::take(&mut self.own.spare));
        batch::run(
            &mut pending,
            NEAR_BYTES,
            Slot::get,
            #[inline(always)]
            |slot, pending| {
                let word = slot.get();
                // SAFETY: it is used only if it is a young object.
                let object = unsafe { Object::at(decoder.probe(word)) };
                if is_plain && young.contains(object.address()) && decoder.has_low_reference_tag(word) {
                    let (age, header) = (tables.age(object.address()), object.header());
                    if let (Age::New | Age::Aged, Some((bytes, mask))) = (age, header.usual())
                        && let Some(copy) = self.allocate(bytes, age)
                    {
                        if !self.claim::<RACES>(object, header, copy) {
                            return self.visit_field_slowly::<RACES>(slot);
                        }
                        object.copy_payload(copy, bytes);
                        moved_bytes += bytes;
                        for index in ones(mask) {
                            // The copy's words are still on their way to the cache.
                            if young.contains(decoder.probe(object.slot(index).get())) {
                                pending.push(copy.slot(index));
                            }
                        }
                        slot.follow(word, object, copy);
                        if young.contains(copy.address()) && !young.contains(slot.address()) {
                            self.own.remembered.push(slot);
                        }
                        return;
                    }
                }
                self.visit_field_slowly::<RACES>(slot);
            },
        );
        pending.take_from(&mut self.own.pending, usize::MAX);
        self.own.spare = std::mem::replace(&mut self.own.pending, pending);
        self.moved_bytes += moved_bytes;
    }

    #[inline(never)]
    fn visit_field_slowly<const RACES: bool>(&mut self, slot: Slot) {
        if self.visit::<RACES>(slot) && !self.young.contains(slot.address()) {
            self.own.remembered.push(slot);
        }
    }

    #[inline(always)]
    fn looks_young(&self, slot: Slot) -> bool {
        self.young.contains(self.decoder.probe(slot.get()))
    }

    /// Returns whether the slot is left young. Two threads may visit one slot, and then write the same word.
    #[inline(always)]
    fn visit<const RACES: bool>(&mut self, slot: Slot) -> bool {
        let word = slot.get();
        let probe = self.decoder.probe(word);
        if !self.decoder.is_reference(word) {
            return false;
        }
        if !self.young.contains(probe) {
            if self.has_large {
                self.visit_old(probe);
            }
            return false;
        }
        // SAFETY: without interior pointers, a reference's probe is its object's header.
        let object = if self.decoder.interior { self.enclosing(probe) } else { unsafe { Object::at(probe) } };
        let copy = self.evacuate::<RACES>(object);
        slot.follow(word, object, copy);
        self.young.contains(copy.address())
    }

    #[inline(never)]
    fn enclosing(&self, probe: usize) -> Object {
        // SAFETY: a program holds young addresses only for its objects.
        let object =
            (self.tables.age(probe) != Age::Free).then(|| unsafe { self.tables.starts().enclosing(probe) });
        object.flatten().unwrap_or_else(|| stale(probe))
    }

    #[inline(never)]
    fn visit_old(&mut self, probe: usize) {
        large::find(probe).into_iter().for_each(|object| self.reach_large(object));
    }

    fn reach_large(&mut self, object: Object) {
        if !self.has_large {
            return;
        }
        let mut shared = self.shared();
        if object.header().is_young_large() {
            object.clear_flag(flag::YOUNG_LARGE);
            if object.header().has_any(flag::AWAITED) {
                shared.ephemerons.key_reached(object);
            }
            drop(shared);
            self.scan_other(object);
        }
    }

    #[inline(always)]
    fn evacuate<const RACES: bool>(&mut self, object: Object) -> Object {
        let age = self.tables.age(object.address());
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
        if !self.claim::<RACES>(object, header, copy) {
            return object.forwarded();
        }
        object.copy_payload(copy, bytes);
        self.moved(copy, header, bytes)
    }

    /// Forwards an object to memory that has just been allocated, unless another thread is first.
    #[inline(always)]
    fn claim<const RACES: bool>(&mut self, object: Object, header: Header, copy: Object) -> bool {
        copy.set_header(header);
        if !RACES {
            object.set_header(copy.forwarding());
        } else if object.swap_header(header, copy.forwarding()).is_err() {
            self.take_back(copy);
            return false;
        }
        true
    }

    #[cold]
    fn take_back(&mut self, copy: Object) {
        if self.young.contains(copy.address()) {
            self.survivors.cursor = copy.address();
        } else {
            self.own.allocator.take_back(copy);
        }
    }

    /// Such an object's header changes only with the lock held.
    #[inline(never)]
    fn evacuate_flagged(&mut self, object: Object, age: Age) -> Object {
        let header = object.header();
        if header.has_any(flag::STAYED | flag::PINNED) || !header.is_present() {
            return self.stay(object);
        }
        let bytes = header.bytes_when_moved();
        let Some(copy) = self.allocate(bytes, age) else { return self.stay(object) };
        let mut shared = self.shared();
        if object.header() != header {
            self.take_back(copy);
            return object.forwarded();
        }
        if header.has_any(flag::AWAITED) {
            shared.ephemerons.key_reached(object);
        }
        object.move_keeping_hash(copy, shared.spaces.salt(object));
        drop(shared);
        self.moved(copy, header, bytes)
    }

    #[inline(always)]
    fn moved(&mut self, copy: Object, header: Header, bytes: usize) -> Object {
        self.moved_bytes += bytes;
        self.scan(copy, header);
        copy
    }

    /// Leaves an object in place, unless another thread has copied it.
    #[inline(never)]
    fn stay(&mut self, object: Object) -> Object {
        let mut shared = self.shared();
        let header = object.header();
        if header.is_present()
            && !header.has_any(flag::STAYED)
            && object.swap_header(header, header.with(flag::STAYED)).is_ok()
        {
            if header.has_any(flag::AWAITED) {
                shared.ephemerons.key_reached(object);
            }
            shared.stayed.push(object);
            drop(shared);
            self.scan(object, header);
        }
        object.forwarded()
    }

    #[inline(always)]
    fn allocate(&mut self, bytes: usize, age: Age) -> Option<Object> {
        if self.is_aging && age == Age::New {
            self.survivors.take(bytes).or_else(|| self.allocate_in_next_block(bytes))
        } else {
            self.own.allocator.take_short(bytes).or_else(|| self.allocate_old(bytes))
        }
    }

    #[inline(never)]
    fn allocate_old(&mut self, bytes: usize) -> Option<Object> {
        loop {
            if let Some(object) = self.own.allocator.take(bytes, false) {
                return Some(object);
            }
            let old = &mut self.shared().spaces.old;
            self.own.allocator.exchange(|rest| old.supply(rest, bytes, usize::MAX))?;
        }
    }

    #[cold]
    fn allocate_in_next_block(&mut self, bytes: usize) -> Option<Object> {
        let mut shared = self.shared();
        let Some(block) =
            (shared.aging_blocks > 0).then(|| shared.spaces.nursery.take_for_copies()).flatten()
        else {
            drop(shared);
            self.is_aging = false;
            return self.allocate_old(bytes);
        };
        shared.aging_blocks -= 1;
        shared.spaces.nursery.note_run(self.survivors.filled());
        self.survivors = Bump::new(block);
        self.survivors.take(bytes)
    }

    #[inline(always)]
    fn scan(&mut self, object: Object, header: Header) {
        match header.usual() {
            Some((_, mask)) => object.masked_slots(mask).for_each(|slot| self.visit_field(slot)),
            None => self.scan_other(object),
        }
    }

    #[inline(never)]
    fn scan_other(&mut self, object: Object) {
        if object.header().is_ephemeron() {
            self.shared().ephemerons.found.push(object);
        } else if object.header().is_references() {
            (0..object.header().words()).for_each(|index| self.visit_field(object.slot(index)));
        } else {
            object.for_each_slot(0..usize::MAX, |slot| self.visit_field(slot));
        }
    }
}
