//! The memory outside the heap whose words own counts: variables, added regions, and the stack memory
//! whose address escapes. Nothing scans it. It is listed so that a store or a copy through a pointer
//! of unknown origin can tell a reference from bytes that merely look like one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rootward_map::abi::{Module, Region, Run};
use rootward_roots::{Registry, visit_region};

use super::destructors;
use super::heap::{Heap, heap};
use super::object::{Object, WORD};
use super::tagging::Tagging;

/// The loaded modules. Any thread may load one without claiming the heap.
pub struct Modules {
    /// Checks that they agree.
    registry: Registry,
    loaded: Vec<usize>,
}

/// Whether modules came or went since [`Roots::variables`] was worked out.
static CHANGED: AtomicBool = AtomicBool::new(false);

pub fn modules() -> MutexGuard<'static, Modules> {
    static MODULES: LazyLock<Mutex<Modules>> = LazyLock::new(|| {
        Mutex::new(Modules { registry: Registry::new(rootward_roots::Heap::Counted), loaded: Vec::new() })
    });
    MODULES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn tags() -> Tagging {
    Tagging::new(modules().registry.tags())
}

impl Modules {
    /// # Safety
    /// The compiler made the module, and it stays loaded until [`Self::remove`].
    pub unsafe fn add(&mut self, module: *const Module) {
        // SAFETY: the caller's obligation.
        unsafe { self.registry.register(module) }.unwrap_or_else(|mismatch| give_up!("{mismatch}"));
        self.loaded.push(module as usize);
        CHANGED.store(true, Relaxed);
    }

    /// Returns the words of the variables that no other module lists.
    pub fn remove(&mut self, module: *const Module) -> Vec<*mut usize> {
        let Some(index) = self.loaded.iter().position(|&loaded| loaded == module as usize) else {
            return vec![];
        };
        let mut own = variables(self.loaded.remove(index), true);
        self.registry.unregister(module);
        CHANGED.store(true, Relaxed);
        let shared: BTreeSet<_> = self.variables(true).iter().map(|region| region.start).collect();
        own.retain(|region| !shared.contains(&region.start));
        words_of(&own)
    }

    pub fn is_empty(&self) -> bool {
        self.loaded.is_empty()
    }

    fn variables(&self, with_globals: bool) -> Vec<Region> {
        self.loaded.iter().flat_map(|&module| variables(module, with_globals)).collect()
    }
}

/// The calling thread's variables of a loaded module.
fn variables(module: usize, with_globals: bool) -> Vec<Region> {
    // SAFETY: the module is loaded, and has as many regions of each kind as it says.
    let mut regions = unsafe {
        let module = &*(module as *const Module);
        let mut regions = Vec::with_capacity(module.thread_local_count);
        if let Some(write) = module.thread_locals {
            write(regions.as_mut_ptr());
            regions.set_len(module.thread_local_count);
        }
        if with_globals && module.global_count > 0 {
            regions.extend_from_slice(std::slice::from_raw_parts(module.globals, module.global_count));
        }
        regions
    };
    // A weak variable that nothing defines is at null.
    regions.retain(|region| !region.start.is_null());
    regions
}

fn words_of(regions: &[Region]) -> Vec<*mut usize> {
    let mut words = Vec::new();
    // SAFETY: the regions are those of loaded modules.
    regions.iter().for_each(|region| unsafe { visit_region(region, |word| words.push(word)) });
    words
}

pub fn release_thread_locals() {
    let words = words_of(&modules().variables(false));
    // SAFETY: the thread has yet to exit.
    words.into_iter().for_each(|word| unsafe { heap().clear(word) });
    destructors::run_due();
}

pub struct Roots {
    /// By address, each with the furthest end of it and those before it, since they may overlap.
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
            scratch: Vec::new(),
        }
    }

    /// For a new owner, whose thread-local variables lie elsewhere.
    pub fn forget_variables(&mut self) {
        CHANGED.store(true, Relaxed);
    }

    pub fn add(&mut self, region: Region) {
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

    /// Takes the newest region off the stack, if its start is such.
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
    fn is_ambiguous(&mut self, address: usize) -> bool {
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

    /// Visits each root that lies wholly within `bytes`, once for each region that has it. Returns how
    /// many regions it looked in.
    fn find(&mut self, bytes: &Range<usize>, found: &mut impl FnMut(usize)) -> usize {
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

fn end(region: &Region) -> usize {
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

impl Heap {
    /// Fills `slots` with the address of each word within `bytes` that owns a count, in or outside the heap.
    pub fn find_owners(&mut self, bytes: Range<usize>, slots: &mut Vec<usize>) {
        if let Some(object) = self.enclosing(bytes.start) {
            let offset = |address: usize| address.saturating_sub(object.payload());
            let words = offset(bytes.start).div_ceil(WORD)..offset(bytes.end) / WORD;
            let capacity = self.cells.capacity(object);
            object.for_each_reference(capacity, words, |index| slots.push(object.slot(index) as usize));
        } else if self.roots.find(&bytes, &mut |slot| slots.push(slot)) > 1 {
            slots.sort_unstable();
            slots.dedup();
        }
    }

    /// Whether an address lies in ambiguous stack memory.
    #[inline]
    pub fn is_ambiguous(&mut self, address: usize) -> bool {
        !self.cells.arena.contains(address) && self.roots.has_ambiguous && self.roots.is_ambiguous(address)
    }

    /// Takes the reference out of a word, and releases it.
    ///
    /// # Safety
    /// The word can be read, and written unless it refers to no object.
    pub unsafe fn clear(&mut self, slot: *mut usize) {
        // SAFETY: the caller's obligation.
        if let Some(object) = self.referent(unsafe { slot.read() }) {
            // SAFETY: likewise.
            unsafe { slot.write(0) };
            self.release_object(object);
        }
    }

    /// # Safety
    /// The region's memory and its runs are still there.
    pub unsafe fn clear_region(&mut self, region: &Region) {
        if region.is_ambiguous() {
            return self.release_ambiguous(region.start as usize..end(region));
        }
        // SAFETY: the caller's obligation.
        unsafe { visit_region(region, |slot| self.clear(slot)) };
    }
}
