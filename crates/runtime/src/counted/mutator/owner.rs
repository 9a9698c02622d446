//! The one thread that may use the heap. It is the first to do so, until it exits or every module is
//! unloaded. Checking takes a register read and a comparison.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rootward_platform::arch::thread_pointer;

/// A thread pointer, or one of the two values below.
static OWNER: AtomicUsize = AtomicUsize::new(UNUSED);
const UNUSED: usize = 0;
const RESIGNED: usize = 1;

#[inline(always)]
pub fn is_this_thread() -> bool {
    OWNER.load(Relaxed) == thread_pointer()
}

/// Takes the heap, which is not this thread's yet, or stops the program.
#[cold]
pub fn claim() {
    if OWNER.swap(thread_pointer(), Acquire) > RESIGNED {
        fatal!("a second thread used the counted heap, which serves only one; use --gc=tracing --threads");
    }
}

/// Lets another thread take the heap.
pub(super) fn resign() {
    OWNER.store(RESIGNED, Release);
}

/// Whether the heap may hold objects, but belongs to no thread.
pub fn has_resigned() -> bool {
    OWNER.load(Relaxed) == RESIGNED
}

pub fn is_another_thread() -> bool {
    OWNER.load(Relaxed) > RESIGNED && !is_this_thread()
}
