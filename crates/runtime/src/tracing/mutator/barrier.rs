//! The slow paths of the write barrier. They may run in a signal handler, so they never wait for a lock.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::EXPOSED;

use super::resume;
use crate::tracing::collector::try_heap;
use crate::tracing::decoder::tagging;
use crate::tracing::object::{Slot, WORD};
use crate::tracing::spaces::directory::Area;
use crate::tracing::threads::Thread;
use crate::tracing::threads::handshake::Status;

/// Whether a plain module has been loaded, so that every object lies in an [`Area`].
pub static HAS_PLAIN_MODULES: AtomicBool = AtomicBool::new(false);

/// Logs a slot that was given a reference, or an object that is exposed.
#[inline]
pub extern "C" fn remember(word: usize) {
    let thread = Thread::current();
    if !thread.log.push(word) {
        thread.in_runtime(|| flush_and_log(thread, word));
    }
}

#[cold]
fn flush_and_log(thread: &'static Thread, word: usize) {
    if thread.state.is(Status::Detached) {
        // Plain code exposes whatever it hands to native code, also on a thread that never uses the heap.
        let probe = (word & !EXPOSED as usize).wrapping_sub(1);
        if HAS_PLAIN_MODULES.load(Relaxed) && Area::of(probe).is_none() {
            return;
        }
        resume(thread);
    }
    if !thread.log.is_busy()
        && let Some(mut heap) = try_heap()
    {
        heap.flush_log(thread);
        heap.after_flush(thread);
    }
    if !thread.log.push(word) {
        thread.log.push_overflow(word);
    }
}

/// Logs the references among bytes that a copy has overwritten.
///
/// # Safety
/// The bytes can be read.
#[inline]
pub unsafe fn remember_range(bytes: Range<usize>) {
    let thread = Thread::current();
    let tags = tagging();
    let words = bytes.start.next_multiple_of(WORD)..bytes.end / WORD * WORD;
    // SAFETY: the caller's obligation.
    let is_logged = |&slot: &usize| thread.logs(slot, tags.word_address(unsafe { Slot::at(slot) }.get()));
    if !thread.young().contains(bytes.start)
        && let Some(first) = words.clone().step_by(WORD).find(is_logged)
    {
        thread.in_runtime(|| remember_now_or_later(thread, first..words.end));
    }
}

fn remember_now_or_later(thread: &Thread, words: Range<usize>) {
    let Some(mut heap) = try_heap() else { return thread.log.push_range(words) };
    heap.accept_range(words);
    if !thread.log.is_busy() {
        thread.log.drain_ranges(|range| heap.accept_range(range));
    }
    heap.after_flush(thread);
}
