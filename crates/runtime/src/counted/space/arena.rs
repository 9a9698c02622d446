//! One reserved range of addresses, handed out in runs of pages. A table describes every page, so
//! finding the cell around an address takes a comparison, a load and two multiplications. The usual address
//! is a payload's first, and a second, denser table confirms that with no wait for the result.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rootward_map::abi::counted::{PAGE_SHIFT, View, is_payload};
use rootward_platform::os::{limits, memory};

use crate::counted::object::HEADER;
use crate::limit;

pub const PAGE: usize = 1 << PAGE_SHIFT;
const _: () = assert!(PAGE.is_multiple_of(memory::PAGE));
/// How much is made writable at a time.
const GROWTH: usize = 32 * PAGE;
/// Runs of this many pages go back to the system as soon as they are freed.
const EAGERLY_RETURNED: usize = 16;
/// The most addresses to reserve. `rootward_set_max_heap` may raise the limit at any time.
const MOST_RESERVED: usize = limit::at_most_addressable(1 << 40);

/// The header that the addresses of free pages lead to.
static NO_OBJECT: u64 = 0;

/// How a page is divided. All the pages of a large object describe that one cell.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Page {
    pub first_cell: usize,
    pub cell_bytes: usize,
    /// `2^32 / cell_bytes`, rounded up, or zero if there is one cell.
    reciprocal: u64,
    /// The cells that were freed since the allocator last took this page's list.
    pub free: usize,
    pub free_count: u32,
    pub capacity: u32,
    /// Where its size class lists it, while it has free cells.
    pub position: u32,
    pub class: u8,
}

impl Page {
    pub fn new(first_cell: usize, cell_bytes: usize, class: u8) -> Self {
        let capacity = (PAGE / cell_bytes.max(1)).max(1) as u32;
        let reciprocal =
            if (1..PAGE).contains(&cell_bytes) { (1u64 << 32).div_ceil(cell_bytes as u64) } else { 0 };
        Self { first_cell, cell_bytes, reciprocal, free: 0, free_count: 0, capacity, position: 0, class }
    }

    fn unused() -> Self {
        Self::new(&raw const NO_OBJECT as usize, 0, 0)
    }
}

pub struct Arena {
    start: usize,
    /// One word past `start`.
    first_payload: usize,
    /// The bytes that have ever been handed out or listed as free.
    extent: usize,
    reserved: usize,
    /// Where the table would start if it described every page from address zero on.
    table: *mut Page,
    /// See [`View::reciprocals`].
    reciprocals: *mut u32,
    /// Free runs, which never touch one another: the length of each by its first page, and the reverse.
    by_start: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
    used_pages: usize,
    /// Pages freed since memory was last given back.
    idle_pages: usize,
}

impl Arena {
    pub const fn new() -> Self {
        Self {
            start: 0,
            first_payload: 0,
            extent: 0,
            reserved: 0,
            table: std::ptr::null_mut(),
            reciprocals: std::ptr::null_mut(),
            by_start: BTreeMap::new(),
            by_length: BTreeSet::new(),
            used_pages: 0,
            idle_pages: 0,
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_pages * PAGE
    }

    /// All of its pages, free or not.
    pub fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.extent
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.extent
    }

    /// The page of an address that the arena contains.
    #[inline(always)]
    pub fn page(&mut self, address: usize) -> &mut Page {
        debug_assert!(self.contains(address));
        // SAFETY: the table has an entry for each page within the extent.
        unsafe { &mut *self.table.wrapping_add(address / PAGE) }
    }

    /// The start of the cell around an address that the arena contains.
    #[inline(always)]
    pub fn cell(&mut self, address: usize) -> usize {
        let page = self.page(address);
        page.first_cell + (((address % PAGE) as u64 * page.reciprocal) >> 32) as usize * page.cell_bytes
    }

    /// Whether an address is the first of a cell's payload, or `None` if it is outside the arena.
    #[inline(always)]
    pub fn is_payload(&self, address: usize) -> Option<bool> {
        let offset = address.wrapping_sub(self.first_payload);
        // SAFETY: the table has an entry for each page.
        (offset < self.extent).then(|| is_payload(offset, unsafe { *self.reciprocals.add(offset / PAGE) }))
    }

    /// Tells compiled code where the arena is, and returns whether it has its addresses yet.
    pub fn fill(&self, view: &mut View) -> bool {
        if self.reserved != 0 {
            (view.start, view.size, view.reciprocals) = (self.first_payload, self.reserved, self.reciprocals);
        }
        self.reserved != 0
    }

    /// Takes the shortest free run that is long enough, and describes its pages with `page(start)`.
    pub fn take(&mut self, pages: usize, page: impl FnOnce(usize) -> Page) -> Option<usize> {
        let fit = |arena: &Self| arena.by_length.range((pages, 0)..).next().copied();
        let (length, first) = fit(self).or_else(|| self.grow(pages).and_then(|()| fit(self)))?;
        self.unlist(first, length);
        if length > pages {
            self.list(first + pages, length - pages);
        }
        self.used_pages += pages;
        self.idle_pages = self.idle_pages.saturating_sub(pages);
        let start = self.start + first * PAGE;
        self.describe(first, pages, page(start));
        Some(start)
    }

    /// Zeroes a run. The pages of a long one take up no space until they are touched.
    ///
    /// # Safety
    /// The run has just been taken.
    pub unsafe fn zero(start: usize, bytes: usize) {
        // SAFETY: the caller's obligation.
        unsafe {
            if bytes >= EAGERLY_RETURNED * PAGE {
                memory::zero(start..start + bytes)
            } else {
                (start as *mut u8).write_bytes(0, bytes)
            }
        }
    }

    pub fn give_back(&mut self, start: usize, pages: usize) {
        let first = (start - self.start) / PAGE;
        self.used_pages -= pages;
        self.add_free(first, pages);
        if pages >= EAGERLY_RETURNED {
            self.discard(first, pages);
        } else {
            self.idle_pages += pages;
        }
    }

    /// Returns the memory of free pages to the system, if there is much of it.
    pub fn trim(&mut self) {
        if self.idle_pages > self.used_pages.max(GROWTH / PAGE) {
            self.by_start.iter().for_each(|(&first, &pages)| self.discard(first, pages));
            self.idle_pages = 0;
        }
    }

    fn range(&self, first: usize, pages: usize) -> Range<usize> {
        self.start + first * PAGE..self.start + (first + pages) * PAGE
    }

    fn discard(&self, first: usize, pages: usize) {
        // SAFETY: these pages are free. If the system does not take them, they only stay resident.
        unsafe { memory::release(self.range(first, pages)) };
    }

    fn describe(&mut self, first: usize, pages: usize, page: Page) {
        let entries = self.table.wrapping_add(self.start / PAGE + first);
        // SAFETY: the tables have room for every reserved page.
        unsafe {
            (0..pages).for_each(|index| entries.add(index).write(page));
            self.reciprocals.add(first).write_bytes(0, pages);
            *self.reciprocals.add(first) = (page.reciprocal as u32).max((page.cell_bytes != 0).into());
        }
    }

    fn add_free(&mut self, mut first: usize, mut pages: usize) {
        self.describe(first, pages, Page::unused());
        if let Some(&after) = self.by_start.get(&(first + pages)) {
            self.unlist(first + pages, after);
            pages += after;
        }
        if let Some((&before, &length)) = self.by_start.range(..first).next_back()
            && before + length == first
        {
            self.unlist(before, length);
            (first, pages) = (before, pages + length);
        }
        self.list(first, pages);
    }

    fn list(&mut self, first: usize, pages: usize) {
        self.by_start.insert(first, pages);
        self.by_length.insert((pages, first));
    }

    fn unlist(&mut self, first: usize, pages: usize) {
        self.by_start.remove(&first);
        self.by_length.remove(&(pages, first));
    }

    fn grow(&mut self, pages: usize) -> Option<()> {
        if self.reserved == 0 {
            self.reserve()?;
        }
        let bytes = (pages * PAGE).next_multiple_of(GROWTH).min(self.reserved - self.extent);
        // SAFETY: the range lies within the reservation.
        if bytes == 0 || !unsafe { memory::commit(self.range(self.extent / PAGE, bytes / PAGE)) } {
            return None;
        }
        self.add_free(self.extent / PAGE, bytes / PAGE);
        self.extent += bytes;
        Some(())
    }

    fn reserve(&mut self) -> Option<()> {
        // Twice the limit leaves room for gaps between large objects.
        let wanted =
            limit::max_heap().saturating_mul(2).clamp(limit::at_most_addressable(1 << 35), MOST_RESERVED);
        let wanted = wanted.min(limits::address_space() / 8 * 5);
        let mut sizes =
            std::iter::successors(Some(wanted), |&bytes| (bytes > GROWTH).then_some(bytes / 4 * 3));
        let reserved = sizes.find_map(|bytes| memory::set_aside(bytes / PAGE * PAGE))?;
        let pages = reserved.len() / PAGE;
        let table_bytes = (pages * (size_of::<Page>() + size_of::<u32>())).next_multiple_of(PAGE);
        let Some(table) = memory::map(table_bytes, PAGE).map(|table| table.start as *mut Page) else {
            // SAFETY: nothing has seen the range.
            unsafe { memory::unmap(reserved) };
            return None;
        };
        (self.start, self.reserved) = (reserved.start, reserved.len());
        self.first_payload = self.start + HEADER;
        self.table = table.wrapping_sub(self.start / PAGE);
        self.reciprocals = table.wrapping_add(pages).cast();
        Some(())
    }
}
