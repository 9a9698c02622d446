//! From version 2: what the inlined retains, releases and allocations know of the counted heap.
//!
//! An object is a *cell*: a header word, and then the payload. The header's low half is the count, which is
//! zero in a free cell. Its high half has the bits below.

/// The object is in the cycle collector's buffer.
pub const SUSPECT: u32 = 1;
/// The object cannot be part of a cycle. With neither this nor [`SUSPECT`], only the runtime lowers a count.
pub const ACYCLIC: u32 = 1 << 1;
/// Bit `MASK_SHIFT + i` is set if word `i` of the payload is a reference. The bits between are the runtime's.
pub const MASK_SHIFT: u32 = 9;

/// The heap consists of pages of `1 << PAGE_SHIFT` bytes, each with cells of one size.
pub const PAGE_SHIFT: u32 = 16;
/// Cells of up to this many 64-bit words come in every size, and compiled code may allocate them.
pub const EXACT_WORDS: usize = 16;

/// The high half of the header of a new object, whose payload has fewer than [`EXACT_WORDS`] words.
#[inline]
pub const fn layout(mask: u32) -> u32 {
    if mask == 0 { ACYCLIC } else { mask << MASK_SHIFT }
}

/// Where the heap is. Each module has a view of its own, which [`super::symbol::OPEN_VIEW`] fills once the
/// heap has its addresses. It never changes after that, and so needs no symbol that a library could hide.
#[derive(Debug)]
#[repr(C)]
pub struct View {
    /// The first address of the heap, plus a word. An address is in the heap if its *offset*,
    /// `address - start`, is less than `size`.
    pub start: usize,
    /// See `start`. While it is zero, nothing is known of any address.
    pub size: usize,
    /// A number for each page: see [`is_payload`].
    pub reciprocals: *const u32,
    /// Until the view is filled this points to the view itself, whose `start` is no thread's pointer.
    pub allocator: *mut Allocator,
}

/// Whether an address is the first of a payload, given its offset and its page's entry in
/// [`View::reciprocals`]. That is `2^32 / cell size`, rounded up, which makes this Lemire's test of
/// divisibility. It is 1 for the first page of a large object, and 0 for a page where no cell starts.
#[inline(always)]
pub const fn is_payload(offset: usize, reciprocal: u32) -> bool {
    ((offset % (1 << PAGE_SHIFT)) as u32).wrapping_mul(reciprocal) < reciprocal
}

/// The start of the allocator's state.
#[derive(Debug)]
#[repr(C)]
pub struct Allocator<const CLASSES: usize = { EXACT_WORDS + 1 }> {
    /// The thread pointer of the thread that may take cells, or zero if each allocation needs the runtime.
    pub user: usize,
    /// A list for each number of words in a cell.
    pub lists: [FreeList; CLASSES],
}

/// Free cells of one size, linked through the word after the header. The rest of a cell is not zeroed.
#[derive(Debug)]
#[repr(C)]
pub struct FreeList {
    /// The first cell, or zero.
    pub next: usize,
    /// Whoever takes a cell adds one.
    pub taken: u64,
    /// The runtime's: how many cells were ever put on the list.
    pub listed: u64,
    /// The runtime's: how many cells are on the list or in use.
    pub lent: u64,
}

/// The fields that [`super::symbol::RELEASE_KEEPING`] retains.
#[derive(Clone, Copy, Debug)]
pub struct Kept {
    /// Bit `i` stands for word `i`, counted from the reference less the tag.
    pub mask: u16,
    /// Zero without tags, and otherwise a low tag that marks a reference.
    pub tag: u8,
}

impl Kept {
    /// The call's argument.
    pub const fn to_bits(self) -> u32 {
        self.mask as u32 | (self.tag as u32) << 16
    }

    /// The reverse.
    #[inline(always)]
    pub const fn from_bits(bits: u32) -> Self {
        Self { mask: bits as u16, tag: (bits >> 16) as u8 }
    }
}
