//! The process as a whole: its error codes, its standard error and its end.

use std::ffi::c_int;

unsafe extern "C" {
    safe fn _errno() -> *mut c_int;
}

unsafe extern "system" {
    safe fn GetLastError() -> u32;
    safe fn SetLastError(code: u32);
}

/// Keeps the result of `GetLastError` too.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this is the calling thread's own variable.
    let (last_error, saved) = (GetLastError(), unsafe { *_errno() });
    let result = work();
    // SAFETY: as above.
    unsafe { *_errno() = saved };
    SetLastError(last_error);
    result
}

pub fn write_error(text: &str) {
    // SAFETY: these bytes can be read. If they cannot be written, there is nowhere to report that.
    unsafe { libc::write(2, text.as_ptr().cast(), text.len() as u32) };
}

#[must_use]
pub fn at_exit(handler: extern "C" fn()) -> bool {
    // SAFETY: the handler's code lasts.
    unsafe { libc::atexit(handler) == 0 }
}

pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: null stands for every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
