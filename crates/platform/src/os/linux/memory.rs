//! Pages of memory. Sizes and ranges are multiples of [`PAGE`], except where a function says otherwise.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::limits;
use crate::os::process::keeping_errno;

/// A multiple of every supported processor's page size.
pub const PAGE: usize = 64 << 10;
/// The smallest of those page sizes.
pub const SMALLEST_PAGE: usize = 4096;
/// The size of a transparent huge page.
pub const HUGE_PAGE: usize = 2 << 20;

const WRITABLE: c_int = libc::PROT_READ | libc::PROT_WRITE;
const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Zeroed memory that takes up space only once it is touched.
///
/// The page after the range is mapped too. Otherwise the program might get memory that starts there,
/// and its address would look like a pointer just past the heap's last object.
pub fn map(bytes: usize, align: usize) -> Option<Range<usize>> {
    map_with(bytes, align, WRITABLE)
}

/// The same, but no part may be touched until it has been given to [`commit`].
pub fn reserve(bytes: usize, align: usize) -> Option<Range<usize>> {
    map_with(bytes, align, libc::PROT_NONE)
}

/// Like [`reserve`], for a range of which little may ever be used. It is aligned to a [`PAGE`].
///
/// `ulimit -v` counts reserved addresses too. So under a limit, this takes one of the plots that lie far from
/// all that the system maps by itself, and maps only a page before it, which tells others that it is taken.
pub fn set_aside(bytes: usize) -> Option<Range<usize>> {
    const PLOTS: Range<usize> = 1 << 40..1 << 44;
    const PLOT_BYTES: usize = 1 << 36;
    let may_take_plot = limits::address_space() != usize::MAX && bytes + 2 * PAGE <= PLOT_BYTES;
    let mut plots = PLOTS.step_by(PLOT_BYTES).take_while(|_| may_take_plot);
    let plot = plots.find(|&plot| map_at(plot..plot + PAGE, libc::PROT_NONE));
    plot.map(|plot| plot + PAGE..plot + PAGE + bytes).or_else(|| reserve(bytes, PAGE))
}

/// Maps exactly this range, unless a part of it is in use.
fn map_at(range: Range<usize>, protection: c_int) -> bool {
    let wanted = range.start as *mut c_void;
    // SAFETY: the address is only a hint, so nothing is replaced. A mapping elsewhere is our own.
    unsafe {
        let mapped = libc::mmap(wanted, range.len(), protection, ANONYMOUS, -1, 0);
        if mapped != wanted && mapped != libc::MAP_FAILED {
            libc::munmap(mapped, range.len());
        }
        mapped == wanted
    }
}

fn map_with(bytes: usize, align: usize, protection: c_int) -> Option<Range<usize>> {
    let length = bytes + PAGE + align;
    // SAFETY: a fresh anonymous mapping disturbs nothing.
    let mapped = unsafe { libc::mmap(std::ptr::null_mut(), length, protection, ANONYMOUS, -1, 0) };
    let mapped = (mapped != libc::MAP_FAILED).then_some(mapped as usize)?;
    let start = mapped.next_multiple_of(align);
    // SAFETY: these are the ends of our own mapping, which nothing has seen.
    unsafe {
        unmap_exactly(mapped..start);
        unmap_exactly(start + bytes + PAGE..mapped + length);
    }
    Some(start..start + bytes)
}

/// Makes reserved memory usable, and returns whether the system allowed it.
///
/// # Safety
/// The range lies within one that [`reserve`] or [`set_aside`] gave, and has not been committed yet.
#[must_use]
pub unsafe fn commit(range: Range<usize>) -> bool {
    // A range in a plot is not mapped yet.
    // SAFETY: the caller's obligation.
    unsafe {
        libc::mprotect(range.start as *mut c_void, range.len(), WRITABLE) == 0 || map_at(range, WRITABLE)
    }
}

/// # Safety
/// [`map`], [`reserve`] or [`set_aside`] gave this range, and it is never used again.
pub unsafe fn unmap(range: Range<usize>) {
    // SAFETY: the caller's obligation.
    unsafe { unmap_exactly(range.start..range.end + PAGE) }
}

/// Unmaps a part of a mapping, without the page after it. A process that has its maximum of mappings cannot
/// split one, and then only the addresses are lost.
///
/// # Safety
/// The range is mapped, and is never used again.
pub unsafe fn unmap_exactly(range: Range<usize>) {
    // SAFETY: the caller's obligation.
    unsafe {
        if !range.is_empty() && libc::munmap(range.start as *mut c_void, range.len()) != 0 {
            release(range);
        }
    }
}

/// Gives back the whole pages of any range and keeps their addresses. Returns whether the system took
/// them, which it refuses to do for locked pages.
///
/// # Safety
/// The range is mapped, and its contents do not matter.
pub unsafe fn release(range: Range<usize>) -> bool {
    // SAFETY: the caller's obligation. The range is rounded inwards.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let whole = range.start.next_multiple_of(page)..range.end / page * page;
        libc::madvise(whole.start as *mut c_void, whole.len(), libc::MADV_DONTNEED) == 0
    }
}

/// Zeroes pages, if possible by giving them back.
///
/// # Safety
/// As for [`release`].
pub unsafe fn zero(range: Range<usize>) {
    // SAFETY: the caller's obligation.
    unsafe {
        if !release(range.clone()) {
            (range.start as *mut u8).write_bytes(0, range.len());
        }
    }
}

/// Asks for huge pages, which spare most page faults and TLB misses, or for none. The system may decline.
pub fn prefer_huge_pages(range: Range<usize>, huge: bool) {
    let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(range.start as *mut c_void, range.len(), advice) };
}

/// Whether a byte can be read. The kernel finds out, in a futex wait that ends at once.
pub fn is_readable(address: usize) -> bool {
    let no_time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let (wait, unlikely_value) = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 0x5a5a_a5a5);
    // SAFETY: the call writes nothing but `errno`.
    keeping_errno(|| unsafe {
        libc::syscall(libc::SYS_futex, address & !3, wait, unlikely_value, &no_time) == 0
            || *libc::__errno_location() != libc::EFAULT
    })
}
