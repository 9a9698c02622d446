//! What a JIT needs to give its code a heap of this process. Internal to Rootward.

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
