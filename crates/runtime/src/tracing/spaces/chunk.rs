//! A chunk of the old generation: objects and holes, after the tables that describe them.
//!
//! The tables cut the memory into *pieces*, with two bits for the first word of each:
//!
//! | Start | White | Piece |
//! |---|---|---|
//! | 1 | 1 | an object that no marking under way has reached |
//! | 1 | 0 | an object that it has reached, or that is younger than it |
//! | 0 | 1 | a hole, or a run of objects that an allocator has yet to publish |
//!
//! To mark an object is to clear its white bit. So a word that is not the address of an object marks
//! nothing, and the marker may read a word while the program is overwriting it byte by byte. A hole is
//! exactly as long as the objects that died there, and sweeping finds it without reading them.

mod cells;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use rootward_platform::os::memory;

pub use self::cells::{Class, SLAB, slab_of};
use super::bitmap::GROUP;
use crate::tracing::object::{self, Object, POISON, WORD, ones};

pub const CHUNK: usize = 4 << 20;
/// The unit of allocation buffers, of evacuation, and of giving memory back.
pub const BLOCK: usize = 32 << 10;
const BLOCKS: usize = CHUNK / BLOCK;
/// The bytes that one word of `pieces` covers.
pub const ROW: usize = 32 * WORD;
const START: u64 = 1;
const WHITE: u64 = 1 << 32;

/// The offsets of the memory for objects. The program may have memory that starts right after the chunk,
/// and its address must not look like a pointer just past an object.
pub const USABLE: Range<usize> = size_of::<Tables>().next_multiple_of(ROW)..CHUNK - ROW;

/// Every area starts with so many bytes that its kind may use. The bitmap of its remembered slots follows.
pub const HEAD_BYTES: usize = 64;

/// Markers and allocators use the tables from any thread, so all of them is atomic.
#[repr(C)]
struct Tables {
    head: [u8; HEAD_BYTES],
    remembered: [AtomicU64; CHUNK / GROUP],
    /// The start bits of 32 words, and above them their white bits.
    pieces: [AtomicU64; CHUNK / ROW],
    /// In which round each block is to be evacuated, or 0.
    rounds: [AtomicU8; BLOCKS],
    blocks: [Block; BLOCKS],
    /// In a segregated chunk, one more than each slab's class, and what [`Chunk::cell_at`] tells of it.
    classes: [AtomicU8; CHUNK / SLAB],
    cells: [AtomicU8; CHUNK / SLAB],
    is_segregated: AtomicBool,
    /// How much of it counts as free memory.
    free_bytes: AtomicU32,
    /// Under stress, the offset below which freed memory is not used again yet.
    frontier: AtomicU32,
    /// A marking has ended, so until the sweep, white objects are dead.
    is_condemned: AtomicBool,
}

/// The figures only guide evacuation, so threads update them without caring for a lost update.
#[derive(Default)]
pub struct Block {
    pub used_bytes: AtomicU32,
    /// How many slots that point here have been recorded for evacuation.
    pub referrers: AtomicU32,
    /// See [`Object::hash`].
    pub salt: AtomicU32,
    /// It may hold a part of a young large object.
    pub has_young: AtomicBool,
    has_pieces: AtomicBool,
    is_resident: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    White,
    Black,
    Hole,
}

#[derive(Clone, Copy)]
pub struct Chunk(*const Tables);

#[inline(always)]
fn bit_index(address: usize) -> usize {
    address / WORD % 32
}

/// The words at which a piece of any kind starts.
#[inline(always)]
fn boundaries(bits: u64) -> u32 {
    (bits | bits >> 32) as u32
}

impl Chunk {
    pub fn map(huge_pages: bool) -> Option<Self> {
        let range = memory::map(CHUNK, CHUNK)?;
        // SAFETY: the memory is fresh. A chunk keeps its own end unused, and needs no page after it.
        unsafe {
            memory::unmap_exactly(range.end..range.end + memory::PAGE);
            if huge_pages {
                memory::prefer_huge_pages(range.clone(), true);
            }
            Some(Self::new(range.start, huge_pages))
        }
    }

    /// A chunk that is one hole.
    ///
    /// # Safety
    /// The memory is aligned and mapped, it is the chunk's from now on, and the tables' part of it is zero.
    pub unsafe fn new(start: usize, is_resident: bool) -> Self {
        let chunk = Self(start as *const Tables);
        chunk.tables().blocks.iter().for_each(|block| block.is_resident.store(is_resident, Relaxed));
        chunk.split(start + USABLE.start);
        chunk.split(start + USABLE.end);
        chunk
    }

    /// # Safety
    /// `address` lies in a chunk, which stays mapped while the result is used.
    #[inline(always)]
    pub unsafe fn around(address: usize) -> Self {
        Self((address / CHUNK * CHUNK) as *const Tables)
    }

    #[inline(always)]
    fn tables(&self) -> &Tables {
        // SAFETY: a chunk is mapped while it is used.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.0 as usize + CHUNK
    }

    pub fn usable(self) -> Range<usize> {
        self.0 as usize + USABLE.start..self.0 as usize + USABLE.end
    }

    #[inline(always)]
    fn row(&self, address: usize) -> &AtomicU64 {
        &self.tables().pieces[address % CHUNK / ROW]
    }

    #[inline(always)]
    pub fn block(&self, address: usize) -> &Block {
        &self.tables().blocks[address % CHUNK / BLOCK]
    }

    #[inline(always)]
    pub fn round(&self, address: usize) -> &AtomicU8 {
        &self.tables().rounds[address % CHUNK / BLOCK]
    }

    pub fn free_bytes(&self) -> &AtomicU32 {
        &self.tables().free_bytes
    }

    pub fn frontier(&self) -> &AtomicU32 {
        &self.tables().frontier
    }

    pub fn is_condemned(self) -> bool {
        self.tables().is_condemned.load(Relaxed)
    }

    pub fn condemn(self) {
        self.tables().is_condemned.store(true, Relaxed);
    }

    /// Ends its condemnation, and returns whether there was one.
    pub fn take_condemned(self) -> bool {
        self.tables().is_condemned.swap(false, Relaxed)
    }

    /// Whether an object starts at this address, and if so whether it is white.
    #[inline(always)]
    pub fn is_white(self, address: usize) -> Option<bool> {
        let bits = self.row(address).load(Relaxed) >> bit_index(address);
        (bits & START != 0).then_some(bits & WHITE != 0)
    }

    /// Marks the object at an address if it is white, and returns whether this call did so. `is_alone` says that no
    /// other thread uses the tables.
    #[inline(always)]
    pub fn mark(self, address: usize, is_alone: bool) -> bool {
        let (row, both) = (self.row(address), (START | WHITE) << bit_index(address));
        let bits = row.load(Relaxed);
        if bits & both != both {
            return false;
        }
        // Written so, it compiles to a single `btr`.
        let white = 1 << (((address / WORD) | 32) % 64);
        if is_alone {
            row.store(bits ^ white, Relaxed);
            return true;
        }
        row.fetch_and(!white, Acquire) & white != 0
    }

    /// The same for the piece that holds any address. Also returns where that starts.
    #[inline(always)]
    pub fn mark_enclosing<const IS_ALONE: bool>(self, address: usize) -> (usize, bool) {
        let row = self.row(address);
        let bits = row.load(Relaxed);
        let Some(index) = (boundaries(bits) & u32::MAX >> (31 - bit_index(address))).checked_ilog2() else {
            let start = self.piece(address).0;
            return (start, self.mark(start, IS_ALONE));
        };
        let (start, white) =
            (address / ROW * ROW + index as usize * WORD, bits & bits << 32 & WHITE << index);
        if IS_ALONE {
            row.store(bits ^ white, Relaxed);
        }
        (start, if IS_ALONE { white != 0 } else { white != 0 && self.mark(start, false) })
    }

    pub fn unmark(self, object: Object) {
        self.row(object.address()).fetch_or(WHITE << bit_index(object.address()), Relaxed);
    }

    /// The start of the piece that holds any address of the chunk, and its kind.
    #[inline]
    pub fn piece(self, address: usize) -> (usize, Piece) {
        let (mut row, mut mask) = (address / ROW * ROW, u32::MAX >> (31 - bit_index(address)));
        while row % CHUNK >= USABLE.start {
            let bits = self.row(row).load(Relaxed);
            if let Some(index) = (boundaries(bits) & mask).checked_ilog2() {
                let kind = match bits >> index & (START | WHITE) {
                    START => Piece::Black,
                    WHITE => Piece::Hole,
                    _ => Piece::White,
                };
                return (row + index as usize * WORD, kind);
            }
            (row, mask) = (row - ROW, u32::MAX);
        }
        (self.0 as usize, Piece::Hole)
    }

    /// The first word of `range` that `select` picks from the bits of its row, or else the range's end.
    #[inline(always)]
    fn first(self, range: Range<usize>, select: impl Fn(u64) -> u32) -> usize {
        let (mut row, mut mask) = (range.start / ROW * ROW, u32::MAX << bit_index(range.start));
        while row < range.end {
            match select(self.row(row).load(Relaxed)) & mask {
                0 => (row, mask) = (row + ROW, u32::MAX),
                found => return range.end.min(row + found.trailing_zeros() as usize * WORD),
            }
        }
        range.end
    }

    /// The first hole that starts in `range`, which ends where a piece does. It is empty if there is none.
    #[inline]
    pub fn first_hole(self, range: Range<usize>) -> Range<usize> {
        let start = self.first(range.clone(), |bits| (bits >> 32 & !bits) as u32);
        start..self.first(range.end.min(start + WORD)..range.end, boundaries)
    }

    /// Whether no piece starts after the first word of a range.
    #[inline]
    pub fn is_one_piece(self, range: Range<usize>) -> bool {
        self.first(range.start + WORD..range.end, boundaries) == range.end
    }

    /// The marked objects that start in a block.
    pub fn black_objects(self, block: usize) -> impl Iterator<Item = Object> {
        self.black_objects_in(block..block + BLOCK)
    }

    /// The same for a range of whole rows.
    #[inline]
    pub fn black_objects_in(self, rows: Range<usize>) -> impl Iterator<Item = Object> {
        rows.step_by(ROW).flat_map(move |row| {
            let bits = self.row(row).load(Relaxed);
            // SAFETY: each start bit stands for an object.
            ones(bits & !(bits >> 32) & (WHITE - 1)).map(move |word| unsafe { Object::at(row + word * WORD) })
        })
    }

    /// Starts a new hole at an address within a hole.
    pub fn split(self, address: usize) {
        self.row(address).fetch_or(WHITE << bit_index(address), Relaxed);
        self.block(address).has_pieces.store(true, Relaxed);
    }

    /// Notes that memory is about to be allocated from.
    pub fn touch(self, range: Range<usize>) {
        self.for_blocks(range, |block, _| {
            block.has_pieces.store(true, Relaxed);
            block.is_resident.store(true, Relaxed);
        });
    }

    /// Visits each block that a range touches, with the number of bytes that they share.
    #[inline(always)]
    pub fn for_blocks(self, mut range: Range<usize>, mut visit: impl FnMut(&Block, u32)) {
        while !range.is_empty() {
            let end = range.end.min((range.start + 1).next_multiple_of(BLOCK));
            visit(self.block(range.start), (end - range.start) as u32);
            range.start = end;
        }
    }

    /// Enters the objects with which the start of a hole has been filled. The hole ends at `limit`.
    ///
    /// # Safety
    /// `run` is the caller's, and holds objects with headers from end to end.
    #[inline]
    pub unsafe fn publish(self, run: Range<usize>, limit: usize, is_black: bool) {
        let kind = if is_black { START } else { START | WHITE };
        let (mut address, mut change) = (run.start, WHITE << bit_index(run.start));
        loop {
            let row_end = address / ROW * ROW + ROW;
            while address < row_end.min(run.end) {
                change ^= kind << bit_index(address);
                // SAFETY: the caller's obligation.
                address += unsafe { Object::at(address) }.header().bytes();
            }
            let is_last = address < row_end || address == limit;
            if address < row_end.min(limit) {
                change ^= WHITE << bit_index(address);
            }
            self.row(row_end - ROW).fetch_xor(std::mem::take(&mut change), Relaxed);
            if is_last {
                break;
            }
            // No other thread changes a row that lies wholly within the run.
            while address < run.end / ROW * ROW {
                let row = self.row(address);
                row.store(row.load(Relaxed) | kind << bit_index(address), Relaxed);
                // SAFETY: the caller's obligation.
                address += unsafe { Object::at(address) }.header().bytes();
            }
        }
        self.add_used(run, 1);
    }

    #[inline(always)]
    fn add_used(self, range: Range<usize>, sign: i32) {
        self.for_blocks(range, |block, bytes| {
            block
                .used_bytes
                .store(block.used_bytes.load(Relaxed).wrapping_add_signed(sign * bytes as i32), Relaxed);
        });
    }

    /// Makes a hole of a white object, or of adjacent ones.
    pub fn free(self, mut range: Range<usize>) {
        self.add_used(range.clone(), -1);
        let first = range.start;
        while !range.is_empty() {
            self.row(range.start).fetch_and(!((START | WHITE) << bit_index(range.start)), Relaxed);
            range.start = self.first(range.clone(), boundaries);
        }
        self.split(first);
    }

    /// Makes holes of the dead objects, joins adjacent holes, and turns the other objects white, or black if
    /// marks are sticky. Tells `found` of each hole, in order. No allocator or marker is using the chunk.
    #[inline]
    pub fn sweep(self, poison: bool, is_sticky: bool, mut found: impl FnMut(Range<usize>)) {
        let condemned = if self.take_condemned() { u32::MAX } else { 0 };
        let whitened = if is_sticky { 0 } else { u32::MAX };
        let (usable, mut hole) = (self.usable(), None);
        let mut close = |hole: Range<usize>| {
            self.add_used(hole.clone(), -1);
            found(hole);
        };
        for (start, block) in self.range().step_by(BLOCK).zip(&self.tables().blocks) {
            let part = start.max(usable.start)..usable.end.min(start + BLOCK);
            self.round(start).store(0, Relaxed);
            block.used_bytes.store(part.len() as u32, Relaxed);
            if !block.has_pieces.load(Relaxed) {
                continue;
            }
            let mut left = 0;
            for address in part.step_by(ROW) {
                let bits = self.row(address).load(Relaxed);
                let (starts, white) = (bits as u32, (bits >> 32) as u32);
                let live = starts & !(white & condemned);
                // Adding a hole's bit to the words that start no live object carries up to the next that does.
                let (gaps, dead, is_open) = (!live, (starts | white) & !live, u32::from(hole.is_some()));
                let free = (gaps.wrapping_add(dead).wrapping_add(is_open) ^ gaps | dead) & gaps;
                let edges = free ^ (free << 1 | is_open);
                let swept = u64::from(live) | u64::from(live & whitened | edges & free) << 32;
                self.row(address).store(swept, Relaxed);
                left |= swept;
                for word in ones(if poison { starts & dead } else { 0 }.into()) {
                    let start = address + word * WORD;
                    // SAFETY: an object starts there, and is dead or has been copied.
                    unsafe { object::fill(start..start + Object::at(start).bytes(), POISON) };
                }
                for edge in ones(edges.into()).map(|word| address + word * WORD) {
                    match hole.take() {
                        Some(start) => close(start..edge),
                        None => hole = Some(edge),
                    }
                }
            }
            block.has_pieces.store(left != 0, Relaxed);
            if left as u32 == 0 {
                // An object that has moved out keeps its hash, so the next at its address should get another.
                block.salt.fetch_add(0x9e37_79b9, Relaxed);
            }
        }
        hole.into_iter().for_each(|start| close(start..usable.end));
    }

    /// Like [`Self::sweep`] for a part that starts and ends with a piece, in which all white objects are dead.
    pub fn sweep_white(self, mut part: Range<usize>, poison: bool, mut found: impl FnMut(Range<usize>)) {
        loop {
            let start = self.first(part.clone(), |bits| (bits >> 32) as u32);
            if start == part.end {
                return;
            }
            part.start = self.first(start..part.end, |bits| (bits & !(bits >> 32)) as u32);
            for row in (start / ROW * ROW..part.start).step_by(ROW) {
                let below = |address: usize| (1u64 << ((address.clamp(row, row + ROW) - row) / WORD)) - 1;
                let (dead, bits) = (below(part.start) ^ below(start), self.row(row).load(Relaxed));
                self.row(row).store(bits & !(dead | dead << 32), Relaxed);
                for word in ones(if poison { bits & dead } else { 0 }) {
                    // SAFETY: an object starts there, and is dead.
                    unsafe { object::fill(Object::at(row + word * WORD).range(), POISON) };
                }
            }
            let first = self.row(start);
            first.store(first.load(Relaxed) | WHITE << bit_index(start), Relaxed);
            found(start..part.start);
        }
    }

    /// Gives all objects one color. No allocator or marker is using the chunk.
    pub fn paint(self, is_white: bool) {
        let tables = self.tables();
        for (rows, block) in tables.pieces.chunks(BLOCK / ROW).zip(&tables.blocks) {
            for row in rows.iter().filter(|_| block.has_pieces.load(Relaxed)) {
                let bits = row.load(Relaxed);
                row.store(if is_white { bits | bits << 32 } else { bits & !(bits << 32) }, Relaxed);
            }
        }
    }

    /// Gives back the memory behind the whole blocks of a hole.
    pub fn release(self, hole: Range<usize>) {
        let whole = hole.start.next_multiple_of(BLOCK)..hole.end / BLOCK * BLOCK;
        let mut was_resident = false;
        self.for_blocks(whole.clone(), |block, _| was_resident |= block.is_resident.swap(false, Relaxed));
        if was_resident {
            // Otherwise the kernel would fill the gaps again.
            memory::prefer_huge_pages(self.range(), false);
            // SAFETY: the blocks are free.
            unsafe { memory::release(whole) };
        }
    }
}
