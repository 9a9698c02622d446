//! The old slots that may hold young references.
//!
//! Each area has a bit for each of its words, and this is the list of the bitmap words that are not
//! zero. So a slot is listed once however often it is written, and a minor collection reads only the
//! written slots of an array, however long that is.

use super::area::{Area, Directory};
use super::bitmap::GROUP;
use crate::tracing::list::SignalSafeList;
use crate::tracing::object::{Slot, WORD, ones};

#[derive(Default)]
pub struct Remembered {
    /// A word of a bitmap, and the first address that it covers.
    groups: SignalSafeList<(*mut u64, usize)>,
}

fn bit(address: usize) -> u64 {
    1 << (address / WORD % 64)
}

impl Remembered {
    /// Addresses outside the old generation are ignored: they are roots, or young.
    #[inline]
    pub fn insert(&mut self, directory: &Directory, address: usize) {
        if let Some(area) = directory.find(address) {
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
            self.groups.push_alone((group, address / GROUP * GROUP));
        }
        *bits |= bit(address);
    }

    pub fn contains(directory: &Directory, address: usize) -> bool {
        // SAFETY: as in `insert`.
        directory
            .find(address)
            .is_some_and(|area| unsafe { *area.remembered_group(address) } & bit(address) != 0)
    }

    /// Removes each slot as it is yielded. Slots may be inserted meanwhile, and may then be yielded too.
    pub fn drain(&mut self) -> impl Iterator<Item = Slot> + use<> {
        let mut groups = Vec::new();
        // SAFETY: nothing else can reach the list.
        unsafe { self.groups.drain(|group| groups.push(group)) };
        groups.into_iter().flat_map(|(group, start)| {
            // SAFETY: areas are unmapped, and old objects freed, only by a sweep, which follows a drain.
            unsafe { ones(group.replace(0)).map(move |word| Slot::at(start + word * WORD)) }
        })
    }
}
