//! A thread's free lists, one for each size class, from which plain modules allocate inline.
//!
//! Where nothing moves, survivors stay among the dead. Cells of one size reuse that memory exactly, at a cost that
//! does not depend on how short its holes are. A listed cell is an object already, so nothing is left to do after
//! its allocation, and the next collection frees one that was never taken.

use std::ops::Range;

use rootward_map::abi::cells::{CLASSES, GRANULE};
use rootward_platform::arch;

use super::cards;
use super::chunk::{BLOCK, Chunk, Class, ROW, SLAB, slab_of};
use crate::tracing::object::{self, Object, Slot, WORD, ones};

/// A set of the words of a slab. A list gets one at a time, which is then in the cache for the program.
type Rows = [u32; SLAB / ROW];

/// What a collection needs of new objects.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Color {
    #[default]
    White,
    /// They are white, but a marker may blacken one before compiled code fills it, which takes no barrier.
    WhiteWhileMarking,
    /// The marking has begun to judge what is white.
    Black,
}

#[repr(C)]
pub struct Cells {
    /// See [`rootward_map::abi::Thread::free_lists`].
    heads: [usize; CLASSES],
    /// For each class, the rows of its slabs that have yet to be listed.
    rests: [Range<usize>; CLASSES],
    color: Color,
    /// What has been listed and not yet reported.
    pub listed_bytes: usize,
}

impl Default for Cells {
    fn default() -> Self {
        Self { heads: [0; CLASSES], rests: [const { 0..0 }; CLASSES], color: Color::White, listed_bytes: 0 }
    }
}

impl Cells {
    pub fn address(&mut self) -> usize {
        std::ptr::from_mut(self) as usize
    }

    /// Allocates as compiled code does.
    #[inline(always)]
    pub fn pop(&mut self, class: Class) -> Option<Object> {
        let payload = Some(self.heads[class.0]).filter(|&payload| payload != 0)?;
        // SAFETY: a listed cell is an object.
        let object = unsafe { Object::at(payload - WORD) };
        self.heads[class.0] = object.slot(0).get();
        object.slot(0).set(0);
        Some(object)
    }

    /// How much empty memory to take for a class. Many threads that allocate little should not each hold a block.
    pub fn appetite(&self, class: Class) -> usize {
        if self.rests[class.0].end == 0 { SLAB } else { BLOCK }
    }

    /// Goes on with other slabs, once [`Self::refill`] has failed.
    pub fn give(&mut self, class: Class, rows: Range<usize>, color: Color) {
        (self.rests[class.0], self.color) = (rows, color);
    }

    /// Fills an empty list from its slabs, with one cell if `is_stressed`. Returns whether there was any.
    pub fn refill(&mut self, class: Class, is_stressed: bool) -> bool {
        while self.heads[class.0] == 0 && !self.rests[class.0].is_empty() {
            let start = self.rests[class.0].start;
            let rows = start..if is_stressed { start + ROW } else { slab_of(start).end };
            // SAFETY: the rows lie in a chunk.
            let chunk = unsafe { Chunk::around(start) };
            Chunk::prefetch_row(rows.end + SLAB / 2);
            Chunk::prefetch_row(rows.end + SLAB);
            let mut free = [0; SLAB / ROW];
            let is_vacant = chunk.free_cells(rows.clone(), &mut free);
            let is_last = !is_stressed || free[0].count_ones() <= 1;
            if !is_last {
                free[0] &= free[0].wrapping_neg();
            }
            let link = if is_vacant && is_last { link_adjacent } else { link };
            // SAFETY: the cells are free, and their slab is ours.
            let (head, bytes) = unsafe { link(class, start, &free) };
            chunk.publish_cells(rows.clone(), &free, self.color == Color::Black, self.color != Color::White);
            if self.color != Color::White {
                cards::dirty(start..rows.end + class.bytes());
            }
            (self.heads[class.0], self.listed_bytes) = (head, self.listed_bytes + bytes);
            self.rests[class.0].start = if is_last { rows.end } else { start };
        }
        self.heads[class.0] != 0
    }

    /// The size of the cells that are on its lists.
    pub fn unused_bytes(&self) -> usize {
        // SAFETY: a listed cell is an object, which starts with the link.
        let next = |&payload: &usize| Some(unsafe { Slot::at(payload) }.get()).filter(|&next| next != 0);
        let length = |head: usize| std::iter::successors(Some(head).filter(|&head| head != 0), next).count();
        (0..CLASSES).map(|index| length(self.heads[index]) * Class(index).bytes()).sum()
    }

    /// Drops its lists, and gives up the slabs that it has not used.
    pub fn retire(&mut self, mut give_back: impl FnMut(Class, Range<usize>)) {
        let rests = self.rests.iter_mut().map(std::mem::take).enumerate();
        rests.filter(|(_, rest)| !rest.is_empty()).for_each(|(index, rest)| give_back(Class(index), rest));
        self.heads = [0; CLASSES];
    }
}

/// Makes a list of the cells that start at the words `free` of the rows from `start` on. Returns its head and its size.
///
/// # Safety
/// The cells are the caller's.
#[inline(never)]
unsafe fn link(class: Class, start: usize, free: &Rows) -> (usize, usize) {
    let (bytes, header, mut head, mut total) = (class.bytes(), class.header(), 0, 0);
    let zeroed = if class.is_atomic() { 0 } else { bytes };
    // SAFETY: the head outlasts the slot.
    let mut tail = unsafe { Slot::at(&raw mut head as usize) };
    for (index, &[low, high]) in free.as_chunks().0.iter().enumerate() {
        for word in ones(u64::from(low) | u64::from(high) << 32) {
            let cell = start + index * 2 * ROW + word * WORD;
            arch::prefetch(cell + SLAB);
            // SAFETY: the caller's obligation. After the header and the link, a cell has whole granules.
            unsafe {
                let mut granule = cell + GRANULE as usize;
                while granule < cell + zeroed {
                    (granule as *mut u64).write_volatile(0);
                    (granule as *mut u64).add(1).write_volatile(0);
                    granule += GRANULE as usize;
                }
                Object::at(cell).set_header(header);
                std::mem::replace(&mut tail, Object::at(cell).slot(0)).set(cell + WORD);
            }
            total += bytes;
        }
    }
    tail.set(0);
    (head, total)
}

/// The same, faster, if there is nothing between the cells.
///
/// # Safety
/// As above.
#[inline(never)]
unsafe fn link_adjacent(class: Class, start: usize, free: &Rows) -> (usize, usize) {
    let (Some(first), Some(last)) =
        (free.iter().position(|&row| row != 0), free.iter().rposition(|&row| row != 0))
    else {
        return (0, 0);
    };
    let address = |row: usize, word: u32| start + row * ROW + word as usize * WORD;
    let (bytes, header) = (class.bytes(), class.header());
    let cells = address(first, free[first].trailing_zeros())..address(last, free[last].ilog2()) + bytes;
    // SAFETY: the caller's obligation.
    unsafe {
        if !class.is_atomic() {
            object::fill(cells.clone(), 0);
        }
        let mut cell = cells.start;
        while cell < cells.end {
            arch::prefetch(cell + SLAB);
            Object::at(cell).set_header(header);
            Object::at(cell).slot(0).set(cell + bytes + WORD);
            cell += bytes;
        }
        Object::at(cells.end - bytes).slot(0).set(0);
    }
    (cells.start + WORD, cells.len())
}
