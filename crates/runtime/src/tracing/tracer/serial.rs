//! Drains a work list on the calling thread.
//!
//! Tracing spends far more time waiting for memory than computing. So an item that is taken off the list
//! is prefetched and waits in a short queue, and several cache misses are under way at once.
//!
//! An item near the last one skips the queue. Objects that were allocated together are then copied
//! together, and since they mostly die together too, they leave whole lines free.

use rootward_platform::arch::prefetch;

use super::Work;

const QUEUE_LENGTH: usize = 8;
const NEAR_BYTES: usize = 4096;
const AHEAD_BYTES: usize = 512;

/// Processes items until the list is empty.
#[inline(always)]
pub(super) fn drain(work: &mut impl Work) {
    let Some(&filler) = work.work_list().last() else { return };
    let mut queue = Queue { waiting: [filler; QUEUE_LENGTH], added: 0, taken: 0, last: 0 };
    while let Some(item) = queue.next(work) {
        work.process(item);
    }
}

struct Queue<T> {
    waiting: [T; QUEUE_LENGTH],
    added: usize,
    taken: usize,
    /// The address of the item that was given out last.
    last: usize,
}

impl<T: Copy> Queue<T> {
    #[inline(always)]
    fn next(&mut self, work: &mut impl Work<Item = T>) -> Option<T> {
        while let Some(item) = work.work_list().pop() {
            let address = work.address_of(item);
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
            self.waiting[self.added % QUEUE_LENGTH] = item;
            self.added += 1;
            if self.added - self.taken == QUEUE_LENGTH {
                break;
            }
        }
        (self.taken < self.added).then(|| {
            let item = self.waiting[self.taken % QUEUE_LENGTH];
            self.taken += 1;
            self.last = work.address_of(item);
            item
        })
    }
}
