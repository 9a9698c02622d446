//! An object is a cell: a header word with its count, flags and layout, then its payload.
//! The cell's words past the payload stay zero, so a layout need not tell where the payload ends.

use std::num::NonZeroUsize;
use std::ops::Range;

use rootward_map::abi::counted::{self, MASK_SHIFT};

use crate::Shape;

pub const WORD: usize = size_of::<usize>();
/// The size of a header. The sizes of cells are counted in these, as 64-bit words.
pub const HEADER: usize = size_of::<Header>();

/// The flags in a header.
pub mod flag {
    pub use rootward_map::abi::counted::{ACYCLIC, SUSPECT};

    /// The cycle collector has subtracted its references, and not yet found it alive.
    pub const GREY: u32 = 1 << 2;
    /// It has a destructor that has yet to run.
    pub const DESTRUCTOR: u32 = 1 << 3;
    /// It is the key of an ephemeron.
    pub const KEY: u32 = 1 << 4;
    /// The profile has a sample of it. One bit serves both, since it only has a table searched when the object dies.
    pub const SAMPLED: u32 = KEY;
    /// It is an ephemeron.
    pub const EPHEMERON: u32 = 1 << 5;
    /// With any of these it is in a table, and freeing it takes more than its cell.
    pub const IN_TABLE: u32 = DESTRUCTOR | KEY | EPHEMERON;
}

/// Every word is a reference.
const ALL: u32 = 1 << 6;
/// The cell's last word is a mask.
const WIDE: u32 = 1 << 7;
/// The cell's last word is the address of a shape.
const SHAPED: u32 = 1 << 8;
/// With none of these, the bits from [`MASK_SHIFT`] on are a mask.
const UNMASKED: u32 = ALL | WIDE | SHAPED;
/// The longest mask that a header holds.
const MASK_BITS: u32 = u32::BITS - MASK_SHIFT;

/// Which words of a new object are references.
#[derive(Clone, Copy)]
pub struct Layout {
    bits: u32,
    /// What the cell's last word holds, or zero if the header says it all.
    pub trailer: usize,
}

impl Layout {
    pub const PLAIN: Self = Self { bits: flag::ACYCLIC, trailer: 0 };
    /// A key that is not counted, and a value that is.
    pub const EPHEMERON: Self = Self { bits: flag::EPHEMERON | 0b10 << MASK_SHIFT, trailer: 0 };

    /// A record of so many bytes. A part of a word is no reference.
    #[inline(always)]
    pub fn record(bytes: usize, mask: u64) -> Self {
        let mask = mask & !u64::MAX.unbounded_shl((bytes / WORD).min(64) as u32);
        match mask >> MASK_BITS {
            0 => Self { bits: counted::layout(mask as u32), trailer: 0 },
            _ => usize::try_from(mask)
                .map_or_else(|_| Self::shaped(Shape::of_mask(mask)), |trailer| Self { bits: WIDE, trailer }),
        }
    }

    /// An array of references. A short one is described as a record, which is quicker to free.
    #[inline(always)]
    pub fn references(count: usize) -> Self {
        let bits = if count <= MASK_BITS as usize { counted::layout((1 << count) - 1) } else { ALL };
        Self { bits, trailer: 0 }
    }

    pub fn shaped(shape: &'static Shape) -> Self {
        let shaped = Self { bits: SHAPED, trailer: std::ptr::from_ref(shape) as usize };
        if shape.has_references() { shaped } else { Self::PLAIN }
    }

    /// A coroutine's frame, which gets its shape later.
    pub fn frame() -> Self {
        Self { bits: SHAPED, trailer: std::ptr::from_ref(Shape::new(0, &[], 0, &[])) as usize }
    }

    /// The 64-bit words of a cell for a payload of so many words.
    #[inline(always)]
    pub fn cell_words(self, payload: usize) -> usize {
        1 + (payload + usize::from(self.trailer != 0)).div_ceil(HEADER / WORD)
    }
}

/// Reads the words that a mask picks.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fields {
    start: *const usize,
    mask: u32,
}

impl Fields {
    /// # Safety
    /// Word `i` from `start` can be read, for each bit `i` of the mask, as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(start: *const usize, mask: u32) -> Self {
        Self { start, mask }
    }

    /// Leaves out the words of a mask, or gives `None` if any of them is not among these.
    #[inline(always)]
    pub fn without(self, mask: u32) -> Option<Self> {
        (mask & !self.mask == 0).then_some(Self { mask: self.mask ^ mask, ..self })
    }
}

impl Iterator for Fields {
    type Item = usize;

    /// Masks are short and dense, so stepping is quicker than a search for the next bit.
    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask != 0 {
            let Self { start, mask } = *self;
            *self = Self { start: start.wrapping_add(1), mask: mask >> 1 };
            if mask & 1 != 0 {
                // SAFETY: the obligation of `new`, or the word lies in an object's cell.
                return Some(unsafe { start.read_unaligned() });
            }
        }
        None
    }
}

#[repr(C)]
struct Header {
    /// Zero in a free cell.
    count: u32,
    bits: u32,
}

/// The address of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Object(NonZeroUsize);

impl Object {
    /// # Safety
    /// `cell` is zero, or the start of a cell of the heap whenever the object is used.
    #[inline(always)]
    pub unsafe fn at(cell: usize) -> Option<Self> {
        NonZeroUsize::new(cell).map(Self)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.get()
    }

    #[inline(always)]
    pub fn payload(self) -> usize {
        self.address() + HEADER
    }

    #[inline(always)]
    fn header(self) -> Header {
        // SAFETY: a cell starts with a header.
        unsafe { (self.address() as *const Header).read() }
    }

    #[inline(always)]
    fn edit(self, change: impl FnOnce(&mut Header)) {
        // SAFETY: a cell starts with a header, which nothing else borrows.
        change(unsafe { &mut *(self.address() as *mut Header) });
    }

    /// Makes a zeroed cell an object with one reference to it. Any trailer is the caller's to write.
    #[inline(always)]
    pub fn initialize(self, layout: Layout) {
        self.edit(|header| *header = Header { count: 1, bits: layout.bits });
    }

    #[inline(always)]
    pub fn mark_free(self) {
        self.edit(|header| *header = Header { count: 0, bits: 0 });
    }

    #[inline(always)]
    pub fn count(self) -> u32 {
        self.header().count
    }

    #[inline(always)]
    pub fn set_count(self, count: u32) {
        self.edit(|header| header.count = count);
    }

    /// Unlike the count, this is right while references are subtracted, since every layout has a bit.
    pub fn is_allocated(self) -> bool {
        self.has(u32::MAX)
    }

    /// Counts one more, unless the object is free or the count would overflow. Returns whether it did.
    #[inline(always)]
    pub fn try_count_up(self) -> bool {
        let count = self.count().wrapping_add(1);
        if count > 1 {
            self.set_count(count);
        }
        count > 1
    }

    /// Whether any of these flags is set.
    #[inline(always)]
    pub fn has(self, flags: u32) -> bool {
        self.header().bits & flags != 0
    }

    #[inline(always)]
    pub fn set_flag(self, flags: u32) {
        self.edit(|header| header.bits |= flags);
    }

    #[inline(always)]
    pub fn clear_flag(self, flags: u32) {
        self.edit(|header| header.bits &= !flags);
    }

    #[inline(always)]
    pub fn slot(self, index: usize) -> *mut usize {
        (self.payload() + index * WORD) as *mut usize
    }

    /// Word `index` of the payload, which lies within the cell.
    #[inline(always)]
    pub fn get(self, index: usize) -> usize {
        // SAFETY: callers take indices from the layout or the cell's size.
        unsafe { self.slot(index).read() }
    }

    #[inline(always)]
    pub fn set(self, index: usize, word: usize) {
        // SAFETY: as for `get`.
        unsafe { self.slot(index).write(word) }
    }

    /// Zeroes so many 64-bit words of the payload: at least one. Two stores that may overlap spare small
    /// objects a call.
    #[inline(always)]
    pub fn zero(self, words: usize) {
        let start = self.payload() as *mut u64;
        // SAFETY: as for `get`.
        let ends = |width| unsafe {
            start.write_bytes(0, width);
            start.add(words - width).write_bytes(0, width);
        };
        match words {
            ..=2 => ends(1),
            3..=4 => ends(2),
            5..=8 => ends(4),
            9..=16 => ends(8),
            // SAFETY: as for `get`.
            _ => unsafe { start.write_bytes(0, words) },
        }
    }

    /// The words that are the program's, given those after the header.
    pub fn payload_words(self, capacity: usize) -> usize {
        capacity - usize::from(self.has(WIDE | SHAPED))
    }

    /// Gives another shape to an object that has one, and returns whether it has.
    pub fn reshape(self, capacity: usize, shape: &'static Shape) -> bool {
        if self.has(SHAPED) {
            self.set(capacity - 1, std::ptr::from_ref(shape) as usize);
        }
        self.has(SHAPED)
    }

    /// The object's references, if the header tells which they are and the object is in no table.
    #[inline(always)]
    pub fn plain_fields(self) -> Option<Fields> {
        let fields = Fields { start: self.slot(0), mask: self.header().bits >> MASK_SHIFT };
        (!self.has(UNMASKED | flag::IN_TABLE)).then_some(fields)
    }

    /// Visits the index of each counted word within `range`, given the words after the header.
    #[inline(always)]
    pub fn for_each_reference(self, capacity: usize, range: Range<usize>, mut visit: impl FnMut(usize)) {
        let bits = self.header().bits;
        let mut mask = u64::from(bits >> MASK_SHIFT);
        if bits & UNMASKED != 0 {
            if bits & ALL != 0 {
                for index in range.start..range.end.min(capacity) {
                    visit(index);
                }
                return;
            }
            let trailer = self.get(capacity - 1);
            if bits & SHAPED != 0 {
                // SAFETY: the allocation wrote the address of a shape there, and shapes last forever.
                let shape = unsafe { &*(trailer as *const Shape) };
                return shape.for_each_reference(
                    self.payload(),
                    range.start..range.end.min(capacity - 1),
                    visit,
                );
            }
            mask = trailer as u64;
        }
        while mask != 0 {
            let index = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            if range.start <= index && (range.end == usize::MAX || index < range.end) {
                visit(index);
            }
        }
    }
}
