//! A thread's free lists, one for each size class, from which plain modules allocate inline.
//!
//! Where nothing moves, survivors stay among the dead. Cells of one size reuse that memory exactly, at a cost that
//! does not depend on how short its holes are. A listed cell is an object already, so nothing is left to do after
//! its allocation, and the next collection frees one that was never taken.

use std::ops::Range;

use rootward_map::abi::cells::CLASSES;
use rootward_platform::arch;

use super::cards;
use super::chunk::{Chunk, Class, ROW};
use crate::tracing::object::{self, Object, Slot, WORD, ones};

/// A list gets about so much at a time, which is then in the cache for the program.
const LISTED_BYTES: usize = 4 << 10;
/// A longer cell is zeroed by the C library.
const SHORT_BYTES: usize = 128;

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
    /// For each class, the rows of its block that have yet to be listed.
    rests: [Range<usize>; CLASSES],
    color: Color,
    /// What has been listed and not yet reported.
    listed_bytes: usize,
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

    /// Goes on with another block, once [`Self::refill`] has failed.
    pub fn give(&mut self, class: Class, rows: Range<usize>, color: Color) {
        (self.rests[class.0], self.color) = (rows, color);
    }

    /// Fills an empty list from its block, with one cell if `is_stressed`. Returns whether there was any.
    pub fn refill(&mut self, class: Class, is_stressed: bool) -> bool {
        let (Range { start, end }, color) = (self.rests[class.0].clone(), self.color);
        // SAFETY: the rows lie in a chunk, if there are any.
        let chunk = unsafe { Chunk::around(start) };
        let (bytes, header, wanted) = (class.bytes(), class.header(), if is_stressed { 1 } else { LISTED_BYTES });
        // SAFETY: the head outlasts this function.
        let mut tail = unsafe { Slot::at(&raw mut self.heads[class.0] as usize) };
        let (mut row, mut listed) = (start, 0);
        while row < end && listed < wanted {
            let all = chunk.free_cells(row);
            let cells = if is_stressed { all & all.wrapping_neg() } else { all };
            for word in ones(cells.into()) {
                // SAFETY: the cell is free, and its block is ours.
                let object = unsafe { clear(row + word * WORD, bytes) };
                object.set_header(header);
                std::mem::replace(&mut tail, object.slot(0)).set(object.payload());
                listed += bytes;
            }
            chunk.publish_cells(row, cells, color == Color::Black, color != Color::White);
            if color != Color::White && cells != 0 {
                cards::dirty(row..row + ROW + bytes);
            }
            row += if cells == all { ROW } else { 0 };
        }
        (self.rests[class.0].start, self.listed_bytes) = (row, self.listed_bytes + listed);
        listed > 0
    }

    /// The size of the cells that are on its lists.
    pub fn unused_bytes(&self) -> usize {
        // SAFETY: a listed cell is an object, which starts with the link.
        let next = |&payload: &usize| Some(unsafe { Slot::at(payload) }.get()).filter(|&next| next != 0);
        let length = |head: usize| std::iter::successors(Some(head).filter(|&head| head != 0), next).count();
        (0..CLASSES).map(|index| length(self.heads[index]) * Class(index).bytes()).sum()
    }

    pub fn listed_bytes(&mut self) -> &mut usize {
        &mut self.listed_bytes
    }

    /// Drops its lists, and gives up the rest of each block.
    pub fn retire(&mut self, mut give_back: impl FnMut(Class, Range<usize>)) {
        for (index, rest) in self.rests.iter_mut().enumerate().filter(|(_, rest)| rest.start < rest.end) {
            give_back(Class(index), std::mem::take(rest));
        }
        self.heads = [0; CLASSES];
    }
}

/// Zeroes the payload of a cell.
///
/// # Safety
/// The cell is the caller's.
#[inline(always)]
unsafe fn clear(cell: usize, bytes: usize) -> Object {
    arch::prefetch(cell + LISTED_BYTES);
    // SAFETY: the caller's obligation. A payload is an odd number of words, and a granule is written at a time.
    unsafe {
        if bytes > SHORT_BYTES {
            object::fill(cell + WORD..cell + bytes, 0);
        } else {
            let mut word = (cell + bytes - WORD) as *mut usize;
            word.write_volatile(0);
            while word.addr() > cell + WORD {
                word = word.sub(2);
                word.write_volatile(0);
                word.add(1).write_volatile(0);
            }
        }
        Object::at(cell)
    }
}
