//! A vector that maps its own memory. Helper threads and signal handlers use it, since neither may call
//! `malloc`: the program may have its own, written for one thread, or be in the middle of it.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use rootward_platform::os::memory::{self, PAGE};

pub struct List<T> {
    start: NonNull<T>,
    length: usize,
    capacity: usize,
}

// SAFETY: it owns its memory. Its items are addresses in the heap, which belongs to no one thread.
unsafe impl<T> Send for List<T> {}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> List<T> {
    pub const fn new() -> Self {
        Self { start: NonNull::dangling(), length: 0, capacity: 0 }
    }

    #[inline(always)]
    fn mapped_bytes(&self) -> usize {
        (self.capacity * size_of::<T>()).next_multiple_of(PAGE)
    }

    /// Empties it, and gives back its memory if it has grown large.
    pub fn reset(&mut self) {
        self.length = 0;
        if self.mapped_bytes() > 4 * PAGE {
            *self = Self::new();
        }
    }
}

impl<T: Copy> List<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if self.length == self.capacity {
            self.grow(1);
        }
        // SAFETY: the place is within the capacity.
        unsafe { self.start.add(self.length).write(item) };
        self.length += 1;
    }

    /// Takes no branch on the condition.
    #[inline(always)]
    pub fn push_if(&mut self, item: T, condition: bool) {
        self.push(item);
        self.length -= usize::from(!condition);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.length = self.length.checked_sub(1)?;
        // SAFETY: the place has been written.
        Some(unsafe { self.start.add(self.length).read() })
    }

    /// Moves as many items from the top as fit, and keeps their order.
    #[inline(always)]
    pub fn pop_into<'a>(&mut self, places: &'a mut [MaybeUninit<T>]) -> &'a [T] {
        let count = places.len().min(self.length);
        for place in places[..count].iter_mut().rev() {
            place.write(self.pop().expect("there are so many"));
        }
        // SAFETY: they have just been written.
        unsafe { places[..count].assume_init_ref() }
    }

    pub fn extend(&mut self, items: &[T]) {
        if self.length + items.len() > self.capacity {
            self.grow(items.len());
        }
        // SAFETY: the places are within the capacity, and `items` cannot borrow them.
        unsafe { self.start.add(self.length).as_ptr().copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        self.length += items.len();
    }

    /// Moves up to `count` items from the top of `other`, and keeps their order.
    pub fn take_from(&mut self, other: &mut Self, count: usize) {
        let rest = other.length.saturating_sub(count);
        self.extend(&other[rest..]);
        other.length = rest;
    }

    /// Moves half of the items to `other`. While there are few, it is the older half, which in a trace
    /// leads to more.
    pub fn give_half(&mut self, other: &mut Self) {
        const MOST: usize = 4096;
        let half = self.length / 2;
        if half > MOST {
            return other.take_from(self, MOST);
        }
        other.extend(&self[..half]);
        self.copy_within(half.., 0);
        self.length -= half;
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(T) -> bool) {
        let mut kept = 0;
        for index in 0..self.length {
            self[kept] = self[index];
            kept += usize::from(is_kept(self[kept]));
        }
        self.length = kept;
    }

    /// The list itself is not passed on, so a local one can stay in registers.
    #[inline(always)]
    fn grow(&mut self, more: usize) {
        (self.start, self.capacity) = Self::moved(self.start, self.length, self.capacity, more);
    }

    #[cold]
    #[inline(never)]
    fn moved(start: NonNull<T>, length: usize, capacity: usize, more: usize) -> (NonNull<T>, usize) {
        let (old, bytes) =
            (Self { start, length, capacity }, (2 * (length + more) * size_of::<T>()).next_multiple_of(PAGE));
        let start = memory::map(bytes, PAGE).and_then(|range| NonNull::new(range.start as *mut T));
        let start = start.unwrap_or_else(|| give_up!("out of memory: the collector's lists cannot grow"));
        // SAFETY: the new memory has room.
        unsafe { start.copy_from_nonoverlapping(old.start, length) };
        (start, bytes / size_of::<T>())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: so many places have been written.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for List<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.capacity > 0 {
            let start = self.start.as_ptr() as usize;
            // SAFETY: `grow` mapped this range.
            unsafe { memory::unmap(start..start + self.mapped_bytes()) };
        }
    }
}
