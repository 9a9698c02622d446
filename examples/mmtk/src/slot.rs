//! Finds the object that a word refers to.
//!
//! If a module has interior pointers, a table has a bit for each word of the heap, which is set at headers.
//! It is written for an object's whole extent when that is allocated or copied, so it needs no sweeping. MMTk's
//! own lookup reads the object's size, which a forwarding address may have overwritten.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use mmtk::memory_manager::{last_heap_address, starting_heap_address};
use mmtk::util::{Address, ObjectReference};

use crate::object::{self, WORD};
use crate::roots::{INTERIOR, rootward_roots_address, rootward_roots_flags};

struct Decoder {
    heap: std::ops::Range<usize>,
    has_tags: bool,
    starts: Option<&'static [AtomicU64]>,
}

static DECODER: OnceLock<Decoder> = OnceLock::new();

#[inline]
fn decoder() -> &'static Decoder {
    DECODER.get_or_init(|| {
        let heap = starting_heap_address().as_usize()..last_heap_address().as_usize();
        let starts = (rootward_roots_flags() & INTERIOR != 0).then(|| reserve(heap.end / WORD / 64));
        // Every scheme changes this word, or takes it for an immediate.
        Decoder { heap, has_tags: rootward_roots_address(usize::MAX) != usize::MAX, starts }
    })
}

fn reserve(words: usize) -> &'static [AtomicU64] {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, zeroed and never removed.
    unsafe {
        let table =
            libc::mmap(std::ptr::null_mut(), words * WORD, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if table == libc::MAP_FAILED {
            crate::stop("cannot reserve addresses for the table of objects; raise ulimit -v");
        }
        std::slice::from_raw_parts(table.cast(), words)
    }
}

pub fn has_interior_pointers() -> bool {
    decoder().starts.is_some()
}

/// Records that an object now lies at this place.
#[inline]
pub fn note_object(start: Address, size: usize) {
    let Some(starts) = decoder().starts else { return };
    let (first, last) = (start.as_usize() / WORD, (start.as_usize() + size) / WORD - 1);
    for (index, group) in (first / 64..).zip(&starts[first / 64..=last / 64]) {
        let from = if index == first / 64 { u64::MAX << (first % 64) } else { u64::MAX };
        let to = if index == last / 64 { u64::MAX >> (63 - last % 64) } else { u64::MAX };
        group.fetch_and(!(from & to), Relaxed);
    }
    starts[first / 64].fetch_or(1 << (first % 64), Relaxed);
}

/// The object of an untagged address.
#[inline]
pub fn object_at(address: usize) -> Option<ObjectReference> {
    let Decoder { heap, starts, .. } = decoder();
    // The byte before a reference is in its object, even if the reference is just past it.
    let mut header = heap.contains(&address).then(|| (address - 1) / WORD)?;
    if let Some(starts) = starts {
        let mut bits = starts[header / 64].load(Relaxed) << (63 - header % 64);
        while bits == 0 {
            header = header / 64 * 64 - 1;
            bits = starts[header / 64].load(Relaxed);
        }
        header -= bits.leading_zeros() as usize;
    }
    // SAFETY: it is an address in the heap.
    Some(object::at(unsafe { Address::from_usize(header * WORD) }))
}

/// The address of a root or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub usize);

impl Slot {
    #[inline]
    fn word(&self) -> &AtomicUsize {
        // SAFETY: a slot is made only of a word that lasts until the collection ends.
        unsafe { AtomicUsize::from_ptr(self.0 as *mut usize) }
    }
}

#[inline]
fn object_of(word: usize) -> Option<ObjectReference> {
    object_at(if decoder().has_tags { rootward_roots_address(word) } else { word })
}

impl mmtk::vm::slot::Slot for Slot {
    #[inline]
    fn load(&self) -> Option<ObjectReference> {
        object_of(self.word().load(Relaxed))
    }

    /// Adding the distance keeps the word's tag, and its offset in the object.
    #[inline]
    fn store(&self, new: ObjectReference) {
        let word = self.word().load(Relaxed);
        let old = object_of(word).expect("MMTk stores only where it has loaded an object");
        self.word()
            .store(word.wrapping_add_signed(new.to_raw_address().get_offset(old.to_raw_address())), Relaxed);
    }
}
