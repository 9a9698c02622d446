//! The program does not see the calls that the compiler adds, so those leave its `errno` alone.

/// Runs `work`, which may wait or ask the system for memory.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this is the calling thread's own variable.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = saved };
    result
}
