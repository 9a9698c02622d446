//! A chunk of the old generation: blocks made of lines, after the tables that describe them.
//!
//! Marking an object marks its lines. Until the next full collection, each run of unmarked lines is
//! a hole to allocate from, and a block with no marked line is free. A free block's tables are zero.

use std::cell::Cell;
use std::ops::Range;

use rootward_platform::os::memory;

use super::bitmap::{Bitmap, GROUP, fill};
use super::nursery::BLOCK;
use crate::tracing::object::{self, Object, POISON, WORD, ones};

pub const CHUNK: usize = 4 << 20;
pub const LINE: usize = 256;
const BLOCKS: usize = CHUNK / BLOCK;

/// A set of one chunk's blocks.
pub type Blocks = u128;
/// The blocks that the tables leave for objects.
const USABLE: Blocks = Blocks::MAX << size_of::<Tables>().div_ceil(BLOCK);

/// Every area starts with so many bytes that its kind may use. The bitmap of its remembered slots follows.
pub const HEAD_BYTES: usize = 64;

/// A [`Chunk`] is a handle that can be copied, so its tables change through cells and never through `&mut`.
#[repr(C)]
struct Tables {
    head: [u8; HEAD_BYTES],
    remembered: [Cell<u64>; CHUNK / GROUP],
    marks: [Cell<u64>; CHUNK / GROUP],
    /// What the last marking found, and some of what was allocated since: see [`Bitmap::enclosing`].
    starts: [Cell<u64>; CHUNK / GROUP],
    lines: [Cell<bool>; CHUNK / LINE],
    /// The marked bytes of each block.
    live: [Cell<u32>; BLOCKS],
    /// Whether the marking under way moves objects out of each block.
    evacuating: [Cell<bool>; BLOCKS],
    occupied: Cell<Blocks>,
    /// The blocks that hold an object which cannot move.
    pinned: Cell<Blocks>,
    /// The free blocks that are kept poisoned for a while, under stress.
    quarantined: Cell<Blocks>,
    /// The blocks that are backed by memory.
    resident: Cell<Blocks>,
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
pub struct Chunk(*const Tables);

impl Chunk {
    pub fn map(huge_pages: bool) -> Option<Self> {
        let chunk = Self(memory::map(CHUNK, CHUNK)?.start as *const Tables);
        if huge_pages {
            memory::prefer_huge_pages(chunk.range(), true);
            chunk.tables().resident.set(USABLE);
        }
        Some(chunk)
    }

    /// # Safety
    /// `address` lies in a chunk, which stays mapped while the result is used.
    #[inline(always)]
    pub unsafe fn around(address: usize) -> Self {
        Self((address / CHUNK * CHUNK) as *const Tables)
    }

    #[inline(always)]
    fn tables(&self) -> &Tables {
        // SAFETY: a chunk is mapped while it is used, and the pointer keeps it from other threads.
        unsafe { &*self.0 }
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
    pub fn marks(&self) -> Bitmap<'_> {
        Bitmap { base: self.0 as usize, groups: &self.tables().marks }
    }

    pub fn starts(&self) -> Bitmap<'_> {
        Bitmap { base: self.0 as usize, groups: &self.tables().starts }
    }

    fn lines(&self, range: Range<usize>) -> &[Cell<bool>] {
        &self.tables().lines[range.start % CHUNK / LINE..=(range.end - 1) % CHUNK / LINE]
    }

    pub fn is_empty(self) -> bool {
        self.tables().occupied.get() == 0
    }

    pub fn occupied_blocks(self) -> impl Iterator<Item = usize> {
        addresses(self.0 as usize, self.tables().occupied.get())
    }

    fn available(self) -> Blocks {
        USABLE & !self.tables().occupied.get() & !self.tables().quarantined.get()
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
            self.tables().occupied.update(|blocks| blocks | blocks_of(range));
            self.tables().resident.update(|blocks| blocks | blocks_of(range));
        }
        free
    }

    /// The first run of unmarked lines in `range`.
    pub fn first_hole(self, range: Range<usize>) -> Option<Range<usize>> {
        let lines = self.lines(range.clone());
        let first = lines.iter().position(|marked| !marked.get())?;
        let count = lines[first..].iter().take_while(|marked| !marked.get()).count();
        Some(range.start + first * LINE..range.start + (first + count) * LINE)
    }

    /// Forgets the last marking.
    pub fn unmark(self) {
        for block in self.occupied_blocks() {
            self.marks().clear(block..block + BLOCK);
            fill(self.lines(block..block + BLOCK), false);
        }
        fill(&self.tables().live, 0);
        self.tables().pinned.set(0);
    }

    /// Marks the memory of a live object.
    #[inline(always)]
    pub fn keep(self, start: usize, bytes: usize) {
        let (tables, last) = (self.tables(), start + bytes - 1);
        if bytes <= LINE {
            tables.lines[start % CHUNK / LINE].set(true);
            tables.lines[last % CHUNK / LINE].set(true);
            tables.live[index(start)].update(|live| live + bytes as u32);
        } else {
            self.keep_long(start..start + bytes);
        }
    }

    fn keep_long(self, range: Range<usize>) {
        fill(self.lines(range.clone()), true);
        for block in addresses(self.0 as usize, blocks_of(&range)) {
            let bytes = (range.end.min(block + BLOCK) - range.start.max(block)) as u32;
            self.tables().live[index(block)].update(|live| live + bytes);
        }
    }

    /// Notes that an object's blocks cannot be emptied.
    pub fn pin(self, object: Range<usize>) {
        self.tables().pinned.update(|blocks| blocks | blocks_of(&object));
    }

    /// The live bytes of a block, if evacuation could empty it.
    pub fn movable_bytes(self, block: usize) -> Option<usize> {
        (self.tables().pinned.get() >> index(block) & 1 == 0)
            .then(|| self.tables().live[index(block)].get() as usize)
    }

    pub fn evacuate(self, block: usize) {
        self.tables().evacuating[index(block)].set(true);
    }

    #[inline(always)]
    pub fn is_evacuating(self, address: usize) -> bool {
        self.tables().evacuating[index(address)].get()
    }

    /// Poisons the unmarked objects. Every object's start must be known.
    pub fn poison_dead(self) {
        let tables = self.tables();
        for address in self.occupied_blocks().flat_map(|block| (block..block + BLOCK).step_by(GROUP)) {
            let group = address % CHUNK / GROUP;
            for start in ones(tables.starts[group].get() & !tables.marks[group].get())
                .map(|word| address + word * WORD)
            {
                // SAFETY: an object starts there, and is dead or has been copied.
                unsafe { object::fill(start..start + Object::at(start).bytes(), POISON) };
            }
        }
    }

    /// Frees the blocks with no marked line, and tells `kept` the used bytes of each other one.
    pub fn sweep(self, quarantine: bool, mut kept: impl FnMut(usize, usize)) {
        for block in self.occupied_blocks() {
            let (tables, groups) = (self.tables(), block % CHUNK / GROUP..(block % CHUNK + BLOCK) / GROUP);
            groups.for_each(|group| tables.starts[group].set(tables.marks[group].get()));
            match self.lines(block..block + BLOCK).iter().map(|marked| u8::from(marked.get())).sum::<u8>() {
                0 => {
                    self.tables().occupied.update(|blocks| blocks & !(1 << index(block)));
                    self.tables()
                        .quarantined
                        .update(|blocks| blocks | Blocks::from(quarantine) << index(block));
                }
                lines => kept(block, usize::from(lines) * LINE),
            }
        }
        fill(&self.tables().evacuating, false);
    }

    pub fn quarantined_bytes(self) -> usize {
        self.tables().quarantined.get().count_ones() as usize * BLOCK
    }

    pub fn end_quarantine(self) {
        self.tables().quarantined.set(0);
    }

    /// The memory that backs free blocks.
    pub fn idle_bytes(self) -> usize {
        (self.tables().resident.get() & self.available()).count_ones() as usize * BLOCK
    }

    /// Gives that memory back.
    pub fn release_idle(self) {
        let mut idle = self.tables().resident.get() & self.available();
        self.tables().resident.update(|blocks| blocks & !idle);
        if idle != 0 {
            // Otherwise the kernel would fill the holes again.
            memory::prefer_huge_pages(self.range(), false);
        }
        while let Some(start) = addresses(self.0 as usize, idle).next() {
            let run = start..start + (idle >> index(start)).trailing_ones() as usize * BLOCK;
            idle &= !blocks_of(&run);
            // SAFETY: the blocks are free.
            unsafe { memory::release(run) };
        }
    }
}
