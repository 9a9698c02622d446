//! Whether the cards tell of every store, in a heap where nothing moves.
//!
//! Native code marks none. The system's libraries write only the objects that they are given, and those are
//! exposed. Of other native code nothing is known, unless the program vouches for it. So once such code could reach
//! the heap, each collection is of the whole heap and in one pause, which needs no barrier.

use std::ffi::CString;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rootward_map::abi::indirect::WRITERS;
use rootward_platform::os::{images, loader};

use crate::settings::settings;

static IS_DISTRUSTED: AtomicBool = AtomicBool::new(false);
/// The program calls `GC_end_stubborn_change` where native code writes an object that it was not given.
pub static IS_VOUCHED_FOR: AtomicBool = AtomicBool::new(false);
static SYSTEM: OnceLock<System> = OnceLock::new();
/// Functions of the system's that have been called lately.
static HARMLESS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

/// The system's C and C++ libraries.
struct System {
    code: Vec<Range<usize>>,
    indirect_writers: Vec<usize>,
}

/// Comes before the first call of native code, which may be in a signal handler.
pub fn find_system_code() {
    SYSTEM.get_or_init(|| {
        let names = WRITERS.iter().flat_map(|row| row.0.split(' ')).chain(["insque", "remque"]);
        let writers = names.flat_map(CString::new).map(|name| loader::optional_definition(&name));
        System { code: loader::system_code(), indirect_writers: writers.collect() }
    });
}

pub fn has_cards() -> bool {
    !IS_DISTRUSTED.load(Relaxed)
}

/// The caller is running, so no pause sees the change halfway.
pub fn distrust(cause: impl FnOnce() -> String) {
    if has_cards() && !IS_DISTRUSTED.swap(true, Relaxed) && settings().log {
        say!("all collections are full ones from now on, since {}", cause());
    }
}

/// The same, unless the program has vouched for its native code.
pub fn suspect(cause: impl FnOnce() -> String) {
    if !IS_VOUCHED_FOR.load(Relaxed) {
        distrust(cause);
    }
}

/// Comes before a call of native code that may reach the heap. It is zero for compiled code.
#[inline]
pub fn note_native_call(function: usize) {
    let recent = &HARMLESS[function / 16 % HARMLESS.len()];
    if function != 0 && recent.load(Relaxed) != function && !IS_VOUCHED_FOR.load(Relaxed) && has_cards() {
        judge(function);
        recent.store(function, Relaxed);
    }
}

#[cold]
fn judge(function: usize) {
    match SYSTEM.get().filter(|system| system.code.iter().any(|code| code.contains(&function))) {
        None => {
            distrust(|| format!("native code at {} may write to the heap", images::describe(function + 1)))
        }
        // Compiled code tells what such a function has written only if it calls it by name.
        Some(system) if system.indirect_writers.contains(&function) => {
            distrust(|| "a function such as readv is called through a pointer".to_owned());
        }
        Some(_) => {}
    }
}
