//! The *block of roots*: the one alloca that holds all of a function's roots.
//!
//! Its words are, in order: the pinning slots of [`super::pins`], the shared slots, which each safepoint
//! lists if they are live, the slots that are always roots, and the memory that [`super::memory`] moves in.
//! If the end of the block is cheaper to address, that memory comes second instead.
//!
//! - Needs: for [`Frame::finish`], all slots and memory have been added.
//! - Ensures: the block has its size, and each word that is a root at every safepoint starts as null.
//!
//! ```diff
//! -%roots = alloca ptr addrspace(1), i64 0
//! +%roots = alloca ptr addrspace(1), i64 1
//! +call void @llvm.memset(ptr %roots, i8 0, i64 8, i1 false)
//! ```

use std::ops::Range;

use rootward_analysis::Slots;
use rootward_map::abi::Run;
use rootward_map::record::{self, MAX_FRAME_WORDS};
use rustc_hash::FxHashMap;

use crate::diagnostic::{Fallible, refuse};
use crate::llvm::{Builder, Module, Value, word_bytes};
use crate::options::Step;
use crate::unit::Unit;

/// The verifier recognizes the block by this metadata.
pub const METADATA: &str = "rootward.roots";

pub struct Frame<'m> {
    module: &'m Module,
    pub function: Value,
    /// The alloca, which gets its size in [`Self::finish`].
    pub block: Value,
    pub layout: record::Frame,
    /// The pinning slots that each safepoint lists, besides the permanent ones.
    pub pins: FxHashMap<Value, Vec<Range<u32>>>,
    /// The pinning slots that every safepoint lists.
    pub permanent_pins: Vec<Range<u32>>,
    /// Whether the map names other places in the frame too, for deoptimization state.
    pub has_state: bool,
    first_slot: u32,
    words: u64,
    /// The words from here on do not start as null.
    uncleared: Option<u64>,
}

impl<'m> Frame<'m> {
    pub fn new(module: &'m Module, function: Value) -> Self {
        let block = Builder::at_entry(module, function).array_alloca(module.reference(), module.usize(0));
        block.set_name("roots");
        block.set_metadata(METADATA, Some(module.empty_node()));
        Self {
            module,
            function,
            block,
            layout: record::Frame::default(),
            pins: FxHashMap::default(),
            permanent_pins: Vec::new(),
            has_state: false,
            first_slot: 0,
            words: 0,
            uncleared: None,
        }
    }

    pub fn word(&self, builder: &Builder, index: u64) -> Value {
        builder.field(self.block, index * word_bytes())
    }

    /// The address of a variable in the block. Even for word 0 this is a `getelementptr`. Dead code may
    /// index past the variable's end, and the verifier must not mistake that for an access to a slot.
    pub fn variable(&self, builder: &Builder, first: u64) -> Value {
        if first == 0 { builder.advance(self.block, self.module.usize(0)) } else { self.word(builder, first) }
    }

    /// The address of a slot that the analysis chose.
    pub fn slot(&self, builder: &Builder, slot: u32) -> Value {
        self.word(builder, self.slot_word(slot).into())
    }

    pub fn slot_word(&self, slot: u32) -> u32 {
        self.first_slot + slot
    }

    pub fn holds_roots(&self) -> bool {
        self.words > 0
    }

    /// Whether the walker reads anything from the frame.
    pub fn is_read(&self) -> bool {
        self.holds_roots() || self.has_state
    }

    /// Adds pinning slots for `bytes`. All pinning slots come before any other word.
    pub fn add_pinning_slots(&mut self, bytes: u64, alignment: u32) -> Range<u32> {
        debug_assert_eq!(self.words, u64::from(self.layout.pinning_slots));
        // Clamping is harmless, as `finish` refuses a frame of this size.
        let word = |index: u64| index.min(MAX_FRAME_WORDS.into()) as u32;
        let first = word(self.add_memory(bytes, alignment, &[]));
        self.layout.pinning_slots = word(self.words);
        first..self.layout.pinning_slots
    }

    pub fn add_slots(&mut self, slots: &Slots) {
        // Clamping is harmless, as `finish` refuses a frame of this size.
        self.first_slot = self.words.min(MAX_FRAME_WORDS.into()) as u32;
        self.layout.slots = self.slot_word(slots.shared);
        self.words += u64::from(slots.shared);
        if slots.total > slots.shared {
            let count = slots.total - slots.shared;
            self.add_memory(
                u64::from(count) * word_bytes(),
                word_bytes() as u32,
                &[Run { offset: 0, count, stride: 1 }],
            );
        }
    }

    /// Adds memory whose references are roots at every safepoint, and returns its first word.
    pub fn add_memory(&mut self, bytes: u64, alignment: u32, references: &[Run]) -> u64 {
        let first = self.words.next_multiple_of(u64::from(alignment).div_ceil(word_bytes()));
        self.words = first.saturating_add(bytes.div_ceil(word_bytes()));
        self.block.aligned(self.block.alignment().max(alignment));
        self.layout.memory.extend(
            references.iter().map(|run| Run { offset: run.offset.wrapping_add(first as u32), ..*run }),
        );
        first
    }

    /// Leaves the memory that is added from now on as it is on entry, which only ambiguous roots allow.
    pub fn stop_clearing(&mut self) {
        self.uncleared = Some(self.words);
    }

    /// Gives the block its size, and clears the words that are roots at every safepoint.
    pub fn finish(self, unit: &Unit) -> Fallible {
        if self.words > MAX_FRAME_WORDS.into() {
            return refuse(
                self.function,
                "the function has over 1 GB of roots on the stack",
                "allocate the large arrays on the heap",
            );
        }
        if !self.block.is_used() {
            self.block.erase();
            return Ok(());
        }
        self.block.set_operand(0, self.module.usize(self.words));
        let builder = Builder::before(self.module, self.function.entry().first_point());
        let pins = self.permanent_pins.iter().map(|slots| slots.start.into()..slots.end.into());
        let memory = [
            self.layout.pinning_slots.into()..self.first_slot.into(),
            self.layout.slots.into()..self.uncleared.unwrap_or(self.words),
        ];
        for words in pins.chain(memory).filter(|words| !words.is_empty() && unit.takes(Step::ClearedMemory)) {
            builder.clear(
                self.word(&builder, words.start),
                self.module.usize((words.end - words.start) * word_bytes()),
            );
        }
        Ok(())
    }
}
