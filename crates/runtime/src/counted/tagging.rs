//! The program's tag scheme, laid out so that the usual reference takes one comparison.

use rootward_map::Tags;

pub struct Tagging {
    mask: usize,
    lowest: usize,
    others: Vec<usize>,
}

impl Tagging {
    pub const NONE: Self = Self { mask: 0, lowest: 0, others: Vec::new() };

    pub fn new(scheme: &Tags) -> Self {
        let mut tags = scheme.reference_tags().map(|tag| tag as usize);
        Self { mask: scheme.mask() as usize, lowest: tags.next().unwrap_or(0), others: tags.collect() }
    }

    #[inline(always)]
    pub fn is_reference(&self, word: usize) -> bool {
        let tag = word & self.mask;
        #[expect(clippy::manual_contains, reason = "that would be a call, and give every caller a frame")]
        let is_other = || self.others.iter().any(|&other| other == tag);
        tag == self.lowest || is_other()
    }

    #[inline(always)]
    pub fn untagged(&self, word: usize) -> usize {
        word & !self.mask
    }

    pub fn tagged(&self, address: usize) -> usize {
        address | self.lowest
    }
}
