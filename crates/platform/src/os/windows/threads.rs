//! The ends of threads.

pub use crate::os::destructors::*;

unsafe extern "system" {
    safe fn GetCurrentThreadId() -> u32;
    safe fn OpenThread(access: u32, is_inherited: i32, id: u32) -> usize;
    fn WaitForSingleObject(handle: usize, milliseconds: u32) -> u32;
    fn CloseHandle(handle: usize) -> i32;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(u32);

impl ThreadId {
    pub fn current() -> Self {
        Self(GetCurrentThreadId())
    }

    pub fn number(self) -> u64 {
        self.0.into()
    }

    pub fn has_ended(self) -> bool {
        const SYNCHRONIZE: u32 = 0x0010_0000;
        let handle = OpenThread(SYNCHRONIZE, 0, self.0);
        // SAFETY: the handle is ours.
        handle == 0 || unsafe { (WaitForSingleObject(handle, 0), CloseHandle(handle)).0 == 0 }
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
