//! Pages of memory, on a system that cannot take back a part of what it has given.
//!
//! Addresses are kept here for good, and handed out again. The functions are those of `linux::memory`.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "each item is described in `linux`")]

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub use super::system_pages::{commit, release};
use super::system_pages::{decommit, obtain};

pub const PAGE: usize = super::PAGE;
pub const SMALLEST_PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 << 20;

/// The free ranges in ascending order. None touches another, and all read as zeros once committed.
static FREE: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

fn add(free: &mut Vec<Range<usize>>, range: Range<usize>) {
    let first = free.partition_point(|other| other.end < range.start);
    let end = free.partition_point(|other| other.start <= range.end);
    let joined =
        free.drain(first..end).fold(range, |all, next| all.start.min(next.start)..all.end.max(next.end));
    free.insert(first, joined);
}

pub fn reserve(bytes: usize, align: usize) -> Option<Range<usize>> {
    let (mut free, length) = (FREE.lock().unwrap_or_else(PoisonError::into_inner), bytes.checked_add(PAGE)?);
    let fits = |range: &Range<usize>| range.end.saturating_sub(range.start.next_multiple_of(align)) >= length;
    if !free.iter().any(fits) {
        add(&mut free, obtain(length.checked_add(align)?)?);
    }
    let index = free.iter().position(fits)?;
    let whole = free.remove(index);
    let start = whole.start.next_multiple_of(align);
    for rest in [whole.start..start, start + length..whole.end].into_iter().filter(|rest| !rest.is_empty()) {
        add(&mut free, rest);
    }
    Some(start..start + bytes)
}

pub fn set_aside(bytes: usize) -> Option<Range<usize>> {
    reserve(bytes, PAGE)
}

pub fn map(bytes: usize, align: usize) -> Option<Range<usize>> {
    let range = reserve(bytes.checked_next_multiple_of(PAGE)?, align)?;
    // SAFETY: the range has just been reserved, and nothing has seen it.
    unsafe {
        if !commit(range.clone()) {
            unmap(range);
            return None;
        }
    }
    Some(range)
}

pub unsafe fn unmap(range: Range<usize>) {
    // SAFETY: the caller's obligation.
    unsafe { unmap_exactly(range.start..range.end + PAGE) }
}

pub unsafe fn unmap_exactly(range: Range<usize>) {
    if !range.is_empty() {
        // SAFETY: the caller's obligation.
        unsafe { decommit(range.clone()) };
        add(&mut FREE.lock().unwrap_or_else(PoisonError::into_inner), range);
    }
}

pub unsafe fn zero(range: Range<usize>) {
    // SAFETY: the caller's obligation.
    unsafe {
        if !release(range.clone()) {
            (range.start as *mut u8).write_bytes(0, range.len());
        }
    }
}

pub fn prefer_huge_pages(_range: Range<usize>, _huge: bool) {}
