//! One bit for each word of the nursery, and the lookup of an object from inside it.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::tracing::object::{Object, WORD};

/// The heap bytes that one word of a bitmap covers.
pub const GROUP: usize = 64 * WORD;

/// A bitmap of object starts.
///
/// Allocation sets the bit of only the first object in each run of adjacent ones. A lookup finds the rest by
/// their sizes and sets their bits, so a program pays once for each object, and only if it asks. Threads that
/// do so at once may lose one another's bits, which only makes a later lookup longer.
pub struct Starts<'a> {
    /// The address of bit 0.
    pub base: usize,
    pub groups: &'a [AtomicU64],
}

impl Starts<'_> {
    #[inline(always)]
    fn place(&self, address: usize) -> (usize, u64) {
        ((address - self.base) / GROUP, 1 << (address / WORD % 64))
    }

    #[inline(always)]
    pub fn set(&self, address: usize) {
        let (group, bit) = self.place(address);
        self.groups[group].store(self.groups[group].load(Relaxed) | bit, Relaxed);
    }

    /// Clears the bits of a range of whole groups.
    pub fn clear(&self, range: Range<usize>) {
        let groups = &self.groups[(range.start - self.base) / GROUP..(range.end - self.base) / GROUP];
        groups.iter().filter(|group| group.load(Relaxed) != 0).for_each(|group| group.store(0, Relaxed));
    }

    /// The object that holds `probe`.
    ///
    /// # Safety
    /// `probe` lies in an object, or in a run that was zeroed and then filled from its start.
    #[inline]
    pub unsafe fn enclosing(&self, probe: usize) -> Option<Object> {
        let (mut group, bit) = self.place(probe);
        let mut bits = self.groups[group].load(Relaxed) & (bit | (bit - 1));
        while bits == 0 {
            group = group.checked_sub(1)?;
            bits = self.groups[group].load(Relaxed);
        }
        let start = self.base + group * GROUP + bits.ilog2() as usize * WORD;
        // SAFETY: a marked word starts an object of the run that reaches `probe`.
        unsafe { Object::at(start).walk_to(probe, |object| self.set(object.address())) }
    }
}
