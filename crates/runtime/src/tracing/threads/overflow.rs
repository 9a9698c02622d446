//! A list that a signal handler's write barrier may add to, even while the code that the handler
//! interrupted is adding to it or draining it.
//!
//! That code may also be inside `malloc`, so the list maps its own memory, in segments that double in size
//! and never move.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rootward_platform::os::memory::{self, PAGE};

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
        let mapped = memory::map(PAGE << segment, PAGE)
            .unwrap_or_else(|| give_up!("out of memory: the write barrier cannot record a store"));
        let start = mapped.start as *mut T;
        match self.segments[segment].compare_exchange(std::ptr::null_mut(), start, SeqCst, SeqCst) {
            Ok(_) => start,
            Err(added_by_handler) => {
                // SAFETY: nothing has seen the memory.
                unsafe { memory::unmap(mapped) };
                added_by_handler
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
                unsafe { memory::unmap(start..start + (PAGE << segment)) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
