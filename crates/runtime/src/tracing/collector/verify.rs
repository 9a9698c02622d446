//! `ROOTWARD_VERIFY`: a plain traversal of the reachable heap that shares no logic with the
//! collections. It names the first stale reference or missed barrier, and what holds it.

use rustc_hash::FxHashSet;

use super::Heap;
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::spaces::Spaces;
use crate::tracing::spaces::area::Area;
use crate::tracing::spaces::nursery::Age;
use crate::tracing::spaces::remembered::Remembered;

struct Verifier<'a> {
    spaces: &'a mut Spaces,
    seen: FxHashSet<Object>,
    unscanned: Vec<Object>,
    when: &'static str,
}

/// The world is stopped, and the threads' logs are flushed.
pub fn check(heap: &mut Heap, when: &'static str) {
    heap.spaces.nursery.mark_all_starts();
    heap.spaces.old.mark_all_starts();
    let mut verifier =
        Verifier { spaces: &mut heap.spaces, seen: <_>::default(), unscanned: Vec::new(), when };
    heap.roots.visit(false, |slot, kind| {
        verifier.visit(slot, || format!("{kind} at {:#x}", slot.address()));
        verifier.spaces.is_young(slot.get())
    });
    for object in heap.roots.pinned(verifier.spaces, false).into_iter().chain(heap.finalizers.objects()) {
        verifier.reach(object);
    }
    while let Some(object) = verifier.unscanned.pop() {
        object.for_all_slots(&mut |slot| verifier.visit_field(object, slot));
    }
}

impl Verifier<'_> {
    fn reach(&mut self, object: Object) {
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
            && !self.spaces.nursery.young.contains(object.address())
            && !Remembered::contains(&self.spaces.old.directory, slot.address())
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
        let nursery = &self.spaces.nursery;
        // SAFETY: a marked word is in the heap, and its header is checked below.
        let found = unsafe {
            match self.spaces.old.directory.find(probe) {
                _ if !decoder.tags.is_reference(word) => return,
                Some(Area::Huge(huge)) => Some(huge.object()),
                Some(Area::Chunk(chunk)) => chunk.starts().last_up_to(probe).map(|start| Object::at(start)),
                None if !nursery.young.contains(probe) => return,
                None if nursery.age(probe) == Age::Free => None,
                None => nursery.starts().last_up_to(probe).map(|start| Object::at(start)),
            }
        };
        let holds = |object: &Object| {
            object.header().is_present()
                && (object.address()..object.address() + object.bytes()).contains(&probe)
        };
        match found.filter(holds) {
            Some(object) if decoder.interior || object.address() == probe => self.reach(object),
            _ => fatal!(
                "stale reference, found {}: {} holds {word:#x}, where no object starts; \
                 it was kept where the collector could not update it",
                self.when,
                name()
            ),
        }
    }
}
