//! From version 2: frames that link themselves into a list, for `--roots=linked`.
//!
//! The list starts at [`super::Thread::frames`]. A frame is on it during each call over which it holds roots,
//! and its root block follows its [`Link`] at once. The block has the layout that a GC map would describe.

use alloc::vec::Vec;

use super::Run;

/// The start of a linked frame.
#[derive(Debug)]
#[repr(C)]
pub struct Link {
    /// The nearest caller's, which lies at a higher address, or null.
    pub next: *const Link,
    /// Which words of the block are roots during this call. It is written after each linking of the frame. With
    /// [`INLINE`] it is a mask, and otherwise the address of an entry in the function's [`Table`].
    pub site: usize,
}

/// The collector sets this bit of [`Link::site`]. While it lasts, the frames beyond have not run.
pub const WATERMARK: usize = 1;
/// With this bit, the only roots are the slots `i` for which bit `MASK_SHIFT + i` is set, and none pins.
pub const INLINE: usize = 2;
/// See [`INLINE`].
pub const MASK_SHIFT: u32 = 2;
/// So many slots fit a mask, which is then a positive 32-bit immediate.
pub const INLINE_SLOTS: u32 = 29;

/// The start of a function's table, which is an array of `u32`.
///
/// After it come the [`Run`]s, and then an entry for each site: its own index in the array, a count, and so many
/// elements whose bits are the live slots.
#[derive(Debug)]
#[repr(C)]
pub struct Table {
    /// The first so many slots pin.
    pub pinning_slots: u32,
    /// One more than the word that points to the newest [`super::DynamicRoots`], or zero.
    pub dynamic_list: u32,
    /// How many runs of words are roots at every site.
    pub run_count: u32,
}

/// The elements of a table that has no entry yet.
pub fn start_table(pinning_slots: u32, dynamic_list: Option<u32>, memory: &[Run]) -> Vec<u32> {
    let head = [pinning_slots, dynamic_list.map_or(0, |word| word + 1), memory.len() as u32];
    head.into_iter().chain(memory.iter().flat_map(|run| [run.offset, run.count, run.stride])).collect()
}

/// Adds the entry for these live slots, 64 to an element, and returns its index.
pub fn add_entry(table: &mut Vec<u32>, live: &[u64]) -> usize {
    let index = table.len();
    table.extend([index as u32, 2 * live.len() as u32]);
    table.extend(live.iter().flat_map(|&bits| [bits as u32, (bits >> 32) as u32]));
    index
}
