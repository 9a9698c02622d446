//! The process as a whole: its `errno`, its standard error and its end.

#[cfg(target_os = "linux")]
use libc::__errno_location as errno;
#[cfg(target_os = "macos")]
use libc::__error as errno;

#[cfg(target_os = "wasi")]
use super::wasi::__errno_location as errno;
#[cfg(windows)]
use super::windows::{_errno as errno, GetLastError, SetLastError};

/// Runs `work`, and leaves `errno` as it was. A program does not see the calls that the compiler adds,
/// and may be between a failed call and its test of `errno`.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(windows)]
    let last_error = GetLastError();
    // SAFETY: this is the calling thread's own variable.
    let saved = unsafe { *errno() };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno() = saved };
    #[cfg(windows)]
    SetLastError(last_error);
    result
}

/// Writes to standard error and takes no lock, so a forked child and a stopped world can use it.
pub fn write_error(text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        // SAFETY: these bytes can be read, and `errno` is the calling thread's own.
        match usize::try_from(unsafe { libc::write(2, rest.as_ptr().cast(), rest.len() as _) }) {
            Ok(written @ 1..) => rest = &rest[written..],
            // SAFETY: as above.
            Err(_) if unsafe { *errno() } == libc::EINTR => {}
            // There is nowhere to report that.
            _ => break,
        }
    }
}

/// Whether the program has rights that the user who started it lacks, as a set-user-ID one does.
pub fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: `getauxval` takes any number.
    return unsafe { libc::getauxval(libc::AT_SECURE) != 0 };
    #[cfg(target_os = "macos")]
    // SAFETY: this has no preconditions.
    return unsafe { libc::issetugid() != 0 };
    #[cfg(not(unix))]
    false
}

/// How many threads of the process can run at once.
pub fn cores() -> usize {
    #[cfg(target_os = "linux")]
    return super::limits::cores();
    #[cfg(not(target_os = "linux"))]
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The number of the process, which is never zero. WASI has none.
pub fn id() -> u32 {
    if cfg!(target_os = "wasi") { 1 } else { std::process::id() }
}

/// Has `handler` called at exit, on any thread. Returns whether there was room to register it.
#[must_use]
pub fn at_exit(handler: extern "C" fn()) -> bool {
    // SAFETY: the C library also calls the handler before it unloads the handler's code.
    unsafe { libc::atexit(handler) == 0 }
}

/// Whether the module at an address must stay registered, since it is never unloaded but unregisters itself
/// before the runtime's own exit handler has run.
#[inline]
pub fn outlives_its_destructor(_module: usize) -> bool {
    #[cfg(windows)]
    return super::windows::is_in_executable(_module);
    #[cfg(not(windows))]
    cfg!(target_os = "macos")
}

/// Flushes C's streams and exits, without running exit handlers.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: null stands for every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
