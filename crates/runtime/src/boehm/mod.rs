//! The calls of Boehm's `gc.h`, on a tracing heap in which nothing moves.
//!
//! `GC_name` is `rootward_gc_name` here. Only `--references=all` renames calls so, since code that was compiled in
//! another way has no maps and no barriers, and must fail to link. The compiler's `ir/boehm.rs` lists the
//! names, among them those that share one function, and those that are refused.
//!
//! Compiled code keeps the arguments of these calls alive until they return.

mod finalization;
mod objects;
mod settings;
mod threads;

use crate::tracing::mutator::lookup;
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::spaces::cards;

/// The C name and the address of each function.
pub fn symbols() -> Vec<(&'static str, usize)> {
    [objects::symbols(), finalization::symbols(), settings::symbols(), threads::symbols()].concat()
}

#[cfg(feature = "export-tracing")]
pub fn jumps() -> Vec<(&'static str, &'static std::sync::atomic::AtomicPtr<()>)> {
    [objects::JUMPS, finalization::JUMPS, settings::JUMPS, threads::JUMPS].concat()
}

/// Writes a result through a pointer, unless that is null.
///
/// # Safety
/// The program has passed the pointer for this purpose, and the thread is running.
unsafe fn give(to: usize, word: usize) {
    if to != 0 {
        // SAFETY: the caller's obligation.
        unsafe { Slot::at(to) }.set(word);
        cards::dirty(to..to + WORD);
    }
}

/// The object for a call that is undefined without one.
fn expect_object(address: usize, call: &str) -> Object {
    lookup::object(address).unwrap_or_else(|| fatal!("{call}({address:#x}): no object of the heap is there"))
}
