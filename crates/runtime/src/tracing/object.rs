//! Objects: a header word, then the payload, then the identity hash if the object moved after it
//! was hashed. It takes `unsafe` to make an [`Object`] or a [`Slot`], and their methods rely on
//! what was promised then.

use std::ops::Range;
use std::ptr::copy_nonoverlapping;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rootward_map::abi::header::{self, BODY_SHIFT, FRESH, KIND_BYTES, KIND_RECORD, KIND_REFS, KIND_SHIFT};

use crate::Shape;

pub const WORD: usize = size_of::<usize>();
/// The size of a header or a hash, to which every object is aligned.
pub const HEADER: usize = rootward_map::abi::HEADER_BYTES as usize;
/// Payloads are a multiple of so many words.
const HEADER_WORDS: usize = HEADER / WORD;
/// Fills dead objects. It is neither a header nor an address that can be loaded from.
pub const POISON: usize = 0xdead_dead_dead_dea8_u64 as usize;

/// The collector's bits of a header.
pub mod flag {
    /// Stays in place for now.
    pub const PINNED: u64 = 1 << 1;
    /// Stays in place for life.
    pub const FIXED: u64 = 1 << 2;
    /// Its present address has been given out as its hash.
    pub const HASHED: u64 = 1 << 3;
    /// Its hash follows its payload.
    pub const HASH_WORD: u64 = 1 << 4;
    /// An ephemeron waits for this key to be reached.
    pub const AWAITED: u64 = 1 << 5;
    /// Young, and reached during this collection, but not copied.
    pub const STAYED: u64 = 1 << 6;
    /// Old, and listed so that the next collection reads all of it.
    pub const EXPOSED: u64 = STAYED;
    /// The table of finalizers has an entry for it.
    pub const FINALIZABLE: u64 = 1 << 7;
    /// Not for a record, whose size has this bit: see `spaces::large`.
    pub const YOUNG_LARGE: u64 = 1 << 11;
}

/// This kind keeps its size as an array does. Its last word points to a [`Shape`], unless it is an [`EPHEMERON`].
const KIND_SPECIAL: u64 = 3;
const EPHEMERON: u64 = 1 << header::RECORD_WORDS_SHIFT;
/// In a forwarding address: the copy is longer by its hash.
const GREW: u64 = 1 << 1;

/// A word that may hold a reference. A marker reads it while others write it, so accesses are atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

impl Slot {
    /// # Safety
    /// The word stays valid whenever the slot is read or written.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn word(&self) -> &AtomicUsize {
        // SAFETY: promised to `at`.
        unsafe { AtomicUsize::from_ptr(self.0 as *mut usize) }
    }

    #[inline(always)]
    pub fn get(self) -> usize {
        self.word().load(Relaxed)
    }

    #[inline(always)]
    pub fn set(self, word: usize) {
        self.word().store(word, Relaxed);
    }

    /// Replaces `word`, which points into an object, by the same place of its copy with the same tag.
    #[inline(always)]
    pub fn follow(self, word: usize, object: Object, copy: Object) {
        self.set(word.wrapping_add(copy.0).wrapping_sub(object.0));
    }
}

/// An object's first word: its description, or during a collection the address of its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(u64);

#[inline(always)]
fn padded(words: usize) -> u64 {
    words.next_multiple_of(HEADER_WORDS) as u64
}

impl Header {
    pub fn record(words: usize, mask: u64) -> Self {
        Self(header::record(padded(words), mask))
    }

    pub fn references(words: usize) -> Self {
        Self(header::array(KIND_REFS, padded(words)))
    }

    pub fn plain(words: usize) -> Self {
        Self(header::array(KIND_BYTES, padded(words)))
    }

    /// [`Object::set_shape`] must follow.
    pub fn shaped(words: usize) -> Self {
        Self(header::array(KIND_SPECIAL, padded(words + 1)))
    }

    /// A key and a value.
    pub fn ephemeron() -> Self {
        Self(header::array(KIND_SPECIAL, 2) | EPHEMERON)
    }

    #[inline(always)]
    pub fn with(self, flags: u64) -> Self {
        Self(self.0 | flags)
    }

    #[inline(always)]
    pub fn without(self, flags: u64) -> Self {
        Self(self.0 & !flags)
    }

    #[inline(always)]
    pub fn has_any(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    /// Whether this describes an object, and is not a forwarding address, poison or unused memory.
    #[inline(always)]
    pub fn is_present(self) -> bool {
        self.0 & FRESH != 0
    }

    /// Present, with no flag that matters to a trace.
    #[inline(always)]
    pub fn is_ordinary(self) -> bool {
        (self.0 & !flag::FINALIZABLE) as u8 == FRESH as u8
    }

    /// Whether this is memory that was never allocated, or has been poisoned.
    pub fn is_unused(self) -> bool {
        self.0 == 0 || self.0 as usize == POISON
    }

    /// Where an object that is not present went.
    #[inline(always)]
    pub fn copy(self) -> Object {
        Object((self.0 & !GREW) as usize)
    }

    #[inline(always)]
    fn kind(self) -> u64 {
        self.0 >> KIND_SHIFT & 3
    }

    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.kind() == KIND_BYTES
    }

    #[inline(always)]
    pub fn is_references(self) -> bool {
        self.kind() == KIND_REFS
    }

    #[inline(always)]
    pub fn is_ephemeron(self) -> bool {
        self.kind() == KIND_SPECIAL && self.has_any(EPHEMERON)
    }

    #[inline(always)]
    pub fn is_young_large(self) -> bool {
        self.kind() != KIND_RECORD && self.has_any(flag::YOUNG_LARGE)
    }

    /// The size and the reference words of an ordinary record, short array or plain data, which most objects are.
    #[inline(always)]
    pub fn usual(self) -> Option<(usize, u64)> {
        const KIND: u64 = 3 << KIND_SHIFT;
        let (low, body) = (self.0 & (KIND | 0xff) & !flag::FINALIZABLE, self.0 >> BODY_SHIFT);
        if low == FRESH | KIND_RECORD << KIND_SHIFT {
            return Some((
                ((self.0 >> header::RECORD_WORDS_SHIFT & 63) as usize + HEADER_WORDS) * WORD,
                body,
            ));
        }
        let bytes = (body as usize + HEADER_WORDS) * WORD;
        if low == FRESH | KIND_BYTES << KIND_SHIFT {
            return Some((bytes, 0));
        }
        (low == FRESH | KIND_REFS << KIND_SHIFT && body < 64).then(|| (bytes, (1 << body) - 1))
    }

    /// Whether this is an ordinary array of either kind.
    #[inline(always)]
    pub fn is_array(self) -> bool {
        self.is_ordinary() & (self.is_plain() | self.is_references())
    }

    /// The payload's length.
    #[inline(always)]
    pub fn words(self) -> usize {
        (if self.kind() == KIND_RECORD {
            self.0 >> header::RECORD_WORDS_SHIFT & 63
        } else {
            self.0 >> BODY_SHIFT
        }) as usize
    }

    /// The whole object's size.
    #[inline(always)]
    pub fn bytes(self) -> usize {
        (self.words() + HEADER_WORDS * (1 + usize::from(self.has_any(flag::HASH_WORD)))) * WORD
    }

    /// The size of a copy.
    pub fn bytes_when_moved(self) -> usize {
        self.bytes() + HEADER * usize::from(self.has_any(flag::HASHED))
    }
}

/// An object, by the address of its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object(usize);

impl Object {
    /// # Safety
    /// Whenever the object is used, the heap has one at `address`, or memory set aside for one.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    /// What an untagged reference to it holds.
    #[inline(always)]
    pub fn payload(self) -> usize {
        self.0 + HEADER
    }

    /// The header, or with an `offset` the hash.
    #[inline(always)]
    fn bits(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: promised to `at`, and both are aligned.
        unsafe { AtomicU64::from_ptr((self.0 + offset) as *mut u64) }
    }

    #[inline(always)]
    pub fn header(self) -> Header {
        Header(self.bits(0).load(Acquire))
    }

    /// Replaces a header that other threads may be replacing too. Fails with what another has put there.
    #[inline(always)]
    pub fn swap_header(self, old: Header, new: Header) -> Result<(), Header> {
        self.bits(0).compare_exchange(old.0, new.0, AcqRel, Acquire).map(drop).map_err(Header)
    }

    #[inline(always)]
    pub fn set_header(self, header: Header) {
        self.bits(0).store(header.0, Relaxed);
    }

    pub fn set_flag(self, flag: u64) {
        self.set_header(self.header().with(flag));
    }

    pub fn clear_flag(self, flag: u64) {
        self.set_header(self.header().without(flag));
    }

    /// Word `index` of the payload, which must be that long.
    #[inline(always)]
    pub fn slot(self, index: usize) -> Slot {
        Slot(self.payload() + index * WORD)
    }

    pub fn set_shape(self, shape: &'static Shape) {
        self.slot(self.header().words() - 1).set(std::ptr::from_ref(shape) as usize);
    }

    /// The shape of an object that has one.
    #[inline]
    pub fn shape(self) -> Option<&'static Shape> {
        let header = self.header();
        // SAFETY: `set_shape` wrote this word, and shapes are never freed.
        (header.kind() == KIND_SPECIAL && !header.is_ephemeron())
            .then(|| unsafe { &*(self.slot(header.words() - 1).get() as *const Shape) })
    }

    #[inline]
    pub fn is_traced(self) -> bool {
        self.shape().is_some_and(Shape::is_traced)
    }

    /// The bytes that are the program's.
    pub fn payload_bytes(self) -> usize {
        (self.header().words() - usize::from(self.shape().is_some())) * WORD
    }

    /// The bytes that the object takes here, even if it has been copied.
    pub fn bytes(self) -> usize {
        match self.header() {
            header if header.is_present() => header.bytes(),
            forward => forward.copy().header().bytes() - HEADER * usize::from(forward.has_any(GREW)),
        }
    }

    pub fn range(self) -> Range<usize> {
        self.0..self.0 + self.bytes()
    }

    /// Visits this object and those that follow it, up to the one that holds `address`, which it returns.
    ///
    /// # Safety
    /// Objects follow one another as far as that, or up to unused memory.
    #[inline]
    pub unsafe fn walk_to(mut self, address: usize, mut visit: impl FnMut(Self)) -> Option<Self> {
        while !self.header().is_unused() {
            visit(self);
            match self.0 + self.bytes() {
                end if address < end => return Some(self),
                end => self.0 = end,
            }
        }
        None
    }

    /// The reference words of an object with this mask.
    #[inline(always)]
    pub fn masked_slots(self, mask: u64) -> impl Iterator<Item = Slot> {
        ones(mask).map(move |index| self.slot(index))
    }

    /// Visits the reference words whose index is in `range`. An ephemeron's count too.
    #[inline]
    pub fn for_each_slot(self, range: Range<usize>, mut visit: impl FnMut(Slot)) {
        let header = self.header();
        let range = range.start..range.end.min(header.words());
        match header.kind() {
            KIND_BYTES => {}
            KIND_RECORD if range.is_empty() => {}
            KIND_RECORD => {
                self.masked_slots(header.0 >> BODY_SHIFT & ((1 << range.end) - (1 << range.start)))
                    .for_each(visit);
            }
            KIND_SPECIAL if !header.is_ephemeron() => {
                let last = header.words() - 1;
                // SAFETY: `set_shape` wrote this word, and shapes are never freed.
                let shape = unsafe { &*(self.slot(last).get() as *const Shape) };
                shape.for_each_reference(self.payload(), range.start..range.end.min(last), |index| {
                    visit(self.slot(index))
                });
            }
            _ => range.for_each(|index| visit(self.slot(index))),
        }
    }

    /// The same for all of them, with one copy of the code for the callers that are seldom run.
    #[inline(never)]
    pub fn for_all_slots(self, visit: &mut dyn FnMut(Slot)) {
        self.for_each_slot(0..usize::MAX, visit);
    }

    /// Its copy if it has one, and otherwise itself.
    pub fn forwarded(self) -> Self {
        Some(self.header()).filter(|header| !header.is_present()).map_or(self, Header::copy)
    }

    /// The header of an object that has moved here.
    #[inline(always)]
    pub fn forwarding(self) -> Header {
        Header(self.0 as u64)
    }

    /// Copies all but the header of an object of this size.
    #[inline(always)]
    pub fn copy_payload(self, copy: Object, bytes: usize) {
        let (from, to, bytes) = (self.payload() as *const u8, copy.payload() as *mut u8, bytes - HEADER);
        // SAFETY: both have `bytes` bytes, which is at least 8. Two overlapping fixed-size copies
        // cover most objects with no loop and no call.
        unsafe {
            let both_ends = |size: usize| {
                copy_nonoverlapping(from, to, size);
                copy_nonoverlapping(from.add(bytes - size), to.add(bytes - size), size);
            };
            match bytes {
                ..=16 => both_ends(8),
                17..=32 => both_ends(16),
                33..=64 => both_ends(32),
                _ => copy_nonoverlapping(from, to, bytes),
            }
        }
    }

    /// Moves an object that may have been hashed to `copy`, which has [`Header::bytes_when_moved`].
    pub fn move_keeping_hash(self, copy: Object, salt: u64) {
        let header = self.header();
        let mut forwarding = copy.forwarding();
        self.copy_payload(copy, header.bytes());
        copy.set_header(header);
        if header.has_any(flag::HASHED) {
            copy.set_header(header.without(flag::HASHED).with(flag::HASH_WORD));
            copy.bits(header.bytes()).store(scramble(self.0 as u64 ^ salt), Relaxed);
            forwarding = forwarding.with(GREW);
        }
        self.bits(0).store(forwarding.0, Release);
    }

    /// The identity hash. `salt` tells apart the objects that have had this address in turn.
    pub fn hash(self, salt: u64) -> u64 {
        let header = self.header();
        if header.has_any(flag::HASH_WORD) {
            return self.bits(header.bytes() - HEADER).load(Relaxed);
        }
        self.set_flag(flag::HASHED);
        scramble(self.0 as u64 ^ salt)
    }
}

/// The index of each set bit.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        index
    })
}

/// A bijection that spreads every input bit over the result.
pub fn scramble(word: u64) -> u64 {
    let round = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = round(round(word));
    mixed ^ mixed >> 32
}

/// Overwrites heap memory.
///
/// # Safety
/// The range is word-aligned heap memory that holds no live object.
#[inline]
pub unsafe fn fill(range: Range<usize>, word: usize) {
    // SAFETY: the caller's obligation.
    unsafe {
        match word {
            0 if range.len() <= 64 => range.step_by(WORD).for_each(|at| (at as *mut usize).write_volatile(0)),
            0 => (range.start as *mut u8).write_bytes(0, range.len()),
            _ => std::slice::from_raw_parts_mut(range.start as *mut usize, range.len() / WORD).fill(word),
        }
    }
}
