//! When to collect, and how large to be. Decisions depend on bytes and never on time, so a
//! single-threaded program collects at the same points in every run.

use super::nursery::BLOCK;

/// Small enough to stay in cache, and for a short program to touch few pages.
const FIRST_NURSERY: usize = 1 << 20;
/// Beyond this, fewer survivors no longer pay for the cache misses and the longer pauses.
const MAX_NURSERY: usize = 32 << 20;
/// The size while most objects survive.
const THRIFTY_NURSERY: usize = 8 << 20;
/// Threads share the nursery, and it may grow for up to so many.
const MAX_NURSERY_THREADS: usize = 4;
/// The least that the old generation may grow between full collections.
const MIN_GROWTH: usize = 16 << 20;
/// A full collection follows after allocating so many times the heap's size, even if the old
/// generation did not grow: it may have died. This costs a few percent of the allocation's own time.
const IDLE_FACTOR: usize = 32;

pub struct Policy {
    fixed_nursery: Option<usize>,
    /// The most that the young range has room for, along with survivors.
    nursery_room: usize,
    nursery: usize,
    /// Minor collections in a row that found almost nothing to do.
    quiet: u32,
    /// Whether survivors get a second chance to die young.
    aging: bool,
    /// The old generation's use at which a full collection is due.
    full_at: usize,
    /// The total allocation at which one is due anyway.
    idle_at: usize,
    /// The least external memory since the last full collection. Only what is above it counts as
    /// growth, because finalizers give theirs back after the collection that found them.
    external_floor: usize,
}

impl Policy {
    pub fn new(fixed_nursery: Option<usize>, young_size: usize) -> Self {
        Self {
            fixed_nursery,
            nursery_room: young_size / 2,
            nursery: FIRST_NURSERY,
            quiet: 0,
            aging: true,
            full_at: MIN_GROWTH,
            external_floor: 0,
            idle_at: IDLE_FACTOR * MIN_GROWTH,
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
        self.fixed_nursery.unwrap_or(self.nursery).min(self.nursery_room).min(headroom / 2).max(BLOCK)
    }

    /// How much of the survivors may stay young.
    pub fn aging_bytes(&self, nursery_bytes: usize) -> usize {
        if self.aging { nursery_bytes / 8 } else { 0 }
    }

    /// Doubles the nursery when a collection's work, in bytes copied and roots read, is over 1/64 of
    /// it, and halves it when that has long been far less. If most survives, size buys nothing, and
    /// costs twice: for the objects and for their copies.
    pub fn after_minor(&mut self, work: usize, threads: usize) {
        self.aging = work < self.nursery / 4;
        self.quiet = if work < self.nursery / 1024 { self.quiet + 1 } else { 0 };
        if work > self.nursery / 2 {
            self.nursery = (self.nursery * 2).min(THRIFTY_NURSERY).max(self.nursery / 2);
        } else if work > self.nursery / 64 {
            self.nursery *= 2;
        } else if self.quiet == 16 {
            (self.nursery, self.quiet) = (self.nursery / 2, 0);
        }
        // Each thread should fill many blocks for each time that all are stopped.
        let threads = threads.clamp(1, MAX_NURSERY_THREADS);
        self.nursery = self.nursery.clamp(FIRST_NURSERY * threads * threads, MAX_NURSERY * threads);
    }

    pub fn reset_nursery(&mut self) {
        self.nursery = FIRST_NURSERY;
    }

    /// Lets the old generation grow to half as much again as is live, which with the nursery and the
    /// room to evacuate keeps the heap within twice that. Returns the growth.
    pub fn after_full(&mut self, live: usize, used: usize, external: usize, allocated: usize) -> usize {
        let growth = (live + live / 2).saturating_sub(used).max(live / 4).max(MIN_GROWTH);
        self.external_floor = external;
        self.full_at = used.saturating_add(growth);
        self.idle_at = allocated.saturating_add(self.full_at.saturating_mul(IDLE_FACTOR));
        growth
    }

    pub fn note_external(&mut self, external: usize) {
        self.external_floor = self.external_floor.min(external);
    }

    pub fn is_full_due(&self, used: usize, external: usize, allocated: usize) -> bool {
        let external_growth = (external - self.external_floor).saturating_sub(self.external_floor / 2);
        used.saturating_add(external_growth) > self.full_at || allocated > self.idle_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nursery_follows_survival_and_the_limit() {
        let mut policy = Policy::new(None, Policy::young_size(None, usize::MAX));
        (0..20).for_each(|_| policy.after_minor(policy.nursery / 2, 1));
        assert_eq!(policy.nursery_bytes(usize::MAX), MAX_NURSERY);
        (0..20).for_each(|_| policy.after_minor(policy.nursery, 1));
        assert_eq!(policy.nursery_bytes(usize::MAX), THRIFTY_NURSERY);
        assert_eq!(policy.nursery_bytes(4 << 20), 2 << 20);
        (0..200).for_each(|_| policy.after_minor(0, 1));
        assert_eq!(policy.nursery_bytes(usize::MAX), FIRST_NURSERY);
    }
}
