//! How large a heap may grow, and what happens when it cannot. Both heaps share this.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use rootward_platform::os::limits;

use crate::callbacks::OomHook;
use crate::settings::settings;

/// So many bytes, or on a 32-bit target a quarter of all addresses.
pub const fn at_most_addressable(bytes: u64) -> usize {
    if bytes > (usize::MAX / 4) as u64 { usize::MAX / 4 + 1 } else { bytes as usize }
}

/// The largest payload. Anything larger is taken for a negative or overflowed size.
pub const MAX_OBJECT_BYTES: usize = at_most_addressable(1 << 40);

static CHOSEN: AtomicUsize = AtomicUsize::new(0);
static HOOK: Mutex<Option<(OomHook, usize)>> = Mutex::new(None);

/// The most bytes that the heap may hold.
pub fn max_heap() -> usize {
    static DEFAULT: LazyLock<usize> = LazyLock::new(|| settings().max_heap.unwrap_or_else(share_of_memory));
    match CHOSEN.load(Relaxed) {
        0 => *DEFAULT,
        bytes => bytes,
    }
}

/// Zero restores the default.
pub fn set_max_heap(bytes: usize) {
    CHOSEN.store(bytes, Relaxed);
}

/// A setting that the program may override as it runs.
pub struct Override(AtomicUsize);

impl Override {
    /// Zero restores the default.
    pub fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    fn get(&self) -> Option<usize> {
        Some(self.0.load(Relaxed)).filter(|&value| value != 0)
    }
}

pub static SOFT_LIMIT: Override = Override(AtomicUsize::new(0));
pub static GROWTH: Override = Override(AtomicUsize::new(0));
pub static PAUSE_TARGET: Override = Override(AtomicUsize::new(0));

/// The size that the tracing heap works harder to stay below.
pub fn soft_limit() -> usize {
    SOFT_LIMIT.get().or(settings().soft_limit).unwrap_or(usize::MAX)
}

/// By how many percent of what is live it may grow between two markings.
pub fn growth_percent() -> usize {
    GROWTH.get().or(settings().growth).unwrap_or(60)
}

/// How long its pauses should be at most.
pub fn pause_microseconds() -> usize {
    PAUSE_TARGET.get().or(settings().pause_target).unwrap_or(3000)
}

pub fn set_oom_hook(hook: Option<OomHook>, data: *mut c_void) {
    *HOOK.lock().unwrap_or_else(PoisonError::into_inner) = hook.map(|hook| (hook, data as usize));
}

pub fn has_oom_hook() -> bool {
    HOOK.lock().unwrap_or_else(PoisonError::into_inner).is_some()
}

/// Calls the language's hook, if there is one. It may unwind or `longjmp`, so the heap must be in
/// order, and no caller may hold a lock or anything else that needs dropping.
#[cold]
pub fn call_oom_hook(bytes: usize) {
    let hook = *HOOK.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((hook, data)) = hook {
        // SAFETY: the program gave this function and its argument for this purpose.
        unsafe { hook(bytes, data as *mut c_void) }
    }
}

#[cold]
pub fn out_of_memory(bytes: usize) -> ! {
    give_up!(
        "out of memory: no room for {bytes} more bytes in a heap of at most {} KiB (see ROOTWARD_MAX_HEAP{})",
        max_heap() >> 10,
        if settings().snapshot.is_none() { "; ROOTWARD_SNAPSHOT=FILE shows what fills it" } else { "" }
    )
}

/// The size in words of `head` bytes and `count` elements of `element` bytes, and at least 1.
/// An impossible size goes to the hook, and ends the program if that returns.
#[inline]
pub fn payload_words(head: usize, count: usize, element: usize) -> usize {
    #[cold]
    fn refuse(count: usize, element: usize) -> ! {
        call_oom_hook(usize::MAX);
        give_up!("cannot allocate {} x {element} bytes: the size is negative or too large", count as isize)
    }
    match count.checked_mul(element).and_then(|tail| tail.checked_add(head)) {
        Some(bytes @ ..=MAX_OBJECT_BYTES) => bytes.div_ceil(size_of::<usize>()).max(1),
        _ => refuse(count, element),
    }
}

/// Three quarters of the available memory, which leaves room for stacks and `malloc`. Those two reserve
/// more addresses than they use, so the heap's share of a limit on addresses is smaller.
fn share_of_memory() -> usize {
    (limits::memory() / 4 * 3).min(limits::address_space() / 8 * 5)
}
