//! One bit for each word of a piece of the heap, and the lookup of an object from inside it.

use std::ops::Range;

use super::object::{Object, WORD};

/// The heap bytes that one word of a bitmap covers.
pub const GROUP: usize = 64 * WORD;

pub struct Bitmap<'a> {
    /// The address of bit 0.
    pub base: usize,
    pub groups: &'a mut [u64],
}

/// The index of each set bit.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        index
    })
}

impl Bitmap<'_> {
    #[inline(always)]
    fn place(&self, address: usize) -> (usize, u64) {
        ((address - self.base) / GROUP, 1 << (address / WORD % 64))
    }

    #[inline(always)]
    pub fn get(&self, address: usize) -> bool {
        let (group, bit) = self.place(address);
        self.groups[group] & bit != 0
    }

    /// Returns whether the bit was clear.
    #[inline(always)]
    pub fn set(&mut self, address: usize) -> bool {
        let (group, bit) = self.place(address);
        let before = self.groups[group];
        self.groups[group] = before | bit;
        before & bit == 0
    }

    /// The words that cover a range of whole groups.
    pub fn covering(&mut self, range: Range<usize>) -> &mut [u64] {
        &mut self.groups[(range.start - self.base) / GROUP..(range.end - self.base) / GROUP]
    }

    pub fn last_up_to(&self, address: usize) -> Option<usize> {
        let (mut group, bit) = self.place(address);
        let mut bits = self.groups[group] & (bit | (bit - 1));
        while bits == 0 {
            group = group.checked_sub(1)?;
            bits = self.groups[group];
        }
        Some(self.base + group * GROUP + bits.ilog2() as usize * WORD)
    }

    /// The object that holds `probe`, in a bitmap of object starts.
    ///
    /// Allocation marks only the first of each run of adjacent objects. The rest are found by their
    /// sizes and marked here, so programs that never ask pay nothing, and others once an object.
    ///
    /// # Safety
    /// `probe` lies in an object, or in memory where each marked word starts one.
    pub unsafe fn enclosing(&mut self, probe: usize) -> Option<Object> {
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
    pub unsafe fn mark_run(&mut self, mut range: Range<usize>) {
        // SAFETY: the caller's obligation.
        let at = |address| unsafe { Object::at(address) };
        while !range.is_empty() && !at(range.start).header().is_unused() {
            self.set(range.start);
            range.start += at(range.start).bytes();
        }
    }
}
