//! A pause: a minor collection, then if need be a full marking, then if that shows much waste
//! further markings that evacuate the sparsest blocks.

use std::ffi::c_void;
use std::time::Instant;

use rootward_platform::arch;

use super::{Heap, verify};
use crate::limit::max_heap;
use crate::settings::Stress;
use crate::tracing::object::{Object, WORD, flag};
use crate::tracing::policy::{self, Usage};
use crate::tracing::spaces::chunk::CHUNK;
use crate::tracing::spaces::nursery::BLOCK;
use crate::tracing::tracer::Trace;
use crate::tracing::tracer::full::Full;
use crate::tracing::tracer::minor::Minor;
use crate::tracing::weak;

/// Each evacuating pass frees room for the next to copy more, so this many can move all that is live.
const MAX_EVACUATIONS: usize = 4;
/// Less waste than this is not worth a second marking, unless memory has run out.
const MIN_WASTE: usize = 2 << 20;
/// A pinned young object costs each minor collection about as much as so many roots.
const PIN_WORK: usize = 8;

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
    /// Collects, on a stack of its own, since the caller may be a fiber with very little. The world is stopped.
    pub fn collect(&mut self, cause: Cause) {
        unsafe extern "C-unwind" fn start(arguments: *mut c_void) {
            // SAFETY: these are the arguments below.
            let (heap, cause) = unsafe { &mut *arguments.cast::<(&mut Heap, Cause)>() };
            heap.pause(*cause);
        }
        let top = self.stack_top;
        // SAFETY: only the holder of the heap's lock uses that stack. A panic cannot leave the runtime.
        unsafe { arch::call_on_stack(std::ptr::from_mut(&mut (self, cause)).cast(), start, top) };
    }

    fn pause(&mut self, cause: Cause) {
        let (began, bytes_before) = (Instant::now(), self.bytes());
        let (moved_before, stress) = (self.figures.moved_bytes, self.settings.stress);
        for index in 0..self.roots.threads.len() {
            self.retire_buffer(self.roots.threads[index]);
            self.flush_log(self.roots.threads[index]);
        }
        self.spaces.remember_exposed(|object| self.roots.is_pinned_old(object));
        self.note_peak();
        if self.settings.verify {
            verify::check(self, "before a collection");
        }
        let wanted = if let Cause::Allocation(bytes) = cause { bytes } else { 0 };
        let mut full = matches!(cause, Cause::Request | Cause::OutOfMemory)
            || stress == Stress::Full
            || self.exhausted
            || self.is_full_due(wanted + self.policy.promotion_ahead());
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
                pause.as_micros() as usize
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
        let (occupied, used) = (self.spaces.nursery.occupied_bytes(), self.spaces.old.used_bytes);
        let mut minor = Minor::new(&mut self.spaces, aging_bytes);
        let roots = self.roots.visit(true, |slot, _| minor.visit_root(slot));
        pinned.iter().for_each(|&object| _ = minor.reach(object));
        self.finalizers.reach_due(&mut minor, true);
        if full_follows {
            self.finalizers.reach_young(&mut minor);
        }
        minor.visit_remembered();
        weak::complete(&mut minor, &mut self.finalizers, true);
        let moved = minor.finish();
        Self::end_pass(&pinned);
        self.figures.moved_bytes += moved;
        self.figures.peak_bytes = self.figures.peak_bytes.max(self.spaces.old.occupied_bytes + occupied);
        if std::mem::take(&mut self.nursery_taken) >= self.nursery_bytes {
            let work = moved + (roots + PIN_WORK * pinned.len()) * WORD;
            self.policy.after_minor(work, self.spaces.old.used_bytes - used, self.roots.threads.len());
        }
    }

    /// Returns the number of markings.
    fn collect_all(&mut self, cause: Cause) -> usize {
        let stress = self.settings.stress;
        if stress == Stress::Full || stress == Stress::Minor && cause == Cause::Request {
            self.spaces.old.evacuate_all();
        }
        let before = self.usage();
        let (roots, mut passes) = (self.mark_and_sweep(), 1);
        let live = self.figures.last_full.live_bytes;
        let (is_wasteful, worthwhile): (&dyn Fn(Usage) -> bool, _) = match cause {
            Cause::OutOfMemory => (&|_| true, max_heap() / 128),
            Cause::Request => (&|now| now.occupied > live + live / 4, MIN_WASTE.max(live / 16)),
            _ => (&|now| policy::is_wasteful(live, before, now, max_heap()), MIN_WASTE.max(live / 8)),
        };
        while passes <= MAX_EVACUATIONS && is_wasteful(self.usage()) {
            // Copies go first to memory that the process has already, which costs it nothing.
            let more = (live / 8).max(2 * MIN_WASTE).min(max_heap() / 8);
            if !self.spaces.old.evacuate_sparse(self.spaces.old.idle_bytes().max(more), worthwhile) {
                break;
            }
            self.mark_and_sweep();
            passes += 1;
        }

        // Going on with less room than this would mean a full collection for every few allocations.
        self.exhausted = !self.has_room(max_heap() / 32);
        let mut kept = self.policy.idle_bytes(before.used);
        if !matches!(cause, Cause::Allocation(_)) {
            self.policy.reset_nursery();
            kept = kept.min(CHUNK);
        }
        self.policy.after_full(live + roots * WORD, self.usage());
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
        weak::complete(&mut full, &mut self.finalizers, false);
        self.figures.last_full = full.finish();
        self.figures.moved_bytes += self.figures.last_full.moved_bytes;
        Self::end_pass(&pinned);
        roots
    }
}
