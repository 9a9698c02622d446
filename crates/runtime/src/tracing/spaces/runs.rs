//! The runs of adjacent objects that have been allocated since a space was last swept.
//!
//! Most objects have no bit in the bitmap of starts, and dead ones lie between the runs. So this is what
//! tells an object from garbage, for a word that may point anywhere.

use std::ops::Range;

use crate::tracing::object::Object;

/// A search looks through so many runs one by one, before it sorts them.
const MAX_UNSORTED: usize = 128;

/// Runs never overlap, so their starts and their ends are in the same order, and each list is sorted
/// on its own. A program that never searches sorts nothing.
#[derive(Default)]
pub struct Runs {
    /// The first object of each run, and where the one after its last would be.
    starts: Vec<Object>,
    ends: Vec<Object>,
    sorted: usize,
}

impl Runs {
    #[inline(never)]
    pub fn add(&mut self, run: Range<usize>) {
        if !run.is_empty() {
            // SAFETY: only their addresses are used.
            let [start, end] = [run.start, run.end].map(|address| unsafe { Object::at(address) });
            self.starts.push(start);
            self.ends.push(end);
        }
    }

    fn get(&self, index: usize) -> Range<usize> {
        self.starts[index].address()..self.ends[index].address()
    }

    #[inline(never)]
    pub fn contains(&mut self, address: usize) -> bool {
        if self.starts.len() - self.sorted > MAX_UNSORTED {
            self.starts.sort_unstable();
            self.ends.sort_unstable();
            self.sorted = self.starts.len();
        }
        let next = self.starts[..self.sorted].partition_point(|start| start.address() <= address);
        let mut candidates = next.checked_sub(1).into_iter().chain(self.sorted..self.starts.len());
        candidates.any(|index| self.get(index).contains(&address))
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.starts.len()).map(|index| self.get(index))
    }
}
