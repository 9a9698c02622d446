//! Stopping the threads for a collection, and their comings and goings.
//!
//! A collector sets `STOPPING`, clears every thread's `may_run` and waits until none is running.
//! A thread that resumes announces itself first and reads `STOPPING` afterwards, so one of the two
//! always sees the other. The gate is locked before the heap, never after it.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rootward_roots::Anchor;

use super::collect::Cause;
use super::errno::keeping_errno;
use super::heap::{LockedHeap, heap};
use super::signals;
use super::thread::{Status, Thread};

/// A thread that suspends itself spares the fence that would make its signal certain.
const RECHECK_INTERVAL: Duration = Duration::from_micros(500);

/// The program's own destructors may use its thread-local roots, so a thread stays for a second round.
/// A JIT frees those variables in the first.
const EXIT_ROUNDS: usize = if cfg!(feature = "export-tracing") { 2 } else { 1 };

/// Changed only with the gate locked.
static STOPPING: AtomicBool = AtomicBool::new(false);
/// The number of threads that wait for a collection to end.
static GATE: Mutex<usize> = Mutex::new(0);
/// A thread stopped, or the last one left the gate.
static PROGRESS: Condvar = Condvar::new();
static RESTARTED: Condvar = Condvar::new();
/// How many modules have been loaded.
pub static MODULES_LOADED: AtomicUsize = AtomicUsize::new(0);

fn gate() -> MutexGuard<'static, usize> {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records what the collector needs of the calling thread, which is running.
#[inline]
fn publish(thread: &Thread, anchor: Anchor) {
    // SAFETY: the thread is the caller, and running.
    let private = unsafe { thread.private() };
    private.stack.anchor = anchor;
    let loaded = MODULES_LOADED.load(Acquire);
    if private.modules_seen != loaded {
        private.modules_seen = loaded;
        keeping_errno(|| private.thread_locals.update(&heap().roots.registry));
    }
}

/// Lets others collect. They walk the calling thread's stack from `anchor`.
#[inline]
pub fn suspend(thread: &Thread, anchor: Anchor) {
    publish(thread, anchor);
    thread.may_run.store(0, Relaxed);
    thread.set_status(Status::Suspended, Release);
    if STOPPING.load(Relaxed) {
        keeping_errno(|| drop(gate()));
        PROGRESS.notify_all();
    }
}

/// Makes the calling thread, which is not running, a running one.
#[inline(never)]
pub fn resume(thread: &'static Thread) {
    if thread.is(Status::Detached) {
        keeping_errno(|| attach(thread));
    }
    thread.may_run.store(1, Relaxed);
    thread.set_status(Status::Running, SeqCst);
    if STOPPING.load(SeqCst) {
        keeping_errno(|| wait_for_restart(thread));
    }
}

/// Makes the calling thread a running one, and waits out any collection.
#[inline(never)]
pub fn poll(thread: &'static Thread) {
    if !thread.is(Status::Running) {
        return resume(thread);
    }
    publish(thread, Anchor::here());
    keeping_errno(|| wait_for_restart(thread));
    // The anchor's frame must outlast the wait, so that cannot be a tail call.
    std::hint::black_box(());
}

#[cold]
fn wait_for_restart(thread: &Thread) {
    let _held = signals::hold();
    let mut waiting = gate();
    thread.set_status(Status::Suspended, Release);
    *waiting += 1;
    PROGRESS.notify_all();
    waiting =
        RESTARTED.wait_while(waiting, |_| STOPPING.load(Relaxed)).unwrap_or_else(PoisonError::into_inner);
    thread.may_run.store(1, Relaxed);
    thread.set_status(Status::Running, Relaxed);
    *waiting -= 1;
    if *waiting == 0 {
        PROGRESS.notify_all();
    }
}

/// Like [`poll`]. Returns the anchor to [`suspend`] at afterwards, if the thread was not running.
pub fn enter(thread: &'static Thread) -> Option<Anchor> {
    let was_running = thread.is(Status::Running);
    if !was_running || thread.may_run.load(Relaxed) == 0 {
        poll(thread);
    }
    // SAFETY: the thread is the caller, and now running.
    (!was_running).then(|| unsafe { thread.private() }.stack.anchor)
}

/// Runs `work` as a running thread, and leaves the thread as it was.
pub fn while_running<T>(work: impl FnOnce(&'static Thread) -> T) -> T {
    let outer = enter(Thread::current());
    let result = work(Thread::current());
    outer.inspect(|&anchor| suspend(Thread::running(), anchor));
    result
}

/// Stops every other thread. Fails, after waiting, if another thread was first.
fn stop(thread: &'static Thread) -> Option<LockedHeap> {
    // Those who waited for the last collection get to run before the next, so none starves.
    let busy = |waiting: &mut usize| *waiting > 0 && !STOPPING.load(Relaxed);
    let mut waiting = PROGRESS.wait_while(gate(), busy).unwrap_or_else(PoisonError::into_inner);
    if STOPPING.swap(true, SeqCst) {
        drop(waiting);
        poll(thread);
        return None;
    }
    loop {
        let heap = heap();
        let others = || heap.roots.threads.iter().filter(|&&other| !std::ptr::eq(other, thread));
        others().for_each(|other| other.may_run.store(0, SeqCst));
        if !others().any(|other| other.is(Status::Running)) {
            return Some(heap);
        }
        drop(heap);
        waiting = PROGRESS.wait_timeout(waiting, RECHECK_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
    }
}

fn restart(waiting: MutexGuard<usize>) {
    STOPPING.store(false, SeqCst);
    if *waiting > 0 {
        drop(waiting);
        RESTARTED.notify_all();
    }
}

/// Collects, or returns false after waiting for another thread's collection. The caller is running.
#[inline(never)]
pub fn try_collect(thread: &'static Thread, cause: Cause) -> bool {
    let _held = signals::hold();
    publish(thread, Anchor::default());
    let Some(mut heap) = stop(thread) else { return false };
    // SAFETY: the world is stopped.
    unsafe { thread.private() }.stack.anchor = Anchor::here();
    heap.collect(cause);
    drop(heap);
    restart(gate());
    true
}

pub fn collect(thread: &'static Thread, cause: Cause) {
    while !try_collect(thread, cause) {}
}

pub static EXIT_KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the callbacks are ours, and may run on any thread.
    let failed = unsafe {
        libc::pthread_key_create(&mut key, Some(thread_ends)) != 0
            || libc::pthread_atfork(Some(before_fork), Some(after_fork::<false>), Some(after_fork::<true>))
                != 0
    };
    if failed {
        give_up!("cannot watch for threads that end: the process has too many thread-specific keys");
    }
    key
});

#[cold]
fn attach(thread: &'static Thread) {
    // `dlclose` leaves a library loaded while a thread has a destructor in it. Those of keys do not count.
    thread_local!(static KEEP_LOADED: Vec<u8> = const { Vec::new() });
    _ = KEEP_LOADED.try_with(|_| ());
    end_after(EXIT_ROUNDS);
    let mut heap = heap();
    if !heap.roots.threads.is_empty() && heap.is_single_threaded() {
        give_up!(
            "a second thread uses the heap of a program that was built for one; build it with --threads"
        );
    }
    thread.attach(heap.spaces.nursery.young);
    heap.roots.threads.push(thread);
}

/// Has the calling thread dismissed in the last of so many rounds of its keys' destructors.
fn end_after(rounds: usize) {
    // SAFETY: the key is valid, and any value but null has its destructor called.
    unsafe { libc::pthread_setspecific(*EXIT_KEY, rounds as *const c_void) };
}

unsafe extern "C" fn thread_ends(rounds: *mut c_void) {
    let thread = Thread::running();
    if rounds as usize > 1 {
        end_after(rounds as usize - 1);
        return suspend(thread, Anchor::default());
    }
    if heap().is_single_threaded() {
        collect(thread, Cause::LastThreadEnds);
    }
    let _held = signals::hold();
    heap().dismiss(thread);
    PROGRESS.notify_all();
}

/// What the forking thread holds across the fork: the anchor to return to, and the locks.
type Fork = (Option<Anchor>, MutexGuard<'static, usize>, LockedHeap);

thread_local! {
    static FORK: std::cell::Cell<*mut Fork> = const { std::cell::Cell::new(std::ptr::null_mut()) };
}

/// The child must not inherit a half-made object or a store without its barrier.
extern "C" fn before_fork() {
    let thread = Thread::current();
    if heap().is_single_threaded() {
        return;
    }
    let outer = enter(thread);
    while stop(thread).is_none() {}
    FORK.set(Box::into_raw(Box::new((outer, gate(), heap()))));
}

extern "C" fn after_fork<const CHILD: bool>() {
    let (thread, fork) = (Thread::current(), FORK.replace(std::ptr::null_mut()));
    if fork.is_null() {
        return;
    }
    // SAFETY: `before_fork` made the box on this thread.
    let (outer, mut waiting, mut heap) = *unsafe { Box::from_raw(fork) };
    if CHILD {
        *waiting = 0;
        for other in heap.roots.threads.clone().into_iter().filter(|&other| !std::ptr::eq(other, thread)) {
            heap.dismiss(other);
        }
    }
    drop(heap);
    restart(waiting);
    outer.inspect(|&anchor| suspend(thread, anchor));
}
