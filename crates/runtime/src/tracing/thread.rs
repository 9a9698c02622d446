//! Each thread's state, which starts with the fields that compiled code uses.
//!
//! While a thread is running, its state is its own. While it is not, and the world is stopped, the
//! collector uses it. The changes of `status` order the two.
//!
//! A signal handler may run a barrier between any two instructions of its thread. So whatever changes
//! the log sets `is_logging` first, and a barrier that finds it set adds to lists that are made for that.

use std::cell::Cell;
use std::mem::{MaybeUninit, offset_of};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering, compiler_fence};

use rootward_map::abi;
use rootward_roots::{Anchor, StackRoots, ThreadLocals};

use super::nursery::Young;
use super::object::WORD;
use super::signals::SignalSafeList;
use super::{arch, world};

/// The barrier logs so many slots before it takes the heap's lock.
const LOG_SLOTS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    /// The runtime has not met the thread, or it has ended.
    Detached,
    /// It may touch references, and collections wait for it.
    Running,
    /// It touches none, and the frames from its anchor outwards stay as they are.
    Suspended,
}

/// All zeros is a detached thread.
#[repr(C)]
pub struct Thread {
    cursor: Cell<usize>,
    limit: Cell<usize>,
    young: Cell<Young>,
    pub may_run: AtomicUsize,
    /// The barrier's stub fills the log downwards from its end to `log_start`.
    pub(super) log_cursor: Cell<usize>,
    pub(super) log_start: Cell<usize>,
    pub(super) is_logging: AtomicBool,
    /// It holds the heap's lock, or is about to.
    pub(super) has_heap: AtomicBool,
    status: AtomicU8,
    private: Cell<*mut Private>,
}

const _: () = assert!(
    offset_of!(Thread, cursor) == offset_of!(abi::Thread, cursor)
        && offset_of!(Thread, limit) == offset_of!(abi::Thread, limit)
        && offset_of!(Thread, young) + offset_of!(Young, start) == offset_of!(abi::Thread, young_start)
        && offset_of!(Thread, young) + offset_of!(Young, size) == offset_of!(abi::Thread, young_size)
        && offset_of!(Thread, may_run) == offset_of!(abi::Thread, may_run)
);

/// A stack, and where it was left. The anchor is all zeros if it has no frames to walk.
#[derive(Default)]
pub struct Stack {
    pub anchor: Anchor,
    pub roots: StackRoots,
}

/// The state of an attached thread that need not be in static thread-local storage, which is scarce.
#[derive(Default)]
pub struct Private {
    pub stack: Stack,
    pub thread_locals: ThreadLocals,
    /// The count of module loads that `thread_locals` reflects.
    pub modules_seen: usize,
    /// References that a runtime call holds while it allocates.
    pub arguments: Vec<usize>,
}

/// What the barriers of an attached thread have recorded. `log_start` is its address.
#[repr(C)]
struct Log {
    words: Cell<MaybeUninit<[usize; LOG_SLOTS]>>,
    deferred_words: SignalSafeList<usize>,
    /// The start and the end of each.
    deferred_ranges: SignalSafeList<(usize, usize)>,
}

impl Thread {
    /// The calling thread.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the variable is as large as a `Thread`, starts as zeros, and outlasts its attachment.
        unsafe { &*(arch::thread_pointer().wrapping_add_signed(arch::thread_offset()) as *const Self) }
    }

    /// The calling thread, which is made a running one if it was not. One that was does not stop here.
    #[inline(always)]
    pub fn running() -> &'static Self {
        let thread = Self::current();
        if !thread.is(Status::Running) {
            world::resume(thread);
        }
        thread
    }

    #[inline(always)]
    pub fn is(&self, status: Status) -> bool {
        self.status.load(Ordering::SeqCst) == status as u8
    }

    #[inline(always)]
    pub fn set_status(&self, status: Status, order: Ordering) {
        self.status.store(status as u8, order);
    }

    /// # Safety
    /// The thread is attached, and is the caller and running, or else the world is stopped. No other
    /// result of this function is in use.
    #[inline(always)]
    pub unsafe fn private<'a>(&self) -> &'a mut Private {
        // SAFETY: the caller's obligation.
        unsafe { &mut *self.private.get() }
    }

    /// Makes a detached thread a suspended one with no frames. The heap is locked.
    pub fn attach(&self, young: Young) {
        let (words, (deferred_words, deferred_ranges)) =
            (Cell::new(MaybeUninit::uninit()), Default::default());
        let start = Box::into_raw(Box::new(Log { words, deferred_words, deferred_ranges })) as usize;
        self.logging(|| {
            self.log_start.set(start);
            self.log_cursor.set(start + LOG_SLOTS * WORD);
        });
        self.private.set(Box::into_raw(Box::default()));
        self.young.set(young);
        self.set_status(Status::Suspended, Ordering::Release);
    }

    /// Undoes [`Self::attach`]. The heap is locked, and no longer lists the thread.
    pub fn detach(&self) {
        self.may_run.store(0, Ordering::Relaxed);
        self.young.set(Young { start: 0, size: 0 });
        self.set_status(Status::Detached, Ordering::Release);
        self.log_cursor.set(0);
        // SAFETY: `attach` made the boxes, and nothing else leads to them now.
        unsafe {
            drop(Box::from_raw(self.log_start.replace(0) as *mut Log));
            drop(Box::from_raw(self.private.replace(std::ptr::null_mut())));
        }
    }

    /// Zeroed young memory that only this thread allocates from.
    pub fn room(&self) -> Range<usize> {
        self.cursor.get()..self.limit.get()
    }

    pub fn replace_room(&self, room: Range<usize>) -> Range<usize> {
        self.cursor.replace(room.start)..self.limit.replace(room.end)
    }

    #[inline(always)]
    pub fn take(&self, bytes: usize) -> Option<usize> {
        let end = self.cursor.get() + bytes;
        (end <= self.limit.get()).then(|| self.cursor.replace(end))
    }

    #[inline(always)]
    pub fn young(&self) -> Young {
        self.young.get()
    }

    /// Whether the caller, which is this thread, is a signal handler that has interrupted work on the log.
    #[inline(always)]
    pub fn has_interrupted_logging(&self) -> bool {
        self.is_logging.load(Ordering::Relaxed)
    }

    /// Runs `work` while handlers keep off the log.
    #[inline(always)]
    fn logging(&self, work: impl FnOnce()) {
        let outer = self.has_interrupted_logging();
        self.is_logging.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        work();
        compiler_fence(Ordering::SeqCst);
        self.is_logging.store(outer, Ordering::Relaxed);
    }

    /// The log of an attached thread.
    fn whole_log(&self) -> &Log {
        assert!(self.log_start.get() != 0, "the thread is attached");
        // SAFETY: `attach` made it, and it lasts until `detach`.
        unsafe { &*(self.log_start.get() as *const Log) }
    }

    /// Returns whether the log could take the word. The thread is the caller.
    #[inline]
    pub fn log(&self, word: usize) -> bool {
        let mut has_room = false;
        if !self.has_interrupted_logging() {
            self.logging(|| {
                has_room = self.log_cursor.get() != self.log_start.get();
                if has_room {
                    self.log_cursor.update(|cursor| cursor - WORD);
                    // SAFETY: the cursor is within the log.
                    unsafe { *(self.log_cursor.get() as *mut usize) = word };
                }
            });
        }
        has_room
    }

    /// Logs a word that [`Self::log`] did not take. The thread is the caller, and attached.
    pub fn defer(&self, word: usize) {
        self.logging(|| self.whole_log().deferred_words.push(word));
    }

    /// The same for overwritten words that could not be looked at with the heap locked.
    pub fn defer_range(&self, range: Range<usize>) {
        self.logging(|| self.whole_log().deferred_ranges.push((range.start, range.end)));
    }

    /// Empties the log of an attached thread. It is the caller, or the world is stopped.
    pub fn drain_log(&self, mut visit: impl FnMut(&[usize])) {
        self.draining(|log| {
            let end = self.log_start.get() + LOG_SLOTS * WORD;
            let first = self.log_cursor.replace(end);
            // SAFETY: the words from the cursor to the end have been written, and `draining` allows it.
            unsafe {
                visit(std::slice::from_raw_parts(first as *const usize, (end - first) / WORD));
                log.deferred_words.drain(|word| visit(&[word]));
            }
        });
    }

    /// The same for its deferred ranges.
    pub fn drain_ranges(&self, mut visit: impl FnMut(Range<usize>)) {
        // SAFETY: `draining` allows it.
        self.draining(|log| unsafe { log.deferred_ranges.drain(|(start, end)| visit(start..end)) });
    }

    /// A barrier never gets here from a handler that has interrupted work on the log, and a collection
    /// that does is about to stop the program. So if the flag is still set, a handler has jumped away.
    fn draining(&self, work: impl FnOnce(&Log)) {
        self.logging(|| work(self.whole_log()));
        self.is_logging.store(false, Ordering::Relaxed);
    }
}
