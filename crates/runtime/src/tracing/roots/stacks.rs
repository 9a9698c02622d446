//! The stacks of threads and fibers.
//!
//! A stack that has not run since its last walk is not walked again. Only the roots that were left young, or
//! that others can write, are visited, and a parked fiber with none of those costs a pause nothing.

use rootward_roots::{Anchor, RootKind, Walker};
use rustc_hash::FxHashSet;

use crate::tracing::object::Slot;
use crate::tracing::threads::{Stack, Thread};

/// `rootward_fiber`.
#[derive(Default)]
pub struct Fiber {
    pub stack: Box<Stack>,
    /// Whether it is among the fibers that each pause looks at.
    pub is_active: bool,
}

/// Which roots a visit needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Those that have changed since the last visit, or that it left young.
    Young,
    /// Those, and all the roots of each active stack that the marking under way has not seen.
    Unshaded,
    All,
}

#[derive(Default)]
pub struct Stacks {
    pub walker: Walker,
    pub scanned_frames: usize,
    fibers: FxHashSet<*mut Fiber>,
    active: FxHashSet<*mut Fiber>,
    /// Counts the markings, and lists the fibers that the last one may have yet to see.
    marking: usize,
    unshaded: Vec<*mut Fiber>,
}

impl Stacks {
    pub fn add_fiber(&mut self, fiber: *mut Fiber) {
        self.fibers.insert(fiber);
    }

    /// Returns whether it was one.
    pub fn remove_fiber(&mut self, fiber: *mut Fiber) -> bool {
        self.active.remove(&fiber);
        self.fibers.remove(&fiber)
    }

    /// Notes that a fiber is being given a stack that has run.
    pub fn activate(&mut self, fiber: *mut Fiber) {
        self.active.insert(fiber);
    }

    /// Where the stack of each fiber was left. The world is stopped.
    pub fn fiber_anchors(&self) -> impl Iterator<Item = Anchor> {
        // SAFETY: a listed fiber has not been freed.
        self.fibers.iter().map(|&fiber| unsafe { (*fiber).stack.suspension.anchor })
    }

    pub fn start_marking(&mut self) {
        self.marking += 1;
        self.unshaded = Vec::from_iter(self.fibers.iter().copied());
    }

    /// `visit` returns whether it leaves a root young. The world is stopped.
    #[inline]
    pub fn visit(
        &mut self,
        threads: &[&Thread],
        scope: Scope,
        mut visit: impl FnMut(Slot, RootKind) -> bool,
    ) {
        self.visit_anchored(threads, scope, |_, root, kind| visit(root, kind));
    }

    /// The same, and tells `visit` where each root's stack was left.
    #[inline]
    pub fn visit_anchored(
        &mut self,
        threads: &[&Thread],
        scope: Scope,
        mut visit: impl FnMut(&Anchor, Slot, RootKind) -> bool,
    ) {
        let fibers =
            Vec::from_iter(if scope == Scope::All { &self.fibers } else { &self.active }.iter().copied());
        // SAFETY: the world is stopped, each stack is listed once, and no reference to one is kept.
        unsafe {
            let stacks = threads.iter().map(|thread| &mut thread.private().stack);
            for stack in stacks.chain(fibers.iter().map(|&fiber| &mut (*fiber).stack)) {
                let anchor = stack.suspension.anchor;
                self.visit_one(stack, scope, &mut |root, kind| visit(&anchor, root, kind));
            }
            self.active.retain(|&fiber| {
                (*fiber).is_active = !(*fiber).stack.roots.is_settled();
                (*fiber).is_active
            });
        }
        if self.active.capacity() > 4 * self.active.len() + 64 {
            self.active.shrink_to_fit();
        }
    }

    /// Visits all roots of one more parked fiber that the marking has not seen. Returns whether there was one.
    pub fn visit_unshaded(&mut self, mut visit: impl FnMut(Slot, RootKind) -> bool) -> bool {
        let Some(fiber) = self.unshaded.pop() else { return false };
        // SAFETY: a listed fiber has not been freed, and the world is stopped.
        if self.fibers.contains(&fiber) && unsafe { (*fiber).stack.shaded_by } != self.marking {
            // SAFETY: as above.
            self.visit_one(unsafe { &mut (*fiber).stack }, Scope::Unshaded, &mut visit);
        }
        true
    }

    #[inline]
    fn visit_one(&mut self, stack: &mut Stack, scope: Scope, visit: &mut impl FnMut(Slot, RootKind) -> bool) {
        let is_unshaded =
            scope == Scope::Unshaded && std::mem::replace(&mut stack.shaded_by, self.marking) != self.marking;
        let is_whole = scope == Scope::All || is_unshaded;
        // SAFETY: it was reported as a root, and the world is stopped.
        let visit = |root: *mut usize, kind| visit(unsafe { Slot::at(root as usize) }, kind);
        if std::mem::take(&mut stack.has_run) || is_whole {
            // SAFETY: the world is stopped, so the stack is as its anchor says.
            let frames =
                unsafe { stack.roots.visit(&mut self.walker, stack.suspension.anchor, !is_whole, visit) };
            self.scanned_frames += frames.unwrap_or_else(|error| fatal!("{error}"));
        } else {
            stack.roots.revisit(visit);
        }
    }
}
