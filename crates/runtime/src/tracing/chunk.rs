//! A chunk of the old generation: blocks made of lines, after the tables that describe them.
//!
//! Marking an object marks its lines. Until the next full collection, each run of unmarked lines is
//! a hole to allocate from, and a block with no marked line is free. A free block's tables are zero.

use std::ops::Range;

use super::area::Head;
use super::bitmap::{Bitmap, GROUP, ones};
use super::nursery::BLOCK;
use super::object::{self, Object, POISON, WORD};
use super::pages;

pub const CHUNK: usize = 4 << 20;
pub const LINE: usize = 256;
const BLOCKS: usize = CHUNK / BLOCK;

/// A set of one chunk's blocks.
pub type Blocks = u128;
/// The blocks that the tables leave for objects.
const USABLE: Blocks = Blocks::MAX << size_of::<Tables>().div_ceil(BLOCK);

#[repr(C)]
struct Tables {
    head: Head,
    remembered: [u64; CHUNK / GROUP],
    marks: [u64; CHUNK / GROUP],
    /// What the last marking found, and some of what was allocated since: see [`Bitmap::enclosing`].
    starts: [u64; CHUNK / GROUP],
    lines: [bool; CHUNK / LINE],
    /// The marked bytes of each block.
    live: [u32; BLOCKS],
    /// Whether the marking under way moves objects out of each block.
    evacuating: [bool; BLOCKS],
    occupied: Blocks,
    /// Holding an object that cannot move.
    anchored: Blocks,
    /// Free, but kept poisoned for a while.
    resting: Blocks,
    /// Backed by memory.
    resident: Blocks,
}

/// The address of each block of a set.
fn addresses(base: usize, blocks: Blocks) -> impl Iterator<Item = usize> {
    let high = ones((blocks >> 64) as u64).map(|block| block + 64);
    ones(blocks as u64).chain(high).map(move |block| base + block * BLOCK)
}

#[inline(always)]
fn index(address: usize) -> usize {
    address % CHUNK / BLOCK
}

/// The blocks that a range touches.
fn blocks_of(range: &Range<usize>) -> Blocks {
    Blocks::MAX << index(range.start) & Blocks::MAX >> (BLOCKS - 1 - index(range.end - 1))
}

#[derive(Clone, Copy)]
pub struct Chunk(*mut Tables);

impl Chunk {
    pub fn map(huge_pages: bool) -> Option<Self> {
        let chunk = Self(pages::map(CHUNK, CHUNK)?.start as *mut Tables);
        if huge_pages {
            pages::prefer_huge(chunk.range(), true);
            chunk.tables().resident = USABLE;
        }
        Some(chunk)
    }

    /// # Safety
    /// `address` lies in a chunk.
    #[inline(always)]
    pub unsafe fn around(address: usize) -> Self {
        Self((address / CHUNK * CHUNK) as *mut Tables)
    }

    #[inline(always)]
    fn tables<'a>(self) -> &'a mut Tables {
        // SAFETY: the chunk is mapped, the heap is locked, and no caller keeps two such references.
        unsafe { &mut *self.0 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.0 as usize + CHUNK
    }

    #[inline(always)]
    pub fn contains(self, address: usize) -> bool {
        address / CHUNK * CHUNK == self.0 as usize
    }

    #[inline(always)]
    pub fn marks<'a>(self) -> Bitmap<'a> {
        Bitmap { base: self.0 as usize, groups: &mut self.tables().marks }
    }

    pub fn starts<'a>(self) -> Bitmap<'a> {
        Bitmap { base: self.0 as usize, groups: &mut self.tables().starts }
    }

    fn lines<'a>(self, range: Range<usize>) -> &'a mut [bool] {
        &mut self.tables().lines[range.start % CHUNK / LINE..=(range.end - 1) % CHUNK / LINE]
    }

    pub fn is_empty(self) -> bool {
        self.tables().occupied == 0
    }

    pub fn occupied_blocks(self) -> impl Iterator<Item = usize> {
        addresses(self.0 as usize, self.tables().occupied)
    }

    fn available(self) -> Blocks {
        USABLE & !self.tables().occupied & !self.tables().resting
    }

    /// The first run of so many free blocks.
    pub fn find_free(self, blocks: usize) -> Option<usize> {
        let firsts = (1..blocks).fold(self.available(), |firsts, _| firsts & firsts >> 1);
        addresses(self.0 as usize, firsts).next()
    }

    /// Occupies whole blocks, if they are all in this chunk and free.
    pub fn claim(self, range: &Range<usize>) -> bool {
        let free = range.end <= self.range().end && blocks_of(range) & !self.available() == 0;
        if free {
            self.tables().occupied |= blocks_of(range);
            self.tables().resident |= blocks_of(range);
        }
        free
    }

    /// The first run of unmarked lines in `range`.
    pub fn first_hole(self, range: Range<usize>) -> Option<Range<usize>> {
        let lines = self.lines(range.clone());
        let first = lines.iter().position(|&marked| !marked)?;
        let count = lines[first..].iter().take_while(|&&marked| !marked).count();
        Some(range.start + first * LINE..range.start + (first + count) * LINE)
    }

    /// Forgets the last marking.
    pub fn unmark(self) {
        for block in self.occupied_blocks() {
            self.marks().covering(block..block + BLOCK).fill(0);
            self.lines(block..block + BLOCK).fill(false);
        }
        self.tables().live.fill(0);
        self.tables().anchored = 0;
    }

    /// Marks the memory of a live object.
    #[inline(always)]
    pub fn keep(self, start: usize, bytes: usize) {
        let (tables, last) = (self.tables(), start + bytes - 1);
        if bytes <= LINE {
            tables.lines[start % CHUNK / LINE] = true;
            tables.lines[last % CHUNK / LINE] = true;
            tables.live[index(start)] += bytes as u32;
        } else {
            self.keep_long(start..start + bytes);
        }
    }

    fn keep_long(self, range: Range<usize>) {
        self.lines(range.clone()).fill(true);
        for block in addresses(self.0 as usize, blocks_of(&range)) {
            self.tables().live[index(block)] +=
                (range.end.min(block + BLOCK) - range.start.max(block)) as u32;
        }
    }

    /// Notes that an object's blocks cannot be emptied.
    pub fn anchor(self, object: Range<usize>) {
        self.tables().anchored |= blocks_of(&object);
    }

    /// The live bytes of a block, if evacuation could empty it.
    pub fn movable_bytes(self, block: usize) -> Option<usize> {
        (self.tables().anchored >> index(block) & 1 == 0).then(|| self.tables().live[index(block)] as usize)
    }

    pub fn evacuate(self, block: usize) {
        self.tables().evacuating[index(block)] = true;
    }

    #[inline(always)]
    pub fn is_evacuating(self, address: usize) -> bool {
        self.tables().evacuating[index(address)]
    }

    /// Poisons the unmarked objects. Every object's start must be known.
    pub fn poison_dead(self) {
        let tables = self.tables();
        for address in self.occupied_blocks().flat_map(|block| (block..block + BLOCK).step_by(GROUP)) {
            let group = address % CHUNK / GROUP;
            for start in ones(tables.starts[group] & !tables.marks[group]).map(|word| address + word * WORD) {
                // SAFETY: an object starts there, and is dead or has been copied.
                unsafe { object::fill(start..start + Object::at(start).bytes(), POISON) };
            }
        }
    }

    /// Frees the blocks with no marked line, and tells `kept` the used bytes of each other one.
    pub fn sweep(self, rest: bool, mut kept: impl FnMut(usize, usize)) {
        for block in self.occupied_blocks() {
            let (tables, groups) = (self.tables(), block % CHUNK / GROUP..(block % CHUNK + BLOCK) / GROUP);
            tables.starts[groups.clone()].copy_from_slice(&tables.marks[groups]);
            match self.lines(block..block + BLOCK).iter().map(|&marked| u8::from(marked)).sum::<u8>() {
                0 => {
                    self.tables().occupied &= !(1 << index(block));
                    self.tables().resting |= Blocks::from(rest) << index(block);
                }
                lines => kept(block, usize::from(lines) * LINE),
            }
        }
        self.tables().evacuating.fill(false);
    }

    pub fn resting_bytes(self) -> usize {
        self.tables().resting.count_ones() as usize * BLOCK
    }

    pub fn wake(self) {
        self.tables().resting = 0;
    }

    /// The memory that backs free blocks.
    pub fn idle_bytes(self) -> usize {
        (self.tables().resident & self.available()).count_ones() as usize * BLOCK
    }

    /// Gives that memory back.
    pub fn release_idle(self) {
        let mut idle = self.tables().resident & self.available();
        self.tables().resident &= !idle;
        if idle != 0 {
            // Otherwise the kernel would fill the holes again.
            pages::prefer_huge(self.range(), false);
        }
        while let Some(start) = addresses(self.0 as usize, idle).next() {
            let run = start..start + (idle >> index(start)).trailing_ones() as usize * BLOCK;
            idle &= !blocks_of(&run);
            // SAFETY: the blocks are free.
            unsafe { pages::release(run) };
        }
    }
}
