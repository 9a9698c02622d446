//! Whether the cards tell of every store, in a heap where nothing moves.
//!
//! Native code marks none. The system's libraries write only the objects that they are given, and those are
//! exposed. Of other native code nothing is known, unless the program vouches for it. So once such code could reach
//! the heap, each collection is of the whole heap and in one pause, which needs no barrier.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rootward_platform::os::{images, loader};

use crate::settings::settings;

static IS_DISTRUSTED: AtomicBool = AtomicBool::new(false);
/// The program calls `GC_end_stubborn_change` where native code writes an object that it was not given.
pub static IS_VOUCHED_FOR: AtomicBool = AtomicBool::new(false);
static SYSTEM_CODE: OnceLock<Vec<Range<usize>>> = OnceLock::new();

/// Comes before the first call of native code, which may be in a signal handler.
pub fn find_system_code() {
    SYSTEM_CODE.get_or_init(loader::system_code);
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

#[inline]
pub fn note_native_call(function: usize) {
    let is_system = || SYSTEM_CODE.get().into_iter().flatten().any(|code| code.contains(&function));
    if function != 0 && !IS_VOUCHED_FOR.load(Relaxed) && has_cards() && !is_system() {
        distrust(|| format!("native code at {} may write to the heap", images::describe(function + 1)));
    }
}
