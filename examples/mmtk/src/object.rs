//! An object is a header word and a payload of at least one word. A reference points to the payload.
//!
//! The header's lowest byte is MMTk's, bits 8-9 are the kind, and bits 16 and up count the payload's words. A
//! record has that count in bits 10-15 instead, and its mask above.

use mmtk::util::{Address, ObjectReference};

pub const WORD: usize = 8;
const MAX_RECORD_WORDS: usize = 48;

const RECORD: usize = 0;
const REFS: usize = 1 << 8;
const BYTES: usize = 2 << 8;
/// The last word of the payload points to a [`Shape`].
const SHAPED: usize = 3 << 8;
const KIND: usize = 3 << 8;

/// Which words of a head, and of each element after it, are references.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub head: Vec<bool>,
    pub element: Vec<bool>,
}

/// What to allocate.
#[derive(Clone, Copy)]
pub struct Layout {
    header: usize,
    words: usize,
    shape: Option<&'static Shape>,
}

impl Layout {
    fn array(kind: usize, words: usize) -> Self {
        if words >> 40 != 0 {
            crate::stop("out of memory");
        }
        Self { header: kind | words.max(1) << 16, words: words.max(1), shape: None }
    }

    pub fn refs(count: usize) -> Self {
        Self::array(REFS, count)
    }

    pub fn bytes(bytes: usize) -> Self {
        Self::array(BYTES, bytes.div_ceil(WORD))
    }

    /// `None` if a header has no room for the mask.
    pub fn record(bytes: usize, mask: u64) -> Option<Self> {
        let words = bytes.div_ceil(WORD).max(1);
        let header = || RECORD | words << 10 | (mask as usize & ((1 << (bytes / WORD)) - 1)) << 16;
        (words <= MAX_RECORD_WORDS).then(|| Self { header: header(), words, shape: None })
    }

    pub fn shaped(shape: &'static Shape, elements: usize) -> Self {
        let words = elements.saturating_mul(shape.element.len()).saturating_add(shape.head.len() + 1);
        Self { shape: Some(shape), ..Self::array(SHAPED, words) }
    }

    pub fn size(self) -> usize {
        (self.words + 1) * WORD
    }

    /// # Safety
    /// `start` has [`Self::size`] zeroed bytes.
    pub unsafe fn initialize(self, start: Address) -> ObjectReference {
        // SAFETY: the caller's obligation.
        unsafe {
            start.store(self.header);
            self.shape.into_iter().for_each(|shape| (start + self.words * WORD).store(shape));
        }
        at(start)
    }
}

/// The object whose header is at this address.
pub fn at(start: Address) -> ObjectReference {
    // SAFETY: the heap is neither at zero nor unaligned.
    unsafe { ObjectReference::from_raw_address_unchecked(start + WORD) }
}

pub fn start(object: ObjectReference) -> Address {
    object.to_raw_address() - WORD
}

fn header(object: ObjectReference) -> usize {
    // SAFETY: MMTk asks only about objects that it has not yet forwarded.
    unsafe { start(object).load() }
}

fn words(header: usize) -> usize {
    if header & KIND == RECORD { header >> 10 & 0x3f } else { header >> 16 }
}

pub fn size(object: ObjectReference) -> usize {
    (words(header(object)) + 1) * WORD
}

/// Visits the address of each word that is a reference.
#[inline]
pub fn for_each_field(object: ObjectReference, mut visit: impl FnMut(Address)) {
    let (header, field) = (header(object), |index| object.to_raw_address() + index * WORD);
    match header & KIND {
        RECORD => {
            let mut mask = header >> 16;
            while mask != 0 {
                visit(field(mask.trailing_zeros() as usize));
                mask &= mask - 1;
            }
        }
        REFS => (0..words(header)).map(field).for_each(visit),
        BYTES => {}
        _ => {
            let last = words(header) - 1;
            // SAFETY: `initialize` has put a shape there, and shapes last forever.
            let Shape { head, element } = unsafe { field(last).load::<&Shape>() };
            let kinds = (0..last).zip(head.iter().chain(element.iter().cycle()));
            kinds.filter(|(_, is_reference)| **is_reference).for_each(|(index, _)| visit(field(index)));
        }
    }
}
