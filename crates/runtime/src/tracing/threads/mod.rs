//! Each thread's state, which starts with the fields that compiled code uses.
//!
//! While a thread is running, its state is its own. While it is not, and the world is stopped, the
//! collector uses it. The [`handshake`] orders the two.

pub mod handshake;
pub mod log;
mod overflow;
pub mod sampler;

use std::cell::Cell;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi;
use rootward_platform::arch;
use rootward_roots::{Anchor, StackRoots, ThreadLocals};

use self::handshake::{Handshake, State};
use self::log::Log;
use self::sampler::Sampler;
use super::spaces::allocator::Allocator;
use super::spaces::cells::Cells;
use super::spaces::nursery::Window;
use super::tracer::marker::Lists;

/// What the handshake is built from. Its test puts `loom` in the place of this module.
mod sync {
    pub use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
    pub use std::sync::{Condvar, Mutex, MutexGuard};

    pub fn wait_briefly<'a, T>(
        signal: &Condvar,
        _: &'a Mutex<T>,
        guard: MutexGuard<'a, T>,
    ) -> MutexGuard<'a, T> {
        let interval = std::time::Duration::from_micros(500);
        signal.wait_timeout(guard, interval).unwrap_or_else(std::sync::PoisonError::into_inner).0
    }
}

pub static HANDSHAKE: Handshake = Handshake {
    stopping: sync::AtomicBool::new(false),
    gate: sync::Mutex::new(0),
    progress: sync::Condvar::new(),
    restarted: sync::Condvar::new(),
};

/// All zeros is a detached thread.
#[repr(C)]
pub struct Thread {
    /// These two bound the thread's allocation buffer: zeroed young memory that only it allocates from.
    cursor: Cell<usize>,
    limit: Cell<usize>,
    young: Cell<Window>,
    pub state: State,
    /// The values whose stores the barrier logs.
    logged: Cell<Window>,
    /// The innermost linked frame. Other threads go by the copy in an anchor.
    pub frames: Cell<usize>,
    /// The address of its [`Cells`], while compiled code may use them.
    pub free_lists: Cell<usize>,
    pub log: Log,
    /// It holds the heap's lock, or is about to.
    pub has_heap: AtomicBool,
    /// The runtime is at work on this thread. A program may define functions of the C library, so the
    /// runtime may call compiled code, whose polls and transitions must then do nothing.
    pub is_in_runtime: AtomicBool,
    /// The thread is exiting, and has been detached once already.
    pub is_exiting: AtomicBool,
    /// It has asked for memory since the last pause.
    pub has_allocated: AtomicBool,
    private: Cell<*mut Private>,
}

const _: () = assert!(size_of::<Thread>() < abi::THREAD_BYTES);
const _: () = assert!(
    offset_of!(Thread, cursor) == offset_of!(abi::Thread, cursor)
        && offset_of!(Thread, limit) == offset_of!(abi::Thread, limit)
        && offset_of!(Thread, young) + offset_of!(Window, start) == offset_of!(abi::Thread, young_start)
        && offset_of!(Thread, young) + offset_of!(Window, size) == offset_of!(abi::Thread, young_size)
        && offset_of!(Thread, state.may_run) == offset_of!(abi::Thread, may_run)
        && offset_of!(Thread, logged) == offset_of!(abi::Thread, logged_start)
        && offset_of!(Thread, frames) == offset_of!(abi::Thread, frames)
        && offset_of!(Thread, free_lists) == offset_of!(abi::Thread, free_lists)
);

rootward_platform::static_thread_local!(thread_symbol!(), abi::THREAD_BYTES);

/// The distance from the thread pointer to a thread's [`Thread`].
#[inline(always)]
pub fn thread_offset() -> isize {
    rootward_platform::thread_offset!(thread_symbol!())
}

/// Whether the modules were compiled with `--roots=linked`.
pub static LINKS_FRAMES: AtomicBool = AtomicBool::new(false);

/// Where a stack was left by a call of foreign code, a poll or a switch of fibers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Suspension {
    /// All zeros if there are no frames to walk.
    pub anchor: Anchor,
    /// The address of spare words in the anchor's frame, or zero. See `mutator::foreign`.
    pub spare_words: usize,
}

#[derive(Default)]
pub struct Stack {
    pub suspension: Suspension,
    pub roots: StackRoots,
    /// Whether its frames may have changed since they were last walked.
    pub has_run: bool,
    /// The last marking that has seen all of it.
    pub shaded_by: usize,
}

impl Stack {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.suspension, self.has_run, self.shaded_by) = Default::default();
        self.roots.clear();
    }
}

/// The state of an attached thread that need not be in static thread-local storage, which is scarce.
#[derive(Default)]
pub struct Private {
    /// A switch of fibers exchanges it.
    pub stack: Box<Stack>,
    pub thread_locals: ThreadLocals,
    /// The count of module loads that `thread_locals` reflects.
    pub modules_seen: usize,
    /// Where its own stack lies, if the frames of a native `main` may hold plain pointers.
    pub native_stack: Range<usize>,
    /// References that a runtime call holds while it allocates.
    pub arguments: Vec<usize>,
    /// For pretenured objects. The thread's allocation buffer is then on loan from it.
    pub allocator: Allocator,
    /// Once it has allocated for a plain module.
    pub cells: Option<Box<Cells>>,
    /// For its share of a marking.
    pub marking: Lists,
    /// Under stress, how many more allocations go without a collection.
    pub unstressed: usize,
    /// Only if there is to be a profile.
    pub sampler: Option<Sampler>,
}

impl Thread {
    /// The calling thread.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the variable is as large as a `Thread`, starts as zeros, and outlasts its attachment.
        unsafe { &*(arch::thread_pointer().wrapping_add_signed(thread_offset()) as *const Self) }
    }

    /// # Safety
    /// The thread is attached, and is the caller and running, or else the world is stopped. No other
    /// result of this function is in use.
    #[inline(always)]
    pub unsafe fn private<'a>(&self) -> &'a mut Private {
        // SAFETY: the caller's obligation.
        unsafe { &mut *self.private.get() }
    }

    /// Where a walk of the calling thread's stack starts. It is good until the caller returns.
    #[inline(always)]
    pub fn anchor(&self) -> Anchor {
        // A closure might not be inlined, and its frame would be gone at once.
        if let Some(anchor) = self.linked_anchor() { anchor } else { Anchor::here() }
    }

    #[inline(always)]
    pub fn linked_anchor(&self) -> Option<Anchor> {
        (cfg!(portable) || LINKS_FRAMES.load(Relaxed)).then(|| Anchor::of_list(self.frames.get()))
    }

    /// Makes a detached thread a suspended one with no frames. The heap is locked.
    pub fn attach(&self, private: Private) {
        self.log.open();
        self.private.set(Box::into_raw(Box::new(private)));
        self.state.attach();
    }

    /// Undoes [`Self::attach`]. The heap is locked, and no longer lists the thread.
    pub fn detach(&self) {
        self.set_barrier(Window::default(), Window::default());
        self.free_lists.set(0);
        self.state.detach();
        self.log.close();
        // SAFETY: `attach` made the box, and nothing else leads to it now.
        drop(unsafe { Box::from_raw(self.private.replace(std::ptr::null_mut())) });
    }

    /// Runs `work`, which never calls the program on purpose, with `is_in_runtime` set and `errno` kept.
    #[inline]
    pub fn in_runtime<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = self.is_in_runtime.load(Relaxed);
        self.is_in_runtime.store(true, Relaxed);
        let result = rootward_platform::os::process::keeping_errno(work);
        self.is_in_runtime.store(outer, Relaxed);
        result
    }

    pub fn set_barrier(&self, young: Window, logged: Window) {
        self.young.set(young);
        self.logged.set(logged);
    }

    /// Whether the barrier logs the store of a word with this address to that slot.
    #[inline(always)]
    pub fn logs(&self, slot: usize, address: usize) -> bool {
        !self.young.get().contains(slot) && self.logged.get().contains(address)
    }

    pub fn take_has_allocated(&self) -> bool {
        self.has_allocated.swap(false, Relaxed)
    }

    /// Ends the loan of the allocation buffer, if it came from `allocator`.
    #[inline(always)]
    pub fn return_buffer(&self, allocator: &mut Allocator) {
        let buffer = self.replace_buffer(0..0);
        if buffer.end != 0 {
            allocator.current().cursor = buffer.start;
        }
    }

    pub fn buffer(&self) -> Range<usize> {
        self.cursor.get()..self.limit.get()
    }

    pub fn replace_buffer(&self, buffer: Range<usize>) -> Range<usize> {
        self.cursor.replace(buffer.start)..self.limit.replace(buffer.end)
    }

    /// Allocates from the buffer, as compiled code does.
    #[inline(always)]
    pub fn take(&self, bytes: usize) -> Option<usize> {
        let end = self.cursor.get() + bytes;
        (end <= self.limit.get()).then(|| self.cursor.replace(end))
    }

    #[inline(always)]
    pub fn young(&self) -> Window {
        self.young.get()
    }
}
