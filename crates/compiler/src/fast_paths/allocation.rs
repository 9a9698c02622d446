//! Bump allocation from the thread's allocation buffer.

use std::mem::offset_of;

use rootward_map::abi::header::{self, MAX_RECORD_WORDS};
use rootward_map::abi::{HEADER_BYTES, MAX_REFILL_BYTES, Thread, WORD, cells, symbol};

use super::hooks;
use super::thread_state::{self, State};
use crate::ir::calls::Allocation;
use crate::llvm::{Block, Builder, EQ, Module, Odds, Type, UGT, ULT, Value, op, word_bytes};
use crate::unit::Unit;

/// The most bytes that [`inline_group`] can take at once.
pub const MAX_GROUP_BYTES: u64 = MAX_REFILL_BYTES;

/// An allocation whose header is known.
#[derive(Clone, Copy)]
pub struct Object {
    pub call: Value,
    header: u64,
    /// The size, including the header.
    pub bytes: u64,
}

impl Object {
    /// `None` if the size or the mask is not constant, or the object is too large for the fast path.
    pub fn of(call: Value, allocation: Allocation) -> Option<Self> {
        let bytes = u64::try_from(allocation.bytes()?).ok()?;
        let stored = bytes.max(1).div_ceil(HEADER_BYTES) * (HEADER_BYTES / word_bytes());
        let header = match allocation {
            _ if stored > MAX_RECORD_WORDS => return None,
            // A partial word at the end is not a reference.
            Allocation::Record { mask, .. } => {
                header::record(stored, mask.integer()? as u64 & ((1 << (bytes / word_bytes())) - 1))
            }
            Allocation::Refs { .. } => header::array(header::KIND_REFS, stored),
            Allocation::Bytes { .. } => header::array(header::KIND_BYTES, stored),
        };
        Some(Self { call, header, bytes: HEADER_BYTES + stored * word_bytes() })
    }
}

/// Whether this is an array whose length is known only at run time.
pub fn has_dynamic_length(allocation: Allocation) -> bool {
    !matches!(allocation, Allocation::Record { .. }) && allocation.bytes().is_none()
}

/// Ends the builder's block with the limit check for `bytes`, and returns where they start. If they do not
/// fit, control goes to `slow`. Otherwise the builder continues in a new block before `join`.
fn bump(unit: &Unit, builder: &Builder, bytes: Value, slow: Block, join: Block) -> Value {
    let (pointer, state) = (unit.module.pointer(), State::new(unit, builder));
    let start = state.load(pointer, offset_of!(Thread, cursor));
    let end = builder.advance(start, bytes);
    let limit = state.load(pointer, offset_of!(Thread, limit));
    let fast = join.add_before();
    builder.branch(builder.compare(UGT, end, limit), Odds::Rare, slow, fast);
    builder.go_to(fast);
    builder.store(end, state.field(offset_of!(Thread, cursor)));
    start
}

/// Writes a header and gives the object's reference.
fn initialize(builder: &Builder, start: Value, header: Value) -> Value {
    builder.store(header, start);
    builder.convert(builder.offset(start, HEADER_BYTES), builder.module.reference())
}

/// Replaces the calls by one limit check, and returns the call that refills the buffer on the slow path.
pub fn inline_group(unit: &Unit, group: &[Object]) -> Value {
    let (module, first) = (&unit.module, group[0].call);
    let bytes = module.usize(group.iter().map(|object| object.bytes).sum());
    let builder = Builder::at_end(module, Block::split_before(module, first)).located_like(first);
    let (join, slow) = (first.block(), first.block().add_before());
    let taken = (bump(unit, &builder, bytes, slow, join), builder.block());
    builder.jump(join);
    builder.go_to(slow);
    let refill = thread_state::call_cold(unit, &builder, symbol::REFILL, module.pointer(), &[bytes]);
    builder.jump(join);

    let start = Builder::phi_at_top(module, join, module.pointer());
    [taken, (refill, slow)].into_iter().for_each(|(value, from)| start.add_incoming(value, from));
    builder.go_before(first);
    let mut offset = 0;
    for object in group {
        let reference = initialize(&builder, builder.offset(start, offset), module.i64(object.header));
        object.call.replace_uses(reference.named_after(object.call, ".new"));
        offset += object.bytes;
    }
    group.iter().for_each(|object| object.call.erase());
    refill
}

/// Gives `call` blocks of its own. Returns a builder at the open end of the block before them, the last of
/// them, and the block that follows.
fn set_apart(module: &Module, call: Value) -> (Builder<'_>, Block, Block) {
    let after = call.first_point_of_use();
    let slow_end = Block::split_before(module, after);
    let join = after.block();
    Builder::at_end(module, slow_end).located_like(call).jump(join);
    (Builder::at_end(module, Block::split_before(module, call)).located_like(call), slow_end, join)
}

/// Tries the user's `hook` in front of `call`, which stays for when that returns null.
pub fn inline_hook(unit: &Unit, call: Value, hook: Value) {
    let (module, pointer) = (&unit.module, unit.module.pointer());
    let (builder, slow_end, join) = set_apart(module, call);
    let fast = hooks::call(&builder, hook, &Vec::from_iter(call.arguments()));
    builder.branch(builder.compare(EQ, fast, pointer.zero()), Odds::Rare, call.block(), join);
    // The addresses merge as raw pointers, so that only the finished object is a root.
    let address = Builder::phi_at_top(module, join, pointer);
    address.add_incoming(fast, builder.block());
    builder.go_before(join.first_point());
    call.replace_uses(builder.convert(address, module.reference()).named_after(call, ".new"));
    builder.go_before(slow_end.terminator());
    address.add_incoming(builder.convert(call, pointer), slow_end);
}

/// Puts a fast path in front of `call`, which stays as the slow path. The allocation is an [`Object`], or
/// [`has_dynamic_length`].
pub fn inline_with_fallback(unit: &Unit, call: Value, allocation: Allocation) {
    let module = &unit.module;
    let (builder, slow_end, join) = set_apart(module, call);
    let slow = call.block();

    let (bytes, header) = match Object::of(call, allocation) {
        Some(object) => (module.usize(object.bytes), module.i64(object.header)),
        None => {
            let (kind, unit_bytes) = if let Allocation::Refs { .. } = allocation {
                (header::KIND_REFS, word_bytes())
            } else {
                (header::KIND_BYTES, 1)
            };
            // Subtracting 1 makes zero and negative lengths huge, so that they take the slow path.
            let last = builder.binary(op::Sub, call.operand(0), module.usize(1));
            let small = slow.add_before();
            builder.branch(
                builder.compare(ULT, last, module.usize(MAX_RECORD_WORDS * word_bytes() / unit_bytes)),
                Odds::Usual,
                small,
                slow,
            );
            builder.go_to(small);
            // Sizes are multiples of the header's.
            let last_unit =
                builder.binary(op::LShr, last, module.usize((HEADER_BYTES / unit_bytes).ilog2().into()));
            let scaled = |ty: Type, factor: u64, first: u64| {
                let shift = ty.constant(factor.ilog2().into());
                builder.binary(
                    op::Add,
                    builder.binary(op::Shl, builder.convert(last_unit, ty), shift),
                    ty.constant(first),
                )
            };
            let words = HEADER_BYTES / word_bytes();
            (
                scaled(module.word(), HEADER_BYTES, 2 * HEADER_BYTES),
                scaled(module.int(64), words << header::BODY_SHIFT, header::array(kind, words)),
            )
        }
    };
    let reference = initialize(&builder, bump(unit, &builder, bytes, slow, join), header);
    merge(&builder, reference, call, slow_end, join);
}

/// Ends a fast path, whose object takes the place of the result of `call`.
fn merge(builder: &Builder, fast: Value, call: Value, slow_end: Block, join: Block) {
    let fast = builder.convert(fast, call.ty());
    builder.jump(join);
    let object = Builder::phi_at_top(builder.module, join, call.ty());
    call.replace_uses(object.named_after(call, ".new"));
    object.add_incoming(fast, builder.block());
    object.add_incoming(call, slow_end);
}

/// Puts a fast path in front of `call`, whose first argument is a size in bytes, which takes an array of this kind from
/// the thread's free list. If the size is constant, it fits a cell.
pub fn inline_cell(unit: &Unit, call: Value, kind: u64) {
    let (module, pointer) = (&unit.module, unit.module.pointer());
    let (builder, slow_end, join) = set_apart(module, call);
    let (slow, bytes) = (call.block(), call.operand(0));
    let give_up_if = |condition| {
        let next = slow.add_before();
        builder.branch(condition, Odds::Rare, slow, next);
        builder.go_to(next);
    };
    if !bytes.is_constant() {
        give_up_if(builder.compare(UGT, bytes, module.i64(cells::MAX_BYTES)));
    }
    let lists = State::new(unit, &builder).load(pointer, offset_of!(Thread, free_lists));
    give_up_if(builder.compare(EQ, lists, pointer.zero()));
    // This is `cells::class` in bytes, since the two heads of a size are as long as a granule.
    let rounded = builder.binary(op::Add, bytes, module.i64(HEADER_BYTES - 1));
    let heads =
        builder.advance(lists, builder.binary(op::And, rounded, module.i64(cells::GRANULE.wrapping_neg())));
    let head = builder.offset(heads, cells::class(0, kind) * WORD);
    let object = builder.load(pointer, head);
    give_up_if(builder.compare(EQ, object, pointer.zero()));
    builder.store(builder.load(module.word(), object), head);
    builder.store(module.word().zero(), object);
    merge(&builder, object, call, slow_end, join);
}
