//! The allocator. A page holds cells of one size class, and an object too large for any class takes
//! whole pages. Each class allocates from one page's list at a time; freed cells go to their own
//! page's list, so a page that empties is noticed at once and can serve any class.

mod arena;

use self::arena::{Arena, PAGE, Page};
use super::object::{Object, WORD};

/// Cells of up to this many words come in every size, and larger ones in four sizes per doubling.
pub const EXACT_WORDS: usize = 16;
const MAX_CELL_WORDS: usize = PAGE / 2 / WORD;
const LARGE: usize = class_of(MAX_CELL_WORDS) + 1;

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

struct Class {
    /// The next cell to hand out, or zero.
    next: usize,
    allocated: u64,
}

pub struct Cells {
    pub arena: Arena,
    classes: [Class; LARGE + 1],
    /// For each class, the pages with cells on their lists.
    reusable: [Vec<usize>; LARGE],
    large_bytes: u64,
    freed_objects: u64,
    freed_bytes: u64,
}

impl Cells {
    pub const fn new() -> Self {
        Self {
            arena: Arena::new(),
            classes: [const { Class { next: 0, allocated: 0 } }; _],
            reusable: [const { Vec::new() }; _],
            large_bytes: 0,
            freed_objects: 0,
            freed_bytes: 0,
        }
    }

    pub fn allocated_bytes(&self) -> u64 {
        let small = self.classes[..LARGE].iter().enumerate();
        self.large_bytes
            + small.map(|(index, class)| class.allocated * (words_of(index) * WORD) as u64).sum::<u64>()
    }

    pub fn live_bytes(&self) -> u64 {
        self.allocated_bytes() - self.freed_bytes
    }

    pub fn live_objects(&self) -> u64 {
        self.classes.iter().map(|class| class.allocated).sum::<u64>() - self.freed_objects
    }

    /// A cell of at least `words` words, zeroed but for its header, if one is at hand.
    #[inline(always)]
    pub fn pop(&mut self, words: usize) -> Option<Object> {
        let index = (words <= MAX_CELL_WORDS).then(|| class_of(words))?;
        let class = &mut self.classes[index];
        // SAFETY: the list holds free cells.
        let cell = unsafe { Object::at(class.next) }?;
        class.next = cell.get(0);
        class.allocated += 1;
        cell.zero(if words <= EXACT_WORDS { words } else { words_of(index) } - 1);
        Some(cell)
    }

    /// The same, taking new pages as long as the heap stays within `limit` bytes.
    pub fn take(&mut self, words: usize, limit: usize) -> Option<Object> {
        if words > MAX_CELL_WORDS {
            let bytes = (words * WORD).next_multiple_of(PAGE);
            let start = self.take_pages(bytes / PAGE, limit, |start| Page::new(start, bytes, LARGE as u8))?;
            self.classes[LARGE].allocated += 1;
            self.large_bytes += bytes as u64;
            // SAFETY: the pages have just been taken, and are one cell.
            unsafe {
                Arena::zero(start, bytes);
                return Object::at(start);
            }
        }
        let class = class_of(words);
        if self.classes[class].next == 0 {
            self.classes[class].next = self.reuse_page(class).or_else(|| self.divide_page(class, limit))?;
        }
        self.pop(words)
    }

    fn take_pages(&mut self, pages: usize, limit: usize, page: impl FnOnce(usize) -> Page) -> Option<usize> {
        (self.arena.used_bytes() + pages * PAGE <= limit).then(|| self.arena.take(pages, page))?
    }

    fn reuse_page(&mut self, class: usize) -> Option<usize> {
        let page = self.arena.page(self.reusable[class].pop()?);
        page.free_count = 0;
        Some(std::mem::take(&mut page.free))
    }

    fn divide_page(&mut self, class: usize, limit: usize) -> Option<usize> {
        let bytes = words_of(class) * WORD;
        let start = self.take_pages(1, limit, |start| Page::new(start, bytes, class as u8))?;
        let end = start + PAGE / bytes * bytes;
        // SAFETY: the page has just been taken, and is divided at these addresses.
        let cell_at = |address| unsafe { Object::at(address) };
        if end < start + PAGE {
            // An address in the remainder leads here.
            cell_at(end)?.mark_free();
        }
        (0..PAGE / bytes).rev().try_fold(0, |next, index| {
            let cell = cell_at(start + index * bytes)?;
            cell.mark_free();
            cell.set(0, next);
            Some(cell.address())
        })
    }

    /// Counts an object as freed, and lists its cell unless the caller will [`Self::recycle`] it later.
    #[inline(always)]
    pub fn free(&mut self, object: Object, withhold: bool) {
        let page = self.arena.page(object.address());
        self.freed_objects += 1;
        self.freed_bytes += page.cell_bytes as u64;
        object.mark_free();
        if !withhold && list(page, object) {
            self.relist(object.address());
        }
    }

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

    /// The words after an object's header, to the end of its cell.
    #[inline(always)]
    pub fn capacity(&mut self, object: Object) -> usize {
        self.arena.page(object.address()).cell_bytes / WORD - 1
    }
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
        for words in (2..LARGE).map(words_of).chain([MAX_CELL_WORDS + 1, 3 * PAGE / WORD]) {
            let before = cells.arena.used_bytes();
            let count = 2 * (PAGE / (words * WORD)).max(1);
            let objects: Vec<Object> = (0..count).map(|_| cells.take(words, usize::MAX).unwrap()).collect();
            for &object in &objects {
                for offset in [0, words * WORD / 2, words * WORD - 1] {
                    assert_eq!(cells.arena.cell(object.address() + offset), object.address());
                }
                assert!((0..words - 1).all(|index| object.get(index) == 0));
                (0..words - 1).for_each(|index| object.set(index, usize::MAX));
            }
            objects.into_iter().for_each(|object| cells.recycle(object));
            assert_eq!(cells.arena.used_bytes(), before, "{words}");
        }
    }
}
