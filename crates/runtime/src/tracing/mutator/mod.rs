//! What a program's thread does in the runtime. This file has its changes of status.

pub mod allocate;
pub mod barrier;
pub mod foreign;
#[cfg(not(portable))]
pub mod indirect;
pub mod inspect;
pub mod lifecycle;
pub mod lookup;
pub mod world;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rootward_platform::os::{loader, signals};

use super::collector::heap;
use super::threads::handshake::Status;
use super::threads::{HANDSHAKE, Private, Suspension, Thread};
use crate::observe::timeline;

/// How many modules have been loaded.
pub static MODULES_LOADED: AtomicUsize = AtomicUsize::new(0);

/// The calling thread, which is made a running one if it was not. One that was does not stop here.
#[inline(always)]
pub fn running() -> &'static Thread {
    let thread = Thread::current();
    if !thread.state.is(Status::Running) {
        resume(thread);
    }
    thread
}

/// Tells the collector where to find the roots of the calling thread, which is running.
#[inline]
fn publish(thread: &Thread, suspension: Suspension) {
    // SAFETY: the thread is the caller, and running.
    let private = unsafe { thread.private() };
    (private.stack.suspension, private.stack.has_run) = (suspension, true);
    let loaded = MODULES_LOADED.load(Acquire);
    if private.modules_seen != loaded {
        private.modules_seen = loaded;
        thread.in_runtime(|| note_modules(private));
    }
}

#[cold]
fn note_modules(private: &mut Private) {
    let heap = heap();
    private.thread_locals.update(&heap.roots.registry);
    if heap.has_native_main() && private.native_stack.is_empty() {
        private.native_stack = loader::own_stack().unwrap_or_else(|| {
            give_up!(
                "cannot find the stack of a native `main`; mount /proc, or compile it with --references=all"
            )
        });
    }
}

/// Lets other threads collect until the calling one, which is running, resumes.
#[inline]
pub fn suspend(thread: &Thread, suspension: Suspension) {
    publish(thread, suspension);
    if HANDSHAKE.suspend(&thread.state) {
        thread.in_runtime(|| {
            timeline::note_stop();
            HANDSHAKE.wake_collector();
        });
    }
}

/// Makes the calling thread, which is not running, a running one.
#[inline(never)]
fn resume(thread: &'static Thread) {
    if thread.state.is(Status::Detached) {
        thread.in_runtime(|| lifecycle::attach(thread));
    }
    if HANDSHAKE.resume(&thread.state) {
        wait_for_restart(thread);
    }
}

/// Makes the calling thread a running one, and waits out any collection.
#[inline(never)]
pub fn poll(thread: &'static Thread) {
    if !thread.state.is(Status::Running) {
        return resume(thread);
    }
    publish(thread, Suspension { anchor: thread.anchor(), spare_words: 0 });
    #[cfg(not(portable))]
    rootward_platform::arch::save_registers();
    wait_for_restart(thread);
    // The anchor's frame must outlast the wait, so that cannot be a tail call.
    std::hint::black_box(());
}

#[cold]
fn wait_for_restart(thread: &Thread) {
    thread.in_runtime(|| {
        let _held = signals::hold();
        let _phase = timeline::phase("stopped");
        timeline::note_stop();
        HANDSHAKE.wait_for_restart(&thread.state);
    });
}

/// Like [`poll`]. If the thread was not running, returns what to give to [`leave`] afterwards.
#[inline]
pub fn enter(thread: &'static Thread) -> Option<Suspension> {
    let was_running = thread.state.is(Status::Running);
    if !was_running || thread.state.may_run.load(Relaxed) == 0 {
        poll(thread);
    }
    // SAFETY: the thread is the caller, and now running.
    (!was_running).then(|| std::mem::take(&mut unsafe { thread.private() }.stack.suspension))
}

/// Suspends the calling thread as it was before [`enter`].
#[inline]
pub fn leave(outer: Suspension) {
    let thread = running();
    if outer.anchor.pc == 0 && thread.is_exiting.load(Relaxed) {
        lifecycle::detach(thread);
    } else {
        suspend(thread, outer);
    }
}

/// Runs `work` as a running thread, and leaves the thread as it was.
pub fn while_running<T>(work: impl FnOnce(&'static Thread) -> T) -> T {
    let outer = enter(Thread::current());
    let result = work(Thread::current());
    outer.into_iter().for_each(leave);
    result
}
