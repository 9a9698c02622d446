//! The runs of adjacent objects that have been allocated since a space was last swept.
//!
//! Most objects have no bit in the bitmap of starts, and dead ones lie between the runs. So this is what
//! tells an object from garbage, for a word that may point anywhere.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Runs {
    /// Those that no search has seen. A program that never searches pays only for this list.
    recent: Vec<Range<usize>>,
    ends: BTreeMap<usize, usize>,
}

impl Runs {
    pub fn add(&mut self, run: Range<usize>) {
        self.recent.extend((!run.is_empty()).then_some(run));
    }

    pub fn contains(&mut self, address: usize) -> bool {
        self.ends.extend(self.recent.drain(..).map(|run| (run.start, run.end)));
        self.ends.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.ends.iter().map(|(&start, &end)| start..end).chain(self.recent.iter().cloned())
    }

    /// Visits each run, and forgets it unless `keep` says otherwise.
    pub fn retain(&mut self, mut keep: impl FnMut(Range<usize>) -> bool) {
        self.ends.retain(|&start, &mut end| keep(start..end));
        self.recent.retain(|run| keep(run.clone()));
    }
}
