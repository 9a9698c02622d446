//! The set of reached objects, which also numbers them. It has a bit for each word of the heap, and a count for
//! each 64 bits, so it takes a fortieth of the heap's size however small the objects are.

use super::graph::Graph;
use crate::observe::numbering::Numbering;
use crate::shape::WORD;

const GROUPS: usize = 512;
const GROUP_BYTES: usize = 64 * WORD;
const PAGE_BYTES: usize = GROUPS * GROUP_BYTES;

struct Page {
    start: usize,
    groups: [u64; GROUPS],
    /// How many objects come before each group.
    ranks: [u32; GROUPS],
}

#[derive(Default)]
pub struct Reached {
    pages: Vec<Page>,
    by_start: Numbering,
    /// The page that was used last.
    last: usize,
    /// Only its capacity is used.
    unscanned: Vec<usize>,
}

impl Reached {
    /// The page, the group and the bit of an object.
    #[inline(always)]
    fn locate(&mut self, object: usize) -> (&mut Page, usize, u64) {
        let start = object / PAGE_BYTES * PAGE_BYTES;
        if self.pages.get(self.last).is_none_or(|page| page.start != start) {
            self.turn_to(start);
        }
        (&mut self.pages[self.last], object % PAGE_BYTES / GROUP_BYTES, 1 << (object / WORD % 64))
    }

    #[inline(never)]
    fn turn_to(&mut self, start: usize) {
        self.last = self.by_start.number(&start.to_ne_bytes());
        if self.last == self.pages.len() {
            self.pages.push(Page { start, groups: [0; _], ranks: [0; _] });
        }
    }

    /// Returns whether it is new.
    fn insert(&mut self, object: usize) -> bool {
        let (page, group, bit) = self.locate(object);
        let is_new = page.groups[group] & bit == 0;
        page.groups[group] |= bit;
        is_new
    }

    /// Adds an object and all that it keeps alive. Returns whether it is new.
    pub fn trace(&mut self, graph: &mut dyn Graph, root: usize) -> bool {
        let (is_new, mut unscanned) = (self.insert(root), std::mem::take(&mut self.unscanned));
        let mut next = is_new.then_some(root);
        while let Some(object) = next {
            let first_strong = usize::from(graph.describe(object).is_ephemeron);
            graph.for_each_field(object, &mut |index, reference| {
                if let Some(reference) =
                    reference.filter(|it| index >= first_strong && self.insert(it.object))
                {
                    unscanned.push(reference.object);
                }
            });
            next = unscanned.pop();
        }
        self.unscanned = unscanned;
        is_new
    }

    /// Ends the tracing, and returns how many objects there are.
    pub fn number(&mut self) -> usize {
        self.unscanned = Vec::new();
        let mut count = 0;
        for Page { groups, ranks, .. } in &mut self.pages {
            for (group, rank) in groups.iter().zip(ranks) {
                *rank = count as u32;
                count += group.count_ones() as usize;
            }
        }
        count
    }

    /// An object's number, if it has been reached.
    pub fn rank(&mut self, object: usize) -> Option<usize> {
        let (page, group, bit) = self.locate(object);
        let bits = page.groups[group];
        (bits & bit != 0).then(|| (page.ranks[group] + (bits & (bit - 1)).count_ones()) as usize)
    }

    /// Visits the objects in the order of their numbers.
    pub fn for_each(&mut self, visit: &mut dyn FnMut(&mut Self, usize)) {
        for index in 0..self.pages.len() * GROUPS {
            let (page, group) = (&self.pages[index / GROUPS], index % GROUPS);
            let (start, mut bits) = (page.start + group * GROUP_BYTES, page.groups[group]);
            while bits != 0 {
                visit(self, start + bits.trailing_zeros() as usize * WORD);
                bits &= bits - 1;
            }
        }
    }
}
