//! The allocator. A page holds cells of one size class, and an object too large for any class takes
//! whole pages. Each class allocates from one list, which takes all the free cells of a page at a time.
//!
//! A small cell that is freed goes to the front of that list while the list is short, so the next allocation
//! of its size reuses it. Any other goes to its own page, so a page that empties can serve any class.

mod arena;
mod rations;

use rootward_map::abi::counted::{Allocator, EXACT_WORDS, FreeList, View};

use self::arena::{Arena, PAGE, Page};
pub use self::rations::Rations;
use super::object::{HEADER, Object, WORD};

/// A freed cell joins its class's list if that has fewer than this. Each may keep its page from being reused.
const MAX_KEPT: u64 = 256;
const MAX_CELL_WORDS: usize = PAGE / 2 / HEADER;
const LARGE: usize = class_of(MAX_CELL_WORDS) + 1;

/// Cells of up to [`EXACT_WORDS`] come in every size, and larger ones in four sizes per doubling.
const fn class_of(words: usize) -> usize {
    if words <= EXACT_WORDS {
        return words;
    }
    let doublings = (words - 1).ilog2() - EXACT_WORDS.ilog2();
    EXACT_WORDS + 4 * doublings as usize + ((words - 1) >> (doublings + 2)) - 3
}

const fn words_of(class: usize) -> usize {
    match class.checked_sub(EXACT_WORDS) {
        Some(step) => (4 + step % 4) << (step / 4 + 2),
        None => class,
    }
}

/// Why a freed cell has not joined a list.
pub enum Unlisted {
    /// The list is full, or the cell is too large for one.
    NoRoom,
    /// The list has had all the cells that come before a profile's next sample, or there is stress.
    Rationed,
}

pub struct Cells {
    pub arena: Arena,
    /// Large objects have a list too, which only counts them.
    allocator: Allocator<{ LARGE + 1 }>,
    /// For each class, the pages with cells on their lists.
    reusable: [Vec<usize>; LARGE],
    /// For each class, the most that its list's `listed` may be, and the cells kept off the list for that.
    most_listed: [u64; LARGE],
    held_back: [Option<(usize, u64)>; LARGE],
    large_bytes: u64,
    freed_large_bytes: u64,
}

impl Cells {
    pub const fn new() -> Self {
        let lists = [const { FreeList { next: 0, taken: 0, listed: 0, lent: 0 } }; _];
        Self {
            arena: Arena::new(),
            allocator: Allocator { user: 0, lists },
            reusable: [const { Vec::new() }; _],
            most_listed: [u64::MAX; _],
            held_back: [None; _],
            large_bytes: 0,
            freed_large_bytes: 0,
        }
    }

    /// Serves `rootward_abi_open_view`. The cells must stay where they are from now on.
    pub fn fill(&mut self, view: &mut View) {
        if self.arena.fill(view) {
            view.allocator = (&raw mut self.allocator).cast();
        }
    }

    /// Lets the thread with this thread pointer allocate by the fast path.
    pub fn open(&mut self, thread: usize) {
        self.allocator.user = thread;
    }

    /// Sends the next allocation down the slow path.
    pub fn close(&mut self) {
        self.allocator.user = 0;
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.allocator.user != 0
    }

    /// The bytes of so many cells of each class.
    fn small_bytes(&self, cells: fn(&FreeList) -> u64) -> u64 {
        let lists = self.allocator.lists[..LARGE].iter().enumerate();
        lists.map(|(class, list)| cells(list) * (words_of(class) * HEADER) as u64).sum()
    }

    pub fn allocated_bytes(&self) -> u64 {
        self.large_bytes + self.small_bytes(|list| list.taken)
    }

    pub fn live_bytes(&self) -> u64 {
        self.large_bytes - self.freed_large_bytes + self.small_bytes(in_use)
    }

    pub fn live_objects(&self) -> u64 {
        self.allocator.lists.iter().map(in_use).sum()
    }

    /// A cell of at least `words` words, zeroed but for its header, if one is at hand.
    #[inline(always)]
    pub fn pop(&mut self, words: usize) -> Option<Object> {
        let class = (words <= MAX_CELL_WORDS).then(|| class_of(words))?;
        let list = &mut self.allocator.lists[class];
        // SAFETY: the list holds free cells.
        let cell = unsafe { Object::at(list.next) }?;
        list.next = cell.get(0);
        list.taken += 1;
        cell.zero(if words <= EXACT_WORDS { words } else { words_of(class) } - 1);
        Some(cell)
    }

    /// The same, taking new pages as long as the heap stays within `limit` bytes.
    pub fn take(&mut self, words: usize, limit: usize) -> Option<Object> {
        if words > MAX_CELL_WORDS {
            let bytes = (words * HEADER).next_multiple_of(PAGE);
            let start = self.take_pages(bytes / PAGE, limit, |start| Page::new(start, bytes, LARGE as u8))?;
            self.allocator.lists[LARGE].lent += 1;
            self.large_bytes += bytes as u64;
            // SAFETY: the pages have just been taken, and are one cell.
            unsafe {
                Arena::zero(start, bytes);
                return Object::at(start);
            }
        }
        let class = class_of(words);
        if self.allocator.lists[class].next == 0 {
            let chain = self.held_back[class].take().or_else(|| self.reuse_page(class));
            let (first, count) = chain.or_else(|| self.divide_page(class, limit))?;
            let list = &mut self.allocator.lists[class];
            (list.next, list.listed, list.lent) = (first, list.listed + count, list.lent + count);
        }
        self.pop(words)
    }

    fn take_pages(&mut self, pages: usize, limit: usize, page: impl FnOnce(usize) -> Page) -> Option<usize> {
        (self.arena.used_bytes() + pages * PAGE <= limit).then(|| self.arena.take(pages, page))?
    }

    /// This and the next give the first of a chain of cells, and their number.
    fn reuse_page(&mut self, class: usize) -> Option<(usize, u64)> {
        let page = self.arena.page(self.reusable[class].pop()?);
        Some((std::mem::take(&mut page.free), std::mem::take(&mut page.free_count).into()))
    }

    fn divide_page(&mut self, class: usize, limit: usize) -> Option<(usize, u64)> {
        let bytes = words_of(class) * HEADER;
        let start = self.take_pages(1, limit, |start| Page::new(start, bytes, class as u8))?;
        let end = start + PAGE / bytes * bytes;
        // SAFETY: the page has just been taken, and is divided at these addresses.
        let cell_at = |address| unsafe { Object::at(address) };
        if end < start + PAGE {
            // An address in the remainder leads here.
            cell_at(end)?.mark_free();
        }
        let first = (0..PAGE / bytes).rev().try_fold(0, |next, index| {
            let cell = cell_at(start + index * bytes)?;
            cell.mark_free();
            cell.set(0, next);
            Some(cell.address())
        })?;
        Some((first, (PAGE / bytes) as u64))
    }

    /// Puts a cell on its class's list if it belongs there.
    #[inline(always)]
    pub fn try_free(&mut self, object: Object) -> Result<(), Unlisted> {
        let class = usize::from(self.arena.page(object.address()).class);
        let list = self.allocator.lists[..=EXACT_WORDS].get_mut(class);
        let list = list.filter(|list| list.listed - list.taken < MAX_KEPT).ok_or(Unlisted::NoRoom)?;
        if list.listed >= self.most_listed[class] {
            return Err(Unlisted::Rationed);
        }
        object.mark_free();
        object.set(0, std::mem::replace(&mut list.next, object.address()));
        list.listed += 1;
        Ok(())
    }

    /// Has [`Self::try_free`] fail from now on.
    pub fn stop_listing(&mut self) {
        self.most_listed.fill(0);
    }

    /// Frees a cell that does not belong on its class's list.
    #[inline(always)]
    pub fn free(&mut self, object: Object) {
        self.withhold(object);
        self.recycle(object);
    }

    /// Counts an object as freed. The caller will [`Self::recycle`] its cell.
    #[inline(always)]
    pub fn withhold(&mut self, object: Object) {
        object.mark_free();
        let Page { class, cell_bytes, .. } = *self.arena.page(object.address());
        if let Some(list) = self.allocator.lists[..LARGE].get_mut(usize::from(class)) {
            list.lent -= 1;
        } else {
            self.allocator.lists[LARGE].lent -= 1;
            self.freed_large_bytes += cell_bytes as u64;
        }
    }

    /// Sends the cells of the small classes' lists back to their pages, which may then be empty.
    pub fn flush(&mut self) {
        self.recycle_held_back();
        for class in 0..=EXACT_WORDS {
            // SAFETY: the list holds free cells.
            while let Some(cell) = unsafe { Object::at(self.allocator.lists[class].next) } {
                let list = &mut self.allocator.lists[class];
                (list.next, list.listed, list.lent) = (cell.get(0), list.listed - 1, list.lent - 1);
                self.recycle(cell);
            }
        }
    }

    /// Gives a free cell to its page.
    #[inline(always)]
    pub fn recycle(&mut self, object: Object) {
        if list(self.arena.page(object.address()), object) {
            self.relist(object.address());
        }
    }

    /// Deals with a page that has its first free cell, or nothing else.
    #[cold]
    fn relist(&mut self, address: usize) {
        let page = self.arena.page(address);
        let Page { first_cell, cell_bytes, position, .. } = *page;
        if let Some(list) = self.reusable.get_mut(usize::from(page.class)) {
            if page.free_count == 1 {
                page.position = list.len() as u32;
                return list.push(first_cell);
            }
            list.swap_remove(position as usize);
            if let Some(&moved) = list.get(position as usize) {
                self.arena.page(moved).position = position;
            }
        }
        self.arena.give_back(first_cell, cell_bytes.div_ceil(PAGE));
    }

    /// Every object. None is allocated or freed while the result is in use.
    pub fn objects(&mut self) -> impl Iterator<Item = Object> + use<> {
        let mut pages = Vec::new();
        for start in self.arena.addresses().step_by(PAGE) {
            let Page { first_cell, cell_bytes, capacity, .. } = *self.arena.page(start);
            pages.extend((first_cell == start).then_some([start, cell_bytes, capacity as usize]));
        }
        let cells = pages
            .into_iter()
            .flat_map(|[start, bytes, count]| (0..count).map(move |index| start + index * bytes));
        // SAFETY: the pages are divided at these addresses.
        cells.filter_map(|cell| unsafe { Object::at(cell) }).filter(|cell| cell.is_allocated())
    }

    /// The words after an object's header, to the end of its cell.
    #[inline(always)]
    pub fn capacity(&mut self, object: Object) -> usize {
        self.arena.page(object.address()).cell_bytes / WORD - HEADER / WORD
    }
}

fn in_use(list: &FreeList) -> u64 {
    list.lent - (list.listed - list.taken)
}

/// Returns whether this is the page's first free cell, or its last.
#[inline(always)]
fn list(page: &mut Page, cell: Object) -> bool {
    cell.set(0, std::mem::replace(&mut page.free, cell.address()));
    page.free_count += 1;
    page.free_count == 1 || page.free_count == page.capacity
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        for words in 2..=MAX_CELL_WORDS {
            let class = class_of(words);
            assert!(words_of(class - 1) < words && words <= words_of(class), "{words}");
        }
    }

    #[test]
    fn every_address_of_a_cell_leads_to_it_and_empty_pages_return() {
        let mut cells = Cells::new();
        for words in (2..LARGE).map(words_of).chain([MAX_CELL_WORDS + 1, 3 * PAGE / HEADER]) {
            let before = cells.arena.used_bytes();
            let count = 2 * (PAGE / (words * HEADER)).max(1);
            let objects: Vec<Object> = (0..count).map(|_| cells.take(words, usize::MAX).unwrap()).collect();
            for &object in &objects {
                for offset in [0, words * HEADER / 2, words * HEADER - 1] {
                    assert_eq!(cells.arena.cell(object.address() + offset), object.address());
                }
                let inside = (0..words * HEADER).step_by(if words <= EXACT_WORDS { 1 } else { HEADER });
                assert!(
                    inside
                        .filter(|offset| cells.arena.is_payload(object.address() + offset) == Some(true))
                        .eq([HEADER])
                );
                assert!((0..words - 1).all(|index| object.get(index) == 0));
                (0..words - 1).for_each(|index| object.set(index, usize::MAX));
            }
            assert_eq!(cells.live_objects(), count as u64);
            objects.into_iter().for_each(|object| cells.free(object));
            cells.flush();
            assert_eq!((cells.arena.used_bytes(), cells.live_bytes()), (before, 0), "{words}");
        }
    }
}
