//! What a JIT needs to give its code a heap of this process. Internal to Rootward.

use std::ops::Range;

use crate::observe::{profile, symbols};
use crate::sharing::{Counted, Heap, Tracing};
pub use crate::tracing::threads::thread_offset;

/// The C name and the address of every function of the tracing heap.
pub fn tracing_symbols() -> Vec<(&'static str, usize)> {
    Tracing::offer();
    Tracing::symbols()
}

/// The same for the counted heap.
pub fn counted_symbols() -> Vec<(&'static str, usize)> {
    Counted::offer();
    Counted::symbols()
}

/// Names a function or a variable, for snapshots and profiles.
pub fn add_name(range: Range<usize>, name: &str) {
    symbols::name_in_jit(range, Some(name));
}

/// Undoes that as it is unloaded, unless a profile may yet need the name.
pub fn remove_name(range: Range<usize>) {
    if profile::interval().is_none() {
        symbols::name_in_jit(range, None);
    }
}
