//! Writing snapshots and the profile, each after a full collection.
//!
//! The world stays stopped while a file is written. So a thread that runs out of memory meanwhile, and would end
//! the process, waits until the file is whole.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rootward_roots::Anchor;

use super::{running, suspend, while_running, world};
use crate::observe::symbols::Symbols;
use crate::observe::{profile, snapshot, timeline};
use crate::tracing::collector::{BEFORE_EXIT, Cause, Heap, heap};
use crate::tracing::threads::handshake::Status;
use crate::tracing::threads::{Suspension, Thread};

/// Starts the timeline, and has the profile written at exit. A portable target calls this only as it allocates, since
/// there the linker drops the collector from a program that never does.
pub fn start() {
    BEFORE_EXIT.get_or_init(|| before_exit);
    timeline::start();
}

/// Lets others collect meanwhile, since one of them may hold the loader's lock. The thread is running.
#[inline(never)]
fn list_symbols(thread: &Thread) -> Symbols {
    suspend(thread, Suspension { anchor: thread.anchor(), spare_words: 0 });
    let symbols = thread.in_runtime(Symbols::new);
    running();
    symbols
}

fn after_collection(
    thread: &'static Thread,
    name: &'static str,
    write: &mut dyn FnMut(&mut Heap, &mut Symbols),
) {
    let mut symbols = list_symbols(thread);
    while !world::try_stopped(thread, &mut |heap| {
        heap.collect(Cause::Inspection);
        let _phase = timeline::phase(name);
        heap.on_own_stack(&mut |heap| write(heap, &mut symbols));
    }) {}
    thread.in_runtime(|| drop(symbols));
}

/// Returns whether it has been written. The thread is running.
pub fn write_snapshot(thread: &'static Thread, path: &Path) -> bool {
    let mut is_written = false;
    after_collection(thread, "snapshot", &mut |heap, symbols| {
        is_written = heap.write_snapshot(path, symbols)
    });
    is_written
}

fn write_profile(thread: &'static Thread) {
    after_collection(thread, "profile", &mut |heap, symbols| heap.samples.write_profile(symbols));
}

/// Memory has run out, and the program will end with no exit handlers. The thread is running.
#[cold]
pub fn before_giving_up(thread: &'static Thread) {
    if profile::is_due() {
        write_profile(thread);
    }
    snapshot::at_out_of_memory().inspect(|path| _ = write_snapshot(thread, path));
    timeline::finish();
}

/// Writes the profile. If the exiting thread cannot collect, objects count as alive until they have been freed.
fn before_exit() {
    if !profile::is_due() {
        return;
    }
    if Thread::current().has_heap.load(Relaxed) {
        say!("there is no profile, since the program exits while the runtime is at work");
    } else if can_collect() {
        while_running(write_profile);
    } else {
        let mut symbols = Thread::current().in_runtime(Symbols::new);
        heap().on_own_stack(&mut |heap| heap.samples.write_profile(&mut symbols));
    }
}

/// Not while another thread has a single-threaded heap, in a signal handler, or in a library that is being unloaded.
fn can_collect() -> bool {
    let heap = &mut *heap();
    let is_stranger = Thread::current().state.is(Status::Detached) && !heap.roots.threads.is_empty();
    // SAFETY: the anchor's frame is this one.
    !(is_stranger && heap.is_single_threaded())
        && (cfg!(portable) || unsafe { heap.roots.stacks.walker.frames(Anchor::here(), |_| true) }.is_ok())
}
