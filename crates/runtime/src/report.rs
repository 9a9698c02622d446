//! The runtime's messages. Each is one line on standard error, written at once and with no lock,
//! so that threads do not interleave and a forked child can still speak.

use std::fmt::Arguments;

use rootward_platform::os::process;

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
    process::write_error(&format!("rootward: {text}\n"));
}

#[cold]
pub fn fatal(text: Arguments) -> ! {
    say(text);
    std::process::abort()
}

#[cold]
pub fn give_up(text: Arguments) -> ! {
    say(text);
    // Exit handlers are skipped, since they may use the heap.
    process::exit_at_once(1)
}
