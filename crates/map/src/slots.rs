//! A dense set of frame slots.

use alloc::vec::Vec;
use core::ops::Range;

/// A set of slot numbers. Equal sets compare equal, whatever they once held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SlotSet {
    /// Never ends in a zero.
    words: Vec<u64>,
}

impl SlotSet {
    /// Whether the set has no slot.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Whether the set has this slot.
    pub fn contains(&self, slot: u32) -> bool {
        self.words.get(slot as usize / 64).is_some_and(|word| word >> (slot % 64) & 1 != 0)
    }

    /// Slot `i` is bit `i % 64` of element `i / 64`.
    pub fn as_bits(&self) -> &[u64] {
        &self.words
    }

    /// The slots, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        (0u32..).step_by(64).zip(&self.words).flat_map(|(first, &word)| {
            core::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0)
                .map(move |rest| first + rest.trailing_zeros())
        })
    }

    pub(crate) fn toggle(&mut self, slots: Range<u32>) {
        self.grow(slots.end.div_ceil(64) as usize);
        let mut at = slots.start;
        while at < slots.end {
            let count = (64 - at % 64).min(slots.end - at);
            self.words[at as usize / 64] ^= u64::MAX >> (64 - count) << (at % 64);
            at += count;
        }
        self.trim();
    }

    /// The maximal ranges of slots that are in exactly one of the two sets.
    pub(crate) fn differences(&self, other: &Self) -> Vec<Range<u32>> {
        let mut changed = self.clone();
        changed.grow(other.words.len());
        changed.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word ^= other);
        let mut ranges: Vec<Range<u32>> = Vec::new();
        for slot in changed.iter() {
            match ranges.last_mut() {
                Some(last) if last.end == slot => last.end += 1,
                _ => ranges.push(slot..slot + 1),
            }
        }
        ranges
    }

    fn grow(&mut self, words: usize) {
        self.words.resize(self.words.len().max(words), 0);
    }

    fn trim(&mut self) {
        while self.words.pop_if(|word| *word == 0).is_some() {}
    }
}

impl FromIterator<u32> for SlotSet {
    fn from_iter<I: IntoIterator<Item = u32>>(slots: I) -> Self {
        let mut set = Self::default();
        for slot in slots {
            set.grow(slot as usize / 64 + 1);
            set.words[slot as usize / 64] |= 1 << (slot % 64);
        }
        set
    }
}
