//! A pause: a minor collection, then if need be a full marking, then if that shows much waste
//! further markings that evacuate the sparsest blocks.

use std::time::Instant;

use super::full::Full;
use super::heap::Heap;
use super::minor::Minor;
use super::nursery::BLOCK;
use super::object::{Object, WORD, flag};
use super::trace::{self, Trace};
use super::verify;
use crate::limit::max_heap;
use crate::settings::Stress;

/// Each evacuating pass may copy a quarter of the live bytes, so this many can move them all.
const MAX_EVACUATIONS: usize = 4;
/// Less waste than this is not worth a second marking, unless memory has run out.
const MIN_WASTE: usize = 2 << 20;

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
}

impl Heap {
    /// Collects. The world is stopped.
    pub fn collect(&mut self, cause: Cause) {
        let (began, bytes_before) = (Instant::now(), self.bytes());
        let (moved_before, stress) = (self.figures.moved_bytes, self.settings.stress);
        for index in 0..self.roots.threads.len() {
            self.retire_room(self.roots.threads[index]);
            self.flush_log(self.roots.threads[index]);
        }
        self.note_peak();
        if self.settings.verify {
            verify::check(self, "before a collection");
        }
        let wanted = if let Cause::Allocation(bytes) = cause { bytes } else { 0 };
        let mut full = matches!(cause, Cause::Request | Cause::OutOfMemory)
            || stress == Stress::Full
            || self.exhausted
            || self.is_full_due(wanted);
        let aging = !full && cause != Cause::LastThreadEnds;
        self.collect_young(if aging { self.policy.aging_bytes(self.nursery_bytes) } else { 0 }, full);
        if !full && (self.is_full_due(wanted) || !self.has_room(wanted + 2 * BLOCK)) {
            full = true;
            self.collect_young(0, true);
        }
        let passes = if full { self.collect_all(cause) } else { 0 };
        self.nursery_bytes = self.policy.nursery_bytes(max_heap().saturating_sub(self.bytes()));
        self.nursery_taken = 0;
        self.spaces.nursery.trim(self.nursery_bytes * 3 / 2);
        if self.settings.verify {
            verify::check(self, "after a collection");
        }

        let (pause, bytes, figures) = (began.elapsed(), self.bytes(), &mut self.figures);
        *if full { &mut figures.full_collections } else { &mut figures.minor_collections } += 1;
        figures.pause_nanoseconds += pause.as_nanos() as usize;
        figures.longest_pause_nanoseconds = figures.longest_pause_nanoseconds.max(pause.as_nanos() as usize);
        if self.settings.log {
            say!(
                "collection {} ({}): {} KiB -> {} KiB, moved {} KiB, nursery {} KiB, {} us",
                figures.minor_collections + figures.full_collections,
                ["minor", "full", "compacting"][passes.min(2)],
                bytes_before >> 10,
                bytes >> 10,
                (figures.moved_bytes - moved_before) >> 10,
                self.nursery_bytes >> 10,
                pause.as_micros()
            );
        }
    }

    /// Pins what must not move, which has to be known before anything does.
    fn begin_pass(&mut self, young_only: bool) -> Vec<Object> {
        let pinned = self.roots.pinned(&mut self.spaces, young_only);
        pinned.iter().for_each(|object| object.set_flag(flag::PINNED));
        pinned
    }

    fn end_pass(pinned: &[Object]) {
        pinned.iter().for_each(|object| object.clear_flag(flag::PINNED));
    }

    fn collect_young(&mut self, aging_bytes: usize, full_follows: bool) {
        let pinned = self.begin_pass(true);
        let occupied = self.spaces.nursery.occupied_bytes();
        let mut minor = Minor::new(&mut self.spaces, aging_bytes);
        let roots = self.roots.visit(true, |slot, _| minor.visit_root(slot));
        pinned.iter().for_each(|&object| _ = minor.reach(object));
        self.finalizers.reach_due(&mut minor, true);
        if full_follows {
            self.finalizers.reach_young(&mut minor);
        }
        minor.visit_remembered();
        trace::complete(&mut minor, &mut self.finalizers, true);
        let moved = minor.finish();
        Self::end_pass(&pinned);
        self.figures.moved_bytes += moved;
        self.figures.peak_bytes = self.figures.peak_bytes.max(self.spaces.old.occupied_bytes + occupied);
        if std::mem::take(&mut self.nursery_taken) >= self.nursery_bytes {
            self.policy.after_minor(moved + roots * WORD, self.roots.threads.len());
        }
    }

    /// Returns the number of markings.
    fn collect_all(&mut self, cause: Cause) -> usize {
        let stress = self.settings.stress;
        if stress == Stress::Full || stress == Stress::Minor && cause == Cause::Request {
            self.spaces.old.evacuate_all();
        }
        let (roots, mut passes) = (self.mark_and_sweep(), 1);
        let live = self.figures.last_full.live_bytes;
        // Holes are no waste while promotion can fill them before the next full collection.
        let (tolerated, worthwhile) = match cause {
            Cause::OutOfMemory => (0, max_heap() / 128),
            Cause::Request => (live / 4, MIN_WASTE.max(live / 16)),
            _ => (live / 2, MIN_WASTE.max(live / 8)),
        };
        while passes <= MAX_EVACUATIONS && self.spaces.old.occupied_bytes > live + tolerated {
            let budget = (live / 4).max(2 * MIN_WASTE).min(max_heap() / 8);
            if !self.spaces.old.evacuate_sparse(budget, worthwhile) {
                break;
            }
            self.mark_and_sweep();
            passes += 1;
        }

        // Going on with less room than this would mean a full collection for every few allocations.
        self.exhausted = !self.has_room(max_heap() / 32);
        if cause == Cause::Request {
            self.policy.reset_nursery();
        }
        let used = self.spaces.old.used_bytes;
        let growth =
            self.policy.after_full(live + roots * WORD, used, self.external_bytes, self.figures.allocated_bytes);
        let kept = if matches!(cause, Cause::Allocation(_)) { 2 * growth } else { growth / 4 };
        self.spaces.old.trim(kept.min(max_heap().saturating_sub(self.bytes()) / 2));
        passes
    }

    /// Returns the number of roots.
    fn mark_and_sweep(&mut self) -> usize {
        let pinned = self.begin_pass(false);
        let mut full = Full::new(&mut self.spaces);
        let roots = self.roots.visit(false, |slot, _| full.visit_root(slot));
        pinned.iter().for_each(|&object| _ = full.reach(object));
        self.finalizers.reach_due(&mut full, false);
        trace::complete(&mut full, &mut self.finalizers, false);
        self.figures.last_full = full.finish();
        self.figures.moved_bytes += self.figures.last_full.moved_bytes;
        Self::end_pass(&pinned);
        roots
    }
}
