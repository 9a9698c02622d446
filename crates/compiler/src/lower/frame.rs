//! The one block of stack memory that holds a function's roots.
//!
//! Its words are, in order: pinning slots, shared slots, lasting slots, and the memory that
//! [`super::memory`] moves in. Where the block's end is cheaper to reach, that memory comes second.

use rootward_analysis::Slots;
use rootward_map::abi::{Run, WORD};
use rootward_map::record::{self, MAX_FRAME_WORDS};
use rustc_hash::FxHashMap;

use crate::diagnostic::{Fallible, refuse};
use crate::ir::calls::Calls;
use crate::ir::place::Place;
use crate::ir::{layout, rooted};
use crate::llvm::{Builder, Module, Position, Tail, Value, op};

pub struct Frame<'m> {
    module: &'m Module,
    pub function: Value,
    /// The alloca, which gets its size in [`Self::finish`].
    pub block: Value,
    pub layout: record::Frame,
    /// How many pinning slots each call fills.
    pub pins: FxHashMap<Value, u32>,
    first_slot: u32,
    words: u64,
}

impl<'m> Frame<'m> {
    pub fn new(module: &'m Module, function: Value) -> Self {
        let block = Builder::at_entry(module, function).array_alloca(module.reference(), module.i64(0));
        block.set_name("roots");
        // The verifier finds it by this.
        block.set_metadata("rootward.roots", Some(module.empty_node()));
        Self {
            module,
            function,
            block,
            layout: record::Frame::default(),
            pins: FxHashMap::default(),
            first_slot: 0,
            words: 0,
        }
    }

    pub fn word(&self, builder: &Builder, index: u64) -> Value {
        builder.field(self.block, index * WORD)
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

    /// Pins the objects whose addresses a callee gets where no map reaches: as raw pointers, or
    /// among variadic arguments. Returns whether there were any.
    pub fn pin_arguments(&mut self, calls: &Calls) -> Fallible<bool> {
        for call in self.function.instructions().into_iter().filter(|&call| calls.may_collect(call)) {
            let mut pinned = hidden_arguments(self.module, call)?;
            pinned.retain(|&value| !value.is_constant() && Place::of(self.module, value).may_be_heap());
            if pinned.is_empty() {
                continue;
            }
            match call.tail() {
                Tail::Must => {
                    return refuse(
                        call,
                        "a tail call leaves no frame to pin this argument's object",
                        "pass it as a fixed `ptr addrspace(1)` argument",
                    );
                }
                Tail::May => call.set_tail(Tail::No),
                Tail::No => {}
            }
            let (builder, mut count) = (Builder::before(self.module, call), 0);
            for value in pinned {
                builder
                    .store(rooted::base_of(&builder, value), self.word(&builder, count))
                    .aligned(WORD as u32);
                count += u64::from(value.ty().lanes());
            }
            self.pins.insert(call, count as u32);
            self.layout.pinning_slots = self.layout.pinning_slots.max(count as u32);
        }
        self.words = self.layout.pinning_slots.into();
        Ok(!self.pins.is_empty())
    }

    pub fn add_slots(&mut self, slots: &Slots) {
        // A frame that is too large is refused in the end.
        self.first_slot = self.words.min(MAX_FRAME_WORDS.into()) as u32;
        self.layout.slots = self.slot_word(slots.shared);
        self.words += u64::from(slots.shared);
        if slots.total > slots.shared {
            let count = slots.total - slots.shared;
            self.add_memory(u64::from(count) * WORD, WORD as u32, &[Run { offset: 0, count, stride: 1 }]);
        }
    }

    /// Adds memory whose references are roots at every safepoint, and returns its first word.
    pub fn add_memory(&mut self, bytes: u64, alignment: u32, references: &[Run]) -> u64 {
        let first = self.words.next_multiple_of(u64::from(alignment).div_ceil(WORD));
        self.words = first.saturating_add(bytes.div_ceil(WORD));
        self.block.aligned(self.block.alignment().max(alignment));
        self.layout.memory.extend(
            references.iter().map(|run| Run { offset: run.offset.wrapping_add(first as u32), ..*run }),
        );
        first
    }

    /// Gives the block its size, and clears what is always reported.
    pub fn finish(self) -> Fallible {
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
        self.block.set_operand(0, self.module.i64(self.words));
        let builder = Builder::before(self.module, self.function.entry().first_point());
        let memory =
            [self.layout.pinning_slots.into()..self.first_slot.into(), self.layout.slots.into()..self.words];
        for words in memory.into_iter().filter(|words| !words.is_empty()) {
            builder
                .clear(self.word(&builder, words.start), self.module.i64((words.end - words.start) * WORD));
        }
        Ok(())
    }
}

/// The references in a call's variadic arguments, and those that its raw pointers are made of.
fn hidden_arguments(module: &Module, call: Value) -> Fallible<Vec<Value>> {
    let (fixed, mut hidden) = (call.call_type().parameter_count(), Vec::new());
    for (index, argument) in call.arguments().enumerate() {
        let is_variadic = index >= fixed;
        if let Some(copied) = call.attribute(Position::Parameter(index), "byval") {
            let runs = if is_variadic { layout::runs(module, copied.ty(), call)? } else { Vec::new() };
            let builder = Builder::before(module, call);
            for run in runs {
                let words = (0..run.count).map(|at| u64::from(run.offset + at * run.stride));
                hidden.extend(
                    words.map(|word| builder.load(module.reference(), builder.offset(argument, word * WORD))),
                );
            }
            continue;
        }
        let mut parts = vec![argument];
        while let Some(part) = parts.pop() {
            match part.opcode() {
                _ if part.is_reference() => hidden.extend(is_variadic.then_some(part)),
                Some(op::PtrToInt) if is_variadic && part.operand(0).is_reference() => {
                    hidden.push(part.operand(0))
                }
                Some(op::InsertValue) => parts.extend(part.operands()),
                Some(op::AddrSpaceCast) if part.operand(0).is_reference() => hidden.push(part.operand(0)),
                _ => {}
            }
        }
    }
    Ok(hidden)
}
