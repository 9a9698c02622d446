//! The young generation: one range of addresses, so that the write barrier is a comparison.
//!
//! The range is cut into blocks, and the lowest free ones are used first, so only as much of it is
//! ever touched as one cycle needs. A pinned object stays young. Its block is kept, and the gaps
//! around it are allocated from again. The range leaves room for the tables of chunks, so that the old
//! generation can take over its memory if many objects stay pinned.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use rootward_platform::os::memory;

use super::bitmap::{GROUP, Starts};
use super::chunk::{BLOCK, CHUNK, USABLE};
use super::runs::Runs;
use crate::tracing::object::{self, Object, POISON, flag};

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

/// A range of addresses, in the form that the barrier tests.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Window {
    pub start: usize,
    pub size: usize,
}

impl Window {
    #[inline(always)]
    pub fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    #[inline(always)]
    fn block(self, address: usize) -> usize {
        (address - self.start) / BLOCK
    }
}

/// What any thread of a minor collection may read. It lies after the young range, in the same mapping.
#[derive(Clone, Copy)]
pub struct Tables {
    young: Window,
    starts: *const AtomicU64,
    ages: *const AtomicU8,
}

impl Tables {
    fn bytes(size: usize) -> usize {
        (size / GROUP * size_of::<u64>() + size / BLOCK).next_multiple_of(memory::PAGE)
    }

    #[inline(always)]
    pub fn starts(&self) -> Starts<'_> {
        // SAFETY: the tables are mapped for as long as their nursery is in use.
        let groups = unsafe { std::slice::from_raw_parts(self.starts, self.young.size / GROUP) };
        Starts { base: self.young.start, groups }
    }

    /// The age of a young address.
    #[inline(always)]
    pub fn age(&self, address: usize) -> Age {
        self.age_of_block(self.young.block(address))
    }

    #[inline(always)]
    fn age_of_block(&self, block: usize) -> Age {
        debug_assert!(block < self.young.size / BLOCK);
        // SAFETY: as above, and only `set_age` writes these bytes.
        unsafe { std::mem::transmute::<u8, Age>((*self.ages.add(block)).load(Relaxed)) }
    }

    fn set_age(&self, block: usize, age: Age) {
        // SAFETY: as above.
        unsafe { (*self.ages.add(block)).store(age as u8, Relaxed) };
    }
}

/// Whether a block would lie within the usable part of a chunk.
fn is_usable(block: usize) -> bool {
    let offset = block * BLOCK % CHUNK;
    USABLE.start <= offset && offset + BLOCK <= USABLE.end
}

pub struct Nursery {
    pub young: Window,
    pub tables: Tables,
    /// For each block, the cycle in which it was taken.
    cycles: Box<[u32]>,
    cycle: u32,
    /// The blocks that are not free.
    taken: Vec<usize>,
    next_block: usize,
    /// One past the highest block that has been touched.
    touched_blocks: usize,
    /// Free memory in taken blocks. The last is allocated from.
    gaps: Vec<Range<usize>>,
    runs: Runs,
    /// How many objects the last collection left in place, and in how many blocks.
    pub stayed: (usize, usize),
    /// Whether dead objects are overwritten.
    poison: bool,
    /// Whether freed blocks are left unused for as long as possible.
    quarantine: bool,
}

impl Nursery {
    pub fn new(size: usize, poison: bool, quarantine: bool) -> Option<Self> {
        let start = memory::map(size + Tables::bytes(size), CHUNK)?.start;
        if !quarantine {
            // A program that allocates little should not wait for a huge page to be zeroed.
            memory::prefer_huge_pages(start + memory::HUGE_PAGE..start + size, true);
        }
        let (young, starts) = (Window { start, size }, (start + size) as *const AtomicU64);
        Some(Self {
            young,
            tables: Tables { young, starts, ages: starts.wrapping_add(size / GROUP).cast() },
            cycles: vec![0; size / BLOCK].into(),
            cycle: 1,
            taken: Vec::new(),
            next_block: 0,
            touched_blocks: 0,
            gaps: Vec::new(),
            runs: Runs::default(),
            stayed: (0, 0),
            poison,
            quarantine,
        })
    }

    /// Goes on in a new range, and unmaps this one but for some chunks. Returns whether there was memory.
    ///
    /// # Safety
    /// `kept` has the start of each chunk that holds a living object, in order.
    pub unsafe fn move_away(&mut self, kept: &[usize]) -> bool {
        let Window { start, size } = self.young;
        let Some(new) = Self::new(size, self.poison, self.quarantine) else { return false };
        let mut unused = start;
        // SAFETY: the caller's obligation. The tables and the page after them go with the last part.
        unsafe {
            for &chunk in kept {
                memory::unmap_exactly(unused..chunk);
                unused = chunk + CHUNK;
            }
            memory::unmap(unused..start + size + Tables::bytes(size));
        }
        *self = Self { cycle: self.cycle, ..new };
        true
    }

    /// Tells apart the objects that have had a young address in turn.
    pub fn cycle_of(&self, object: Object) -> u32 {
        self.cycles[self.young.block(object.address())]
    }

    /// The size of the blocks in use.
    pub fn occupied_bytes(&self) -> usize {
        self.taken.len() * BLOCK
    }

    fn block_range(&self, block: usize) -> Range<usize> {
        let start = self.young.start + block * BLOCK;
        start..start + BLOCK
    }

    fn take_block(&mut self, age: Age) -> Option<Range<usize>> {
        let is_free = |&block: &usize| self.tables.age_of_block(block) == Age::Free && is_usable(block);
        let block = (self.next_block..self.cycles.len()).find(is_free)?;
        self.tables.set_age(block, age);
        self.cycles[block] = self.cycle;
        self.next_block = block + 1;
        self.touched_blocks = self.touched_blocks.max(block + 1);
        self.taken.push(block);
        let range = self.block_range(block);
        self.tables.starts().clear(range.clone());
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
        self.tables.starts().set(run.start);
        self.note_run(run.clone());
        Some(run)
    }

    /// A block for survivors. [`Self::note_run`] must be told how much of it was used.
    pub fn take_for_copies(&mut self) -> Option<Range<usize>> {
        self.take_block(Age::Copies).inspect(|block| self.tables.starts().set(block.start))
    }

    pub fn note_run(&mut self, run: Range<usize>) {
        self.runs.add(run);
    }

    /// The object that holds `probe`, which may be any young address. The world is stopped.
    pub fn find(&mut self, probe: usize) -> Option<Object> {
        let is_allocated = self.tables.age(probe) != Age::Free && self.runs.contains(probe);
        // SAFETY: a run's start is marked, and it was zeroed and then filled from there, or filled to its end.
        is_allocated.then(|| unsafe { self.tables.starts().enclosing(probe) }).flatten()
    }

    /// Right after a collection, visits the objects that are still young. Those that stayed come in order.
    pub fn for_each_survivor(&self, mut visit: impl FnMut(Object)) {
        for run in self.runs.iter() {
            // SAFETY: these runs are filled to their ends.
            unsafe { Object::at(run.start).walk_to(run.end - 1, &mut visit) };
        }
    }

    /// Ends a collection: frees all but the copies, and the objects that `stayed`.
    pub fn sweep(&mut self, mut stayed: Vec<Object>) {
        stayed.sort_unstable();
        for run in std::mem::take(&mut self.runs).iter() {
            if self.tables.age(run.start) == Age::Copies {
                self.runs.add(run);
            } else if self.poison {
                // SAFETY: whatever did not stay is dead, or has been copied.
                unsafe { poison_around(run, &stayed) };
            }
        }
        self.taken.retain(|&block| {
            let has_copies = self.tables.age_of_block(block) == Age::Copies;
            self.tables.set_age(block, if has_copies { Age::Aged } else { Age::Free });
            has_copies
        });
        self.gaps.clear();
        let young = self.young;
        self.stayed = (stayed.len(), 0);
        for neighbours in stayed.chunk_by(|a, b| young.block(a.address()) == young.block(b.address())) {
            self.keep_block(neighbours);
            self.stayed.1 += 1;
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
        self.tables.set_age(block, Age::New);
        self.taken.push(block);
        let mut rest = self.block_range(block);
        self.tables.starts().clear(rest.clone());
        for object in residents {
            object.clear_flag(flag::STAYED);
            self.tables.starts().set(object.address());
            self.gaps.push(rest.start..object.address());
            rest.start = object.address() + object.bytes();
            self.note_run(object.address()..rest.start);
        }
        self.gaps.push(rest);
    }

    /// Gives back the free blocks beyond the first `kept` bytes.
    pub fn trim(&mut self, kept: usize) {
        let first = (kept + USABLE.start).next_multiple_of(memory::HUGE_PAGE) / BLOCK;
        if self.quarantine || first >= self.touched_blocks {
            return;
        }
        // A huge page reaches past the last block that was used.
        let blocks = Vec::from_iter(first..self.touched_blocks.next_multiple_of(memory::HUGE_PAGE / BLOCK));
        let is_free = |block: usize| self.tables.age_of_block(block) == Age::Free;
        let mut touched = first;
        for alike in blocks.chunk_by(|&one, &next| is_free(one) == is_free(next)) {
            let end = alike[0] + alike.len();
            if is_free(alike[0]) {
                // SAFETY: the blocks are free, and are zeroed when they are next used.
                unsafe { memory::release(self.block_range(alike[0]).start..self.block_range(end).start) };
            } else {
                touched = end;
            }
        }
        self.touched_blocks = touched;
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
