//! The process as a whole: its `errno`, its standard error and its end.

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

/// Runs `work`, and leaves `errno` as it was. A program does not see the calls that the compiler adds,
/// and may be between a failed call and its test of `errno`.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this is the calling thread's own variable.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = saved };
    result
}

/// Writes to standard error and takes no lock, so a forked child and a stopped world can use it.
pub fn write_error(text: &str) {
    // SAFETY: the file is never closed. If it cannot be written, there is nowhere to report that.
    _ = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) }).write_all(text.as_bytes());
}

/// Has `handler` called at exit, on any thread. Returns whether there was room to register it.
#[must_use]
pub fn at_exit(handler: extern "C" fn()) -> bool {
    // SAFETY: the C library also calls the handler before it unloads the handler's code.
    unsafe { libc::atexit(handler) == 0 }
}

/// Flushes C's streams and exits, without running exit handlers.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: null stands for every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
