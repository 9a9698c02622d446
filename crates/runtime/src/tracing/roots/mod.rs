//! Everything that keeps objects alive from outside the heap. It is read with the world stopped.

mod exited;
mod handles;
mod stacks;

use std::collections::BTreeMap;
use std::ops::Range;

use rootward_roots::{Registry, RootKind};

use self::exited::Exited;
use self::handles::Handles;
use self::stacks::Stacks;
pub use self::stacks::{Fiber, Scope};
use super::object::{Object, Slot, WORD, flag};
use super::spaces::{SERVES_PLAIN, Spaces, exposed_address};
use super::threads::Thread;
use crate::settings::{Settings, Stress};

/// In the count of an object's pins: it is uncollectable.
const UNCOLLECTABLE: usize = 1 << (usize::BITS - 1);

pub struct Roots {
    pub threads: Vec<&'static Thread>,
    pub exited: Exited,
    pub stacks: Stacks,
    /// Modules, root ranges and coroutine frames.
    pub registry: Registry,
    pub handles: Handles,
    /// The start and the end of memory whose words are all ambiguous roots.
    pub untyped: BTreeMap<usize, usize>,
    /// The parts of plain modules' globals that the program has said are no roots.
    pub excluded: Vec<Range<usize>>,
    /// How often each object is pinned: those that were young at the last pause or since, and the others.
    young_pins: BTreeMap<Object, usize>,
    old_pins: BTreeMap<Object, usize>,
    /// The first of the latter that the marking under way has yet to see.
    unshaded_pin: Option<Object>,
}

#[inline(always)]
fn slot(root: *mut usize) -> Slot {
    // SAFETY: it was reported as a root, and the world is stopped.
    unsafe { Slot::at(root as usize) }
}

impl Roots {
    pub fn new(settings: &Settings) -> Self {
        let mut stacks = Stacks::default();
        if settings.verify {
            stacks.walker.check_against_unwinder();
        }
        if matches!(settings.stress, Stress::Minor | Stress::Marking) {
            stacks.walker.mark_every(1);
        }
        let (threads, exited, handles, young_pins, old_pins, unshaded_pin) = Default::default();
        let registry = Registry::new(rootward_roots::Heap::Tracing);
        let (untyped, excluded) = Default::default();
        Self {
            threads,
            exited,
            stacks,
            registry,
            handles,
            untyped,
            excluded,
            young_pins,
            old_pins,
            unshaded_pin,
        }
    }

    pub fn pin(&mut self, object: Object, is_young: bool) {
        self.add_pins(object, is_young, 1);
    }

    /// Keeps a new object of a heap in which nothing moves until [`Self::make_collectable`].
    pub fn make_uncollectable(&mut self, object: Object) {
        self.add_pins(object, true, UNCOLLECTABLE);
    }

    fn add_pins(&mut self, object: Object, is_young: bool, count: usize) {
        object.set_flag(flag::PINNED);
        // An object is in one table only.
        let is_young = is_young || self.young_pins.contains_key(&object);
        let older = if is_young { self.old_pins.remove(&object).unwrap_or(0) } else { 0 };
        *if is_young { &mut self.young_pins } else { &mut self.old_pins }.entry(object).or_default() +=
            older + count;
    }

    /// Returns whether it was pinned.
    pub fn unpin(&mut self, object: Object) -> bool {
        self.remove_pins(object, |count| usize::from(count % UNCOLLECTABLE > 0))
    }

    pub fn make_collectable(&mut self, object: Object) {
        self.remove_pins(object, |count| count & UNCOLLECTABLE);
    }

    fn remove_pins(&mut self, object: Object, how_many: fn(usize) -> usize) -> bool {
        let table =
            if self.young_pins.contains_key(&object) { &mut self.young_pins } else { &mut self.old_pins };
        let Some(count) = table.get_mut(&object) else { return false };
        let removed = how_many(*count);
        *count -= removed;
        if *count == 0 {
            table.remove(&object);
            object.clear_flag(flag::PINNED);
        }
        removed > 0
    }

    fn pins(&self, object: Object) -> usize {
        self.young_pins.get(&object).or(self.old_pins.get(&object)).copied().unwrap_or(0)
    }

    pub fn is_uncollectable(&self, object: Object) -> bool {
        self.pins(object) & UNCOLLECTABLE != 0
    }

    /// Whether the program has pinned an object, and so may write it with no barrier.
    pub fn is_pinned(&self, object: Object) -> bool {
        object.header().has_any(flag::PINNED) && (!SERVES_PLAIN || self.pins(object) != UNCOLLECTABLE)
    }

    pub fn young_pins(&self) -> impl Iterator<Item = Object> {
        self.young_pins.keys().copied()
    }

    pub fn all_pins(&self) -> impl Iterator<Item = Object> {
        self.young_pins().chain(self.old_pins.keys().copied())
    }

    /// Notes which pinned objects have become old.
    pub fn age_pins(&mut self, spaces: &Spaces) {
        let old = self.young_pins.extract_if(.., |&object, _| !spaces.is_young_object(object));
        old.for_each(|(object, count)| _ = self.old_pins.insert(object, count));
    }

    /// The objects that ambiguous roots keep in place, and what the exposed ones among them refer to. Of the
    /// latter, `Scope::Young` gives only the young ones. The other roots of stacks that it meets go to `visit`.
    pub fn ambiguous(
        &mut self,
        spaces: &mut Spaces,
        scope: Scope,
        mut visit: impl FnMut(Slot),
    ) -> Vec<Object> {
        let (mut pinned, mut exposed) = (Vec::new(), Vec::new());
        if scope == Scope::Unshaded || self.registry.flags() & rootward_roots::flag::PINNING_FRAMES != 0 {
            self.stacks.visit(&self.threads, scope, |root, kind| {
                let address = exposed_address(root.get());
                if kind != RootKind::Pinning {
                    visit(root);
                } else if let Some(object) = spaces.find(address.unwrap_or(root.get())) {
                    if address.is_some() { &mut exposed } else { &mut pinned }.push(object);
                }
                spaces.is_young(root.get())
            });
        }
        self.visit_untyped(|word| {
            if scope != Scope::Young || spaces.is_young(word) {
                pinned.extend(spaces.find(word));
            }
        });
        exposed.sort_unstable();
        exposed.dedup();
        pinned.extend_from_slice(&exposed);
        for object in exposed.into_iter().filter(|object| !object.header().is_ephemeron()) {
            object.for_all_slots(&mut |slot| {
                let word = slot.get();
                if spaces.is_young(word) || scope != Scope::Young && spaces.decoder.is_reference(word) {
                    pinned.extend(spaces.find(word));
                }
            });
        }
        pinned
    }

    /// Visits each root that does not pin, with a name for its kind. `visit` returns whether it leaves the root
    /// young. Returns the work done: the number of frames and of other roots.
    #[inline]
    pub fn visit(&mut self, scope: Scope, mut visit: impl FnMut(Slot, &'static str) -> bool) -> usize {
        let frames_before = self.stacks.scanned_frames;
        self.stacks.visit(&self.threads, scope, |root, kind| {
            kind == RootKind::Movable && visit(root, "a stack slot")
        });
        self.stacks.scanned_frames - frames_before + self.visit_outside_stacks(scope, &mut visit)
    }

    pub fn visit_outside_stacks(
        &mut self,
        scope: Scope,
        visit: &mut dyn FnMut(Slot, &'static str) -> bool,
    ) -> usize {
        self.visit_outside_stacks_but(scope, &|_| false, visit)
    }

    /// The same without the globals whose memory `is_read` already.
    pub fn visit_outside_stacks_but(
        &mut self,
        scope: Scope,
        is_read: &dyn Fn(Range<usize>) -> bool,
        visit: &mut dyn FnMut(Slot, &'static str) -> bool,
    ) -> usize {
        let mut work = 0;
        let mut visit = |root, kind| {
            work += 1;
            visit(root, kind)
        };
        self.handles.visit(scope != Scope::All, |root| visit(root, "a handle"));
        self.registry.visit_globals_but(is_read, |root| _ = visit(slot(root), "a global or root range"));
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

    /// Visits the words of [`Self::untyped`], and returns how many there are.
    pub fn visit_untyped(&self, visit: impl FnMut(usize)) -> usize {
        let words = self.untyped.iter().flat_map(|(&start, &end)| (start..end).step_by(WORD));
        words.map(|address| slot(address as *mut usize).get()).map(visit).fold(0, |count, ()| count + 1)
    }

    pub fn start_marking(&mut self) {
        self.stacks.start_marking();
        self.handles.start_marking();
        self.unshaded_pin = self.old_pins.keys().next().copied();
    }

    /// Visits the words of a few more of the roots that change only with the runtime's knowledge, and so need one
    /// visit in a marking. Returns the work done, which is zero when all have been seen.
    pub fn visit_unshaded(&mut self, spaces: &Spaces, mut visit: impl FnMut(usize)) -> usize {
        const AT_A_TIME: usize = 64;
        let frames_before = self.stacks.scanned_frames;
        // A parked fiber that is not active has no ambiguous root, and none that is young.
        let is_fiber = self.stacks.visit_unshaded(|root, _| {
            visit(root.get());
            spaces.is_young(root.get())
        });
        let mut work = usize::from(is_fiber) + self.stacks.scanned_frames - frames_before;
        work += self.handles.unshaded().take(AT_A_TIME).map(&mut visit).count();
        if let Some(first) = self.unshaded_pin {
            let mut pins = self.old_pins.range(first..).map(|(&object, _)| object);
            let words =
                pins.by_ref().take(AT_A_TIME).map(|object| spaces.decoder.tags.tagged(object.payload()));
            work += words.map(visit).count().max(1);
            self.unshaded_pin = pins.next();
        }
        work
    }
}
