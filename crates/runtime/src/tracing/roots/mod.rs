//! Everything that keeps objects alive from outside the heap. It is read with the world stopped.

mod exited;
mod handles;

use std::collections::hash_map::Entry;

use rootward_roots::{Registry, RootKind, Walker, flag};
use rustc_hash::{FxHashMap, FxHashSet};

use self::exited::Exited;
use self::handles::Handles;
use super::object::{Object, Slot};
use super::spaces::{Spaces, exposed};
use super::threads::{Stack, Thread};
use crate::settings::{Settings, Stress};

pub struct Roots {
    pub threads: Vec<&'static Thread>,
    pub exited: Exited,
    /// The stacks that have been switched away from.
    pub fibers: FxHashSet<*mut Stack>,
    /// Modules, root ranges and coroutine frames.
    pub registry: Registry,
    walker: Walker,
    pub scanned_frames: usize,
    pub handles: Handles,
    /// How often each object is pinned: the young ones, then the old.
    pins: [FxHashMap<Object, usize>; 2],
}

#[inline(always)]
fn slot(root: *mut usize) -> Slot {
    // SAFETY: it was reported as a root, and the world is stopped.
    unsafe { Slot::at(root as usize) }
}

impl Roots {
    pub fn new(settings: &Settings) -> Self {
        let mut walker = Walker::new();
        if settings.verify {
            walker.check_against_unwinder();
        }
        if settings.stress == Stress::Minor {
            walker.mark_every(1);
        }
        Self {
            threads: Vec::new(),
            exited: Exited::default(),
            fibers: <_>::default(),
            registry: Registry::new(rootward_roots::Heap::Tracing),
            walker,
            scanned_frames: 0,
            handles: Handles::default(),
            pins: <_>::default(),
        }
    }

    pub fn pin(&mut self, object: Object, is_young: bool) {
        *self.pins[usize::from(!is_young)].entry(object).or_default() += 1;
    }

    /// Returns whether it was pinned.
    pub fn unpin(&mut self, object: Object, is_young: bool) -> bool {
        let Entry::Occupied(mut count) = self.pins[usize::from(!is_young)].entry(object) else {
            return false;
        };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
        true
    }

    pub fn is_pinned_old(&self, object: Object) -> bool {
        self.pins[1].contains_key(&object)
    }

    fn stacks<'a>(
        threads: &'a [&Thread],
        fibers: &'a FxHashSet<*mut Stack>,
    ) -> impl Iterator<Item = &'a mut Stack> {
        // SAFETY: the world is stopped, each stack is listed once, and callers keep none.
        unsafe {
            let running = threads.iter().map(|thread| &mut thread.private().stack);
            running.chain(fibers.iter().map(|&fiber| &mut *fiber))
        }
    }

    /// `visit` returns whether it leaves a root young.
    #[inline]
    fn visit_stacks(&mut self, young_only: bool, mut visit: impl FnMut(Slot, RootKind) -> bool) {
        for stack in Self::stacks(&self.threads, &self.fibers) {
            let visit = |root, kind| visit(slot(root), kind);
            // SAFETY: the world is stopped, so every stack is as its anchor says.
            let frames =
                unsafe { stack.roots.visit(&mut self.walker, stack.suspension.anchor, young_only, visit) };
            self.scanned_frames += frames.unwrap_or_else(|error| fatal!("{error}"));
        }
    }

    /// The objects that must not move: those of `rootward_pin` and of ambiguous roots, and what the
    /// exposed ones among the latter refer to.
    pub fn pinned(&mut self, spaces: &mut Spaces, young_only: bool) -> Vec<Object> {
        let (mut pinned, mut exposed) = (Vec::new(), Vec::new());
        if self.registry.flags() & flag::PINNING_FRAMES != 0 {
            self.visit_stacks(young_only, |root, kind| {
                if kind == RootKind::Pinning {
                    let address = exposed::address_in(root.get());
                    if let Some(object) = spaces.find(address.unwrap_or(root.get())) {
                        if address.is_some() { &mut exposed } else { &mut pinned }.push(object);
                    }
                }
                spaces.is_young(root.get())
            });
        }
        exposed.sort_unstable();
        exposed.dedup();
        pinned.extend_from_slice(&exposed);
        pinned.iter().for_each(|&object| spaces.expose(object));
        for object in exposed.into_iter().filter(|object| !object.header().is_ephemeron()) {
            object.for_all_slots(&mut |slot| {
                let word = slot.get();
                if spaces.is_young(word) || !young_only && spaces.decoder.tags.is_reference(word) {
                    spaces.find(word).into_iter().for_each(|child| pinned.push(child));
                }
            });
        }
        let tables = &self.pins[..if young_only { 1 } else { 2 }];
        tables.iter().flat_map(|table| table.keys()).for_each(|&object| pinned.push(object));
        pinned
    }

    /// Visits each root that does not pin, with a name for its kind. `visit` returns whether it leaves the root young,
    /// and with `young_only`, roots that were last left old and have not changed may be skipped.
    /// Returns the work done: the number of frames and of other roots.
    #[inline]
    pub fn visit(&mut self, young_only: bool, mut visit: impl FnMut(Slot, &'static str) -> bool) -> usize {
        let frames_before = self.scanned_frames;
        self.visit_stacks(young_only, |root, kind| kind == RootKind::Movable && visit(root, "a stack slot"));
        let mut work = self.scanned_frames - frames_before;
        let visit: &mut dyn FnMut(Slot, &'static str) -> bool = &mut |root, kind| {
            work += 1;
            visit(root, kind)
        };
        self.handles.visit(young_only, |root| visit(root, "a handle"));
        self.registry.visit_globals(|root| _ = visit(slot(root), "a global or root range"));
        self.exited.visit(|root| _ = visit(slot(root), "a thread-local of an exiting thread"));
        for thread in &self.threads {
            // SAFETY: the world is stopped, and this is the only registry.
            unsafe {
                let private = thread.private();
                private.thread_locals.visit(&self.registry, |root| _ = visit(slot(root), "a thread-local"));
                private.arguments.iter_mut().for_each(|root| _ = visit(slot(root), "an argument"));
            }
        }
        work
    }
}
