//! `ROOTWARD_VERIFY` where nothing moves. Any word may be a number there, so no reference counts as stale, and
//! only a store that no barrier has seen can be named.

use rustc_hash::FxHashSet;

use crate::tracing::collector::{Heap, trust};
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::{cards, old};

/// A smaller word is no address in the heap.
const LEAST_ADDRESS: usize = 1 << 22;

#[derive(Default)]
pub struct Seen {
    /// What was reachable after the last pause.
    objects: FxHashSet<Object>,
    /// Their words that pointed to no object, and may come to point to a new one.
    strays: FxHashSet<(usize, usize)>,
}

impl Seen {
    fn is_stray(&self, slot: Slot) -> bool {
        self.strays.contains(&(slot.address(), slot.get()))
    }
}

/// The two checks of a pause take turns: one notes the old objects, and the other looks for young ones in those.
pub fn check(heap: &mut Heap, when: &'static str) {
    let seen = std::mem::take(&mut heap.verified);
    if !trust::has_cards() {
        return;
    }
    for &object in seen.objects.iter().filter(|_| !heap.cycle.is_marking()) {
        object.for_all_slots(&mut |slot| {
            if !cards::is_dirty(slot.address()) && !seen.is_stray(slot) {
                require_black(object, slot, when);
            }
        });
    }
    if when.starts_with("after") {
        heap.verified = reachable(heap, false);
    }
    // A marking may have read a word long before an object is made where that points.
    if heap.cycle.is_marking() {
        heap.verified.objects.clear();
        heap.verified.strays.extend(seen.strays);
    }
}

pub fn check_marking(heap: &mut Heap) {
    for object in reachable(heap, true).objects {
        object.for_all_slots(&mut |slot| {
            if !heap.verified.is_stray(slot) {
                require_black(object, slot, "at the end of a marking");
            }
        });
    }
}

fn require_black(object: Object, slot: Slot, when: &str) {
    if old::referent(slot.get()).is_some_and(old::is_white) {
        fatal!(
            "missed write barrier, found {when}: word {} of the {}-word object at {:#x} holds {:#x}; native code has \
             written an object that it was not given, so call GC_end_stubborn_change on that afterwards, or \
             drop the call of GC_set_manual_vdb_allowed",
            (slot.address() - object.payload()) / WORD,
            object.header().words(),
            object.payload(),
            slot.get()
        );
    }
}

/// The black objects that the roots lead to, but for ephemerons. Until a marking `has_ended`, the white ones too.
fn reachable(heap: &mut Heap, has_ended: bool) -> Seen {
    let takes_white = heap.cycle.is_marking() && !has_ended;
    let counts = |object: Object| takes_white || !old::is_white(object);
    let (mut seen, mut words) = (Seen::default(), Vec::from_iter(heap.roots.all_pins().map(Object::payload)));
    words.extend(heap.native_roots().into_iter().map(Object::payload));
    heap.roots.visit_untyped(|word| words.push(word));
    heap.roots.visit(Scope::All, |root, _| {
        words.extend(Some(root.get()).filter(|&word| word >= LEAST_ADDRESS));
        false
    });
    while let Some(word) = words.pop() {
        let object = old::referent(word).filter(|&it| counts(it) && !it.header().is_ephemeron());
        if let Some(object) = object.filter(|&object| seen.objects.insert(object)) {
            object.for_all_slots(&mut |slot| match slot.get() {
                ..LEAST_ADDRESS => {}
                word if old::referent(word).is_some_and(counts) => words.push(word),
                word => _ = seen.strays.insert((slot.address(), word)),
            });
        }
    }
    seen
}
