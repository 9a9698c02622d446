//! What lets a signal handler use references: it never runs during a pause, and its barriers need
//! neither a lock nor `malloc`, either of which the code that it interrupts may hold.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::pages::{self, PAGE};

/// The kernel ends a process that has one of these held back when it faults.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// With no handler, these stay free to end a program, even one that is stuck in a pause.
const ENDINGS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

fn has_handler(signal: libc::c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, and all zeros is the default one.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init_ref().sa_sigaction != libc::SIG_DFL
    }
}

/// Holds back the calling thread's signals until it is dropped.
pub struct HeldSignals {
    before: MaybeUninit<libc::sigset_t>,
}

pub fn hold() -> HeldSignals {
    let (mut held, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are ours, and the first is filled before it is read.
    unsafe {
        libc::sigfillset(held.as_mut_ptr());
        FAULTS.iter().for_each(|&fault| _ = libc::sigdelset(held.as_mut_ptr(), fault));
        for ending in ENDINGS.into_iter().filter(|&ending| !has_handler(ending)) {
            libc::sigdelset(held.as_mut_ptr(), ending);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, held.as_ptr(), before.as_mut_ptr());
    }
    HeldSignals { before }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        // SAFETY: `hold` filled the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.before.as_ptr(), std::ptr::null_mut()) };
    }
}

/// A list that a handler may add to, even while its thread adds to it or drains it. So it takes its
/// memory from the system, in segments that double in size and never move.
pub struct SignalSafeList<T> {
    length: AtomicUsize,
    segments: [AtomicPtr<T>; 24],
}

impl<T> Default for SignalSafeList<T> {
    fn default() -> Self {
        Self { length: AtomicUsize::new(0), segments: Default::default() }
    }
}

impl<T: Copy> SignalSafeList<T> {
    pub fn push(&self, item: T) {
        // SAFETY: the place is within a segment, and no other push has its index.
        unsafe { self.place(self.length.fetch_add(1, SeqCst)).write(item) };
    }

    /// The same with no atomic instruction, for a list that no handler can reach meanwhile.
    #[inline]
    pub fn push_alone(&mut self, item: T) {
        let index = *self.length.get_mut();
        // SAFETY: as above.
        unsafe { self.place(index).write(item) };
        *self.length.get_mut() += 1;
    }

    /// Visits each item, those that handlers add meanwhile too, and empties the list.
    ///
    /// # Safety
    /// No push or other drain is under way, in interrupted code or on another thread.
    pub unsafe fn drain(&self, mut visit: impl FnMut(T)) {
        let (mut visited, mut length) = (0, self.length.load(SeqCst));
        while visited < length {
            // SAFETY: every push that has counted its item has written it.
            (visited..length).for_each(|index| visit(unsafe { self.place(index).read() }));
            visited = length;
            length = self.length.compare_exchange(length, 0, SeqCst, SeqCst).unwrap_or_else(|more| more);
        }
    }

    #[inline]
    fn place(&self, index: usize) -> *mut T {
        let in_first = PAGE / size_of::<T>();
        let segment = (index / in_first + 1).ilog2() as usize;
        let mut start = self.segments[segment].load(SeqCst);
        if start.is_null() {
            start = self.add_segment(segment);
        }
        start.wrapping_add(index - in_first * ((1 << segment) - 1))
    }

    #[cold]
    fn add_segment(&self, segment: usize) -> *mut T {
        let memory = pages::map(PAGE << segment, PAGE)
            .unwrap_or_else(|| give_up!("out of memory: the write barrier cannot record a store"));
        let start = memory.start as *mut T;
        match self.segments[segment].compare_exchange(std::ptr::null_mut(), start, SeqCst, SeqCst) {
            Ok(_) => start,
            Err(handlers) => {
                // SAFETY: nothing has seen the memory.
                unsafe { pages::unmap(memory) };
                handlers
            }
        }
    }
}

impl<T> Drop for SignalSafeList<T> {
    fn drop(&mut self) {
        for (segment, start) in self.segments.iter_mut().enumerate() {
            let start = *start.get_mut() as usize;
            if start != 0 {
                // SAFETY: `add_segment` mapped this range.
                unsafe { pages::unmap(start..start + (PAGE << segment)) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_that_would_end_the_program_is_not_held_back() {
        let _held = hold();
        let mut mask = MaybeUninit::uninit();
        // SAFETY: the first call only reads the mask, and fills the set.
        let is_held = unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), mask.as_mut_ptr());
            [libc::SIGUSR1, libc::SIGTERM].map(|signal| libc::sigismember(mask.as_ptr(), signal) == 1)
        };
        assert_eq!(is_held, [true, false]);
    }

    #[test]
    fn a_drain_meets_what_is_added_during_it() {
        let list = SignalSafeList::default();
        for count in [0, 1, PAGE, 5] {
            (0..count).for_each(|item| list.push(item));
            let mut seen = Vec::new();
            let visit = |item| {
                seen.push(item);
                if item < count {
                    list.push(count + item);
                }
            };
            // SAFETY: each push ends before the drain goes on.
            unsafe { list.drain(visit) };
            assert!(seen.into_iter().eq(0..2 * count));
        }
    }
}
