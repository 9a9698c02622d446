//! The loaded modules, which all agree on the heap, threads and tags, and the roots outside stacks.

use std::collections::BTreeMap;
use std::ops::Range;

use rootward_map::Tags;
use rootward_map::abi::{self, Module, Region, flag};

use crate::variables::{ModuleId, Variables};
use crate::{cache, visit_region};

/// What a module was compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Heap {
    /// Rootward's tracing heap.
    Tracing,
    /// Rootward's counted heap.
    Counted,
    /// The user's own collector.
    External,
}

impl Heap {
    fn of(flags: u32) -> Self {
        match flags & (flag::TRACING | flag::COUNTED) {
            0 => Self::External,
            flag::TRACING => Self::Tracing,
            _ => Self::Counted,
        }
    }

    fn option(self) -> &'static str {
        match self {
            Self::Tracing => "--gc=tracing",
            Self::Counted => "--gc=rc",
            Self::External => "--gc=external",
        }
    }
}

/// A module cannot run with this runtime, or with the modules that are loaded.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// The module's ABI version.
    #[error(
        "a module was compiled for ABI version {0}, and this runtime serves 1 to {newest}; \
         link with the runtime of the Rootward that compiled it",
        newest = abi::VERSION
    )]
    Version(u32),
    /// The module's heap, and the runtime's.
    #[error(
        "a module compiled with {} was loaded into a program that uses {}; compile all of them alike",
        .0.option(), .1.option()
    )]
    Heap(Heap, Heap),
    /// Only some modules poll.
    #[error("some modules were compiled with --threads and some without; compile all of them alike")]
    Threads,
    /// The module's tags, and those of the others.
    #[error("a module with --tags {0} was loaded among modules with --tags {1}; compile all of them alike")]
    Tags(Tags, Tags),
    /// Only some modules have one of the user's barriers.
    #[error(
        "some modules were compiled with a barrier and some without; give all of them the same --fast-paths"
    )]
    Barriers,
    /// Only some modules link their frames.
    #[error("some modules were compiled with --roots=linked and some without; compile all of them alike")]
    Roots,
}

/// What compiled code registers: its modules and the frames of its coroutines.
#[derive(Debug)]
pub struct Registry {
    heap: Heap,
    flags: u32,
    tags: Tags,
    /// In the order of their ids.
    modules: Vec<(ModuleId, *const Module)>,
    /// Counts registrations and their ends, and so gives each module an id.
    changes: u64,
    globals: Variables,
    regions: BTreeMap<*mut usize, Region>,
}

// SAFETY: the pointers are to constant descriptions and to roots, which belong to no one thread.
unsafe impl Send for Registry {}

impl Registry {
    /// A registry that accepts the modules compiled for `heap`.
    pub fn new(heap: Heap) -> Self {
        Self {
            heap,
            flags: 0,
            tags: Tags::default(),
            modules: Vec::new(),
            changes: 0,
            globals: Variables::new(),
            regions: BTreeMap::new(),
        }
    }

    /// Whether [`Self::register`] would accept a module.
    ///
    /// # Safety
    /// The compiler made the module.
    #[doc(hidden)]
    pub unsafe fn check(&self, module: *const Module) -> Result<(), Mismatch> {
        // SAFETY: every version starts with this field.
        let version = unsafe { module.cast::<u32>().read() };
        if !(1..=abi::VERSION).contains(&version) {
            return Err(Mismatch::Version(version));
        }
        // SAFETY: the caller's obligation, now that the layout is known.
        let Module { flags, tags, .. } = unsafe { module.read() };
        if Heap::of(flags) != self.heap {
            Err(Mismatch::Heap(Heap::of(flags), self.heap))
        } else if cfg!(portable) && self.heap != Heap::Counted && flags & flag::LINKED == 0 {
            Err(Mismatch::Roots)
        } else if self.modules.is_empty() {
            Ok(())
        } else if (flags ^ self.flags) & flag::THREADS != 0 {
            Err(Mismatch::Threads)
        } else if (flags ^ self.flags) & flag::BARRIERS != 0 {
            Err(Mismatch::Barriers)
        } else if (flags ^ self.flags) & flag::LINKED != 0 {
            Err(Mismatch::Roots)
        } else if tags != self.tags {
            Err(Mismatch::Tags(tags, self.tags))
        } else {
            Ok(())
        }
    }

    /// Serves `rootward_abi_register`.
    ///
    /// # Safety
    /// The compiler made the module, and it stays loaded until [`Self::unregister`].
    pub unsafe fn register(&mut self, module: *const Module) -> Result<(), Mismatch> {
        // SAFETY: the caller's obligation. The check makes sure of the layout.
        let Module { flags, tags, globals, global_count, .. } = unsafe {
            self.check(module)?;
            module.read()
        };
        if self.modules.is_empty() {
            self.flags &= !(flag::THREADS | flag::BARRIERS | flag::LINKED);
            self.tags = tags;
        }
        self.flags |= flags;
        self.changes += 1;
        self.modules.push((self.changes, module));
        if global_count > 0 {
            // SAFETY: the module lists so many.
            self.globals.add(self.changes, unsafe { std::slice::from_raw_parts(globals, global_count) });
        }
        Ok(())
    }

    /// Serves `rootward_abi_unregister`. Every [`crate::Walker`] forgets the code that it has met.
    pub fn unregister(&mut self, module: *const Module) {
        if let Some(index) = self.modules.iter().rposition(|&(_, loaded)| loaded == module) {
            let (id, _) = self.modules.remove(index);
            self.globals.retain(|owner| owner != id);
            self.changes += 1;
        }
        cache::code_was_unloaded();
    }

    /// The union of the [`flag`]s of all modules so far: what one stored in the heap outlasts it.
    #[inline]
    pub fn flags(&self) -> u32 {
        self.flags
    }

    /// Serves `rootward_abi_escape`, for a module that only finds out as it runs.
    pub fn allow_interior_pointers(&mut self) {
        self.flags |= flag::INTERIOR_POINTERS;
    }

    /// The modules' tag scheme.
    #[inline]
    pub fn tags(&self) -> &Tags {
        &self.tags
    }

    /// Serves `rootward_abi_add_region`. It replaces a region with the same start.
    ///
    /// # Safety
    /// The region's runs last until it is removed, and it shares no word with another root.
    pub unsafe fn add_region(&mut self, region: Region) {
        self.regions.insert(region.start, region);
    }

    /// Serves `rootward_abi_remove_region`, and returns the region if there was one.
    pub fn remove_region(&mut self, start: *mut usize) -> Option<Region> {
        self.regions.remove(&start)
    }

    /// Visits each root of the modules' globals, and of the added regions, once.
    pub fn visit_globals(&mut self, visit: impl FnMut(*mut usize)) {
        self.visit_globals_but(&|_| false, visit);
    }

    /// The same, but it may leave out a global whose memory `is_read` in another way.
    #[doc(hidden)]
    pub fn visit_globals_but(
        &mut self,
        is_read: &dyn Fn(Range<usize>) -> bool,
        mut visit: impl FnMut(*mut usize),
    ) {
        // SAFETY: modules and regions last until they are taken out, as `register` and `add_region` ask.
        unsafe {
            self.globals.visit(is_read, &mut visit);
            self.regions.values().for_each(|region| visit_region(region, &mut visit));
        }
    }
}

/// The thread-local roots of one thread. Only that thread can find them, but any may then visit them.
#[derive(Debug, Default)]
pub struct ThreadLocals {
    variables: Variables,
    /// The registry's changes at the last `update`, and at the last `visit`.
    updated: u64,
    visited: u64,
}

// SAFETY: another thread's variables are ordinary memory while that thread lives.
unsafe impl Send for ThreadLocals {}

impl ThreadLocals {
    /// Knows of no module yet.
    pub const fn new() -> Self {
        Self { variables: Variables::new(), updated: 0, visited: 0 }
    }

    /// Adds the calling thread's variables of the modules registered since the last call.
    #[inline]
    pub fn update(&mut self, registry: &Registry) {
        if self.updated != registry.changes {
            self.add_new_modules(registry);
        }
    }

    fn add_new_modules(&mut self, registry: &Registry) {
        let known = registry.modules.partition_point(|&(id, _)| id <= self.updated);
        for &(id, module) in &registry.modules[known..] {
            // SAFETY: the module is loaded, and its function writes as many regions as it says.
            unsafe {
                let Module { thread_locals: Some(write), thread_local_count, .. } = *module else { continue };
                let mut regions = Vec::with_capacity(thread_local_count);
                write(regions.as_mut_ptr());
                regions.set_len(thread_local_count);
                self.variables.add(id, &regions);
            }
        }
        self.updated = registry.changes;
    }

    /// Visits each root once, but for those of modules that have gone.
    ///
    /// # Safety
    /// `registry` is the one that every [`Self::update`] was given.
    pub unsafe fn visit(&mut self, registry: &Registry, visit: impl FnMut(*mut usize)) {
        if std::mem::replace(&mut self.visited, registry.changes) != registry.changes {
            self.variables.retain(|id| registry.modules.binary_search_by_key(&id, |&(id, _)| id).is_ok());
        }
        // SAFETY: only loaded modules are left.
        unsafe { self.variables.visit(&|_| false, visit) }
    }
}
