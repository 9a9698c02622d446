//! Tracing waits for memory far more than it computes. This queue lies between a stack of work and
//! its use, so that several cache misses are under way at once.
//!
//! An object near the last one skips the queue. What was made together is then copied together, and
//! since it mostly dies together, it leaves whole lines free.

use super::arch::prefetch;

/// Items wait this long between their prefetch and their use.
const DISTANCE: usize = 8;
const NEAR_BYTES: usize = 4096;
const AHEAD_BYTES: usize = 512;

pub struct Prefetcher<T> {
    waiting: [T; DISTANCE],
    added: usize,
    taken: usize,
    /// The address of the item given out last.
    last: usize,
}

impl<T: Copy> Prefetcher<T> {
    /// `filler` is never given out.
    #[inline(always)]
    pub fn new(filler: T) -> Self {
        Self { waiting: [filler; DISTANCE], added: 0, taken: 0, last: 0 }
    }

    /// The next item, until both the stack and the queue are empty.
    #[inline(always)]
    pub fn next(&mut self, stack: &mut Vec<T>, address_of: impl Fn(T) -> usize) -> Option<T> {
        while let Some(item) = stack.pop() {
            let address = address_of(item);
            if address.wrapping_sub(self.last).wrapping_add(NEAR_BYTES) < 2 * NEAR_BYTES {
                // Parents are made before their children or after them, so the trace may head either way.
                prefetch(address.wrapping_add(AHEAD_BYTES));
                prefetch(address.wrapping_sub(AHEAD_BYTES));
                self.last = address;
                return Some(item);
            }
            // An object often ends in the next cache line.
            prefetch(address);
            prefetch(address.wrapping_add(32));
            self.waiting[self.added % DISTANCE] = item;
            self.added += 1;
            if self.added - self.taken == DISTANCE {
                break;
            }
        }
        (self.taken < self.added).then(|| {
            let item = self.waiting[self.taken % DISTANCE];
            self.taken += 1;
            self.last = address_of(item);
            item
        })
    }
}
