//! What lowering records about each function, and the object stage encodes as its GC map.

use rootward_map::{SlotSet, record};
use rustc_hash::FxHashMap;

/// The attribute that holds a function's index in [`Maps::functions`].
pub const MAP_INDEX: &str = "rootward-map";

#[derive(Default)]
pub struct Maps {
    pub functions: Vec<FunctionMap>,
    /// For each ID, an index into `functions` and the live slots.
    pub sites: Vec<(usize, SlotSet)>,
    /// For each ID with deoptimization state, and each value of that: the word that holds its root, if any.
    pub states: FxHashMap<usize, Vec<Option<u32>>>,
}

pub struct FunctionMap {
    pub name: String,
    pub frame: record::Frame,
    /// Whether a callee may move the stack pointer, so that the roots must be addressed from another
    /// register.
    pub shifts_stack: bool,
}
