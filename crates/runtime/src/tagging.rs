//! A program's tag scheme, laid out so that the usual reference takes one comparison. Both heaps use it.

use rootward_map::Tags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tagging {
    mask: usize,
    lowest: usize,
    others: &'static [usize],
    /// The complement of `mask`.
    address_bits: usize,
    /// Bit `i` is set if every word that ends in the six bits `i` is a reference.
    endings: u64,
}

impl Tagging {
    pub const NONE: Self = Self { mask: 0, lowest: 0, others: &[], address_bits: !0, endings: !0 };

    /// Adopts a scheme, and returns whether it is a different one. Only a JIT ever changes it twice.
    pub fn update(&mut self, scheme: &Tags) -> bool {
        let tags = Vec::from_iter(scheme.reference_tags().map(|tag| tag as usize));
        let mask = scheme.mask() as usize;
        let is_new = (mask, tags[0], &tags[1..]) != (self.mask, self.lowest, self.others);
        if is_new {
            let is_ending = |ending: &usize| mask < 64 && tags.contains(&(ending & mask));
            let endings = (0..64).filter(is_ending).map(|ending| 1 << ending).sum();
            *self = Self { mask, lowest: tags[0], others: &tags.leak()[1..], address_bits: !mask, endings };
        }
        is_new
    }

    #[inline(always)]
    pub fn is_reference(&self, word: usize) -> bool {
        let tag = word & self.mask;
        #[expect(clippy::manual_contains, reason = "that would be a call, and give every caller a frame")]
        let is_other = || self.others.iter().any(|&other| other == tag);
        tag == self.lowest || is_other()
    }

    /// A test with no loop. It misses the references that have a high tag other than the lowest.
    #[inline(always)]
    pub fn is_surely_reference(&self, word: usize) -> bool {
        self.endings >> (word % 64) & 1 != 0 || word & self.mask == self.lowest
    }

    #[inline(always)]
    pub fn untagged(&self, word: usize) -> usize {
        word & self.address_bits
    }

    /// The address of the word that a reference points to or into.
    #[inline(always)]
    pub fn word_address(&self, word: usize) -> usize {
        self.untagged(word) & !(size_of::<usize>() - 1)
    }

    /// Gives an address the lowest tag that marks a reference.
    pub fn tagged(&self, address: usize) -> usize {
        address | self.lowest
    }

    /// The address in a word, or 0 for an immediate.
    pub fn address(&self, word: usize) -> usize {
        if self.is_reference(word) { self.untagged(word) } else { 0 }
    }
}
