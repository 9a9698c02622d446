//! Tells the debugger that a variable's reference is in its slot, which collections keep up to date.

use rootward_analysis::{Block, Home, IndexVec, Slots};

use super::frame::Frame;
use crate::llvm::{DebugValue, DebugWriter, Kind, Value, word_bytes};
use crate::transform::rooted::Rooted;

/// Each debug record of a function, and the instruction that it precedes.
pub struct Variables(Vec<(DebugValue, Value)>);

impl Variables {
    pub fn new(function: Value) -> Self {
        let instructions = if function.has_debug_info() { function.instructions() } else { Vec::new() };
        let records = instructions
            .into_iter()
            .flat_map(|at| at.debug_values().into_iter().map(move |record| (record, at)));
        Self(records.collect())
    }

    /// Adds a record after each one whose value has a slot. `tops` has each block's first instruction after
    /// the slot stores at its top.
    pub fn follow(self, rooted: &Rooted, slots: &Slots, frame: &Frame, tops: &IndexVec<Block, Value>) {
        if self.0.is_empty() {
            return;
        }
        let writer = DebugWriter::new(rooted.module);
        let mut assignments = rustc_hash::FxHashMap::default();
        self.0.iter().for_each(|(record, _)| *assignments.entry(record.identity()).or_insert(0) += 1);
        let index: rustc_hash::FxHashMap<_, _> =
            rooted.blocks.iter_enumerated().map(|(index, &block)| (block, index)).collect();
        for (record, at) in self.0.into_iter().filter(|(record, _)| writer.is_plain(record)) {
            let root = record
                .value
                .filter(|value| value.ty().kind() == Kind::Reference)
                .and_then(|value| rooted.nodes.get(&value));
            let Some(&root) = root else { continue };
            let at = match slots.home[root] {
                Some(Home::Merged) => at,
                Some(Home::Stored(block)) if rooted.roots.flow.dominates(block, index[&at.block()]) => at,
                // The slot is filled in a later block. The record can go there only if the variable is never
                // assigned again.
                Some(Home::Stored(block)) if assignments[&record.identity()] == 1 => tops[block],
                _ => continue,
            };
            let word = frame.slot_word(slots.of(&rooted.roots, root).start);
            writer.place_in_memory(&record, frame.block, u64::from(word) * word_bytes(), at);
        }
    }
}
