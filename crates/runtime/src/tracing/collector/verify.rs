//! `ROOTWARD_VERIFY`: a plain traversal of the reachable heap that shares no logic with the
//! collections. It names the first stale reference, missed barrier or unmarked object, and what holds it.

mod in_place;

use rustc_hash::FxHashSet;

pub use self::in_place::Seen;
use super::Heap;
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::remembered::Remembered;
use crate::tracing::spaces::{Spaces, old};

struct Verifier<'a> {
    spaces: &'a mut Spaces,
    seen: FxHashSet<Object>,
    unscanned: Vec<Object>,
    when: &'static str,
    /// Whether a marking claims to have reached all that is reachable.
    is_marked: bool,
}

/// The world is stopped, and the threads' logs are flushed.
pub fn check(heap: &mut Heap, when: &'static str) {
    if heap.is_in_place() {
        return in_place::check(heap, when);
    }
    traverse(heap, when, heap.cycle.knows_the_dead());
}

/// The same, as a marking is about to take all white objects for dead.
pub fn check_marking(heap: &mut Heap) {
    if heap.is_in_place() {
        return in_place::check_marking(heap);
    }
    traverse(heap, "at the end of a marking", true);
}

fn traverse(heap: &mut Heap, when: &'static str, is_marked: bool) {
    let pinned = heap.roots.ambiguous(&mut heap.spaces, Scope::All, drop);
    let mut verifier =
        Verifier { spaces: &mut heap.spaces, seen: <_>::default(), unscanned: Vec::new(), when, is_marked };
    heap.roots.visit(Scope::All, |slot, kind| {
        verifier.visit(slot, || format!("{kind} at {:#x}", slot.address()));
        verifier.spaces.is_young(slot.get())
    });
    for object in pinned.into_iter().chain(heap.roots.all_pins()).chain(heap.finalizers.objects()) {
        verifier.reach(object, || "a pin or a finalizer".to_owned());
    }
    while let Some(object) = verifier.unscanned.pop() {
        let has_dead_key = || verifier.spaces.referent(object.slot(0).get()).is_some_and(old::is_white);
        if !(is_marked && object.header().is_ephemeron() && has_dead_key()) {
            object.for_all_slots(&mut |slot| verifier.visit_field(object, slot));
        }
    }
}

impl Verifier<'_> {
    fn reach(&mut self, object: Object, name: impl Fn() -> String) {
        if self.is_marked && old::is_white(object) {
            fatal!(
                "missed write barrier, found {}: {} holds the unmarked object at {:#x}; \
                 native code must store with rootward_store, and compiled code must copy whole words",
                self.when,
                name(),
                object.payload()
            );
        }
        if self.seen.insert(object) {
            self.unscanned.push(object);
        }
    }

    fn visit_field(&mut self, object: Object, slot: Slot) {
        let name = || {
            let (index, words) = ((slot.address() - object.payload()) / WORD, object.header().words());
            format!("word {index} of the {words}-word object at {:#x}", object.payload())
        };
        self.visit(slot, name);
        if self.spaces.is_young(slot.get())
            && !self.spaces.is_young_object(object)
            && !Remembered::contains(slot.address())
        {
            fatal!(
                "missed write barrier, found {}: {} is old and holds the young reference {:#x}; \
                 native code must store with rootward_store, and compiled code must copy whole words",
                self.when,
                name(),
                slot.get()
            );
        }
    }

    fn visit(&mut self, slot: Slot, name: impl Fn() -> String) {
        let (word, decoder) = (slot.get(), self.spaces.decoder);
        let probe = decoder.probe(word);
        let is_in_heap = match Area::of(probe) {
            Some(Area::Chunk(chunk)) => chunk.usable().contains(&probe),
            area => area.is_some() || self.spaces.nursery.young.contains(probe),
        };
        if !is_in_heap || !decoder.is_reference(word) {
            return;
        }
        match self.spaces.find(word).filter(|object| object.header().is_present()) {
            Some(object) if decoder.interior || object.address() == probe => self.reach(object, name),
            _ => fatal!(
                "stale reference, found {}: {} holds {word:#x}, where no object starts; \
                 it was kept where the collector could not update it",
                self.when,
                name()
            ),
        }
    }
}
