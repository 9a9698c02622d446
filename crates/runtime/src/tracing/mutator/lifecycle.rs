//! A thread attaches to the heap when it first uses it, and detaches as it exits.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use rootward_platform::os::signals;
use rootward_platform::os::threads::{ExitHook, on_fork, stay_loaded};

use super::running;
use super::world::{self, after_fork, before_fork};
use crate::observe::timeline;
use crate::tracing::collector::{Cause, heap};
use crate::tracing::threads::handshake::Status;
use crate::tracing::threads::sampler::Sampler;
use crate::tracing::threads::{HANDSHAKE, Private, Thread};

/// The arguments of [`thread_exits`].
const FIRST_CALL: usize = 1;
const LATER_CALL: usize = 2;

static EXIT_HOOK: LazyLock<ExitHook> = LazyLock::new(|| {
    let hook =
        ExitHook::new(thread_exits).filter(|_| on_fork(before_fork, after_fork::<false>, after_fork::<true>));
    hook.unwrap_or_else(|| {
        give_up!("cannot watch for threads that end: the process has too many thread-specific keys")
    })
});

#[cfg(feature = "export-tracing")]
rootward_platform::at_unload!(forget_threads);

/// A thread that attached in a library's destructor could not keep this code loaded. Its state is cleared,
/// since the loader may give that to another library.
#[cfg(feature = "export-tracing")]
fn forget_threads() {
    if let Some(hook) = LazyLock::get(&EXIT_HOOK) {
        hook.delete();
        let heap = &mut *heap();
        heap.roots.threads.clone().into_iter().for_each(|thread| heap.detach(thread));
    }
}

fn arm(call: usize) {
    if !EXIT_HOOK.arm(call) {
        give_up!("out of memory: cannot watch for the end of a thread");
    }
}

#[cold]
pub(super) fn attach(thread: &'static Thread) {
    stay_loaded();
    arm(FIRST_CALL);
    let heap = &mut *heap();
    if !heap.roots.threads.is_empty() && heap.is_single_threaded() {
        give_up!(
            "a second thread uses the heap of a program that was built for one; build it with --threads"
        );
    }
    timeline::name_thread("program");
    let mut private = Private { sampler: Sampler::new(), ..Private::default() };
    if thread.is_exiting.load(Relaxed) {
        heap.roots.exited.restore(&heap.roots.registry);
        private.thread_locals.update(&heap.roots.registry);
    }
    thread.attach(private);
    heap.tell_barrier(thread);
    heap.roots.threads.push(thread);
}

/// Detaches the calling thread, which is running and has no compiled frames left. Returns whether it
/// has saved thread-local references for its remaining destructors.
#[cold]
pub(super) fn detach(thread: &Thread) -> bool {
    thread.in_runtime(|| {
        let _held = signals::hold();
        let has_saved = {
            let heap = &mut *heap();
            timeline::note_stop();
            heap.detach(thread);
            thread.is_exiting.load(Relaxed) && heap.roots.exited.save(&heap.roots.registry)
        };
        HANDSHAKE.wake_collector();
        has_saved
    })
}

extern "C" fn thread_exits(call: usize) {
    let thread = Thread::current();
    // `pthread_exit` also leaves the frames of `nounwind` functions, which do not unlink themselves.
    thread.frames.set(0);
    if heap().is_single_threaded() {
        // Such code does not announce its entries, so the thread stays for the first round of destructors.
        if call == FIRST_CALL {
            return arm(LATER_CALL);
        }
        world::collect(running(), Cause::LastThreadEnds);
    } else {
        thread.is_exiting.store(true, Relaxed);
    }
    if thread.state.is(Status::Detached) || detach(running()) {
        if EXIT_HOOK.others_may_follow() { arm(LATER_CALL) } else { heap().roots.exited.forget() }
    }
}
