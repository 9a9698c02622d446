//! The ends of threads.

use std::cell::Cell;
use std::thread::{Builder, JoinHandle};

/// As with pthread keys, a hook that arms itself again is called up to so many times.
const ROUNDS: usize = 4;

thread_local! {
    static ARMED: Cell<Option<(extern "C" fn(usize), usize)>> = const { Cell::new(None) };
    static END: End = const { End };
}

struct End;

impl Drop for End {
    fn drop(&mut self) {
        // The main thread ends with the process, when the others may have been stopped anywhere.
        if !RtlDllShutdownInProgress() {
            std::iter::from_fn(|| ARMED.take()).take(ROUNDS).for_each(|(hook, argument)| hook(argument));
        }
    }
}

#[link(name = "ntdll")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> bool;
}

unsafe extern "system" {
    safe fn GetCurrentThreadId() -> u32;
    safe fn OpenThread(access: u32, is_inherited: i32, id: u32) -> usize;
    fn WaitForSingleObject(handle: usize, milliseconds: u32) -> u32;
    fn CloseHandle(handle: usize) -> i32;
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

    /// Windows does not say.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(u32);

impl ThreadId {
    pub fn current() -> Self {
        Self(GetCurrentThreadId())
    }

    pub fn has_ended(self) -> bool {
        const SYNCHRONIZE: u32 = 0x0010_0000;
        let handle = OpenThread(SYNCHRONIZE, 0, self.0);
        // SAFETY: the handle is ours.
        handle == 0 || unsafe { (WaitForSingleObject(handle, 0), CloseHandle(handle)).0 == 0 }
    }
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

/// Only libraries that share a heap ask.
pub fn is_main_thread() -> bool {
    false
}

#[must_use]
pub fn on_fork(_before: extern "C" fn(), _in_parent: extern "C" fn(), _in_child: extern "C" fn()) -> bool {
    true
}
