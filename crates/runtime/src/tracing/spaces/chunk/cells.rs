//! The tables of a *segregated* chunk, each of whose slabs is cut into the cells of one size class.
//!
//! Every cell is a piece for as long as its slab has that class, and holes are never joined. So to sweep a cell is
//! to clear its start bit, and to allocate it is to set that again, 32 words at a time.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rootward_map::abi::cells::{self, GRANULE};
use rootward_map::abi::header::{KIND_BYTES, KIND_REFS};
use rootward_platform::arch::prefetch;
use rootward_platform::os::memory;

use super::{CHUNK, Chunk, ROW, START, Tables, WHITE, bit_index, boundaries};
use crate::tracing::object::{self, Header, Object, POISON, WORD, ones};

/// The memory that has one class. It is small, since a single survivor keeps it from all others.
pub const SLAB: usize = 4 << 10;

/// A size and a kind of object, by the index of its free list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Class(pub usize);

impl Class {
    /// `None` if a payload of this size fits no cell.
    #[inline(always)]
    pub fn of(bytes: usize, is_atomic: bool) -> Option<Self> {
        let kind = if is_atomic { KIND_BYTES } else { KIND_REFS };
        (bytes as u64 <= cells::MAX_BYTES).then(|| Self(cells::class(bytes as u64, kind) as usize))
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        self.0 % 2 == 1
    }

    /// The size of a cell.
    #[inline(always)]
    pub fn bytes(self) -> usize {
        (self.0 / 2 + 1) * GRANULE as usize
    }

    pub fn header(self) -> Header {
        let words = self.bytes() / WORD - 1;
        if self.is_atomic() { Header::plain(words) } else { Header::references(words) }
    }

    /// The size of all the cells of a slab. The first follows one word, so that payloads are aligned.
    pub fn slab_bytes(self) -> usize {
        (SLAB - WORD) / self.bytes() * self.bytes()
    }
}

fn index(address: usize) -> usize {
    address % CHUNK / SLAB
}

impl Chunk {
    #[inline(always)]
    pub fn is_segregated(self) -> bool {
        self.tables().is_segregated.load(Relaxed)
    }

    /// The chunk is new.
    pub fn segregate(self) {
        self.tables().is_segregated.store(true, Relaxed);
    }

    pub fn slabs(self) -> Range<usize> {
        self.usable().start.next_multiple_of(SLAB)..self.usable().end / SLAB * SLAB
    }

    #[inline(always)]
    fn class(self, address: usize) -> Option<Class> {
        usize::from(self.tables().classes[index(address)].load(Relaxed)).checked_sub(1).map(Class)
    }

    /// The size of the cell at an address, or zero outside a segregated chunk, and whether a marker need not read it.
    #[inline(always)]
    pub fn cell_at(self, address: usize) -> (usize, bool) {
        let both = usize::from(self.tables().cells[index(address)].load(Relaxed));
        (both / 2 * GRANULE as usize, both % 2 == 1)
    }

    /// Has markers read the header of the object at an address, whatever its class.
    pub fn forget_leaves(self, address: usize) {
        self.tables().cells[index(address)].fetch_and(!1, Relaxed);
    }

    /// Asks the cache for the bits of an address, which need not lie in a chunk.
    #[inline(always)]
    pub fn prefetch_row(address: usize) {
        prefetch(
            address / CHUNK * CHUNK + offset_of!(Tables, pieces) + address % CHUNK / ROW * size_of::<u64>(),
        );
    }

    #[inline(always)]
    fn rows(&self, memory: Range<usize>) -> &[AtomicU64] {
        &self.tables().pieces[memory.start % CHUNK / ROW..][..memory.len() / ROW]
    }

    /// Cuts a slab that has no objects into free cells.
    pub fn format(self, slab: usize, class: Class) {
        // That is twice the granules of a cell, and one more for an atomic one.
        self.tables().cells[index(slab)].store(class.0 as u8 + 2, Relaxed);
        if self.class(slab) == Some(class) {
            return;
        }
        self.tables().classes[index(slab)].store(class.0 as u8 + 1, Relaxed);
        let words = class.bytes() / WORD;
        let (pattern, mut next) = ((0..32).step_by(words).fold(0u32, |bits, word| bits | 1 << word), 1);
        for row in self.rows(slab_of(slab)) {
            let holes = pattern.checked_shl(next).unwrap_or(0);
            row.store(u64::from(holes) << 32, Relaxed);
            next = holes.checked_ilog2().map_or(next, |last| last + words as u32) - 32;
        }
        // The pattern goes on into the rest of the slab, where no cell fits.
        let rest = slab + WORD + class.slab_bytes();
        self.row(rest).store(self.row(rest).load(Relaxed) & !(WHITE << bit_index(rest)), Relaxed);
    }

    /// Sets the first words of the free cells that start in some rows. Returns whether no object does.
    #[inline(always)]
    pub fn free_cells(self, rows: Range<usize>, free: &mut [u32]) -> bool {
        let mut starts = 0;
        for (row, free) in self.rows(rows).iter().zip(free) {
            let bits = row.load(Relaxed);
            (*free, starts) = ((bits >> 32 & !bits) as u32, starts | bits as u32);
        }
        starts == 0
    }

    /// Makes objects of those cells, which have their headers. `is_shared` says that markers may be at work.
    #[inline(always)]
    pub fn publish_cells(self, rows: Range<usize>, cells: &[u32], is_black: bool, is_shared: bool) {
        for (row, &cells) in self.rows(rows).iter().zip(cells) {
            if is_shared {
                row.fetch_xor(u64::from(cells) * if is_black { START | WHITE } else { START }, Release);
            } else {
                row.store(row.load(Relaxed) | u64::from(cells), Relaxed);
            }
        }
    }

    /// Whether the objects of the slab of an address have references.
    #[inline(always)]
    pub fn has_references(self, address: usize) -> bool {
        self.class(address).is_some_and(|class| !class.is_atomic())
    }

    /// The words of a row that black objects have after their headers.
    #[inline(always)]
    pub fn black_words(self, row: usize) -> u32 {
        let black = |bits: u64| (bits & !(bits >> 32)) as u32;
        // No cell starts at a row's first word, and none is longer than two rows.
        let [first, second, bits] = [2, 1, 0].map(|back| self.row(row - back * ROW).load(Relaxed));
        let before = if boundaries(second) != 0 { second } else { first };
        // The last piece that starts there is black if its bit outweighs the others.
        let starts_black = black(before) > boundaries(before) ^ black(before);
        // Adding a bit to the words within pieces carries up to the start of the next.
        let (inside, firsts) = (!boundaries(bits), black(bits) << 1 | u32::from(starts_black));
        (inside.wrapping_add(firsts) ^ inside) & inside
    }

    /// Frees the white objects of a slab if they `are_dead`, and otherwise makes them black. Unless it has no object
    /// then, returns its class and the size of its free cells. No allocator or marker is using it.
    #[inline]
    pub fn sweep_cells(self, slab: usize, are_dead: bool, poison: bool) -> Option<(Class, usize)> {
        let (class, mut objects) = (self.class(slab)?, 0);
        if poison && are_dead {
            self.poison_white_cells(slab);
        }
        let dead = if are_dead { u32::MAX } else { 0 };
        let sweep = |row: &AtomicU64| {
            let bits = row.load(Relaxed);
            let live = bits as u32 & !((bits >> 32) as u32 & dead);
            row.store(u64::from(live) | u64::from(boundaries(bits) & !live) << 32, Relaxed);
            u64::from(live)
        };
        for [a, b, c, d] in self.rows(slab_of(slab)).as_chunks().0 {
            // Cells start at odd words, so the bits of four rows fit in one word, and are counted at once.
            objects += (sweep(a) | sweep(b) >> 1 | sweep(c) << 32 | sweep(d) << 31).count_ones() as usize;
        }
        (objects > 0).then(|| (class, class.slab_bytes() - objects * class.bytes()))
    }

    /// Gives back the memory of empty slabs.
    pub fn release_slabs(self, slabs: Range<usize>) {
        // Otherwise the kernel would fill the gaps again.
        memory::prefer_huge_pages(self.range(), false);
        // SAFETY: no cell there is in use, and each gets its header as it is listed.
        unsafe { memory::release(slabs) };
    }

    #[cold]
    fn poison_white_cells(self, slab: usize) {
        for row in slab_of(slab).step_by(ROW) {
            let bits = self.row(row).load(Relaxed);
            for word in ones(bits & bits >> 32) {
                // SAFETY: an object starts there, and is dead.
                unsafe { object::fill(Object::at(row + word * WORD).range(), POISON) };
            }
        }
    }
}

pub fn slab_of(address: usize) -> Range<usize> {
    address / SLAB * SLAB..address / SLAB * SLAB + SLAB
}
