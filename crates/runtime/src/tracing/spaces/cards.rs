//! The card table, which is the write barrier of a heap in which nothing moves.
//!
//! Its layout is in [`rootward_map::abi::cards`]. A card stands for all the addresses that agree in their low
//! 32 bits, so a store outside the heap needs no test, and at worst has a card read for nothing.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use rootward_map::abi::cards::{BOUNDS, BYTES, COUNT, HAS_TYPED_MODULES};
use rootward_platform::os::memory;

use super::directory;

pub const CARD: usize = BYTES as usize;
/// So many cards are tested at once, since most are clean.
const STRIDE: usize = 64;

static TABLE: LazyLock<usize> = LazyLock::new(|| {
    let table = memory::map(COUNT as usize + memory::PAGE, memory::PAGE);
    table.unwrap_or_else(|| give_up!("out of memory: cannot map the card table")).start
});

#[inline(always)]
pub fn table() -> usize {
    *TABLE
}

/// Has plain modules treat all others like native code.
pub fn note_typed_module() {
    // SAFETY: the byte is mapped with the table.
    unsafe { AtomicU8::from_ptr((table() + HAS_TYPED_MODULES as usize) as *mut u8) }.store(1, Relaxed);
}

/// Tells plain modules where the heap lies now.
pub fn note_bounds() {
    let hull = directory::hull();
    // SAFETY: the words are mapped with the table.
    let bounds = unsafe { &*((table() + BOUNDS as usize) as *const [AtomicUsize; 2]) };
    bounds[0].store(hull.start, Relaxed);
    bounds[1].store(hull.end + 1, Relaxed);
}

#[inline(always)]
fn card(table: usize, address: usize) -> &'static AtomicU8 {
    // SAFETY: the table has a byte for each such index, and is never unmapped.
    unsafe { AtomicU8::from_ptr((table + address / CARD % COUNT as usize) as *mut u8) }
}

#[inline]
pub fn dirty(bytes: Range<usize>) {
    let (table, mut address) = (table(), bytes.start / CARD * CARD);
    while address < bytes.end {
        card(table, address).store(1, Relaxed);
        address += CARD;
    }
}

pub fn is_dirty(address: usize) -> bool {
    card(table(), address).load(Relaxed) != 0
}

/// Cleans the cards of some areas. Returns those that were dirty, as sets of 64 cards, each with the address
/// of the first. The world is stopped.
pub fn take_dirty(areas: impl Iterator<Item = Range<usize>>) -> Vec<(usize, u64)> {
    // SAFETY: an area is aligned to far more than a stride, and no thread is storing.
    let stride = |first| unsafe { &mut *card(table(), first).as_ptr().cast::<[u64; STRIDE / 8]>() };
    let mut found = Vec::new();
    for area in areas {
        for first in area.clone().step_by(STRIDE * CARD) {
            let [a, b, c, d, e, f, g, h] = *stride(first);
            if a | b | c | d | e | f | g | h != 0 {
                // The product has the lowest bit of each byte in its top byte.
                let bits = [a, b, c, d, e, f, g, h]
                    .map(|eight| (eight.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8);
                let within = u64::MAX >> STRIDE.saturating_sub((area.end - first) / CARD);
                found.push((first, u64::from_le_bytes(bits) & within));
            }
        }
    }
    // Areas may share cards, so none is cleaned before all have been read.
    found.iter().for_each(|&(first, _)| stride(first).fill(0));
    found
}
