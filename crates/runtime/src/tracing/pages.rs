//! Memory from the system. Ranges are multiples of [`PAGE`], except where only part may be given back.

use std::ffi::c_void;
use std::ops::Range;

/// A multiple of every supported system's page size.
pub const PAGE: usize = 64 << 10;
/// The size of a transparent huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory that takes room only once it is touched.
///
/// The page after the range is reserved too. Otherwise the program could come by a static object
/// that starts there, whose address would pass for one just past the heap's last object.
pub fn map(bytes: usize, align: usize) -> Option<Range<usize>> {
    let length = bytes + PAGE + align;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a fresh anonymous mapping disturbs nothing.
    let mapped =
        unsafe { libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    let mapped = (mapped != libc::MAP_FAILED).then_some(mapped as usize)?;
    let start = mapped.next_multiple_of(align);
    // SAFETY: these are the ends of our own mapping, which nothing has seen.
    unsafe {
        unmap_exactly(mapped..start);
        unmap_exactly(start + bytes + PAGE..mapped + length);
    }
    Some(start..start + bytes)
}

/// # Safety
/// [`map`] gave this range, and it is never used again.
pub unsafe fn unmap(range: Range<usize>) {
    // SAFETY: the caller's obligation.
    unsafe { unmap_exactly(range.start..range.end + PAGE) }
}

unsafe fn unmap_exactly(range: Range<usize>) {
    if !range.is_empty() {
        // SAFETY: the caller's obligation.
        unsafe { libc::munmap(range.start as *mut c_void, range.len()) };
    }
}

/// Gives the whole pages of a range back, and keeps their addresses.
///
/// # Safety
/// The range came from [`map`], and its contents do not matter.
pub unsafe fn release(range: Range<usize>) {
    // SAFETY: the caller's obligation. The range is rounded inwards.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let whole = range.start.next_multiple_of(page)..range.end / page * page;
        libc::madvise(whole.start as *mut c_void, whole.len(), libc::MADV_DONTNEED);
    }
}

/// Asks for huge pages, which spare most page faults and TLB misses, or for none.
pub fn prefer_huge(range: Range<usize>, huge: bool) {
    let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(range.start as *mut c_void, range.len(), advice) };
}
