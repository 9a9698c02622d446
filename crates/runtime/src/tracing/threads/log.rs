//! A thread's sequential store buffer: the slots that its write barrier has recorded.
//!
//! A signal handler may run a barrier between any two instructions of its thread. So whatever changes the
//! buffer sets `is_busy` first, and a barrier that finds it set uses overflow lists, which are signal-safe.
//! Other threads use the log only while the world is stopped.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};

use super::overflow::SignalSafeList;
use crate::tracing::object::WORD;

/// The barrier logs so many slots before it takes the heap's lock.
const SLOTS: usize = 1024;

/// The public fields are for the barrier's assembly, which does what [`Log::push`] does.
#[repr(C)]
pub struct Log {
    /// The buffer fills downwards, from its end to `start`.
    pub cursor: Cell<usize>,
    /// The address of the [`Storage`], or zero while the log is closed.
    pub start: Cell<usize>,
    pub is_busy: AtomicBool,
}

#[repr(C)]
struct Storage {
    buffer: Cell<[usize; SLOTS]>,
    overflow: SignalSafeList<usize>,
    /// The start and the end of each overwritten range that has not been examined yet.
    ranges: SignalSafeList<(usize, usize)>,
}

impl Log {
    pub(super) fn open(&self) {
        // All zeros is an empty `Storage`. It is made in place, since the stack may be small.
        let start = Box::into_raw(Box::<Storage>::new_zeroed()) as usize;
        self.while_busy(|| {
            self.start.set(start);
            self.cursor.set(start + SLOTS * WORD);
        });
    }

    pub(super) fn close(&self) {
        self.cursor.set(0);
        // SAFETY: `open` made the box, and nothing else leads to it now.
        drop(unsafe { Box::from_raw(self.start.replace(0) as *mut Storage) });
    }

    /// If this is true for the calling thread, the caller is a signal handler that interrupted the log's use.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn while_busy(&self, work: impl FnOnce()) {
        let outer = self.is_busy();
        self.is_busy.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        work();
        compiler_fence(Ordering::SeqCst);
        self.is_busy.store(outer, Ordering::Relaxed);
    }

    fn storage(&self) -> &Storage {
        assert!(self.start.get() != 0, "the log is open");
        // SAFETY: `open` made it, and it lasts until `close`.
        unsafe { &*(self.start.get() as *const Storage) }
    }

    /// Returns whether the buffer could take the word.
    #[inline]
    pub fn push(&self, word: usize) -> bool {
        let mut has_room = false;
        if !self.is_busy() {
            self.while_busy(|| {
                has_room = self.cursor.get() != self.start.get();
                if has_room {
                    self.cursor.update(|cursor| cursor - WORD);
                    // SAFETY: the cursor is within the buffer.
                    unsafe { *(self.cursor.get() as *mut usize) = word };
                }
            });
        }
        has_room
    }

    /// Logs a word that [`Self::push`] did not take.
    pub fn push_overflow(&self, word: usize) {
        self.while_busy(|| self.storage().overflow.push(word));
    }

    /// Logs overwritten words that could not be examined, because the heap was locked.
    pub fn push_range(&self, range: Range<usize>) {
        self.while_busy(|| self.storage().ranges.push((range.start, range.end)));
    }

    pub fn drain_words(&self, mut visit: impl FnMut(&[usize])) {
        self.draining(|storage| {
            let end = self.start.get() + SLOTS * WORD;
            let first = self.cursor.replace(end);
            // SAFETY: the words from the cursor to the end have been written, and `draining` allows it.
            unsafe {
                visit(std::slice::from_raw_parts(first as *const usize, (end - first) / WORD));
                storage.overflow.drain(|word| visit(&[word]));
            }
        });
    }

    pub fn drain_ranges(&self, mut visit: impl FnMut(Range<usize>)) {
        // SAFETY: `draining` allows it.
        self.draining(|storage| unsafe { storage.ranges.drain(|(start, end)| visit(start..end)) });
    }

    /// No interrupted push can be under way here: a handler's barrier does not drain a busy log, and a
    /// handler that collects stops the program. So a log that is still busy was left by `siglongjmp`.
    fn draining(&self, work: impl FnOnce(&Storage)) {
        self.while_busy(|| work(self.storage()));
        self.is_busy.store(false, Ordering::Relaxed);
    }
}
