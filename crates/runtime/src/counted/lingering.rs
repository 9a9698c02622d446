//! Objects whose address was returned or stored as an integer or a raw pointer, which has no count.
//! They are held until the next allocation or collection, just as long as a moving heap would leave
//! such an address good.

use super::destructors::run_due;
use super::heap::{heap, hold};
use super::object::Object;

/// Only so many are held, or a loop that does not allocate would lengthen the list without end.
const MOST: usize = 64;

pub fn add(object: Object) {
    let heap = heap();
    hold(object);
    heap.lingering.push_back(object);
    heap.attention = true;
    release_all_but(MOST);
}

pub fn release_all() {
    // A destructor may have come between an address and its use, where the program allocates nothing.
    if !heap().destructors.is_draining() {
        release_all_but(0);
    }
}

fn release_all_but(newest: usize) {
    let heap = heap();
    while heap.lingering.len() > newest
        && let Some(oldest) = heap.lingering.pop_front()
    {
        heap.release_object(oldest);
    }
    run_due();
}
