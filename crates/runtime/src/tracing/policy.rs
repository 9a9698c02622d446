//! When to collect, and how large to be. Decisions depend on bytes and never on time, so a
//! single-threaded program collects at the same points in every run.

use super::spaces::nursery::BLOCK;

/// Small enough to stay in cache, and for a short program to touch few pages.
const FIRST_NURSERY: usize = 1 << 20;
/// Beyond this, fewer survivors no longer pay for the cache misses and the longer pauses.
const MAX_NURSERY: usize = 32 << 20;
/// The largest nursery while most objects survive.
const HIGH_SURVIVAL_NURSERY: usize = 8 << 20;
/// Threads share the nursery, and it may grow for up to so many.
const MAX_NURSERY_THREADS: usize = 4;
/// The room that a small old generation gets beyond what is live.
const MIN_GROWTH: usize = 32 << 20;
/// A full collection follows after allocating so many times the heap's size, even if the old
/// generation did not grow: it may have died. This costs a few percent of the allocation's own time.
const IDLE_FACTOR: usize = 32;

/// How far the old generation may grow beyond what is live. With the nursery and the room to
/// evacuate, half keeps a large heap within twice its live size.
fn growth(live: usize) -> usize {
    (live / 2).max(MIN_GROWTH)
}

/// Whether a marking left so much fragmentation that evacuation pays. Holes do no harm as long as
/// promotion fills them. If many were still unfilled `before` the marking, it does not.
pub fn is_wasteful(live: usize, before: Usage, now: Usage, limit: usize) -> bool {
    let growth = growth(live).min(limit / 4);
    let holes_get_filled = before.occupied - before.used < growth / 4;
    now.used > live + growth * 2 / 3
        || now.occupied > live + if holes_get_filled { growth * 3 / 2 } else { growth / 2 }
}

/// The sizes that bring on a full collection, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The old generation, without the holes that are yet to be allocated from.
    pub used: usize,
    /// With them.
    pub occupied: usize,
    pub external: usize,
    /// Since the program started.
    pub allocated: usize,
}

pub struct Policy {
    fixed_nursery: Option<usize>,
    /// The most that the young range has room for, along with survivors.
    max_nursery: usize,
    nursery: usize,
    /// Minor collections in a row that found almost nothing to do.
    quiet: u32,
    /// Whether survivors get a second chance to die young.
    aging: bool,
    /// What the last minor collection promoted.
    promoted: usize,
    /// What the last full collection left. `external` is the least since then, because finalizers
    /// give theirs back after the collection that found them.
    floor: Usage,
    /// How much the old generation may grow from there.
    growth: usize,
}

impl Policy {
    pub fn new(fixed_nursery: Option<usize>, young_size: usize) -> Self {
        Self {
            fixed_nursery,
            max_nursery: young_size / 2,
            nursery: FIRST_NURSERY,
            quiet: 0,
            aging: true,
            promoted: 0,
            floor: Usage::default(),
            growth: MIN_GROWTH,
        }
    }

    /// The young range to reserve. What a cycle does not use is room for pinned objects.
    pub fn young_size(fixed_nursery: Option<usize>, address_space: usize) -> usize {
        let wanted = fixed_nursery.unwrap_or(0).clamp(MAX_NURSERY * MAX_NURSERY_THREADS, 1 << 34) * 2;
        wanted.min(address_space / 16).next_multiple_of(2 * FIRST_NURSERY)
    }

    /// How much may be allocated before the next minor collection, if the heap may grow by
    /// `headroom`. All of it might be promoted, so it takes half.
    pub fn nursery_bytes(&self, headroom: usize) -> usize {
        self.fixed_nursery.unwrap_or(self.nursery).min(self.max_nursery).min(headroom / 2).max(BLOCK)
    }

    /// How much of the survivors may stay young.
    pub fn aging_bytes(&self, nursery_bytes: usize) -> usize {
        if self.aging { nursery_bytes / 8 } else { 0 }
    }

    /// Doubles the nursery when a collection's work, in bytes copied and roots read, is over 1/64 of
    /// it, and halves it when that has long been far less. If most objects survive, a larger nursery
    /// saves no copying, and takes memory both for the objects and for their copies.
    pub fn after_minor(&mut self, work: usize, promoted: usize, threads: usize) {
        self.promoted = promoted;
        self.aging = work < self.nursery / 4;
        self.quiet = if work < self.nursery / 1024 { self.quiet + 1 } else { 0 };
        if work > self.nursery / 2 {
            self.nursery = (self.nursery * 2).min(HIGH_SURVIVAL_NURSERY).max(self.nursery / 2);
        } else if work > self.nursery / 64 {
            self.nursery *= 2;
        } else if self.quiet == 16 {
            (self.nursery, self.quiet) = (self.nursery / 2, 0);
        }
        // Each thread should fill many blocks for each time that all are stopped.
        let threads = threads.clamp(1, MAX_NURSERY_THREADS);
        self.nursery = self.nursery.clamp(FIRST_NURSERY * threads * threads, MAX_NURSERY * threads);
    }

    /// What this minor collection and the next will promote. If that is too much, the full collection
    /// comes now and not after the heap has overshot.
    pub fn promotion_ahead(&self) -> usize {
        self.promoted + self.promoted.min(self.growth / 4)
    }

    pub fn reset_nursery(&mut self) {
        self.nursery = FIRST_NURSERY;
    }

    /// Fragmentation is deducted from the allowed growth, but enough is left that markings stay rare.
    pub fn after_full(&mut self, live: usize, usage: Usage) {
        self.growth = (live + growth(live)).saturating_sub(usage.used).max(live / 4).max(MIN_GROWTH / 2);
        self.floor = usage;
    }

    /// The free memory to keep after a full collection that began with so much `used`: enough for
    /// another cycle like the last, and for evacuation after it.
    pub fn idle_bytes(&self, used: usize) -> usize {
        2 * used.saturating_sub(self.floor.used).min(self.growth)
    }

    pub fn note_external(&mut self, external: usize) {
        self.floor.external = self.floor.external.min(external);
    }

    /// Whether one is due before the old generation gets `more`.
    pub fn is_full_due(&self, now: Usage, more: usize) -> bool {
        let (floor, full_at) = (self.floor, self.floor.used + self.growth);
        let external = (now.external - floor.external).saturating_sub(floor.external / 2);
        (now.used + more).saturating_add(external) > full_at
            // Long objects pass the holes by.
            || now.occupied + more > full_at.max(floor.occupied + self.growth / 2)
            || now.allocated > floor.allocated + IDLE_FACTOR * full_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nursery_follows_survival_and_the_limit() {
        let mut policy = Policy::new(None, Policy::young_size(None, usize::MAX));
        (0..20).for_each(|_| policy.after_minor(policy.nursery / 2, 0, 1));
        assert_eq!(policy.nursery_bytes(usize::MAX), MAX_NURSERY);
        (0..20).for_each(|_| policy.after_minor(policy.nursery, 0, 1));
        assert_eq!(policy.nursery_bytes(usize::MAX), HIGH_SURVIVAL_NURSERY);
        assert_eq!(policy.nursery_bytes(4 << 20), 2 << 20);
        (0..200).for_each(|_| policy.after_minor(0, 0, 1));
        assert_eq!(policy.nursery_bytes(usize::MAX), FIRST_NURSERY);
    }
}
