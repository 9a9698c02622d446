//! One bit for each word of a piece of the heap, and the lookup of an object from inside it.

use std::cell::Cell;
use std::ops::Range;

use crate::tracing::object::{Object, WORD};

/// The heap bytes that one word of a bitmap covers.
pub const GROUP: usize = 64 * WORD;

pub struct Bitmap<'a> {
    /// The address of bit 0.
    pub base: usize,
    pub groups: &'a [Cell<u64>],
}

#[inline(always)]
pub fn fill<T: Copy>(cells: &[Cell<T>], value: T) {
    cells.iter().for_each(|cell| cell.set(value));
}

impl Bitmap<'_> {
    #[inline(always)]
    fn place(&self, address: usize) -> (usize, u64) {
        ((address - self.base) / GROUP, 1 << (address / WORD % 64))
    }

    #[inline(always)]
    pub fn get(&self, address: usize) -> bool {
        let (group, bit) = self.place(address);
        self.groups[group].get() & bit != 0
    }

    /// Returns whether the bit was clear.
    #[inline(always)]
    pub fn set(&self, address: usize) -> bool {
        let (group, bit) = self.place(address);
        let before = self.groups[group].get();
        self.groups[group].set(before | bit);
        before & bit == 0
    }

    /// Clears the bits of a range of whole groups.
    pub fn clear(&self, range: Range<usize>) {
        fill(&self.groups[(range.start - self.base) / GROUP..(range.end - self.base) / GROUP], 0);
    }

    pub fn last_up_to(&self, address: usize) -> Option<usize> {
        let (mut group, bit) = self.place(address);
        let mut bits = self.groups[group].get() & (bit | (bit - 1));
        while bits == 0 {
            group = group.checked_sub(1)?;
            bits = self.groups[group].get();
        }
        Some(self.base + group * GROUP + bits.ilog2() as usize * WORD)
    }

    /// The object that holds `probe`, in a bitmap of object starts.
    ///
    /// Allocation sets the bit of only the first object in each run of adjacent ones. This finds the rest by
    /// their sizes and sets their bits, so a program pays once for each object, and only if it asks.
    ///
    /// # Safety
    /// `probe` lies in an object, or in memory where each marked word starts one.
    pub unsafe fn enclosing(&self, probe: usize) -> Option<Object> {
        let mut start = self.last_up_to(probe)?;
        loop {
            // SAFETY: `start` is marked, or follows a marked object in the run that reaches `probe`.
            let object = unsafe { Object::at(start) };
            if object.header().is_unused() {
                return None;
            }
            self.set(start);
            start += object.bytes();
            if probe < start {
                return Some(object);
            }
        }
    }

    /// Marks every object of a run, which ends with `range` or at unused memory.
    ///
    /// # Safety
    /// `range` is heap memory that was filled with objects from its start.
    pub unsafe fn mark_run(&self, mut range: Range<usize>) {
        // SAFETY: the caller's obligation.
        let at = |address| unsafe { Object::at(address) };
        while !range.is_empty() && !at(range.start).header().is_unused() {
            self.set(range.start);
            range.start += at(range.start).bytes();
        }
    }
}
