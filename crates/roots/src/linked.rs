//! The walk over [linked](rootward_map::abi::linked) frames, which needs no unwind table.

use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::Run;
use rootward_map::abi::linked::{INLINE, Link, MASK_SHIFT, Table, WATERMARK};

use crate::WalkError;
use crate::error::Cause;
use crate::site::{Kind, visit_memory};

/// A frame that is on a list. A reference to its link would promise that no watermark is written there.
#[derive(Clone, Copy)]
pub struct Frame(NonNull<Link>);

impl Frame {
    /// # Safety
    /// The address is zero, or that of a frame which stays linked while the result is used.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Option<Self> {
        NonNull::new(address as *mut Link).map(Self)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// The nearest caller's frame. Frames that were left without being unlinked usually break the order of
    /// addresses, since the next frame to be linked takes the place of one of them.
    #[inline(always)]
    pub fn next(self) -> Result<Option<Self>, WalkError> {
        // SAFETY: the frame is linked.
        let next = unsafe { (*self.0.as_ptr()).next } as usize;
        if next.wrapping_sub(1) < self.address() {
            return Err(WalkError { pc: 0, cause: Cause::DeadFrame });
        }
        // SAFETY: a linked frame's callers are linked.
        Ok(unsafe { Self::at(next) })
    }

    #[inline(always)]
    fn site(&self) -> &AtomicUsize {
        // SAFETY: the word lies in a live frame.
        unsafe { AtomicUsize::from_ptr(&raw mut (*self.0.as_ptr()).site) }
    }

    #[inline(always)]
    pub fn has_watermark(self) -> bool {
        self.site().load(Relaxed) & WATERMARK != 0
    }

    pub fn add_watermark(self) {
        self.site().fetch_or(WATERMARK, Relaxed);
    }

    #[inline(always)]
    pub fn visit(self, mut visit: impl FnMut(*mut usize, Kind)) {
        let (site, block) = (self.site().load(Relaxed), (self.address() + size_of::<Link>()) as *mut usize);
        if site & INLINE != 0 {
            for_each_bit((site >> MASK_SHIFT) as u32, |slot| visit(block.wrapping_add(slot), Kind::Slot));
        } else {
            // SAFETY: the frame's code has stored the address of this call's entry.
            unsafe { visit_entry((site & !WATERMARK) as *const u32, block, &mut visit) }
        }
    }
}

#[inline(always)]
fn for_each_bit(mut bits: u32, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

/// # Safety
/// `block` is the root block of a live frame, and `entry` describes the call that it is in.
#[inline(never)]
unsafe fn visit_entry(entry: *const u32, block: *mut usize, visit: &mut dyn FnMut(*mut usize, Kind)) {
    // SAFETY: the caller's obligation, and the layout of a table.
    unsafe {
        let table = entry.sub(*entry as usize).cast::<Table>();
        let Table { pinning_slots, dynamic_list, run_count } = *table;
        for (index, &bits) in
            std::slice::from_raw_parts(entry.add(2), *entry.add(1) as usize).iter().enumerate()
        {
            for_each_bit(bits, |bit| {
                let slot = 32 * index + bit;
                visit(
                    block.add(slot),
                    if slot < pinning_slots as usize { Kind::Pinning } else { Kind::Slot },
                );
            });
        }
        let memory = std::slice::from_raw_parts(table.add(1).cast::<Run>(), run_count as usize);
        visit_memory(block, memory, dynamic_list.checked_sub(1), visit);
    }
}
