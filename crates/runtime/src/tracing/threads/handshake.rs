//! The handshake that stops the world. `tests/handshake.rs` explores its interleavings with `loom`.
//!
//! A collector sets `stopping`, clears every thread's `may_run` and waits until no thread is running. A
//! thread that resumes sets its status first and reads `stopping` afterwards, so one of the two always sees
//! the other. The gate is locked before the heap, never after it.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::sync::{AtomicBool, AtomicU8, AtomicUsize, Condvar, Mutex, MutexGuard, wait_briefly};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    /// The runtime has not met the thread, or it has ended.
    Detached,
    /// It may touch references, and collections wait for it.
    Running,
    /// It touches none, and the frames from its anchor outwards stay as they are.
    Suspended,
}

/// One thread's side of the handshake. All zeros is a detached thread.
#[derive(Default)]
#[repr(C)]
pub struct State {
    /// Compiled code polls this, and calls the runtime if it is zero.
    pub may_run: AtomicUsize,
    status: AtomicU8,
}

impl State {
    #[inline(always)]
    pub fn is(&self, status: Status) -> bool {
        self.status.load(SeqCst) == status as u8
    }

    pub fn attach(&self) {
        self.status.store(Status::Suspended as u8, Release);
    }

    pub fn detach(&self) {
        self.may_run.store(0, Relaxed);
        self.status.store(Status::Detached as u8, Release);
    }

    /// Asks the thread to stop at its next poll, and returns whether it is no longer running.
    pub fn request_stop(&self) -> bool {
        self.may_run.store(0, SeqCst);
        !self.is(Status::Running)
    }
}

/// The number of threads that wait for a collection to end.
pub type Gate<'a> = MutexGuard<'a, usize>;

pub struct Handshake {
    /// Changed only with the gate locked.
    pub(super) stopping: AtomicBool,
    pub(super) gate: Mutex<usize>,
    /// Signalled when a thread stops, and when the last one has left the gate.
    pub(super) progress: Condvar,
    pub(super) restarted: Condvar,
}

impl Handshake {
    pub fn gate(&self) -> Gate<'_> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a running thread a suspended one. Returns whether it should call [`Self::wake_collector`].
    ///
    /// This runs before every foreign call, so it has no fence, and may miss a collector that has just
    /// begun to wait. That collector looks again after a short time.
    #[inline(always)]
    #[must_use]
    pub fn suspend(&self, thread: &State) -> bool {
        thread.may_run.store(0, Relaxed);
        thread.status.store(Status::Suspended as u8, Release);
        self.stopping.load(Relaxed)
    }

    pub fn wake_collector(&self) {
        drop(self.gate());
        self.progress.notify_all();
    }

    /// Makes a suspended thread a running one. Returns whether it must call [`Self::wait_for_restart`]
    /// before it touches a reference.
    #[inline(always)]
    #[must_use]
    pub fn resume(&self, thread: &State) -> bool {
        thread.may_run.store(1, Relaxed);
        thread.status.store(Status::Running as u8, SeqCst);
        self.stopping.load(SeqCst)
    }

    /// Suspends a running thread for as long as the world is stopped.
    pub fn wait_for_restart(&self, thread: &State) {
        let mut waiting = self.gate();
        thread.status.store(Status::Suspended as u8, Release);
        *waiting += 1;
        self.progress.notify_all();
        while self.stopping.load(Relaxed) {
            waiting = self.restarted.wait(waiting).unwrap_or_else(PoisonError::into_inner);
        }
        thread.may_run.store(1, Relaxed);
        thread.status.store(Status::Running as u8, Relaxed);
        *waiting -= 1;
        if *waiting == 0 {
            self.progress.notify_all();
        }
    }

    /// Stops the world, unless another thread is doing so. `all_stopped` calls [`State::request_stop`] for
    /// every other thread, and gives a result once none is running.
    pub fn stop<T>(&self, mut all_stopped: impl FnMut() -> Option<T>) -> Option<T> {
        let mut waiting = self.gate();
        // Threads that waited for the last collection get to run before the next, so that none starves.
        while *waiting > 0 && !self.stopping.load(Relaxed) {
            waiting = self.progress.wait(waiting).unwrap_or_else(PoisonError::into_inner);
        }
        if self.stopping.swap(true, SeqCst) {
            return None;
        }
        loop {
            match all_stopped() {
                None => waiting = wait_briefly(&self.progress, &self.gate, waiting),
                stopped => return stopped,
            }
        }
    }

    pub fn restart(&self, waiting: Gate) {
        self.stopping.store(false, SeqCst);
        if *waiting > 0 {
            drop(waiting);
            self.restarted.notify_all();
        }
    }
}
