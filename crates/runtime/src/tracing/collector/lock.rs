//! The one heap of the process, behind one lock. Running threads hold the lock only briefly, and never
//! across a safepoint.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use rootward_platform::os::process;

use super::Heap;
use crate::Stat;
use crate::observe::{snapshot, timeline};
use crate::settings::settings;
use crate::tracing::threads::Thread;
use crate::tracing::tracer::marker;

static EXITING: AtomicBool = AtomicBool::new(false);
/// What the layers above have to do as the process exits.
pub static BEFORE_EXIT: OnceLock<fn()> = OnceLock::new();

/// In a box, it takes no room in the executable, and its words are not among the variables that are roots.
static HEAP: LazyLock<Box<Mutex<Heap>>> = LazyLock::new(|| {
    extern "C" fn at_exit() {
        EXITING.store(true, Relaxed);
        // The helpers' code may be about to be unloaded.
        marker::stop_helpers();
        if settings().stats {
            Stat::print_all(|stat| heap().stat(stat));
        }
        BEFORE_EXIT.get().into_iter().for_each(|work| work());
        timeline::finish();
    }
    if !process::at_exit(at_exit) {
        give_up!("out of memory: cannot register an exit handler");
    }
    Box::new(Mutex::new(Heap::new()))
});

pub fn is_process_exiting() -> bool {
    EXITING.load(Relaxed)
}

/// The heap, while the calling thread has its lock.
pub struct LockedHeap {
    guard: MutexGuard<'static, Heap>,
    /// Dropped after the guard.
    _claim: Claim,
}

/// Notes in the thread that it has the lock, or is using its allocator or its marker. Its signal handlers then
/// keep away from those.
pub struct Claim {
    thread: &'static Thread,
    was_in_runtime: bool,
}

impl Claim {
    /// Stops the program if the caller is a handler that has interrupted a claim.
    #[inline(always)]
    pub fn take() -> Self {
        Self::new().unwrap_or_else(|| {
            if snapshot::is_naming() {
                fatal!("the function given to rootward_set_type_namer allocates or calls the runtime; it may only read");
            }
            fatal!(
                "a signal handler allocates or calls the runtime, and has interrupted the runtime; \
                 set a flag in the handler and do the work outside it"
            )
        })
    }

    #[inline(always)]
    fn new() -> Option<Self> {
        let thread = Thread::current();
        if thread.has_heap.load(Relaxed) {
            return None;
        }
        let was_in_runtime = thread.is_in_runtime.load(Relaxed);
        thread.has_heap.store(true, Relaxed);
        thread.is_in_runtime.store(true, Relaxed);
        compiler_fence(SeqCst);
        Some(Self { thread, was_in_runtime })
    }
}

impl Drop for Claim {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.thread.is_in_runtime.store(self.was_in_runtime, Relaxed);
        self.thread.has_heap.store(false, Relaxed);
    }
}

impl Deref for LockedHeap {
    type Target = Heap;

    fn deref(&self) -> &Heap {
        &self.guard
    }
}

impl DerefMut for LockedHeap {
    fn deref_mut(&mut self) -> &mut Heap {
        &mut self.guard
    }
}

/// Locks the heap, making it first if need be.
pub fn heap() -> LockedHeap {
    let _claim = Claim::take();
    LockedHeap { guard: HEAP.lock().unwrap_or_else(PoisonError::into_inner), _claim }
}

/// Locks the heap for a barrier, which may run in a signal handler, and so never waits.
pub fn try_heap() -> Option<LockedHeap> {
    let _claim = Claim::new()?;
    Some(LockedHeap { guard: HEAP.try_lock().ok()?, _claim })
}
