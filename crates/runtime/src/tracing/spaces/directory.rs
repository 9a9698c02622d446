//! The mappings of the old generation, and the table that finds one from any address.
//!
//! An area is either a [`Chunk`] of many objects or a single huge one. Each is mapped on its own,
//! so the heap reserves no addresses in advance and has no size to outgrow. The table is changed with the
//! heap locked, and read from any thread. Nothing is removed from it while a marking is under way.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use rootward_platform::os::memory;

use super::bitmap::GROUP;
use super::chunk::{CHUNK, Chunk, HEAD_BYTES};
use crate::tracing::object::{HEADER, Object, WORD};

/// A leaf covers 32 GB, and so many leaves cover 48 bits.
const ENTRIES: usize = 1 << 13;
/// In an entry: the area holds a huge object.
const HUGE: usize = 1;

/// Every area is aligned like a chunk, so there is an entry for each chunk-sized piece.
static LEAVES: [AtomicPtr<[AtomicUsize; ENTRIES]>; ENTRIES] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; ENTRIES];

static LOWEST: AtomicUsize = AtomicUsize::new(usize::MAX);
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

/// The range of addresses in which areas have ever been.
#[inline(always)]
pub fn hull() -> Range<usize> {
    LOWEST.load(Relaxed)..HIGHEST.load(Relaxed)
}

/// Where the root of the table lies, which is large and holds no reference.
pub fn memory() -> Range<usize> {
    (&raw const LEAVES).addr()..(&raw const LEAVES).addr() + size_of_val(&LEAVES)
}

/// The start of a huge object's area. The flags mean what they do in a chunk.
pub struct Head {
    end: usize,
    object: Object,
    pub is_white: AtomicBool,
    pub is_condemned: AtomicBool,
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
    /// The payload starts a cache line.
    fn overhead(bytes: usize) -> usize {
        (HEAD_BYTES + (bytes + 2 * memory::PAGE) / (8 * WORD - 1)).next_multiple_of(64) + 64 - HEADER
    }

    pub fn map(bytes: usize, is_black: bool) -> Option<Self> {
        let range = memory::map(Self::size_for(bytes), CHUNK)?;
        memory::prefer_huge_pages(range.clone(), true);
        let head = range.start as *mut Head;
        // SAFETY: the mapping is fresh, and has room for the head, the bitmap and the object.
        unsafe {
            head.write(Head {
                end: range.end,
                object: Object::at(range.start + Self::overhead(bytes)),
                is_white: AtomicBool::new(!is_black),
                is_condemned: AtomicBool::new(false),
            });
        }
        Some(Self(head))
    }

    pub fn head(&self) -> &Head {
        // SAFETY: an area is mapped while it is used.
        unsafe { &*self.0 }
    }

    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.head().end
    }

    pub fn object(self) -> Object {
        self.head().object
    }

    /// Returns whether it was white.
    #[inline]
    pub fn mark(self) -> bool {
        self.head().is_white.load(Relaxed) && self.head().is_white.swap(false, Relaxed)
    }

    pub fn is_dead(self) -> bool {
        self.head().is_white.load(Relaxed) && self.head().is_condemned.load(Relaxed)
    }
}

#[derive(Clone, Copy)]
pub enum Area {
    Chunk(Chunk),
    Huge(Huge),
}

impl Area {
    #[inline(always)]
    pub fn of(address: usize) -> Option<Self> {
        let piece = address / CHUNK;
        // SAFETY: leaves are never unmapped.
        let leaf = unsafe { LEAVES.get(piece / ENTRIES)?.load(Acquire).as_ref()? };
        match leaf[piece % ENTRIES].load(Acquire) {
            0 => None,
            // SAFETY: `enter` put a chunk here.
            entry if entry & HUGE == 0 => Some(Self::Chunk(unsafe { Chunk::around(address) })),
            entry => {
                // The rest of its last piece may be mapped by someone else.
                let huge = Huge((entry - HUGE) as *mut Head);
                (address < huge.range().end).then_some(Self::Huge(huge))
            }
        }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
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

    /// Lets [`Self::of`] find the area.
    pub fn enter(self) {
        LOWEST.fetch_min(self.range().start, Relaxed);
        HIGHEST.fetch_max(self.range().end, Relaxed);
        self.fill(self.range().start | if matches!(self, Self::Huge(_)) { HUGE } else { 0 });
    }

    /// Removes and unmaps the area.
    ///
    /// # Safety
    /// Nothing in it is used again, and neither is any copy of `self`.
    pub unsafe fn discard(self) {
        self.fill(0);
        // SAFETY: the caller's obligation.
        unsafe {
            match self {
                Self::Chunk(chunk) => memory::unmap_exactly(chunk.range()),
                Self::Huge(huge) => memory::unmap(huge.range()),
            }
        }
    }

    fn fill(self, entry: usize) {
        for piece in self.range().start / CHUNK..self.range().end.div_ceil(CHUNK) {
            let leaf = &LEAVES[piece / ENTRIES];
            if leaf.load(Relaxed).is_null() {
                let mapped = memory::map(size_of::<[usize; ENTRIES]>(), memory::PAGE)
                    .unwrap_or_else(|| give_up!("out of memory: cannot map the heap's directory"));
                leaf.store(mapped.start as *mut _, Release);
            }
            // SAFETY: leaves are never unmapped.
            (unsafe { &*leaf.load(Relaxed) })[piece % ENTRIES].store(entry, Release);
        }
    }
}
