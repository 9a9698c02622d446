//! Finds an object from an address, although its allocator may not have entered it in the tables yet.

use super::{running, world};
use crate::tracing::collector::{Cause, Claim, LockedHeap, heap};
use crate::tracing::object::{Object, WORD};
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::old;
use crate::tracing::threads::Thread;

/// Enters the calling thread's pretenured objects in the tables.
fn publish(thread: &Thread) {
    // SAFETY: the thread is the caller, and running.
    let allocator = unsafe { &mut thread.private().allocator };
    let buffer = thread.buffer();
    thread.return_buffer(allocator);
    allocator.publish();
    thread.replace_buffer(buffer);
}

/// Locks the heap for a caller that handles references.
pub fn running_heap() -> LockedHeap {
    let (thread, heap) = (running(), heap());
    if heap.is_pretenuring {
        // Otherwise each search for one of the thread's newest objects would walk its whole buffer.
        publish(thread);
    }
    heap
}

/// The object that any address points into or just past, in a heap where nothing moves. It may miss one that
/// another thread has just allocated.
pub fn own_or_published(address: usize) -> Option<Object> {
    let thread = running();
    Area::of(address.wrapping_sub(1))?;
    let _claim = Claim::take();
    publish(thread);
    old::referent(address).filter(|object| object.header().words() > 0)
}

/// The object of an address that an allocation has given, with no search. `GC_memalign`'s may follow zeros instead.
///
/// # Safety
/// The address is such a one, or lies outside the heap.
#[inline(always)]
pub unsafe fn allocated(address: usize) -> Option<Object> {
    running();
    let header = address.wrapping_sub(WORD);
    Area::of(header).filter(|_| address.is_multiple_of(2 * WORD))?;
    // SAFETY: the caller's obligation.
    Some(unsafe { Object::at(header) }).filter(|object| !object.header().is_unused())
}

/// The same as [`own_or_published`], and it misses none.
pub fn object(address: usize) -> Option<Object> {
    own_or_published(address).or_else(|| {
        let may_be_unpublished = Area::of(address).is_some() && heap().roots.threads.len() > 1;
        may_be_unpublished.then(|| world::collect(running(), Cause::Lookup))?;
        own_or_published(address)
    })
}
