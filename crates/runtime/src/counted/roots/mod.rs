//! The memory outside the heap whose words own counts: variables, added regions, and the stack memory
//! whose address escapes. Nothing scans it. It is listed so that a store or a copy through a pointer
//! of unknown origin can tell a reference from bytes that merely look like one.

mod handles;
pub mod modules;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::{Region, Run};
use rootward_roots::visit_region;

use self::handles::Handles;
use self::modules::{CHANGED, modules};
use super::object::{Object, WORD};

pub struct Roots {
    /// Sorted by address. They may overlap, so each comes with the highest end among it and those before it.
    variables: Vec<(Region, usize)>,
    regions: BTreeMap<usize, Region>,
    /// Those of the running stack, oldest first. Most are gone before any search, so only the first
    /// `indexed` are in `regions` too.
    stack: Vec<Region>,
    indexed: usize,
    /// Whether any region has ever been ambiguous. Other programs are spared the search.
    has_ambiguous: bool,
    /// What each word of the ambiguous regions has a count of.
    pub held: BTreeMap<usize, Object>,
    pub handles: Handles,
    /// An empty list, kept for its capacity.
    pub scratch: Vec<usize>,
}

impl Roots {
    pub const fn new() -> Self {
        Self {
            variables: Vec::new(),
            regions: BTreeMap::new(),
            stack: Vec::new(),
            indexed: 0,
            has_ambiguous: false,
            held: BTreeMap::new(),
            handles: Handles::new(),
            scratch: Vec::new(),
        }
    }

    /// For a new owner, whose thread-local variables lie elsewhere.
    pub fn forget_variables(&mut self) {
        CHANGED.store(true, Relaxed);
    }

    pub fn add(&mut self, region: Region) {
        self.has_ambiguous |= region.is_ambiguous();
        self.regions.insert(region.start as usize, region);
    }

    pub fn remove(&mut self, start: usize) -> Option<Region> {
        self.regions.remove(&start)
    }

    #[inline(always)]
    pub fn push(&mut self, region: Region) {
        self.has_ambiguous |= region.is_ambiguous();
        self.stack.push(region);
    }

    /// Takes the newest region off the stack, if `is_over` says so of its start.
    #[inline(always)]
    pub fn pop_if(&mut self, is_over: impl FnOnce(usize) -> bool) -> Option<Region> {
        let region = self.stack.pop_if(|region| is_over(region.start as usize))?;
        if self.indexed > self.stack.len() {
            self.indexed -= 1;
            self.remove(region.start as usize);
        }
        Some(region)
    }

    /// Changes the running stack for another. The regions of both stay listed.
    pub fn switch_stack(&mut self, other: Vec<Region>) -> Vec<Region> {
        self.index_stack();
        self.indexed = other.len();
        std::mem::replace(&mut self.stack, other)
    }

    /// Unlists the regions of a stack that may be gone, without reading them.
    pub fn abandon(&mut self, stack: Vec<Region>) {
        stack.into_iter().for_each(|region| _ = self.remove(region.start as usize));
    }

    fn index_stack(&mut self) {
        while let Some(&region) = self.stack.get(self.indexed) {
            self.add(region);
            self.indexed += 1;
        }
    }

    /// Whether an address lies in an ambiguous region.
    #[inline]
    pub fn is_ambiguous(&mut self, address: usize) -> bool {
        if !self.has_ambiguous {
            return false;
        }
        self.index_stack();
        let last = self.regions.range(..=address).next_back();
        last.is_some_and(|(_, region)| region.is_ambiguous() && address < end(region))
    }

    #[cold]
    fn list_variables(&mut self) {
        CHANGED.store(false, Relaxed);
        let mut regions = modules().variables(true);
        regions.sort_unstable_by_key(|region| region.start);
        let mut reach = 0;
        let with_reach = |region: Region| {
            reach = end(&region).max(reach);
            (region, reach)
        };
        self.variables = regions.into_iter().map(with_reach).collect();
    }

    /// What the reference words of the variables hold, leaving out variables that would exceed `most` words.
    pub fn read_variables(&mut self, most: usize) -> Vec<usize> {
        if CHANGED.load(Relaxed) {
            self.list_variables();
        }
        let mut words = Vec::new();
        for (region, _) in self.variables.iter().take(most) {
            if words.len() + region.words() <= most {
                // SAFETY: the variable is the owning thread's, and its module is loaded.
                unsafe { visit_region(region, |word| words.push(word.read())) };
            }
        }
        words
    }

    /// Visits each root that lies wholly within `bytes`, once for each region that has it. Returns how
    /// many regions it looked in.
    pub fn find(&mut self, bytes: &Range<usize>, found: &mut impl FnMut(usize)) -> usize {
        if CHANGED.load(Relaxed) {
            self.list_variables();
        }
        self.index_stack();
        let before = self.variables.partition_point(|(region, _)| (region.start as usize) < bytes.end);
        let variables = self.variables[..before].iter().rev().take_while(|(_, reach)| *reach > bytes.start);
        let regions = self.regions.range(..bytes.end).rev().map(|(_, region)| region);
        let regions = regions.take_while(|region| end(region) > bytes.start);
        variables
            .map(|(region, _)| region)
            .chain(regions)
            .map(|region| visit_within(region, bytes, found))
            .count()
    }
}

fn runs(region: &Region) -> &[Run] {
    if region.run_count == 0 {
        &[]
    } else {
        // SAFETY: a listed region's runs last until it is removed.
        unsafe { std::slice::from_raw_parts(region.runs, region.run_count) }
    }
}

pub fn end(region: &Region) -> usize {
    region.start as usize + region.words() * WORD
}

/// Takes time for the runs and for the words within `bytes`, however large the region is.
fn visit_within(region: &Region, bytes: &Range<usize>, visit: &mut impl FnMut(usize)) {
    let start = region.start as usize;
    let words = bytes.start.saturating_sub(start).div_ceil(WORD)..bytes.end.saturating_sub(start) / WORD;
    let stride = region.stride.max(1);
    for element in
        (words.start / stride..words.end.div_ceil(stride).min(region.count)).map(|index| index * stride)
    {
        for run in runs(region) {
            let (first, step) = (element + run.offset as usize, (run.stride as usize).max(1));
            let index = |word: usize| word.saturating_sub(first).div_ceil(step).min(run.count as usize);
            (index(words.start)..index(words.end)).for_each(|at| visit(start + (first + at * step) * WORD));
        }
    }
}
