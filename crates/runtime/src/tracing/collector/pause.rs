//! A pause: a minor collection, and then a step of the old generation's cycle. Only if the program asks for it,
//! or memory runs out, is that step a whole collection.

use std::time::Instant;

use super::cycle::Phase;
use super::evacuation::{self, Evacuation};
use super::{Heap, trust, verify};
use crate::limit::max_heap;
use crate::observe::timeline;
use crate::settings::Stress;
use crate::tracing::object::WORD;
use crate::tracing::policy::{Survival, pause_budget};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::SERVES_PLAIN;
use crate::tracing::spaces::chunk::{BLOCK, CHUNK};
use crate::tracing::tracer::minor;
use crate::tracing::weak;

/// Each evacuating pass frees room for the next to copy more, so this many can move all that is live.
const MAX_EVACUATIONS: usize = 4;
/// Less waste than this is not worth a second marking, unless memory has run out.
const MIN_WASTE: usize = 2 << 20;
/// A pinned young object costs each minor collection about as much as so many roots.
const PIN_WORK: usize = 8;
/// If so many objects, or blocks, stay pinned in the nursery twice in a row, they are promoted in place.
const MAX_PINNED_OBJECTS: usize = 1024;
const MAX_PINNED_BLOCKS: usize = 64;
/// Where other threads wait for a pause, helpers are worth waking once it has copied this much.
const SHARED_FROM: usize = 128 << 10;
/// Under stress, a marking does so much work at a time, and pretenuring is on for one in so many spells of pauses.
pub(super) const STRESS_BUDGET: usize = 256;
const STRESS_SPELL: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The nursery is full, or the old generation is to grow by so many bytes.
    Allocation(usize),
    /// The only thread ends, and the next may store references before the runtime has met it.
    LastThreadEnds,
    /// `rootward_collect`.
    Request,
    /// An allocation fails although it has collected.
    OutOfMemory,
    /// A module needs all objects to stay where they are. This and the next collect nothing.
    StopMoving,
    /// A thread looks for an object that another may have just allocated.
    Lookup,
    /// A snapshot or a profile needs to know what is alive.
    Inspection,
}

impl Cause {
    fn name(self) -> &'static str {
        match self {
            Self::Allocation(_) => "allocation",
            Self::LastThreadEnds => "the last thread ends",
            Self::Request => "rootward_collect",
            Self::OutOfMemory => "out of memory",
            Self::StopMoving | Self::Lookup => unreachable!("that is no pause"),
            Self::Inspection => "snapshot or profile",
        }
    }
}

impl Heap {
    /// The world is stopped.
    pub fn collect(&mut self, cause: Cause) {
        self.on_own_stack(&mut |heap| match cause {
            Cause::StopMoving if SERVES_PLAIN => heap.stop_moving(),
            Cause::Lookup => heap.retire_thread_allocators(),
            Cause::Inspection if heap.disabled > 0 => {
                heap.retire_thread_allocators();
                heap.samples.find_objects(&heap.spaces);
            }
            cause => heap.pause_unless_disabled(cause),
        });
    }

    pub fn on_own_stack(&mut self, work: &mut dyn FnMut(&mut Self)) {
        let mut stack = self.stack.take().expect("no pause is under way");
        stack.run(&mut || work(self));
        self.stack = Some(stack);
    }

    fn pause_unless_disabled(&mut self, cause: Cause) {
        if self.disabled == 0 {
            self.pause(cause);
        } else if cause != Cause::Request && !self.is_in_place() {
            // The nursery is full, or must be empty.
            self.retire_thread_allocators();
            self.promote_all();
            self.set_barrier(self.wide.is_some());
        }
    }

    /// Makes all that is in the nursery old, where it lies. The threads' buffers have been taken in.
    pub(super) fn promote_all(&mut self) {
        if self.spaces.nursery.occupied_bytes() > 0 {
            self.promote_in_place();
        }
        if self.spaces.nursery.occupied_bytes() > 0 {
            give_up!("out of memory: cannot map a new nursery");
        }
    }

    fn promote_in_place(&mut self) {
        let promoted = self.spaces.promote_in_place();
        if self.cycle.is_marking() {
            promoted
                .iter()
                .for_each(|object| self.cycle.lists.runs.push((object.address(), object.range().end)));
        }
        self.roots.age_pins(&self.spaces);
        self.was_crowded = false;
    }

    fn pause(&mut self, cause: Cause) {
        let (began, bytes_before) = (Instant::now(), self.bytes());
        let moved_before = self.figures.moved_bytes;
        let (stress, was_full) = (self.settings.stress, self.taken_bytes >= self.nursery_bytes);
        self.running_threads = self.roots.threads.iter().filter(|thread| thread.take_has_allocated()).count();
        timeline::heap_size(bytes_before);
        if self.has_native_main() {
            trust::suspect(|| "`main` is native code, and may write to the heap".to_owned());
        }
        self.gather_from_threads();
        self.samples.find_objects(&self.spaces);
        self.note_peak();

        let wanted = if let Cause::Allocation(bytes) = cause { bytes } else { 0 };
        let mut is_whole = matches!(cause, Cause::Request | Cause::OutOfMemory | Cause::Inspection)
            || stress == Stress::Full
            || self.exhausted;
        let has_barriers = !self.has_old_barriers && trust::has_cards();
        is_whole |= self.cycle.is_marking() && !trust::has_cards();
        if is_whole || cause == Cause::LastThreadEnds {
            self.cancel_cycle();
        }
        let markings_before = self.figures.markings;
        self.shade_roots();
        if self.settings.verify {
            verify::check(self, "before a collection");
        }
        let may_pretenure =
            stress == Stress::Marking && (self.figures.pauses / STRESS_SPELL).is_multiple_of(3);
        let ages = !is_whole && cause != Cause::LastThreadEnds && !may_pretenure;
        let survival = self.collect_young(ages, is_whole);
        if was_full && !self.is_pretenuring {
            self.policy.after_minor(survival, self.spaces.old.used_bytes());
        }

        // Code of ABI 1 has no wide barrier, so it needs the world stopped for all of a marking.
        let is_due =
            cause != Cause::LastThreadEnds && self.is_marking_due(wanted + self.policy.promotion_ahead());
        if !is_whole
            && (is_due && !has_barriers || self.room() < wanted + 2 * BLOCK && self.lacks_room(wanted))
        {
            is_whole = true;
            self.cancel_cycle();
            self.collect_young(false, true);
        }
        if is_whole {
            self.collect_all(cause);
        } else if cause != Cause::LastThreadEnds {
            self.step_cycle(is_due, has_barriers);
        }
        let pretenures = self.policy.pretenures(was_full) || may_pretenure;
        self.prepare_to_resume(pretenures && matches!(cause, Cause::Allocation(_)) && !is_whole, cause);
        if self.settings.verify {
            verify::check(self, "after a collection");
        }

        let (pause, bytes, figures) = (began.elapsed(), self.bytes(), &mut self.figures);
        let markings = figures.markings - markings_before;
        figures.pauses += 1;
        figures.allocated_before_pause = figures.allocated_bytes;
        figures.full_collections += usize::from(markings > 0);
        figures.pause_nanoseconds += pause.as_nanos() as usize;
        figures.longest_pause_nanoseconds = figures.longest_pause_nanoseconds.max(pause.as_nanos() as usize);
        let (kind, moved) =
            (["minor", "full", "compacting"][markings.min(2)], figures.moved_bytes - moved_before);
        timeline::heap_size(bytes);
        let cause = cause.name();
        timeline::slice(
            "pause",
            began,
            format_args!(r#""kind":"{kind}","cause":"{cause}","moved bytes":{moved}"#),
        );
        if self.settings.log {
            say!(
                "collection {} ({kind}): {} KiB -> {} KiB, moved {} KiB, nursery {} KiB, {} us{}{}",
                figures.pauses,
                bytes_before >> 10,
                bytes >> 10,
                moved >> 10,
                self.nursery_bytes >> 10,
                pause.as_micros() as usize,
                match self.cycle.phase {
                    Phase::Idle | Phase::Sweeping => "",
                    Phase::Evacuating => ", evacuating",
                    _ => ", marking",
                },
                if self.is_pretenuring && !self.spaces.old.is_sticky() { ", pretenuring" } else { "" }
            );
        }
    }

    /// Takes in the threads' buffers and logs.
    pub(super) fn gather_from_threads(&mut self) {
        self.retire_thread_allocators();
        let threads = std::mem::take(&mut self.roots.threads);
        threads.iter().for_each(|thread| self.flush_log(thread));
        self.roots.threads = threads;
        self.drop_abandoned_cycle();
        self.accept_exposed_objects();
        self.settle_traced_slots();
    }

    fn retire_thread_allocators(&mut self) {
        let threads = std::mem::take(&mut self.roots.threads);
        threads.iter().for_each(|thread| self.retire_thread_allocator(thread));
        self.roots.threads = threads;
    }

    /// Whether the heap is at its limit even after a sweep.
    fn lacks_room(&mut self, wanted: usize) -> bool {
        self.sweep(usize::MAX);
        self.room() < 2 * BLOCK || self.room() < wanted + 2 * BLOCK && !self.spaces.old.has_hole(wanted)
    }

    /// Decides how objects are allocated, and which stores are logged, until the next pause.
    fn prepare_to_resume(&mut self, pretenures: bool, cause: Cause) {
        // Compiled code fills a new object with no barrier, so one that is old must find nothing young.
        let (objects, blocks) = self.spaces.nursery.stayed;
        let is_crowded = objects >= MAX_PINNED_OBJECTS || blocks >= MAX_PINNED_BLOCKS;
        let was_crowded = std::mem::replace(&mut self.was_crowded, is_crowded);
        let has_only_pinned = blocks * BLOCK == self.spaces.nursery.occupied_bytes();
        if objects > 0 && has_only_pinned && (pretenures || is_crowded && was_crowded) {
            self.promote_in_place();
        }
        self.is_pretenuring = self.is_in_place() || pretenures && self.spaces.nursery.occupied_bytes() == 0;

        let is_mostly_large = std::mem::take(&mut self.large_bytes) > self.taken_bytes / 4;
        let may_widen = !self.has_old_barriers && matches!(cause, Cause::Allocation(_));
        self.has_young_large =
            may_widen && is_mostly_large && !self.is_pretenuring && !self.cycle.is_marking();
        self.set_barrier(self.has_young_large || self.cycle.is_marking());

        // Untyped globals are read whole, so a program with large ones collects less often.
        self.nursery_bytes =
            self.policy.nursery_bytes(self.room()).max((2 * WORD * self.global_words).min(self.room() / 2));
        (self.taken_bytes, self.is_pause_due) = (0, false);
        self.spaces.nursery.trim(self.nursery_bytes + self.policy.aging_bytes(self.nursery_bytes) * 2);
        self.policy.after_pause(self.external_bytes);
    }

    fn collect_young(&mut self, ages: bool, full_follows: bool) -> Survival {
        let _phase = timeline::phase("minor collection");
        if self.is_in_place() {
            self.collect_young_in_place(full_follows);
            return Survival { bytes: 0, work: 0, threads: self.running_threads };
        }
        let mut pinned = self.roots.ambiguous(&mut self.spaces, Scope::Young, drop);
        pinned.extend(self.roots.young_pins());
        let plan = minor::Plan {
            aging_bytes: if ages && !self.was_crowded {
                self.policy.aging_bytes(self.nursery_bytes)
            } else {
                0
            },
            helpers_from: match self.running_threads {
                _ if self.settings.forces_helpers => 0,
                0 | 1 => pause_budget(),
                _ => SHARED_FROM,
            },
        };
        let (occupied, slots) = (self.spaces.nursery.occupied_bytes(), self.spaces.remembered.count);
        let (mut roots, mut survivors) = (0, 0);
        let moved = minor::run(&mut self.spaces, &mut self.workspaces, plan, |minor| {
            pinned.iter().for_each(|&object| minor.pin(object));
            roots = self.roots.visit(Scope::Young, |slot, _| minor.visit_root(slot));
            self.finalizers.reach_due(minor);
            if full_follows {
                self.finalizers.reach_young(minor);
            }
            survivors = weak::complete(minor, &mut self.finalizers);
            self.samples.after_minor(minor);
        });
        // Code may go on writing a pinned object through its raw address.
        pinned.iter().for_each(|&object| self.spaces.expose(object));
        self.roots.age_pins(&self.spaces);
        for workspace in &mut self.workspaces {
            self.cycle.lists.runs.take_from(&mut workspace.allocator.unscanned, usize::MAX);
        }
        self.figures.moved_bytes += moved;
        self.figures.peak_bytes = self.figures.peak_bytes.max(self.spaces.old.occupied_bytes() + occupied);
        let work = survivors + (roots + slots + PIN_WORK * (pinned.len() + self.spaces.exposed.len())) * WORD;
        Survival { bytes: survivors, work, threads: self.running_threads }
    }

    /// Starts or continues a marking, within the budget of a pause.
    fn step_cycle(&mut self, is_due: bool, has_barriers: bool) {
        let is_stressed = self.settings.stress == Stress::Marking;
        let budget = if is_stressed { STRESS_BUDGET } else { pause_budget() };
        self.sweep(if is_stressed { 1 } else { budget / (256 << 10) });
        if self.cycle.phase == Phase::Idle && (is_due || is_stressed && has_barriers) {
            let old = &self.spaces.old;
            let evacuation = match self.policy.evacuation_bytes(evacuation::hole_bytes(old.movable_chunks()))
            {
                _ if is_stressed => Evacuation::of_all(old.movable_chunks(), BLOCK / 4),
                0 => Evacuation::default(),
                // A round also visits all roots, so with many of them it might as well copy more.
                bytes => Evacuation::of_sparse(
                    old.movable_chunks(),
                    bytes,
                    MIN_WASTE,
                    (budget / 4).max(self.policy.root_bytes),
                ),
            };
            self.start_cycle(false, evacuation);
            // A large heap would not be marked within the budget anyway.
            self.cycle.owed = usize::from(self.policy.is_large());
        }
        if self.cycle.is_marking() && !self.advance_cycle(budget) {
            self.share_grey();
            self.sort_recorded();
        }
    }

    /// A whole collection, and if that shows much waste, further ones that evacuate the sparsest blocks.
    fn collect_all(&mut self, cause: Cause) {
        let stress = self.settings.stress;
        self.sweep(usize::MAX);
        let moves_all = stress == Stress::Full || stress != Stress::Off && cause == Cause::Request;
        let all = moves_all.then(|| Evacuation::of_all(self.spaces.old.movable_chunks(), usize::MAX));
        self.mark_and_sweep(all.unwrap_or_default(), cause);
        let live = self.figures.live.bytes;
        let (max_waste, worthwhile) = match cause {
            Cause::OutOfMemory => (0, max_heap() / 128),
            Cause::Inspection => return,
            Cause::Request => (live / 4, MIN_WASTE.max(live / 16)),
            _ => ((live / 2).min(max_heap() / 8), MIN_WASTE.max(live / 8).min(max_heap() / 16)),
        };
        for _ in 0..MAX_EVACUATIONS {
            let (old, budget) = (&self.spaces.old, (live / 4).max(CHUNK).min(max_heap() / 8));
            if old.occupied_bytes() <= live + max_waste {
                break;
            }
            let evacuation = Evacuation::of_sparse(old.movable_chunks(), budget, worthwhile, usize::MAX);
            if evacuation.is_done() {
                break;
            }
            self.mark_and_sweep(evacuation, cause);
        }
        // Going on with less room than this would mean a full collection for every few allocations.
        self.exhausted = self.room() < max_heap() / 32;
        if !matches!(cause, Cause::Allocation(_)) {
            self.policy.forget_history();
        }
    }

    fn mark_and_sweep(&mut self, evacuation: Evacuation, cause: Cause) {
        self.start_cycle(true, evacuation);
        let has_ended = self.advance_cycle(usize::MAX);
        assert!(has_ended, "a marking with no budget ends");
        if !matches!(cause, Cause::Allocation(_)) {
            self.spaces.old.keep_at_most(CHUNK);
        }
        self.sweep(usize::MAX);
    }
}
