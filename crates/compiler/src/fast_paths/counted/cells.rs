//! Allocation from the free list of a size class.

use std::mem::offset_of;

use rootward_map::abi::HEADER_BYTES;
use rootward_map::abi::counted::{self, Allocator, EXACT_WORDS, FreeList, View};

use super::view;
use crate::fast_paths::thread_state;
use crate::ir::calls::Allocation;
use crate::llvm::{Block, Builder, EQ, Module, NE, Odds, Tail, Value, op, word_bytes};
use crate::unit::Unit;

/// An allocation whose size class and header are known.
#[derive(Clone, Copy)]
pub struct Cell {
    /// The size, including the header.
    words: u64,
    header: u64,
}

impl Cell {
    /// `None` if this is no allocation, the size or the mask is not constant, or the object is too large.
    pub fn of(call: Value) -> Option<Self> {
        let allocation = Allocation::of(call).filter(|_| call.is(op::Invoke) || call.tail() != Tail::Must)?;
        let bytes = u64::try_from(allocation.bytes()?).ok()?;
        let words = Some(1 + bytes.div_ceil(HEADER_BYTES))
            .filter(|words| (2..=EXACT_WORDS as u64).contains(words))?;
        let mask = match allocation {
            Allocation::Record { mask, .. } => mask.integer()? as u32,
            Allocation::Refs { .. } => u32::MAX,
            Allocation::Bytes { .. } => 0,
        };
        // A partial word at the end is not a reference.
        let mask = mask & ((1 << (bytes / word_bytes())) - 1);
        let layout = (mask.leading_zeros() >= counted::MASK_SHIFT).then(|| counted::layout(mask))?;
        Some(Self { words, header: u64::from(layout) << 32 | 1 })
    }

    /// Puts the fast path in front of the call or invoke that this was made of.
    pub fn inline(self, unit: &Unit, call: Value) {
        let module = &unit.module;
        let builder = Builder::at_end(module, Block::split_before(module, call)).located_like(call);
        let done = block_after(module, call);
        let (slow, pointer) = (call.block(), module.pointer());
        let leave_if = |condition| {
            let next = slow.add_before();
            builder.branch(condition, Odds::Rare, slow, next);
            builder.go_to(next);
        };

        let allocator = view::load(&builder, pointer, offset_of!(View, allocator));
        let user = builder.load(pointer, builder.offset(allocator, offset_of!(Allocator, user) as u64));
        leave_if(builder.compare(NE, user, thread_state::identity(unit, &builder)));
        let list = offset_of!(Allocator, lists) + self.words as usize * size_of::<FreeList>();
        let field = |offset: usize| builder.offset(allocator, (list + offset) as u64);
        let cell = builder.load(pointer, field(offset_of!(FreeList, next)));
        leave_if(builder.compare(EQ, cell, pointer.zero()));

        let (payload, taken) = (builder.offset(cell, HEADER_BYTES), field(offset_of!(FreeList, taken)));
        builder.store(builder.load(pointer, payload), field(offset_of!(FreeList, next)));
        builder.store(builder.binary(op::Add, builder.load(module.int(64), taken), module.i64(1)), taken);
        builder.store(module.i64(self.header), cell);
        builder.clear(payload, module.usize((self.words - 1) * HEADER_BYTES));
        let reference = builder.convert(payload, module.reference());
        builder.jump(done);

        let object = Builder::phi_at_top(module, done, module.reference());
        call.replace_uses(object.named_after(call, ".new"));
        object.add_incoming(reference, builder.block());
        object.add_incoming(call, slow);
        view::make_slow_path(module, call);
    }
}

/// Makes a block, with no phis, to which only this call returns.
fn block_after(module: &Module, call: Value) -> Block {
    if call.is(op::Invoke) {
        let (normal, own) = (call.successor(0), call.successor(0).add_before());
        normal.add_detours(module, &[(call.block(), own)]);
        return own;
    }
    let after = call.first_point_of_use();
    Builder::at_end(module, Block::split_before(module, after)).located_like(call).jump(after.block());
    after.block()
}
