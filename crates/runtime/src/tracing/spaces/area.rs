//! The mappings of the old generation, and the table that finds one from any address.
//!
//! An area is either a [`Chunk`] of many objects or a single huge one. Each is mapped on its own,
//! so the heap reserves no addresses in advance and has no size to outgrow.

use std::cell::Cell;
use std::ops::Range;

use rootward_platform::os::memory;

use super::bitmap::GROUP;
use super::chunk::{CHUNK, Chunk, HEAD_BYTES};
use crate::tracing::object::Object;

/// A leaf of the directory covers 32 GB.
const LEAF_ENTRIES: usize = 1 << 13;
/// In a directory entry: the area holds a huge object.
const HUGE: usize = 1;

/// The start of a huge object's area.
struct Head {
    end: usize,
    object: Object,
    marked: Cell<bool>,
}

const _: () = assert!(size_of::<Head>() <= HEAD_BYTES);

/// The mapping of one huge object.
#[derive(Clone, Copy)]
pub struct Huge(*mut Head);

impl Huge {
    /// The size of the mapping for an object of `bytes`.
    pub fn size_for(bytes: usize) -> usize {
        (Self::overhead(bytes) + bytes).next_multiple_of(memory::PAGE)
    }

    /// The bytes before the object. The bitmap has a bit for each word of the whole mapping, its own included.
    fn overhead(bytes: usize) -> usize {
        (HEAD_BYTES + (bytes + 2 * memory::PAGE) / 63).next_multiple_of(64)
    }

    pub fn map(bytes: usize) -> Option<Self> {
        let range = memory::map(Self::size_for(bytes), CHUNK)?;
        memory::prefer_huge_pages(range.clone(), true);
        let head = range.start as *mut Head;
        // SAFETY: the mapping is fresh, and has room for the head, the bitmap and the object.
        unsafe {
            head.write(Head {
                end: range.end,
                object: Object::at(range.start + Self::overhead(bytes)),
                marked: Cell::new(false),
            });
        }
        Some(Self(head))
    }

    fn head(&self) -> &Head {
        // SAFETY: an area is mapped while it is used, and the pointer keeps it from other threads.
        unsafe { &*self.0 }
    }

    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.head().end
    }

    pub fn object(self) -> Object {
        self.head().object
    }

    pub fn is_marked(self) -> bool {
        self.head().marked.get()
    }

    /// Returns whether it was marked before.
    pub fn set_marked(self, marked: bool) -> bool {
        self.head().marked.replace(marked)
    }
}

#[derive(Clone, Copy)]
pub enum Area {
    Chunk(Chunk),
    Huge(Huge),
}

impl Area {
    #[inline(always)]
    fn range(self) -> Range<usize> {
        match self {
            Self::Chunk(chunk) => chunk.range(),
            Self::Huge(huge) => huge.range(),
        }
    }

    /// The word of the remembered bitmap that covers `address`.
    #[inline(always)]
    pub fn remembered_group(self, address: usize) -> *mut u64 {
        let start = self.range().start;
        (start + HEAD_BYTES + (address - start) / GROUP * size_of::<u64>()) as *mut u64
    }
}

/// Every area is aligned like a chunk, so the table has an entry for each chunk-sized piece.
#[derive(Default)]
pub struct Directory {
    leaves: Vec<Option<Box<[usize; LEAF_ENTRIES]>>>,
}

impl Directory {
    #[inline(always)]
    pub fn find(&self, address: usize) -> Option<Area> {
        let piece = address / CHUNK;
        match self.leaves.get(piece / LEAF_ENTRIES)?.as_ref()?[piece % LEAF_ENTRIES] {
            0 => None,
            // SAFETY: `add` entered a chunk here.
            entry if entry & HUGE == 0 => Some(Area::Chunk(unsafe { Chunk::around(address) })),
            entry => {
                // The rest of its last piece may be mapped by someone else.
                let huge = Huge((entry - HUGE) as *mut Head);
                (address < huge.range().end).then_some(Area::Huge(huge))
            }
        }
    }

    pub fn add(&mut self, area: Area) {
        let kind = if matches!(area, Area::Huge(_)) { HUGE } else { 0 };
        self.fill(area.range(), area.range().start | kind);
    }

    /// Removes and unmaps an area.
    ///
    /// # Safety
    /// Nothing in it is used again, and neither is any copy of `area`.
    pub unsafe fn discard(&mut self, area: Area) {
        self.fill(area.range(), 0);
        // SAFETY: the caller's obligation.
        unsafe { memory::unmap(area.range()) };
    }

    fn fill(&mut self, range: Range<usize>, entry: usize) {
        for piece in range.start / CHUNK..range.end.div_ceil(CHUNK) {
            let leaf = piece / LEAF_ENTRIES;
            self.leaves.resize(self.leaves.len().max(leaf + 1), None);
            // Made in place: a thread may have too small a stack for a whole leaf.
            let new = || vec![0; LEAF_ENTRIES].try_into().expect("the length is the array's");
            self.leaves[leaf].get_or_insert_with(new)[piece % LEAF_ENTRIES] = entry;
        }
    }
}
