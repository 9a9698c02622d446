//! The heap whose calls the safe types are made of.

use std::sync::OnceLock;

use crate::api::Calls;

/// A process uses one heap through these types, so no reference can reach the wrong one.
static CHOSEN: OnceLock<&'static Calls> = OnceLock::new();

pub fn choose(calls: &'static Calls) {
    let chosen = CHOSEN.get_or_init(|| calls);
    let same = std::ptr::fn_addr_eq(chosen.alloc, calls.alloc);
    assert!(same, "a process cannot use both Heap::linked and Heap::hosted");
}

#[inline]
pub fn calls() -> &'static Calls {
    CHOSEN.get().expect("every value of these types comes from a Heap")
}
