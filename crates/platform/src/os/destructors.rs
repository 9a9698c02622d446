//! The part of `threads` for a system that frees a thread's variables before it calls the destructors of keys. It
//! uses Rust's own threads and destructors.

#![allow(missing_docs, reason = "each item is described in `linux`")]

use std::cell::Cell;
use std::thread::{Builder, JoinHandle};

/// As with pthread keys, a hook that arms itself again is called up to so many times.
const ROUNDS: usize = 4;

thread_local! {
    static ARMED: Cell<Option<(extern "C" fn(usize), usize)>> = const { Cell::new(None) };
    static END: End = const { End };
}

#[cfg(windows)]
#[link(name = "ntdll")]
unsafe extern "system" {
    #[link_name = "RtlDllShutdownInProgress"]
    safe fn ends_with_process() -> bool;
}

#[cfg(target_os = "macos")]
fn ends_with_process() -> bool {
    // SAFETY: this has no preconditions.
    unsafe { libc::pthread_main_np() != 0 }
}

struct End;

impl Drop for End {
    fn drop(&mut self) {
        // The main thread ends with the process, when the others may have been stopped anywhere.
        if !ends_with_process() {
            std::iter::from_fn(|| ARMED.take()).take(ROUNDS).for_each(|(hook, argument)| hook(argument));
        }
    }
}

/// A process has one heap, and so one hook.
pub struct ExitHook(extern "C" fn(usize));

impl ExitHook {
    pub fn new(hook: extern "C" fn(usize)) -> Option<Self> {
        Some(Self(hook))
    }

    #[must_use]
    pub fn arm(&self, argument: usize) -> bool {
        ARMED.set((argument != 0).then_some((self.0, argument)));
        // This fails only while the hook itself is running.
        _ = END.try_with(|_| ());
        true
    }

    pub fn delete(&self) {}

    /// The system does not say.
    pub fn others_may_follow(&self) -> bool {
        true
    }
}

pub fn may_have_destructors() -> bool {
    true
}

pub fn stay_loaded() {}

pub fn may_outlast_code() -> bool {
    false
}

pub struct Worker(JoinHandle<()>);

impl Worker {
    pub fn start(work: fn()) -> Option<Self> {
        Builder::new().spawn(work).ok().map(Self)
    }

    pub fn join(self) {
        _ = self.0.join();
    }
}
