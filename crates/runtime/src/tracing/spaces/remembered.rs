//! The old slots that may hold young references.
//!
//! Each area has a bit for each of its words, and this is the list of the bitmap words that are not
//! zero. So a slot is listed once however often it is written, and a minor collection reads only the
//! written slots of an array, however long that is.

use super::bitmap::GROUP;
use super::directory::Area;
use crate::tracing::list::List;
use crate::tracing::object::{Slot, WORD, ones};

#[derive(Default)]
pub struct Remembered {
    /// A word of a bitmap, and the first address that it covers.
    groups: List<(*mut u64, usize)>,
    /// How many slots that is.
    pub count: usize,
}

fn bit(address: usize) -> u64 {
    1 << (address / WORD % 64)
}

impl Remembered {
    /// Addresses outside the old generation are ignored: they are roots, or young.
    #[inline]
    pub fn insert(&mut self, address: usize) {
        if let Some(area) = Area::of(address) {
            self.insert_in(area, address);
        }
    }

    /// The same for an address of this area.
    #[inline(always)]
    pub fn insert_in(&mut self, area: Area, address: usize) {
        let group = area.remembered_group(address);
        // SAFETY: the area's bitmap covers all of it, and the heap is locked.
        let bits = unsafe { &mut *group };
        if *bits == 0 {
            self.groups.push((group, address / GROUP * GROUP));
        }
        self.count += usize::from(*bits & bit(address) == 0);
        *bits |= bit(address);
    }

    pub fn contains(address: usize) -> bool {
        // SAFETY: as in `insert_in`.
        Area::of(address).is_some_and(|area| unsafe { *area.remembered_group(address) } & bit(address) != 0)
    }

    /// Removes about `count` slots, or all if there are fewer, and visits them.
    #[inline]
    pub fn remove(&mut self, count: usize, mut visit: impl FnMut(Slot)) {
        let rest = self.count.saturating_sub(count);
        while self.count > rest
            && let Some((group, start)) = self.groups.pop()
        {
            // SAFETY: the slots of a dead object are removed before it is freed.
            for slot in unsafe { ones(group.replace(0)).map(|word| Slot::at(start + word * WORD)) } {
                self.count -= 1;
                visit(slot);
            }
        }
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(Slot) -> bool) {
        let mut kept = Vec::new();
        self.remove(usize::MAX, |slot| kept.extend(is_kept(slot).then_some(slot)));
        kept.into_iter().for_each(|slot| self.insert(slot.address()));
    }
}
