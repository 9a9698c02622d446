//! The counted heap: objects never move, are freed when their count reaches zero, and garbage cycles
//! are found by trial deletion. It serves one thread. `docs/counting.md` tells how the parts fit.
//!
//! No method of [`heap::Heap`] runs the program's code. Destructors and the out-of-memory hook are
//! called from free functions, between borrows of the heap.

#![allow(
    clippy::missing_safety_doc,
    missing_docs,
    reason = "rootward.h and the ABI document the C functions"
)]

mod abi;
mod allocate;
mod ambiguous;
pub mod api;
mod arena;
mod cells;
mod cycles;
mod destructors;
mod ephemerons;
mod heap;
mod lingering;
mod object;
mod owner;
mod roots;
mod tagging;

/// Every function of this heap, for a JIT.
pub fn symbols() -> Vec<(&'static str, usize)> {
    [abi::symbols(), api::symbols()].concat()
}
