//! Tracing waits for memory far more than it computes. This queue lies between a stack of work and
//! its use, so that several cache misses are under way at once.

/// Items wait this long between their prefetch and their use.
const DISTANCE: usize = 8;

pub struct Prefetcher<T> {
    waiting: [T; DISTANCE],
    added: usize,
    taken: usize,
}

impl<T: Copy> Prefetcher<T> {
    /// `filler` is never given out.
    #[inline(always)]
    pub fn new(filler: T) -> Self {
        Self { waiting: [filler; DISTANCE], added: 0, taken: 0 }
    }

    /// The next item, until both the stack and the queue are empty.
    #[inline(always)]
    pub fn next(&mut self, stack: &mut Vec<T>, address: impl Fn(T) -> usize) -> Option<T> {
        while self.added - self.taken < DISTANCE
            && let Some(item) = stack.pop()
        {
            // An object often ends in the next cache line.
            super::arch::prefetch(address(item));
            super::arch::prefetch(address(item).wrapping_add(32));
            self.waiting[self.added % DISTANCE] = item;
            self.added += 1;
        }
        (self.taken < self.added).then(|| {
            self.taken += 1;
            self.waiting[(self.taken - 1) % DISTANCE]
        })
    }
}
