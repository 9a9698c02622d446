//! Makes inline allocation call the runtime for the allocations that a profile samples. Each class has a
//! [`Countdown`], and its list is given only the cells that come before the next chosen byte, so it runs dry there.

use super::{Cells, LARGE, MAX_KEPT, words_of};
use crate::counted::object::{HEADER, Object};
use crate::observe::profile::Countdown;

/// For each class, the countdown and how many of the list's `taken` it has counted.
pub struct Rations([(Countdown, u64); LARGE + 1]);

impl Rations {
    pub fn new(interval: usize) -> Self {
        Self(std::array::from_fn(|_| (Countdown::new(interval), 0)))
    }
}

impl Cells {
    /// Counts the cells of an object's class up to that object, which has just been taken. Returns how many bytes
    /// it stands for, if it is to be sampled, and otherwise zero. With `lists_freed`, freed cells may be listed.
    pub fn count_for_profile(&mut self, rations: &mut Rations, object: Object, lists_freed: bool) -> usize {
        let page = *self.arena.page(object.address());
        let class = usize::from(page.class);
        let (countdown, counted) = &mut rations.0[class];
        if class == LARGE {
            return countdown.pass(page.cell_bytes);
        }
        let (taken, bytes) = (self.allocator.lists[class].taken, words_of(class) * HEADER);
        let weight = countdown.pass((taken - std::mem::replace(counted, taken)) as usize * bytes);
        let ration = (countdown.left / bytes) as u64;
        self.most_listed[class] = if lists_freed { taken + ration } else { 0 };
        self.hold_back(class, ration);
        weight
    }

    /// Cuts a list after so many cells. One that is longer has just been refilled, so nothing is held back yet.
    fn hold_back(&mut self, class: usize, kept: u64) {
        let list = &mut self.allocator.lists[class];
        let Some(excess @ 1..) = (list.listed - list.taken).checked_sub(kept) else { return };
        // SAFETY: the list has more than so many free cells, each with a link after its header.
        let first = unsafe {
            let link = (0..kept).fold(&raw mut list.next, |link, _| (link.read() + HEADER) as *mut usize);
            link.replace(0)
        };
        (list.listed, list.lent) = (list.listed - excess, list.lent - excess);
        self.held_back[class] = Some((first, excess));
    }

    /// Frees a cell that only the ration keeps off its list. It waits for the next refill, which then need not
    /// bring a whole page, and leave the list too full for the cells that are freed after it.
    pub fn free_beyond_ration(&mut self, object: Object) {
        let class = usize::from(self.arena.page(object.address()).class);
        let (first, count) = self.held_back[class].unwrap_or_default();
        if count >= MAX_KEPT {
            return self.free(object);
        }
        self.withhold(object);
        object.set(0, first);
        self.held_back[class] = Some((object.address(), count + 1));
    }

    pub(super) fn recycle_held_back(&mut self) {
        for class in 0..LARGE {
            let mut next = self.held_back[class].take().map_or(0, |(first, _)| first);
            // SAFETY: the chain holds free cells.
            while let Some(cell) = unsafe { Object::at(next) } {
                next = cell.get(0);
                self.recycle(cell);
            }
        }
    }
}
