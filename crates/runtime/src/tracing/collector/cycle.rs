//! A collection of the old generation, from its first root to its sweep. Markers do most of it while the
//! program runs. The rest is done here, at the end of pauses, each time within a budget.
//!
//! Each pause of a marking shades the roots that may have changed. If there is no grey object left after that,
//! then all that is reachable is black, and the pause can take the next step of [`Phase`].

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::evacuation::Evacuation;
use super::{Heap, verify};
use crate::observe::timeline;
use crate::tracing::object::{Object, WORD};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::old;
use crate::tracing::tracer::marker::{self, HAS_RUN_DRY, Lists, Marker, PROGRESS, Plan};
use crate::tracing::tracer::{Ephemerons, helpers};
use crate::tracing::weak;

/// The work for a root, a finalizer and an ephemeron, in the unit of [`marker::OBJECT_WORK`].
const ROOT_WORK: usize = 32;
const FINALIZER_WORK: usize = 128;
const EPHEMERON_WORK: usize = 256;
/// A pause waits this long for a helper to finish its work, which it may have been kept from.
const MAX_WAIT: Duration = Duration::from_micros(200);

/// While this is set, an ephemeron with a white key counts as cleared already.
pub static IS_CLEARING: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Idle,
    Sweeping,
    Marking,
    /// The white objects that have finalizers are being queued.
    Judging,
    /// What those refer to is being marked.
    Reviving,
    /// White objects are dead, and the ephemerons of which they are keys are being cleared.
    Clearing,
    Evacuating,
}

#[derive(Default)]
pub struct Cycle {
    pub phase: Phase,
    /// It is `None` unless a marking is under way.
    plan: Option<Plan>,
    /// What the holder of the heap's lock has shaded.
    pub lists: Lists,
    ephemerons: Ephemerons,
    evacuation: Evacuation,
    /// The work that the program should have done by now, for what it has allocated.
    pub owed: usize,
    /// How many frames and other roots it has seen.
    roots: usize,
    has_helpers: bool,
    /// Barriers may have stopped logging for it.
    is_abandoned: bool,
    /// How many stores a program may make between two pauses before it abandons the marking.
    patience: usize,
    /// How many markings in a row have been abandoned.
    failures: u32,
}

impl Cycle {
    #[inline(always)]
    pub fn marker(&mut self) -> Option<Marker<'_>> {
        Some(Marker { plan: self.plan?, lists: &mut self.lists })
    }

    pub fn is_marking(&self) -> bool {
        self.plan.is_some()
    }

    pub fn knows_the_dead(&self) -> bool {
        self.phase >= Phase::Clearing
    }

    pub fn abandon(&mut self) {
        self.is_abandoned = self.is_marking();
    }

    /// Starting over costs about as much as the wide barrier has by then.
    pub fn max_wide_stores(&self) -> usize {
        if self.is_marking() { self.patience << self.failures.min(16) } else { 0 }
    }
}

impl Heap {
    /// Starts a marking, which `is_exact` if it will end in this pause. The sweep is over.
    pub(super) fn start_cycle(&mut self, is_exact: bool, evacuation: Evacuation) {
        self.retire_allocators();
        self.spaces.old.start_marking();
        self.roots.start_marking();
        self.finalizers.start_marking();
        if self.is_in_place() {
            self.ordered.start_marking();
        }
        let max_referrers = evacuation.max_referrers();
        let has_helpers = self.is_worth_helpers(is_exact) && helpers::max_threads() > 1;
        let is_alone = !has_helpers && (is_exact || self.is_single_threaded());
        let plan = Some(Plan {
            max_referrers,
            is_exact: is_exact && !self.is_in_place(),
            is_alone,
            ..self.plain_plan()
        });
        let cycle = &mut self.cycle;
        (cycle.phase, cycle.plan, cycle.evacuation, cycle.owed, cycle.roots) =
            (Phase::Marking, plan, evacuation, 0, 0);
        cycle.patience = (self.spaces.old.used_bytes() / 16).max(1 << 20);
        cycle.has_helpers = has_helpers;
        let mut pool = marker::pool();
        (pool.plan, pool.helpers) =
            (plan, if is_exact && has_helpers { helpers::max_threads() - 1 } else { 0 });
        drop(pool);
        PROGRESS.store(0, Relaxed);
        HAS_RUN_DRY.store(false, Relaxed);
        self.cycle.roots = self.shade_roots();
    }

    fn plain_plan(&self) -> Plan {
        Plan {
            decoder: self.spaces.decoder,
            marks: true,
            max_referrers: 0,
            is_exact: false,
            is_alone: true,
            is_ambiguous: self.is_in_place(),
        }
    }

    /// Marks the young objects that are reachable, by [sticky marks](super::in_place), but for those that are
    /// `freed`. It takes the steps of a marking at once. Returns their bytes, and the work for the roots.
    pub(super) fn mark_young(&mut self, freed: &[Object]) -> (usize, usize) {
        self.cycle.plan = Some(self.plain_plan());
        marker::pool().plan = self.cycle.plan;
        let roots = self.shade_in_place(Scope::Young);
        self.close_whole();
        let bytes = marker::pool().lists.marked.bytes;
        self.judge_ordered(Scope::Young);
        self.finalizers.judge_old(usize::MAX);
        self.close_whole();
        freed.iter().copied().for_each(old::unmark);
        self.links.finish(true);
        std::iter::from_fn(|| self.cycle.ephemerons.pop_waiting()).for_each(weak::clear);
        marker::pool().clear();
        self.cycle.plan = None;
        (bytes, roots)
    }

    /// Marks all that black objects and the queue of finalizers lead to.
    fn close_whole(&mut self) {
        let mut marker = self.cycle.marker().expect("a marking is under way");
        std::iter::from_fn(|| self.finalizers.next_unshaded()).for_each(|object| marker.reach(object));
        self.close(&mut { usize::MAX }, true);
    }

    /// Clears the links to white objects, and queues the ordered finalizers that are due.
    fn judge_ordered(&mut self, scope: Scope) {
        let young_only = scope == Scope::Young;
        self.links.clear_short(young_only);
        let mut marker = self.cycle.marker().expect("a marking is under way");
        let unreached = self.ordered.shade_dependents(&mut marker, young_only);
        if !unreached.is_empty() {
            self.close_whole();
            self.ordered.queue_white(&unreached, &mut self.cycle.marker().expect("a marking is under way"));
            self.close_whole();
        }
    }

    /// Shades the roots that may have changed, and returns how many frames and other roots that was. It comes
    /// before any other visit of the roots in a pause, which would hide the frames that it has seen from later ones.
    pub(super) fn shade_roots(&mut self) -> usize {
        if self.is_in_place() && self.cycle.is_marking() {
            return self.shade_in_place(Scope::Unshaded);
        }
        let Some(mut marker) = self.cycle.marker() else { return 0 };
        let _phase = timeline::phase("marking roots");
        let frames_before = self.roots.stacks.scanned_frames;
        let pinned =
            self.roots.ambiguous(&mut self.spaces, Scope::Unshaded, |root| marker.visit_root(root.get()));
        pinned.into_iter().chain(self.roots.young_pins()).for_each(|object| marker.reach(object));
        let others = self.roots.visit_outside_stacks(Scope::Unshaded, &mut |root, _| {
            marker.visit_root(root.get());
            self.spaces.is_young(root.get())
        });
        others + self.roots.stacks.scanned_frames - frames_before
    }

    /// Ends an abandoned marking, or the evacuation of one that knows already what is dead.
    pub(super) fn drop_abandoned_cycle(&mut self) {
        if std::mem::take(&mut self.cycle.is_abandoned) {
            self.cycle.failures += 1;
            self.cancel_cycle();
        }
    }

    /// Ends any marking at once. Unless it knows already what is dead, it frees nothing.
    pub(super) fn cancel_cycle(&mut self) {
        if self.cycle.is_marking() {
            marker::recall().helpers = 0;
            let is_final = self.cycle.knows_the_dead();
            std::iter::from_fn(|| self.cycle.ephemerons.pop_waiting())
                .filter(|_| is_final)
                .for_each(weak::clear);
            self.end_cycle(is_final);
            if self.is_in_place() {
                // Until then, a minor collection would take the objects that are left white for young ones.
                self.sweep(usize::MAX);
            }
        }
    }

    /// Goes on with a marking for about `budget`. The roots have been shaded. Returns whether it has ended.
    pub(super) fn advance_cycle(&mut self, mut budget: usize) -> bool {
        let is_whole = budget == usize::MAX;
        // What has just been promoted must be scanned too, however much that is.
        budget = budget.saturating_add(self.cycle.lists.runs.iter().map(|&(start, end)| end - start).sum());
        let may_finish = HAS_RUN_DRY.swap(false, Relaxed) || self.cycle.owed == 0;
        if !(self.shade_settled_roots(&mut budget) && may_finish) {
            return false;
        }
        let mut marker = self.cycle.marker().expect("a marking is under way");
        self.spaces
            .nursery
            .for_each_survivor(|object| object.for_all_slots(&mut |slot| marker.visit_root(slot.get())));
        while self.shade_settled_roots(&mut budget) && self.close(&mut budget, is_whole) {
            match self.cycle.phase {
                Phase::Marking | Phase::Judging => {
                    if self.cycle.phase == Phase::Marking && self.is_in_place() {
                        self.judge_ordered(Scope::All);
                    }
                    let count = (budget / FINALIZER_WORK).max(1);
                    let seen = self.finalizers.judge_old(count);
                    self.cycle.phase = if seen < count { Phase::Reviving } else { Phase::Judging };
                    budget = budget.saturating_sub(seen * FINALIZER_WORK);
                }
                Phase::Reviving => self.condemn(),
                Phase::Clearing => match self.cycle.ephemerons.pop_waiting() {
                    Some(first) => {
                        let more = std::iter::from_fn(|| self.cycle.ephemerons.pop_waiting())
                            .take(budget / EPHEMERON_WORK);
                        let cleared = std::iter::once(first).chain(more).map(weak::clear).count();
                        budget = budget.saturating_sub(cleared * EPHEMERON_WORK);
                    }
                    None => self.cycle.phase = Phase::Evacuating,
                },
                _ if self.cycle.evacuation.is_done() => {
                    self.end_cycle(true);
                    return true;
                }
                _ => {
                    let mut evacuation = std::mem::take(&mut self.cycle.evacuation);
                    self.evacuate_round(&mut evacuation, is_whole);
                    self.cycle.evacuation = evacuation;
                    budget = if is_whole { budget } else { 0 };
                }
            }
            if budget == 0 {
                // Nothing but the budget holds the marking up, so the next pause should come soon.
                HAS_RUN_DRY.store(true, Relaxed);
                break;
            }
        }
        false
    }

    /// Shades more of the roots that need only one visit, and returns whether none is left.
    fn shade_settled_roots(&mut self, budget: &mut usize) -> bool {
        loop {
            let shades_queue = self.cycle.phase != Phase::Judging;
            let mut marker = self.cycle.marker().expect("a marking is under way");
            let queued =
                std::iter::from_fn(|| self.finalizers.next_unshaded()).take(64 * usize::from(shades_queue));
            let count = queued.map(|object| marker.reach(object)).count()
                + self.roots.visit_unshaded(&self.spaces, |word| marker.visit_root(word));
            if count == 0 {
                return true;
            }
            self.cycle.roots += count;
            *budget = budget.saturating_sub(count * ROOT_WORK);
            if *budget == 0 {
                HAS_RUN_DRY.store(true, Relaxed);
                return false;
            }
        }
    }

    /// Marks all that black objects lead to, also through ephemerons. Returns whether the budget was enough.
    fn close(&mut self, budget: &mut usize, is_whole: bool) -> bool {
        let mut waited_since = None;
        loop {
            *budget = budget.saturating_sub(marker::work(&mut self.cycle.lists, (*budget).max(1), false));
            let mut pool = marker::pool();
            let Cycle { ephemerons, evacuation, lists, .. } = &mut self.cycle;
            evacuation.add_recorded(&mut pool.lists.recorded);
            if !pool.is_dry() {
                drop(pool);
                if *budget == 0
                    || !is_whole && waited_since.get_or_insert_with(Instant::now).elapsed() > MAX_WAIT
                {
                    return false;
                }
                std::thread::yield_now();
                continue;
            }
            // No marker is at work, so each key that is flagged now will be scanned after that.
            let mut marker = Marker { plan: pool.plan.expect("a marking is under way"), lists };
            let mut count = 0;
            while count <= *budget / EPHEMERON_WORK {
                if let Some(key) = pool.lists.keys.pop() {
                    ephemerons.key_reached(key);
                } else if let Some(ephemeron) = ephemerons.found.pop().or_else(|| pool.lists.ephemerons.pop())
                {
                    if ephemeron.is_traced() {
                        ephemeron.for_all_slots(&mut |slot| marker.visit(slot));
                        count += 1 + ephemeron.bytes() / EPHEMERON_WORK;
                        continue;
                    }
                    // An ambiguous word may have revived a dead ephemeron, whose key is gone.
                    let (word, is_ambiguous) = (ephemeron.slot(0).get(), self.spaces.old.is_sticky());
                    let key = if is_ambiguous { old::referent(word) } else { self.spaces.referent(word) };
                    match key.filter(|&key| old::is_white(key)) {
                        Some(key) => ephemerons.await_key(ephemeron, key),
                        None => (0..2).for_each(|index| marker.visit(ephemeron.slot(index))),
                    }
                } else {
                    break;
                }
                count += 1;
            }
            *budget = budget.saturating_sub(count * EPHEMERON_WORK);
            if count == 0 || *budget == 0 {
                HAS_RUN_DRY.store(count > 0, Relaxed);
                return count == 0;
            }
        }
    }

    /// All that is white now is dead.
    fn condemn(&mut self) {
        if self.settings.verify {
            verify::check_marking(self);
        }
        if self.is_in_place() {
            self.freed.drain(..).for_each(old::unmark);
            self.links.finish(false);
        }
        self.spaces.old.condemn();
        self.cycle.plan = self.cycle.plan.map(|plan| Plan { marks: false, ..plan });
        self.cycle.phase = Phase::Clearing;
        marker::pool().plan = self.cycle.plan;
        IS_CLEARING.store(true, Relaxed);
    }

    /// No marker is at work.
    fn end_cycle(&mut self, is_final: bool) {
        self.retire_allocators();
        marker::share(&mut self.cycle.lists);
        let mut pool = marker::pool();
        if is_final {
            let (marked, mut live) = (pool.lists.marked, pool.lists.new);
            live += marked;
            let count = |object: Object| live += marker::Census { bytes: object.bytes(), objects: 1 };
            self.spaces.nursery.for_each_survivor(count);
            (self.figures.live, self.cycle.failures) = (live, 0);
            self.figures.markings += 1;
            self.policy.after_marking(
                marked.bytes,
                PROGRESS.load(Relaxed),
                self.cycle.roots * WORD,
                self.spaces.old.used_bytes(),
            );
            let mut alive = 0..0;
            self.spaces.remembered.retain(|slot| {
                if !alive.contains(&slot.address()) {
                    alive = old::find(slot.address()).map_or(0..0, Object::range);
                }
                !alive.is_empty()
            });
            self.samples.after_marking(&self.spaces);
            // An exposed object that has died, or moved, is no longer found.
            self.spaces.exposed.retain(|object| old::find(object.address()).is_some());
        }
        pool.clear();
        IS_CLEARING.store(false, Relaxed);
        let cycle = &mut self.cycle;
        (cycle.phase, cycle.plan, cycle.ephemerons, cycle.evacuation) =
            (Phase::Sweeping, None, <_>::default(), <_>::default());
        cycle.is_abandoned = false;
        self.spaces.old.start_sweeping(self.policy.idle_bytes(self.is_in_place()));
    }

    /// Sweeps so many more areas, if a sweep is under way.
    pub fn sweep(&mut self, areas: usize) {
        if self.cycle.phase == Phase::Sweeping {
            let _phase = timeline::phase("sweeping");
            self.spaces.old.sweep(areas);
            if self.spaces.old.is_swept() {
                self.cycle.phase = Phase::Idle;
                self.policy.after_sweep(self.usage());
            }
        }
    }

    /// Hands to the markers what has been shaded, and lets helpers mark on the cores that the program leaves idle.
    pub fn share_grey(&mut self) {
        marker::share(&mut self.cycle.lists);
        if self.cycle.has_helpers {
            let busy_cores = if self.settings.forces_helpers { 1 } else { self.running_threads.max(1) };
            marker::pool().allow_helpers(helpers::max_threads().saturating_sub(busy_cores));
        }
    }

    /// Helpers cost processor time, since the heap's cache lines then travel between cores.
    fn is_worth_helpers(&self, is_whole: bool) -> bool {
        self.settings.forces_helpers || self.policy.is_long(self.spaces.old.used_bytes(), is_whole)
    }

    /// Sorts the slots that markers have recorded, so that no one pause has many to sort.
    pub(super) fn sort_recorded(&mut self) {
        self.cycle.evacuation.add_recorded(&mut marker::pool().lists.recorded);
    }
}
