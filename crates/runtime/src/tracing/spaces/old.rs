//! The old generation: bump allocation into the holes of chunks, and huge objects.
//!
//! Small objects fill the holes of partly used blocks first. Longer ones that miss the current
//! hole go to runs of free blocks, so that holes are not skipped for their sake.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::area::{Area, Directory, Huge};
use super::chunk::{CHUNK, Chunk, LINE};
use super::nursery::BLOCK;
use super::runs::Runs;
use crate::tracing::object::Object;

/// An object of this size gets a mapping of its own.
pub const HUGE_BYTES: usize = CHUNK / 4 + BLOCK;
/// A block with less free memory than this is not searched for holes.
const MIN_RECYCLED: usize = 4 * LINE;
/// Under stress, freed blocks are not used again until there are this many bytes of them.
const QUARANTINE_BYTES: usize = 6 << 20;

/// A run of objects that is being filled.
#[derive(Clone, Copy, Default)]
pub struct Bump {
    start: usize,
    cursor: usize,
    limit: usize,
}

impl Bump {
    pub fn new(free: Range<usize>) -> Self {
        Self { start: free.start, cursor: free.start, limit: free.end }
    }

    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<Object> {
        let (start, end) = (self.cursor, self.cursor + bytes);
        (end <= self.limit).then(|| {
            self.cursor = end;
            // SAFETY: the memory was given for objects, and is handed out once.
            unsafe { Object::at(start) }
        })
    }

    pub fn filled(&self) -> Range<usize> {
        self.start..self.cursor
    }
}

#[derive(Default)]
pub struct Old {
    pub directory: Directory,
    chunks: Vec<Chunk>,
    huge: Vec<Huge>,
    small: Bump,
    long: Bump,
    /// The runs that were filled before those two.
    runs: Runs,
    /// The parts of partly used blocks that are still to be searched for holes.
    recyclable: Vec<Range<usize>>,
    /// For each number of blocks, the first chunk that may have such a run free.
    first_fit: Vec<usize>,
    /// The size of the blocks and huge mappings in use.
    pub occupied_bytes: usize,
    /// The same, less the holes that are yet to be allocated from.
    pub used_bytes: usize,
    poison: bool,
    quarantine: bool,
}

impl Old {
    pub fn new(poison: bool, quarantine: bool) -> Self {
        Self { poison, quarantine, ..Self::default() }
    }

    /// Memory in a chunk, not zeroed. Fails only if the system has no memory.
    #[inline(always)]
    pub fn allocate(&mut self, bytes: usize) -> Option<Object> {
        self.small.take(bytes).or_else(|| self.allocate_elsewhere(bytes))
    }

    #[inline(never)]
    fn allocate_elsewhere(&mut self, bytes: usize) -> Option<Object> {
        if bytes > LINE {
            return self.long.take(bytes).or_else(|| self.allocate_long(bytes));
        }
        let free = self.next_hole().or_else(|| self.free_run(1))?;
        self.small = self.open(free, self.small);
        self.small.take(bytes)
    }

    fn allocate_long(&mut self, bytes: usize) -> Option<Object> {
        let Bump { cursor, limit, .. } = self.long;
        let more = limit..(cursor + bytes).next_multiple_of(BLOCK);
        // SAFETY: a run that has been opened lies in a chunk.
        if limit % CHUNK != 0 && unsafe { Chunk::around(limit) }.claim(&more) {
            self.long.limit = more.end;
            self.occupied_bytes += more.len();
            self.used_bytes += more.len();
        } else {
            let free = self.free_run(bytes.div_ceil(BLOCK))?;
            self.long = self.open(free, self.long);
        }
        self.long.take(bytes)
    }

    /// Memory for a huge object, zeroed.
    pub fn allocate_huge(&mut self, bytes: usize) -> Option<Object> {
        let huge = Huge::map(bytes)?;
        self.directory.add(Area::Huge(huge));
        self.huge.push(huge);
        self.occupied_bytes += huge.range().len();
        self.used_bytes += huge.range().len();
        Some(huge.object())
    }

    fn open(&mut self, free: Range<usize>, previous: Bump) -> Bump {
        self.mark_starts(previous);
        self.runs.add(previous.filled());
        self.used_bytes += free.len();
        // SAFETY: holes and free blocks lie in chunks.
        unsafe { Chunk::around(free.start) }.starts().set(free.start);
        Bump::new(free)
    }

    /// The object that holds `probe`, which may be any address. No marking is under way.
    pub fn find(&mut self, probe: usize) -> Option<Object> {
        let holds = |object: &Object| (object.address()..object.address() + object.bytes()).contains(&probe);
        let chunk = match self.directory.find(probe)? {
            Area::Huge(huge) => return Some(huge.object()).filter(holds),
            Area::Chunk(chunk) => chunk,
        };
        let is_new = [self.small, self.long].iter().any(|run| run.filled().contains(&probe))
            || self.runs.contains(probe);
        // SAFETY: a run is filled from its marked start. Elsewhere, the last marking found every object.
        unsafe {
            match is_new {
                true => chunk.starts().enclosing(probe),
                false => chunk.starts().last_up_to(probe).map(|start| Object::at(start)).filter(holds),
            }
        }
    }

    /// Poisoning and verifying need the start of every object.
    fn mark_starts(&self, run: Bump) {
        if self.poison && run.start != 0 {
            // SAFETY: the run lies in a chunk, and its objects are complete.
            unsafe { Chunk::around(run.start).starts().mark_run(run.filled()) };
        }
    }

    /// Makes the bitmaps of starts exact, in a heap that poisons.
    pub fn mark_all_starts(&mut self) {
        self.mark_starts(self.small);
        self.mark_starts(self.long);
    }

    fn next_hole(&mut self) -> Option<Range<usize>> {
        loop {
            let rest = self.recyclable.pop()?;
            // SAFETY: recyclable blocks lie in chunks.
            if let Some(hole) = unsafe { Chunk::around(rest.start) }.first_hole(rest.clone()) {
                self.recyclable.extend((hole.end < rest.end).then_some(hole.end..rest.end));
                return Some(hole);
            }
        }
    }

    fn free_run(&mut self, blocks: usize) -> Option<Range<usize>> {
        self.first_fit.resize(self.first_fit.len().max(blocks + 1), 0);
        loop {
            if self.first_fit[blocks] == self.chunks.len() {
                // A small heap stays small, and starts faster, with ordinary pages.
                let chunk = Chunk::map(!self.chunks.is_empty() && !self.quarantine)?;
                self.directory.add(Area::Chunk(chunk));
                self.chunks.push(chunk);
            }
            let chunk = self.chunks[self.first_fit[blocks]];
            let run = chunk.find_free(blocks).map(|start| start..start + blocks * BLOCK);
            if let Some(run) = run.filter(|run| chunk.claim(run)) {
                self.occupied_bytes += run.len();
                return Some(run);
            }
            self.first_fit[blocks] += 1;
        }
    }

    fn blocks(&self) -> impl Iterator<Item = (Chunk, usize)> {
        self.chunks.iter().flat_map(|&chunk| chunk.occupied_blocks().map(move |block| (chunk, block)))
    }

    /// Has the next marking move every object that can move.
    pub fn evacuate_all(&mut self) {
        self.blocks().for_each(|(chunk, block)| chunk.evacuate(block));
    }

    /// Has the next marking empty the sparsest blocks, by copying up to `budget` bytes, if that frees
    /// at least `worthwhile`. Call it right after a sweep, while the figures are exact.
    pub fn evacuate_sparse(&mut self, budget: usize, worthwhile: usize) -> bool {
        let sparse = |(chunk, block): (Chunk, usize)| {
            chunk
                .movable_bytes(block)
                .filter(|&live| live <= BLOCK * 3 / 4)
                .map(|live| Reverse((live, block)))
        };
        let mut sparsest: BinaryHeap<_> = self.blocks().filter_map(sparse).collect();
        let (mut chosen, mut copied) = (Vec::new(), 0);
        while let Some(Reverse((live, block))) = sparsest.pop()
            && copied + live <= budget
        {
            chosen.push(block);
            copied += live;
        }
        let go = chosen.len() * BLOCK - copied >= worthwhile;
        // SAFETY: blocks lie in chunks.
        chosen.into_iter().filter(|_| go).for_each(|block| unsafe { Chunk::around(block) }.evacuate(block));
        go
    }

    /// The memory that backs free blocks.
    pub fn idle_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.idle_bytes()).sum()
    }

    /// Starts a marking. Holes are unknown until it ends, so copies go to free blocks.
    pub fn unmark(&mut self) {
        self.close_runs();
        self.recyclable.clear();
        self.chunks.iter().for_each(|chunk| chunk.unmark());
    }

    fn close_runs(&mut self) {
        self.mark_all_starts();
        (self.small, self.long) = Default::default();
        self.runs = Runs::default();
    }

    /// Ends a marking: frees what it did not mark.
    pub fn sweep(&mut self) {
        self.close_runs();
        self.first_fit.clear();
        for dead in self.huge.extract_if(.., |huge| !huge.set_marked(false)) {
            // SAFETY: its object is unreachable, and the remembered set was rebuilt by the marking.
            unsafe { self.directory.discard(Area::Huge(dead)) };
        }
        self.occupied_bytes = self.huge.iter().map(|huge| huge.range().len()).sum();
        self.used_bytes = self.occupied_bytes;
        if self.chunks.iter().map(|chunk| chunk.quarantined_bytes()).sum::<usize>() >= QUARANTINE_BYTES {
            self.chunks.iter().for_each(|chunk| chunk.end_quarantine());
        }
        // Backwards, so that the first chunks are filled first and the last can be given back.
        for chunk in self.chunks.iter().rev() {
            if self.poison {
                chunk.poison_dead();
            }
            chunk.sweep(self.quarantine, |block, used| {
                let recycle = BLOCK - used >= MIN_RECYCLED;
                self.recyclable.extend(recycle.then_some(block..block + BLOCK));
                self.occupied_bytes += BLOCK;
                self.used_bytes += if recycle { used } else { BLOCK };
            });
        }
    }

    /// Right after a sweep: gives free memory back to the system, but for about `kept` bytes.
    pub fn trim(&mut self, mut kept: usize) {
        if self.quarantine {
            return;
        }
        self.chunks.retain(|&chunk| {
            if kept > 0 {
                kept = kept.saturating_sub(chunk.idle_bytes());
            } else if chunk.is_empty() {
                // SAFETY: it holds no object, and no run is open.
                unsafe { self.directory.discard(Area::Chunk(chunk)) };
                return false;
            } else {
                chunk.release_idle();
            }
            true
        });
    }
}
