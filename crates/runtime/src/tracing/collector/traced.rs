//! Objects whose layout depends on their content, and is given by a function of the program's.
//!
//! That function is asked only in a pause, since between safepoints a tag and its word may disagree. So barriers
//! only remember the slots of such an object, markers leave it to a pause, and a slot that has been noted is
//! asked about again before it is used: a number may have replaced the reference, with no barrier.

use super::Heap;
use crate::Shape;
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::spaces::old;

/// The traced object that holds an old address.
#[inline]
pub fn holder(address: usize) -> Option<Object> {
    Shape::has_traced()
        .then(|| old::find(address))?
        .filter(|object| object.header().is_present() && object.is_traced())
}

/// Whether a slot of a traced object holds a reference now. The world is stopped.
pub fn is_reference(object: Object, slot: Slot) -> bool {
    let (index, mut found) = ((slot.address() - object.payload()) / WORD, false);
    object.for_each_slot(index..index + 1, |_| found = true);
    found
}

impl Heap {
    /// Does for the remembered slots of traced objects what the barrier has put off. The world is stopped.
    pub(super) fn settle_traced_slots(&mut self) {
        if !Shape::has_traced() {
            return;
        }
        let mut references = Vec::new();
        self.spaces.remembered.retain(|slot| {
            let Some(object) = holder(slot.address()) else { return true };
            references.extend(is_reference(object, slot).then_some(slot));
            false
        });
        references.into_iter().for_each(|slot| self.accept_reference(slot));
    }
}
