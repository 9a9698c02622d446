//! Reserving and committing addresses.

use std::ops::Range;

use crate::os::PAGE;

const MEM_COMMIT: u32 = 0x1000;
const MEM_RESERVE: u32 = 0x2000;
const MEM_DECOMMIT: u32 = 0x4000;
const PAGE_READWRITE: u32 = 4;
/// Addresses cost nothing, so they are reserved in large pieces.
const LEAST_RESERVED: usize = 1 << 30;

unsafe extern "system" {
    fn VirtualAlloc(address: usize, bytes: usize, action: u32, protection: u32) -> usize;
    fn VirtualFree(address: usize, bytes: usize, action: u32) -> i32;
}

/// No call may span two reservations. The last page of each is held back, so that they are never joined.
pub fn obtain(bytes: usize) -> Option<Range<usize>> {
    let bytes = bytes.next_multiple_of(PAGE).max(LEAST_RESERVED);
    // SAFETY: a fresh reservation disturbs nothing.
    let start = unsafe { VirtualAlloc(0, bytes + PAGE, MEM_RESERVE, PAGE_READWRITE) };
    (start != 0).then_some(start..start + bytes)
}

#[must_use]
pub unsafe fn commit(range: Range<usize>) -> bool {
    // SAFETY: the range has been reserved.
    unsafe { VirtualAlloc(range.start, range.len(), MEM_COMMIT, PAGE_READWRITE) != 0 }
}

pub unsafe fn decommit(range: Range<usize>) {
    // SAFETY: the range has been reserved, and its contents do not matter.
    unsafe { VirtualFree(range.start, range.len(), MEM_DECOMMIT) };
}

pub unsafe fn release(range: Range<usize>) -> bool {
    let whole = range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE;
    // SAFETY: the caller's obligation. The range is rounded inwards.
    unsafe {
        if !whole.is_empty() {
            decommit(whole.clone());
            // Another process may have taken the memory meanwhile, and the caller counts on having it.
            if !commit(whole.clone()) {
                crate::os::allocator::refused(whole.len());
            }
        }
    }
    true
}
