//! The loaded modules and their variables. Any thread may load a module without claiming the heap.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rootward_map::abi::{Module, Region};
use rootward_roots::{Heap, Registry, visit_region};

use crate::tagging::Tagging;

pub struct Modules {
    /// Checks that they agree.
    registry: Registry,
    loaded: Vec<usize>,
    pub tags: Tagging,
}

/// Whether modules came or went since their variables were last listed.
pub(super) static CHANGED: AtomicBool = AtomicBool::new(false);

pub fn modules() -> MutexGuard<'static, Modules> {
    static MODULES: LazyLock<Mutex<Modules>> = LazyLock::new(|| {
        Mutex::new(Modules {
            registry: Registry::new(Heap::Counted),
            loaded: Vec::new(),
            tags: Tagging::NONE,
        })
    });
    MODULES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Modules {
    /// # Safety
    /// The compiler made the module, and it stays loaded until [`Self::remove`].
    pub unsafe fn add(&mut self, module: *const Module) {
        // SAFETY: the caller's obligation.
        unsafe { self.registry.register(module) }.unwrap_or_else(|mismatch| give_up!("{mismatch}"));
        self.tags.update(self.registry.tags());
        self.loaded.push(module as usize);
        CHANGED.store(true, Relaxed);
    }

    /// # Safety
    /// The compiler made the module.
    pub unsafe fn fits(&self, module: *const Module) -> bool {
        // SAFETY: the caller's obligation.
        unsafe { self.registry.check(module) }.is_ok()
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

    /// The words of the calling thread's variables.
    pub fn thread_local_words(&self) -> Vec<*mut usize> {
        words_of(&self.variables(false))
    }

    pub(super) fn variables(&self, with_globals: bool) -> Vec<Region> {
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
