//! Allocation, once a thread's allocation buffer has run out or is too small.
//!
//! The out-of-memory hook may unwind or `longjmp` through these frames, so they own nothing.

use rootward_platform::os::process::keeping_errno;

use super::{running, world};
use crate::limit::{call_oom_hook, out_of_memory};
use crate::settings::{Stress, settings};
use crate::tracing::collector::{Cause, Heap, heap};
use crate::tracing::object::{self, Header, Object, flag};
use crate::tracing::spaces::nursery::{BLOCK, MAX_YOUNG_BYTES};
use crate::tracing::spaces::old::HUGE_BYTES;
use crate::tracing::threads::Thread;

/// Enough for the hook to make an exception, and for its handler to report it.
const GRACE_BYTES: usize = 8 * BLOCK;

/// A zeroed object.
#[inline]
pub fn object(header: Header) -> Object {
    let (thread, bytes) = (running(), header.bytes());
    if bytes > MAX_YOUNG_BYTES {
        return fixed_object(header);
    }
    let start = thread.take(bytes).unwrap_or_else(|| refill(bytes));
    // SAFETY: the buffer is this thread's.
    let object = unsafe { Object::at(start) };
    object.set_header(header);
    object
}

/// A zeroed old object that never moves.
#[inline(never)]
pub fn fixed_object(header: Header) -> Object {
    let bytes = header.bytes();
    let object = retry(running(), bytes, bytes, |heap, collected| {
        heap.take_old(bytes, collected).inspect(|object| object.set_header(header.with(flag::FIXED)))
    });
    if bytes < HUGE_BYTES {
        // SAFETY: the object is new.
        unsafe { object::fill(object.payload()..object.address() + bytes, 0) };
    }
    object
}

/// Gives the thread a new allocation buffer, and takes `bytes` from it.
#[inline(never)]
pub extern "C-unwind" fn refill(bytes: usize) -> usize {
    let thread = running();
    let buffer = retry(thread, bytes, 0, |heap, collected| {
        heap.retire_buffer(thread);
        heap.take_young(bytes, collected)
    });
    // Zeroing a block just before its use also brings it into the cache.
    // SAFETY: the buffer is this thread's, and holds nothing yet.
    unsafe { object::fill(buffer.clone(), 0) };
    thread.replace_buffer(buffer.start + bytes..buffer.end);
    buffer.start
}

/// Repeats `attempt` after a collection, then after a full one, and then after the hook.
/// It is told whether this thread has collected.
fn retry<T>(
    thread: &'static Thread,
    bytes: usize,
    old_bytes: usize,
    mut attempt: impl FnMut(&mut Heap, bool) -> Option<T>,
) -> T {
    keeping_errno(|| {
        let mut failures = 0;
        if settings().stress != Stress::Off {
            failures += usize::from(world::try_collect(thread, Cause::Allocation(old_bytes)));
        }
        loop {
            if let Some(memory) = attempt(&mut heap(), failures > 0) {
                return memory;
            }
            match failures {
                // Another thread's collection may serve as well.
                0 if !world::try_collect(thread, Cause::Allocation(old_bytes)) => continue,
                0 => {}
                1 => world::collect(thread, Cause::OutOfMemory),
                2 => {
                    heap().grace_bytes = GRACE_BYTES;
                    call_oom_hook(bytes);
                    heap().grace_bytes = 0;
                    world::collect(running(), Cause::OutOfMemory);
                }
                _ if heap().spaces.nursery.is_full() => give_up!(
                    "out of memory: pinned objects fill the nursery; allocate long-pinned data with rootward_alloc_buffer"
                ),
                _ => out_of_memory(bytes),
            }
            failures += 1;
        }
    })
}
