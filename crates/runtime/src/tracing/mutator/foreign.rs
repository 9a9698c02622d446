//! The transitions between compiled and foreign code, and a `longjmp` that skips them.
//!
//! ```text
//! compiled   main          running
//!            thunk         call_out    spare words
//! foreign    pcall         suspended   setjmp
//! compiled   thunk         call_in     Entry
//!            body          running     longjmp
//! ```
//!
//! A jump from `body` to `pcall` must leave the thread suspended at the outer thunk, and a jump to `main`
//! must leave it running. The runtime cannot see a jump's target, but the C library tells it of each
//! [`Cleanup`] that the jump skips. The one in the `Entry` suspends the thread, and lists a second one in
//! the outer thunk's spare words, which resumes the thread if the jump goes that far too.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::symbol::{ENTRY_WORDS, SUSPEND_WORDS};
use rootward_platform::os::longjmp::Cleanup;
use rootward_roots::Anchor;

use super::{enter, leave, running, suspend};
use crate::tracing::object::WORD;
use crate::tracing::threads::{Suspension, Thread};

/// Set in `Suspension::spare_words` while those words are a listed [`Cleanup`].
const LISTED: usize = 1;

/// Whether a module of ABI 1 has been loaded. Its thunks have no spare words, and pass garbage for them.
pub static LACKS_SPARE_WORDS: AtomicBool = AtomicBool::new(false);

/// How the thread was suspended when foreign code called compiled code. `cleanup.data` has the spare words.
#[repr(C)]
pub struct Entry {
    cleanup: Cleanup,
    anchor: Anchor,
}

const _: () = assert!(size_of::<Entry>() <= ENTRY_WORDS as usize * WORD);
const _: () = assert!(size_of::<Cleanup>() <= SUSPEND_WORDS as usize * WORD);

/// Precedes a call of foreign code from the frame at `anchor`.
#[inline]
pub fn call_out(anchor: Anchor, spare_words: usize) {
    if !Thread::current().is_in_runtime.load(Relaxed) {
        suspend(running(), Suspension { anchor, spare_words: spare_words & !LISTED });
    }
}

/// Follows that call, and each return of `setjmp`.
#[inline]
pub fn return_in() {
    let thread = Thread::current();
    if !thread.is_in_runtime.load(Relaxed)
        && let Some(Suspension { spare_words, .. }) = enter(thread)
        && spare_words & LISTED != 0
    {
        // SAFETY: `entry_skipped` listed them, in the frame of our caller.
        unsafe { Cleanup::pop((spare_words - LISTED) as *mut Cleanup) };
    }
}

/// Starts a function that foreign code may have called. Returns whether the thread was not running.
///
/// # Safety
/// `entry` lies in the caller's frame, which ends with [`return_out`] or by a `longjmp`.
#[inline]
pub unsafe fn call_in(entry: *mut Entry) -> bool {
    let thread = Thread::current();
    if thread.is_in_runtime.load(Relaxed) {
        // The function reads this flag again, and would come back here without end.
        thread.state.may_run.store(1, Relaxed);
        return true;
    }
    let outer = enter(thread);
    // SAFETY: the caller's obligation.
    unsafe {
        (*entry).cleanup = Cleanup::UNUSED;
        if let Some(Suspension { anchor, spare_words }) = outer {
            ((*entry).anchor, (*entry).cleanup.data) = (anchor, spare_words);
            Cleanup::push(entry.cast(), entry_skipped);
        }
    }
    outer.is_some()
}

/// # Safety
/// [`call_in`] was given this entry.
#[inline]
pub unsafe fn return_out(entry: *mut Entry) {
    let thread = Thread::current();
    if thread.is_in_runtime.load(Relaxed) {
        return thread.state.may_run.store(0, Relaxed);
    }
    // SAFETY: the caller's obligation.
    unsafe {
        if (*entry).cleanup.is_used() {
            Cleanup::pop(entry.cast());
            leave(Suspension { anchor: (*entry).anchor, spare_words: (*entry).cleanup.data });
        }
    }
}

unsafe extern "C" fn entry_skipped(cleanup: *mut Cleanup) {
    // SAFETY: `call_in` listed an `Entry`. The outer thunk's frame lasts at least until the jump skips it.
    unsafe {
        let (anchor, spare_words) = ((*cleanup.cast::<Entry>()).anchor, (*cleanup).data);
        Thread::current().frames.set(anchor.list().unwrap_or(0));
        if anchor.pc != 0 && spare_words & LISTED == 0 {
            if spare_words == 0 || LACKS_SPARE_WORDS.load(Relaxed) {
                // The anchor may not survive the jump. A running thread only makes collections wait.
                running();
                return;
            }
            Cleanup::insert_outside(cleanup, spare_words as *mut Cleanup, call_skipped);
            (*cleanup).data |= LISTED;
        }
        leave(Suspension { anchor, spare_words: (*cleanup).data });
    }
}

extern "C" fn call_skipped(_: *mut Cleanup) {
    enter(Thread::current());
}
