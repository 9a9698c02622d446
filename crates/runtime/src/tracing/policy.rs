//! When to collect, how large to be, and how much to do at a time. Decisions depend on bytes and never on
//! time, so with no helper threads a single-threaded program collects at the same points in every run.

use std::ops::RangeInclusive;

use super::spaces::chunk::{BLOCK, CHUNK};
use crate::limit::{self, max_heap};

/// Small enough to stay in cache, and for a short program to touch few pages.
const FIRST_NURSERY: usize = 1 << 20;
/// Beyond this, fewer survivors no longer pay for the cache misses.
const MAX_NURSERY: usize = 32 << 20;
/// Threads share the nursery, and it may grow for up to so many.
const MAX_NURSERY_THREADS: usize = 4;
/// With more survivors than this, copying them twice does not pay.
const AGING_SURVIVAL: f32 = 0.25;
/// With more than this, it costs less to mark the garbage's share later than to copy the rest now.
const PRETENURING_SURVIVAL: f32 = 0.65;
/// After at most so many nurseries' worth of pretenured objects, a minor collection measures survival again.
const MAX_PRETENURED: usize = 16;
/// A minor collection whose work is one in so many parts of the nursery pays for itself by keeping that in the cache.
const CHEAP_MINOR_PARTS: f32 = 16.0;
/// A small heap grows as if this much more were live, since memory is cheap there and each marking has a fixed cost.
const ALLOWANCE: RangeInclusive<usize> = 8 << 20..=18 << 20;
/// All that is promoted during a marking survives it, so the marking takes only one in so many parts of a cycle.
const RUNWAY_PARTS: usize = 8;
/// Helpers are worth their cost for a marking of this much work, or for one in a pause of a heap of this size.
const LONG_WORK: usize = 32 << 20;
const LONG_PAUSE_BYTES: usize = 16 << 20;
/// A full collection follows after allocating so many times the heap's size, even if the old
/// generation did not grow: it may have died. This costs a few percent of the allocation's own time.
const IDLE_FACTOR: usize = 32;

/// The work that fits in a pause, in bytes to copy or their equivalent. One takes about a nanosecond.
pub fn pause_budget() -> usize {
    limit::pause_microseconds().saturating_mul(1000).max(BLOCK)
}

/// The sizes that bring on a full collection, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The old generation, without the holes that are yet to be allocated from.
    pub used: usize,
    /// With them.
    pub occupied: usize,
    /// Since the program started.
    pub allocated: usize,
}

/// What a minor collection of a full nursery found.
pub struct Survival {
    /// The bytes that survived.
    pub bytes: usize,
    /// All its work, in bytes copied and roots read.
    pub work: usize,
    pub threads: usize,
}

#[derive(Default)]
pub struct Policy {
    fixed_nursery: Option<usize>,
    /// The most that the young range has room for, along with survivors.
    max_nursery: usize,
    nursery: usize,
    /// Minor collections in a row that found almost nothing to do.
    quiet: u32,
    /// The share of the nursery that survived last.
    survival: f32,
    /// For so many more pauses objects are pretenured, and for so many the next time.
    pretenured: usize,
    next_pretenured: usize,
    /// Where nothing moves, there is no minor collection until those pauses are over and a marking has ended.
    skips_minors: bool,
    /// What the last marking found, and its work.
    live: usize,
    work: usize,
    /// The part of `live` that stands for its roots.
    pub root_bytes: usize,
    /// The most that the old generation has needed, less a little for each marking since.
    recent_peak: usize,
    /// What the last sweep left.
    floor: Usage,
    /// The least external memory since that sweep, since the last pause, and between the two before. Finalizers
    /// give theirs back after the collection that found them, so the least is what has survived.
    external_floor: usize,
    external_low: usize,
    external_kept: usize,
}

impl Policy {
    pub fn new(fixed_nursery: Option<usize>, young_size: usize) -> Self {
        Self { fixed_nursery, max_nursery: young_size / 2, nursery: FIRST_NURSERY, ..Self::default() }
    }

    /// The young range to reserve. What a cycle does not use is room for pinned objects.
    pub fn young_size(fixed_nursery: Option<usize>, address_space: usize) -> usize {
        let wanted = fixed_nursery
            .unwrap_or(0)
            .clamp(MAX_NURSERY * MAX_NURSERY_THREADS, limit::at_most_addressable(1 << 34))
            * 2;
        wanted.min(address_space / 16).next_multiple_of(CHUNK)
    }

    /// How much may be allocated before the next minor collection, if the heap may grow by
    /// `headroom`. All of it might be promoted, so it takes half.
    pub fn nursery_bytes(&self, headroom: usize) -> usize {
        self.fixed_nursery.unwrap_or(self.nursery).min(self.max_nursery).min(headroom / 2).max(BLOCK)
    }

    /// How much of the survivors may stay young, for a second chance to die.
    pub fn aging_bytes(&self, nursery_bytes: usize) -> usize {
        if self.survival < AGING_SURVIVAL { nursery_bytes / 8 } else { 0 }
    }

    /// Doubles the nursery when a collection's work is over 1/64 of it, and halves it when that has long
    /// been far less. It stays a small part of the heap, and so small that its survivors fit in a pause.
    /// If most survive even so, copying them is wasted, and for a while objects are old from the start.
    pub fn after_minor(&mut self, survival: Survival, old_bytes: usize) {
        let is_settled = self.resize_nursery(survival, old_bytes);
        self.pretenure(is_settled && self.survival > PRETENURING_SURVIVAL);
    }

    /// The same for a minor collection by sticky marks, whose `effort` is in the marker's unit. It only spares markings
    /// the part of the nursery that has died, so it is wasted if it costs more than that part's share of one.
    pub fn after_sticky_minor(&mut self, survival: Survival, effort: usize, old_bytes: usize) {
        let (size, growth) = (self.nursery as f32, self.growth() as f32);
        let is_settled = self.resize_nursery(survival, old_bytes);
        let spared = (self.work + self.root_bytes / 8) as f32
            * size
            * (1.0 / (growth + size) - self.survival / growth);
        self.skips_minors = is_settled && effort as f32 > spared.max(size / CHEAP_MINOR_PARTS);
        self.pretenure(self.skips_minors);
    }

    pub fn skips_minors(&self) -> bool {
        self.skips_minors
    }

    /// Returns whether it is free to change, and has stopped growing.
    fn resize_nursery(&mut self, Survival { bytes, work, threads }: Survival, old_bytes: usize) -> bool {
        let size = self.fixed_nursery.unwrap_or(self.nursery);
        self.survival = (bytes as f32 / size as f32).min(1.0);
        self.quiet = if work < size / 1024 { self.quiet + 1 } else { 0 };
        if work > size / 64 {
            self.nursery *= 2;
        } else if self.quiet == 16 {
            (self.nursery, self.quiet) = (self.nursery / 2, 0);
        }
        // Each thread should fill many blocks for each time that all are stopped.
        let threads = threads.clamp(1, MAX_NURSERY_THREADS);
        let for_memory = (self.growth_for(self.live.max(old_bytes / 2)).max(self.recent_peak / 4) / 2)
            .min(limit::soft_limit() / 8);
        // Survival may rise at any time, so the estimate is never below a quarter.
        let for_pause = (pause_budget() as f32 / self.survival.max(0.25)) as usize;
        let most =
            for_memory.max(FIRST_NURSERY * threads * threads).min(for_pause).min(MAX_NURSERY * threads);
        self.nursery = self.nursery.max(FIRST_NURSERY * threads * threads).min(most).max(BLOCK);
        self.nursery < 2 * size && self.fixed_nursery.is_none()
    }

    fn pretenure(&mut self, is_wasted: bool) {
        self.pretenured = if is_wasted { self.next_pretenured } else { 0 };
        self.next_pretenured =
            if is_wasted { (2 * self.next_pretenured).clamp(1, MAX_PRETENURED) } else { 0 };
    }

    /// Whether objects are to be pretenured until the next pause.
    pub fn pretenures(&mut self, was_full: bool) -> bool {
        let left = self.pretenured;
        self.pretenured = left.saturating_sub(usize::from(was_full));
        left > 0
    }

    /// What the next minor collection will promote.
    pub fn promotion_ahead(&self) -> usize {
        if self.pretenured > 0 || self.skips_minors {
            0
        } else {
            (self.nursery as f32 * self.survival) as usize
        }
    }

    /// The program says that the heap will be this large, which counts as if it lately had been.
    pub fn expect_size(&mut self, bytes: usize) {
        self.recent_peak = self.recent_peak.max(bytes);
    }

    /// After the program has asked for a collection, or has run out of memory, the past is no guide.
    pub fn forget_history(&mut self) {
        (self.recent_peak, self.skips_minors) = (0, false);
        (self.nursery, self.pretenured, self.next_pretenured, self.survival) = (FIRST_NURSERY, 0, 0, 0.0);
    }

    /// How many bytes of large objects bring on a minor collection, if they are of this size. Few should be in use
    /// at that moment, and yet their memory should still be in the cache when it is used again.
    pub fn large_bytes(&self, size: usize) -> usize {
        (16 * size).max(self.nursery).max(CHUNK).min(self.growth_for(self.live) / 2)
    }

    fn growth_for(&self, live: usize) -> usize {
        ((live + (2 * live).clamp(*ALLOWANCE.start(), *ALLOWANCE.end())) / 100)
            .saturating_mul(limit::growth_percent())
            .min(limit::MAX_OBJECT_BYTES)
    }

    /// Memory that the heap has needed lately costs nothing more to use again.
    fn growth(&self) -> usize {
        let growth = self.growth_for(self.live);
        self.recent_peak.saturating_sub(self.live).clamp(growth, 3 * growth)
    }

    /// The size of the old generation at which a marking should end. Near a limit it may grow less, but always
    /// enough that marking does not take all the time.
    fn goal(&self) -> usize {
        let limit = limit::soft_limit().min(max_heap() / 16 * 15).saturating_sub(self.nursery);
        let growth = self.growth() + if self.skips_minors { self.nursery } else { 0 };
        let least = if self.live + growth > limit {
            (self.live / 16).max(FIRST_NURSERY).min(growth)
        } else {
            self.growth_for(self.live) / 3
        };
        (self.live + growth).min(limit).max(self.floor.used + least)
    }

    /// How much it may grow during a marking.
    fn runway(&self) -> usize {
        if self.is_large() { (self.goal() - self.floor.used) / RUNWAY_PARTS } else { 0 }
    }

    /// Whether a marking takes long enough for helpers. One that stops the world needs them sooner.
    pub fn is_long(&self, used: usize, is_whole: bool) -> bool {
        if is_whole { used > LONG_PAUSE_BYTES } else { self.work > LONG_WORK }
    }

    pub fn marking_work(&self) -> usize {
        self.work
    }

    /// Whether a marking takes more than one pause.
    pub fn is_large(&self) -> bool {
        self.work > pause_budget()
    }

    /// The marking that a program owes for so many bytes that are old, or that are young.
    pub fn marking_for(&self, bytes: usize, is_old: bool) -> usize {
        let rate = self.work.max(pause_budget()) as f32 / self.runway().max(FIRST_NURSERY) as f32;
        // Even if nothing survives, the marking must end, since it makes the barrier slower.
        (bytes as f32 * (rate * if is_old { 1.0 } else { self.survival }).max(0.25)) as usize
    }

    /// `roots` is the work for them, which makes a marking as dear as a larger heap would.
    pub fn after_marking(&mut self, live: usize, work: usize, roots: usize, used: usize) {
        (self.live, self.work, self.root_bytes) = (live + roots, work, roots);
        self.skips_minors &= self.pretenured > 0;
        self.recent_peak = (self.recent_peak / 20 * 19).max(used.min(self.live + self.growth_for(self.live)));
    }

    pub fn after_sweep(&mut self, usage: Usage) {
        (self.floor, self.external_floor) = (usage, self.external_kept);
    }

    /// The vacant memory to keep after a marking: enough for another cycle like the recent ones, and for the
    /// nursery if that lies `in_place`.
    pub fn idle_bytes(&self, in_place: bool) -> usize {
        (self.growth() + if in_place { self.nursery + CHUNK } else { 0 })
            .min(limit::soft_limit().min(max_heap()).saturating_sub(self.live))
    }

    /// How much a marking may evacuate, if holes make up too much of the heap as it starts. They do no harm as
    /// long as allocation fills them, and by now it has had its chance.
    pub fn evacuation_bytes(&self, hole_bytes: usize) -> usize {
        let is_wasteful = hole_bytes > self.goal().saturating_sub(self.live).max(self.live / 4) / 2;
        if is_wasteful { (self.live / 8).max(CHUNK).min(max_heap() / 16) } else { 0 }
    }

    /// Returns whether the external memory has grown enough for a minor collection.
    pub fn note_external(&mut self, external: usize) -> bool {
        self.external_low = self.external_low.min(external);
        self.external_kept = self.external_kept.min(external);
        self.external_floor = self.external_floor.min(external);
        external - self.external_low > (self.growth_for(self.live) / 2).max(self.external_kept / 4)
    }

    pub fn after_pause(&mut self, external: usize) {
        self.external_kept = std::mem::replace(&mut self.external_low, external);
    }

    /// Whether a marking should start before the old generation gets `more`.
    pub fn is_marking_due(&self, now: Usage, more: usize) -> bool {
        let (floor, trigger) = (self.floor, self.goal() - self.runway());
        let for_copies = (now.occupied - now.used).min(self.live / 4);
        let external = self.external_kept.saturating_sub(self.external_floor + self.external_floor / 2);
        (now.used + more).saturating_add(external) > trigger
            // Long objects pass the holes by, and evacuating those takes room too.
            || now.occupied + more > (trigger - for_copies).max(floor.occupied + (trigger - floor.used) / 4) + CHUNK / 4
            || now.allocated.saturating_sub(floor.allocated) / IDLE_FACTOR > trigger
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nursery_follows_survival_within_the_pause_and_the_limit() {
        let mut policy = Policy::new(None, Policy::young_size(None, usize::MAX));
        let mut settle = |survival: f32| {
            for _ in 0..200 {
                let bytes = (policy.nursery as f32 * survival) as usize;
                policy.after_minor(Survival { bytes, work: bytes, threads: 1 }, 1 << 30);
            }
            (policy.nursery_bytes(usize::MAX), policy.nursery_bytes(1 << 20), policy.pretenures(true))
        };
        assert_eq!(settle(0.1), (4 * pause_budget(), 1 << 19, false));
        assert_eq!(settle(1.0), (pause_budget(), 1 << 19, true));
        assert_eq!(settle(0.0), (FIRST_NURSERY, 1 << 19, false));
    }
}
