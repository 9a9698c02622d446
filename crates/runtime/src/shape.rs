//! Layouts that one mask cannot give. Shapes are interned and never freed, so an object can name
//! its shape by address.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use rootward_map::abi::Region;
use rootward_roots::visit_region;

use crate::callbacks::Tracer;
use crate::limit::payload_words;

pub const WORD: usize = size_of::<usize>();
/// The most words in a head or an element.
const MAX_PART_WORDS: usize = u32::MAX as usize;

static HAS_TRACED: AtomicBool = AtomicBool::new(false);

/// How a heap calls a tracer.
pub(crate) type Caller = fn(Tracer, object: usize, first_word: usize) -> u64;

/// The layout of an object: a head, then any number of equal elements.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    head: Part,
    element: Part,
    /// The addresses of a [`Caller`] and of a [`Tracer`], which tells the references in place of the parts.
    tracer: Option<(usize, usize)>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    words: usize,
    /// Ascending.
    references: Box<[u32]>,
}

impl Part {
    fn new(words: usize, mask: &[u64]) -> Self {
        if words > MAX_PART_WORDS {
            give_up!("a shape's head or element cannot have {} words", words as isize);
        }
        let bits = (0..words.min(mask.len() * 64)).filter(|word| mask[word / 64] >> (word % 64) & 1 == 1);
        Self { words, references: bits.map(|word| word as u32).collect() }
    }

    /// Visits the references within `range` of this part, when it lies at word `start`.
    #[inline]
    fn visit(&self, start: usize, range: &Range<usize>, visit: &mut impl FnMut(usize)) {
        let skipped = match range.start.saturating_sub(start) {
            0 => 0,
            first => self.references.partition_point(|&word| (word as usize) < first),
        };
        let words = self.references[skipped..].iter().map(|&word| start + word as usize);
        words.take_while(|&word| word < range.end).for_each(visit);
    }
}

impl Shape {
    /// Word `i` of the head, or of an element, is a reference if bit `i % 64` of its `refs[i / 64]`
    /// is there and set.
    pub fn new(
        head_words: usize,
        head_refs: &[u64],
        element_words: usize,
        element_refs: &[u64],
    ) -> &'static Self {
        let (head, element) = (Part::new(head_words, head_refs), Part::new(element_words, element_refs));
        Self::intern(Self { head, element, tracer: None })
    }

    /// `rootward_shape_traced`. Its elements are words.
    pub(crate) fn traced(caller: Caller, tracer: Tracer) -> &'static Self {
        HAS_TRACED.store(true, Relaxed);
        let tracer = Some((caller as usize, tracer as usize));
        Self::intern(Self { head: Part::new(0, &[]), element: Part::new(1, &[]), tracer })
    }

    /// Whether the program has made any such shape.
    #[inline(always)]
    pub(crate) fn has_traced() -> bool {
        HAS_TRACED.load(Relaxed)
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.tracer.is_some()
    }

    /// The shape of an object whose references are those of a region within it.
    ///
    /// # Safety
    /// The region's runs can be read.
    pub(crate) unsafe fn of_region(region: &Region, payload: usize) -> &'static Self {
        let words = (region.start as usize - payload) / WORD + region.words();
        let mut mask = vec![0; words.div_ceil(64)];
        let set = |word: *mut usize| {
            let index = (word as usize - payload) / WORD;
            mask[index / 64] |= 1 << (index % 64);
        };
        // SAFETY: the caller's obligation.
        unsafe { visit_region(region, set) };
        Self::new(words, &mask, 0, &[])
    }

    /// `rootward_alloc_array`'s shape. Each thread remembers a few.
    pub(crate) fn of_array(element_bytes: usize, mask: u64) -> &'static Self {
        type Entry = Option<(usize, u64, &'static Shape)>;
        thread_local!(static RECENT: [Cell<Entry>; 16] = const { [const { Cell::new(None) }; 16] });
        if element_bytes == 0 || !element_bytes.is_multiple_of(WORD) {
            give_up!("rootward_alloc_array: an element of {element_bytes} bytes is no whole number of words");
        }
        RECENT.with(|recent| {
            let entry =
                &recent[((mask ^ element_bytes as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize];
            let known = entry.get().filter(|known| (known.0, known.1) == (element_bytes, mask));
            let shape =
                known.map_or_else(|| Self::new(0, &[], element_bytes / WORD, &[mask]), |known| known.2);
            entry.set(Some((element_bytes, mask, shape)));
            shape
        })
    }

    fn intern(shape: Self) -> &'static Self {
        static SHAPES: Mutex<BTreeSet<&'static Shape>> = Mutex::new(BTreeSet::new());
        let mut shapes = SHAPES.lock().unwrap_or_else(PoisonError::into_inner);
        shapes.get(&shape).copied().unwrap_or_else(|| {
            let shape = &*Box::leak(Box::new(shape));
            shapes.insert(shape);
            shape
        })
    }

    /// The shape of `rootward_alloc`'s longer objects. Each thread remembers the last one.
    pub(crate) fn of_mask(mask: u64) -> &'static Self {
        thread_local!(static LAST: Cell<Option<(u64, &'static Shape)>> = const { Cell::new(None) });
        let known = LAST.get().filter(|&(last, _)| last == mask);
        let shape = known.map_or_else(|| Self::new(64, &[mask], 0, &[]), |(_, shape)| shape);
        LAST.set(Some((mask, shape)));
        shape
    }

    /// The shape of an array whose elements have so many words, and the references of this shape's head.
    pub(crate) fn repeated(&self, words: usize) -> &'static Self {
        let mut mask = vec![0; self.head.words.div_ceil(64)];
        self.head.references.iter().for_each(|&word| mask[word as usize / 64] |= 1 << (word % 64));
        Self::new(0, &[], words, &mask)
    }

    /// `rootward_shape_new`.
    ///
    /// # Safety
    /// Each mask is null, or has a bit for each word of its part.
    pub(crate) unsafe fn from_c(
        head_words: usize,
        head_refs: *const u64,
        element_words: usize,
        element_refs: *const u64,
    ) -> &'static Self {
        let mask = |refs: *const u64, words: usize| match refs.is_null() || words > MAX_PART_WORDS {
            true => &[][..],
            // SAFETY: the caller's obligation.
            false => unsafe { std::slice::from_raw_parts(refs, words.div_ceil(64)) },
        };
        Self::new(head_words, mask(head_refs, head_words), element_words, mask(element_refs, element_words))
    }

    /// The payload's size in words with so many elements. See [`payload_words`].
    pub(crate) fn words(&self, elements: usize) -> usize {
        payload_words(self.head.words * WORD, elements, self.element.words * WORD)
    }

    pub(crate) fn has_references(&self) -> bool {
        self.is_traced() || !(self.head.references.is_empty() && self.element.references.is_empty())
    }

    /// Visits the index of each reference word in `range`, which lies within the payload at that address.
    #[inline]
    pub(crate) fn for_each_reference(
        &self,
        payload: usize,
        range: Range<usize>,
        mut visit: impl FnMut(usize),
    ) {
        if let Some(tracer) = self.tracer {
            return trace(tracer, payload, range, &mut visit);
        }
        self.head.visit(0, &range, &mut visit);
        if !self.element.references.is_empty() {
            let stride = self.element.words;
            let first = self.head.words + range.start.saturating_sub(self.head.words) / stride * stride;
            (first..range.end)
                .step_by(stride)
                .for_each(|start| self.element.visit(start, &range, &mut visit));
        }
    }
}

#[inline(never)]
fn trace(
    (caller, tracer): (usize, usize),
    payload: usize,
    range: Range<usize>,
    visit: &mut dyn FnMut(usize),
) {
    // SAFETY: `Shape::traced` was given such functions.
    let (caller, tracer) = unsafe {
        (std::mem::transmute::<usize, Caller>(caller), std::mem::transmute::<usize, Tracer>(tracer))
    };
    for first in (range.start / 64 * 64..range.end).step_by(64).filter(|_| !range.is_empty()) {
        let mask = caller(tracer, payload, first);
        let words = first.max(range.start)..range.end.min(first + 64);
        words.filter(|word| mask >> (word % 64) & 1 != 0).for_each(&mut *visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_gives_the_references_within_it() {
        let shape = Shape::new(66, &[0b101, 0b110], 3, &[0b110]);
        assert!(std::ptr::eq(shape, Shape::new(66, &[0b101, 0b010], 3, &[0b110])));
        let all = [0, 2, 65, 67, 68, 70, 71];
        assert_eq!(shape.words(2), 72);
        for range in (0..=72).flat_map(|end| (0..=end).map(move |start| start..end)) {
            let mut found = Vec::new();
            shape.for_each_reference(0, range.clone(), |word| found.push(word));
            assert_eq!(found, all.into_iter().filter(|word| range.contains(word)).collect::<Vec<_>>());
        }
    }
}
