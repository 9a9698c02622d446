//! Works through a batch of a work list.
//!
//! Tracing spends far more time waiting for memory than computing. So an item that is taken off the list
//! is prefetched and waits in a short queue, and several cache misses are under way at once.
//!
//! An item within `near_bytes` of the last one skips the queue.

use std::mem::ManuallyDrop;

use rootward_platform::arch::prefetch;

use crate::tracing::list::List;

/// So many items make a batch. Between batches a trace looks at its budget, and shares its work.
const ITEMS: usize = 512;
const QUEUE_LENGTH: usize = 16;
const AHEAD_BYTES: usize = 512;

/// Takes items from `list` and processes them, which may add more. `address_of` gives the memory that processing an
/// item reads first. Returns how many items it processed.
#[inline(always)]
pub(super) fn run<T: Copy>(
    list: &mut List<T>,
    near_bytes: usize,
    address_of: impl Fn(T) -> usize,
    mut process: impl FnMut(T, &mut List<T>),
) -> usize {
    let Some(&filler) = list.last() else { return 0 };
    // As a local variable, the list stays in registers.
    let mut stack = ManuallyDrop::new(std::mem::take(list));
    let mut queue = [filler; QUEUE_LENGTH];
    let (mut added, mut taken, mut last, mut done) = (0, 0, 0, 0);
    while done < ITEMS {
        let mut item = filler;
        let popped = stack.pop().inspect(|&popped| item = popped).is_some();
        let mut address = address_of(item);
        if popped && address.wrapping_sub(last).wrapping_add(near_bytes) < 2 * near_bytes {
            // Parents are made before their children or after them, so the trace may head either way.
            prefetch(address.wrapping_add(AHEAD_BYTES));
            prefetch(address.wrapping_sub(AHEAD_BYTES));
        } else {
            if popped {
                // An object often ends in the next cache line.
                prefetch(address);
                prefetch(address.wrapping_add(32));
                queue[added % QUEUE_LENGTH] = item;
                added += 1;
                if added - taken < QUEUE_LENGTH {
                    continue;
                }
            } else if taken == added {
                break;
            }
            item = queue[taken % QUEUE_LENGTH];
            (address, taken) = (address_of(item), taken + 1);
        }
        (last, done) = (address, done + 1);
        process(item, &mut stack);
    }
    (taken..added).rev().for_each(|index| stack.push(queue[index % QUEUE_LENGTH]));
    *list = ManuallyDrop::into_inner(stack);
    done
}
