//! The runtime's messages. Each is one line on standard error, written at once and with no lock,
//! so that threads do not interleave and a forked child can still speak.

use std::fmt::Arguments;

/// Prints a line.
macro_rules! say {
    ($($text:tt)*) => { $crate::report::say(format_args!($($text)*)) };
}

/// Prints a line and aborts, leaving the stack to a debugger: the program broke a rule.
macro_rules! fatal {
    ($($text:tt)*) => { $crate::report::fatal(format_args!($($text)*)) };
}

/// Prints a line and exits with status 1: the program is sound, but cannot go on.
macro_rules! give_up {
    ($($text:tt)*) => { $crate::report::give_up(format_args!($($text)*)) };
}

#[cold]
pub fn say(text: Arguments) {
    let line = format!("rootward: {text}\n");
    // SAFETY: the pointer and the length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

#[cold]
pub fn fatal(text: Arguments) -> ! {
    say(text);
    std::process::abort()
}

#[cold]
pub fn give_up(text: Arguments) -> ! {
    say(text);
    // SAFETY: null flushes every stream. Exit handlers are skipped, since they may use the heap.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(1)
    }
}
