//! Stopping the world, for a collection or a `fork`.

use std::cell::Cell;
use std::sync::MutexGuard;

use rootward_platform::os::signals;

use super::{enter, leave, poll, publish};
use crate::observe::timeline::Stopping;
use crate::tracing::collector::{Cause, Heap, LockedHeap, heap};
use crate::tracing::threads::handshake::Gate;
use crate::tracing::threads::{HANDSHAKE, Suspension, Thread};
use crate::tracing::tracer::helpers::{self, Board};
use crate::tracing::tracer::marker::{self, Pool};

/// Stops every other thread. If another thread was first, waits for its restart and fails.
fn stop(thread: &'static Thread) -> Option<LockedHeap> {
    publish(thread, Suspension::default());
    let mut stopping = None;
    let stopped = HANDSHAKE.stop(|| {
        stopping.get_or_insert_with(Stopping::begin);
        let heap = heap();
        let others = heap.roots.threads.iter().filter(|&&other| !std::ptr::eq(other, thread));
        (others.filter(|other| !other.state.request_stop()).count() == 0).then_some(heap)
    });
    stopping.into_iter().for_each(Stopping::end);
    if stopped.is_none() {
        poll(thread);
    }
    stopped
}

/// Collects, or returns false after waiting for another thread's collection. The caller is running.
pub fn try_collect(thread: &'static Thread, cause: Cause) -> bool {
    try_stopped(thread, &mut |heap| heap.collect(cause))
}

/// The same for any work that needs the world stopped.
#[inline(never)]
pub fn try_stopped(thread: &'static Thread, work: &mut dyn FnMut(&mut Heap)) -> bool {
    thread.in_runtime(|| {
        let _held = signals::hold();
        let Some(mut heap) = stop(thread) else { return false };
        // SAFETY: the world is stopped.
        unsafe { thread.private() }.stack.suspension.anchor = thread.anchor();
        #[cfg(not(portable))]
        rootward_platform::arch::save_registers();
        work(&mut heap);
        drop(heap);
        HANDSHAKE.restart(HANDSHAKE.gate());
        helpers::start_wanted();
        true
    })
}

pub fn collect(thread: &'static Thread, cause: Cause) {
    while !try_collect(thread, cause) {}
}

/// What the forking thread holds across the fork.
struct Fork {
    /// Unless the program has one thread: how this one was suspended, and the locks.
    world: Option<(Option<Suspension>, Gate<'static>, LockedHeap)>,
    _markers: MutexGuard<'static, Pool>,
    helpers: MutexGuard<'static, Board>,
}

thread_local!(static FORK: Cell<*mut Fork> = const { Cell::new(std::ptr::null_mut()) });

/// Stops the world and the helpers, so that the child inherits no half-made object, no store without its
/// barrier, and no grey object that only a helper knew of.
pub(super) extern "C" fn before_fork() {
    let thread = Thread::current();
    let is_single_threaded = heap().is_single_threaded();
    let world = (!is_single_threaded).then(|| {
        let outer = enter(thread);
        thread.in_runtime(|| while stop(thread).is_none() {});
        (outer, HANDSHAKE.gate(), heap())
    });
    FORK.set(Box::into_raw(Box::new(Fork { world, _markers: marker::recall(), helpers: helpers::board() })));
}

pub(super) extern "C" fn after_fork<const CHILD: bool>() {
    let (thread, fork) = (Thread::current(), FORK.replace(std::ptr::null_mut()));
    if fork.is_null() {
        return;
    }
    // SAFETY: `before_fork` made the box on this thread.
    let Fork { world, _markers, mut helpers } = *unsafe { Box::from_raw(fork) };
    if CHILD {
        helpers.forget_threads();
    }
    drop((helpers, _markers));
    let Some((outer, mut waiting, mut heap)) = world else { return };
    if CHILD {
        *waiting = 0;
        for other in heap.roots.threads.clone().into_iter().filter(|&other| !std::ptr::eq(other, thread)) {
            heap.detach(other);
        }
    }
    drop(heap);
    HANDSHAKE.restart(waiting);
    outer.into_iter().for_each(leave);
}
