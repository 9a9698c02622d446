//! The young generation: one range of addresses, so that the write barrier is a comparison.
//!
//! The range is cut into blocks, and the lowest free ones are used first, so only as much of it is
//! ever touched as one cycle needs. A pinned object stays young. Its block is kept, and the gaps
//! around it are allocated from again.

use std::cell::Cell;
use std::ops::Range;

use rootward_platform::os::memory;

use super::bitmap::{Bitmap, GROUP};
use super::runs::Runs;
use crate::tracing::object::{self, Object, POISON, flag};

pub const BLOCK: usize = 32 << 10;
/// The largest object that starts out young.
pub const MAX_YOUNG_BYTES: usize = BLOCK / 2 + 64;
/// Smaller gaps between pinned objects are not worth a trip to the allocator.
const MIN_GAP: usize = 256;
/// Under stress, so many blocks are used in turn, so that a stale address stays poisoned for long.
const STRESS_BLOCKS: usize = 256;

/// What a block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Age {
    Free,
    /// New objects, and pinned ones.
    New,
    /// Objects that have survived one collection.
    Aged,
    /// Copies made by the collection under way.
    Copies,
}

/// The young addresses.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Young {
    pub start: usize,
    pub size: usize,
}

impl Young {
    #[inline(always)]
    pub fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    #[inline(always)]
    fn block(self, address: usize) -> usize {
        (address - self.start) / BLOCK
    }
}

pub struct Nursery {
    pub young: Young,
    ages: Box<[Age]>,
    /// For each block, the cycle in which it was taken.
    cycles: Box<[u32]>,
    cycle: u32,
    starts: &'static [Cell<u64>],
    /// The blocks that are not free.
    taken: Vec<usize>,
    next_block: usize,
    /// One past the highest block that has been touched.
    touched_blocks: usize,
    /// Free memory in taken blocks. The last is allocated from.
    gaps: Vec<Range<usize>>,
    runs: Runs,
    /// Whether dead objects are overwritten.
    poison: bool,
    /// Whether freed blocks are left unused for as long as possible.
    quarantine: bool,
}

impl Nursery {
    pub fn new(size: usize, poison: bool, quarantine: bool) -> Option<Self> {
        let bitmap_bytes = (size / GROUP * size_of::<u64>()).next_multiple_of(memory::PAGE);
        let start = memory::map(size + bitmap_bytes, memory::HUGE_PAGE)?.start;
        if !quarantine {
            // A program that allocates little should not wait for a huge page to be zeroed.
            memory::prefer_huge_pages(start + memory::HUGE_PAGE..start + size, true);
        }
        // The last block is left out, so that a pointer just past a young object is young too.
        let blocks = size / BLOCK - 1;
        Some(Self {
            young: Young { start, size },
            ages: vec![Age::Free; blocks + 1].into(),
            cycles: vec![0; blocks].into(),
            cycle: 1,
            // SAFETY: this is the zeroed end of a mapping that is never unmapped.
            starts: unsafe { std::slice::from_raw_parts((start + size) as *const _, size / GROUP) },
            taken: Vec::new(),
            next_block: 0,
            touched_blocks: 0,
            gaps: Vec::new(),
            runs: Runs::default(),
            poison,
            quarantine,
        })
    }

    pub fn starts(&self) -> Bitmap<'_> {
        Bitmap { base: self.young.start, groups: self.starts }
    }

    #[inline(always)]
    pub fn age(&self, address: usize) -> Age {
        self.ages[self.young.block(address)]
    }

    /// See [`Object::hash`].
    pub fn salt(&self, object: Object) -> u64 {
        match self.young.contains(object.address()) {
            true => object::scramble(self.cycles[self.young.block(object.address())].into()),
            false => 0,
        }
    }

    /// The size of the blocks in use.
    pub fn occupied_bytes(&self) -> usize {
        self.taken.len() * BLOCK
    }

    /// Whether no block is free, which after a collection only pinned objects can cause.
    pub fn is_full(&self) -> bool {
        self.taken.len() == self.cycles.len()
    }

    fn block_range(&self, block: usize) -> Range<usize> {
        let start = self.young.start + block * BLOCK;
        start..start + BLOCK
    }

    fn take_block(&mut self, age: Age) -> Option<Range<usize>> {
        let block = (self.next_block..self.cycles.len()).find(|&block| self.ages[block] == Age::Free)?;
        (self.ages[block], self.cycles[block]) = (age, self.cycle);
        self.next_block = block + 1;
        self.touched_blocks = self.touched_blocks.max(block + 1);
        self.taken.push(block);
        let range = self.block_range(block);
        self.starts().clear(range.clone());
        Some(range)
    }

    /// Memory for new objects: at least `least` bytes, and at most `most`. It is not zeroed.
    pub fn take(&mut self, least: usize, most: usize) -> Option<Range<usize>> {
        let gap = std::iter::from_fn(|| self.gaps.pop()).find(|gap| gap.len() >= least);
        let gap = gap.or_else(|| self.take_block(Age::New))?;
        let run = gap.start..gap.end.min(gap.start + most);
        if run.end < gap.end {
            self.gaps.push(run.end..gap.end);
        }
        self.starts().set(run.start);
        self.note_run(run.clone());
        Some(run)
    }

    /// A block for survivors. [`Self::note_run`] must be told how much of it was used.
    pub fn take_for_copies(&mut self) -> Option<Range<usize>> {
        self.take_block(Age::Copies).inspect(|block| _ = self.starts().set(block.start))
    }

    pub fn note_run(&mut self, run: Range<usize>) {
        self.runs.add(run);
    }

    /// The object that holds `probe`, which may be any young address. The world is stopped.
    pub fn find(&mut self, probe: usize) -> Option<Object> {
        let is_allocated = self.age(probe) != Age::Free && self.runs.contains(probe);
        // SAFETY: a run's start is marked, and it was zeroed and then filled from there, or filled to its end.
        is_allocated.then(|| unsafe { self.starts().enclosing(probe) }).flatten()
    }

    /// Makes the bitmap of starts exact.
    pub fn mark_all_starts(&self) {
        // SAFETY: each run was zeroed and then filled from its start, or filled to its end.
        self.runs.iter().for_each(|run| unsafe { self.starts().mark_run(run) });
    }

    /// Ends a collection: frees all but the copies, and the objects that `stayed`.
    pub fn sweep(&mut self, mut stayed: Vec<Object>) {
        stayed.sort_unstable();
        for run in std::mem::take(&mut self.runs).iter() {
            if self.age(run.start) == Age::Copies {
                self.runs.add(run);
            } else if self.poison {
                // SAFETY: whatever did not stay is dead, or has been copied.
                unsafe { poison_around(run, &stayed) };
            }
        }
        self.taken.retain(|&block| {
            self.ages[block] = if self.ages[block] == Age::Copies { Age::Aged } else { Age::Free };
            self.ages[block] == Age::Aged
        });
        self.gaps.clear();
        let young = self.young;
        for neighbours in stayed.chunk_by(|a, b| young.block(a.address()) == young.block(b.address())) {
            self.keep_block(neighbours);
        }
        self.gaps.retain(|gap| gap.len() >= MIN_GAP && !self.quarantine);
        self.cycle = self.cycle.wrapping_add(1);
        if !self.quarantine
            || self.next_block >= (STRESS_BLOCKS + 2 * self.taken.len()).min(self.cycles.len() / 2)
        {
            self.next_block = 0;
        }
    }

    fn keep_block(&mut self, residents: &[Object]) {
        let block = self.young.block(residents[0].address());
        self.ages[block] = Age::New;
        self.taken.push(block);
        let mut rest = self.block_range(block);
        self.starts().clear(rest.clone());
        for object in residents {
            object.clear_flag(flag::STAYED);
            self.starts().set(object.address());
            self.gaps.push(rest.start..object.address());
            rest.start = object.address() + object.bytes();
            self.note_run(object.address()..rest.start);
        }
        self.gaps.push(rest);
    }

    /// Gives back the free blocks beyond the first `kept` bytes.
    pub fn trim(&mut self, kept: usize) {
        let mut block = kept.div_ceil(BLOCK);
        if self.quarantine || block >= self.touched_blocks {
            return;
        }
        // A huge page reaches past the last block that was used.
        let end = self.touched_blocks.next_multiple_of(memory::HUGE_PAGE / BLOCK).min(self.ages.len());
        self.touched_blocks = block;
        for alike in self.ages[block..end].chunk_by(|a, b| a == b) {
            let range = self.block_range(block).start..self.block_range(block + alike.len()).start;
            block += alike.len();
            match alike[0] {
                // SAFETY: the blocks are free, and are zeroed when they are next used.
                Age::Free => _ = unsafe { memory::release(range) },
                _ => self.touched_blocks = block,
            }
        }
    }
}

/// Poisons a run but for the objects that `stayed`, which are sorted.
///
/// # Safety
/// No other object of the run is used again.
unsafe fn poison_around(mut run: Range<usize>, stayed: &[Object]) {
    let first = stayed.partition_point(|object| object.address() < run.start);
    // SAFETY: the caller's obligation.
    let poison = |range| unsafe { object::fill(range, POISON) };
    for object in stayed[first..].iter().take_while(|object| object.address() < run.end) {
        poison(run.start..object.address());
        run.start = object.address() + object.bytes();
    }
    poison(run);
}
