//! Retains and releases of a reference to the start of a payload, whose count is in the word before it.
//!
//! Each tests that the address is such a start, so a pointer into an object needs no flag and slows down no
//! other. Only a branch depends on that test, and the count is read without waiting for it.

use std::mem::offset_of;

use rootward_map::abi::counted::{ACYCLIC, Kept, PAGE_SHIFT, SUSPECT, View};
use rootward_map::abi::{HEADER_BYTES, symbol};

use super::view;
use crate::llvm::{Block, Builder, NE, Odds, UGT, ULT, Value, op, word_bytes};
use crate::transform::tags;
use crate::unit::Unit;

/// A call, in a block of its own, and a builder for the code in front of it.
struct Site<'a> {
    unit: &'a Unit,
    builder: Builder<'a>,
    call: Value,
    slow: Block,
    done: Block,
}

impl<'a> Site<'a> {
    fn new(unit: &'a Unit, call: Value) -> Self {
        let (module, after) = (&unit.module, call.first_point_of_use());
        let builder = Builder::at_end(module, Block::split_before(module, call)).located_like(call);
        let slow = Block::split_before(module, after);
        Builder::at_end(module, slow).located_like(call).jump(after.block());
        Self { unit, builder, call, slow, done: after.block() }
    }

    /// Builds on in a new block if the condition holds, and goes to `exit` otherwise.
    fn leave_unless(&self, condition: Value, odds: Odds, exit: Block) {
        let next = self.slow.add_before();
        self.builder.branch(condition, odds, next, exit);
        self.builder.go_to(next);
    }

    /// The address in the call's argument, which is no immediate.
    fn untagged(&self) -> Value {
        tags::strip(&self.builder, &self.unit.tags, self.builder.bits(self.call.operand(0)))
    }

    /// Builds on only if an address is the start of a payload, and gives it as a pointer. For one outside
    /// the heap there is nothing to do, unless `always_calls`.
    fn payload(&self, address: Value, always_calls: bool) -> Value {
        let Self { unit, ref builder, slow, done, .. } = *self;
        let (module, half) = (&unit.module, unit.module.int(32));
        let [start, size] = [offset_of!(View, start), offset_of!(View, size)];
        let offset = builder.binary(op::Sub, address, view::load(builder, module.word(), start));
        let outside = if always_calls { slow } else { slow.add_before() };
        let is_inside = builder.compare(ULT, offset, view::load(builder, module.word(), size));
        self.leave_unless(is_inside, Odds::Likely, outside);
        if !always_calls {
            let inside = builder.block();
            builder.go_to(outside);
            builder.branch(view::is_empty(builder), Odds::Rare, slow, done);
            builder.go_to(inside);
        }

        let table = view::load(builder, module.pointer(), offset_of!(View, reciprocals));
        let page = builder.binary(op::LShr, offset, module.usize(PAGE_SHIFT.into()));
        let reciprocal = builder.load(half, builder.index(half, table, &[page]));
        let in_page = builder.convert(builder.convert(offset, module.int(PAGE_SHIFT)), half);
        let is_payload = builder.compare(ULT, builder.multiply(in_page, reciprocal), reciprocal);
        self.leave_unless(is_payload, Odds::Usual, slow);
        builder.convert(address, module.pointer())
    }

    /// A block that has the runtime release the object, and retain the fields of `kept`.
    fn by_runtime(&self, payload: Value, kept: u16) -> Block {
        let (module, block) = (&self.unit.module, self.slow.add_before());
        let builder = Builder::at_end(module, block).located_like(self.call);
        let call =
            builder.call_named(symbol::RELEASE_PAYLOAD, module.void(), &[payload, module.i32(kept.into())]);
        module.mark(call, &["nounwind"]);
        call.set_tail(self.call.tail());
        builder.jump(self.done);
        block
    }

    /// Builds on only if the object has other references too.
    fn unless_last(&self, payload: Value, exit: Block) {
        let (builder, module) = (&self.builder, &self.unit.module);
        let count = builder.load(module.int(32), builder.offset(payload, HEADER_BYTES.wrapping_neg()));
        self.leave_unless(builder.compare(UGT, count, module.i32(1)), Odds::Likely, exit);
    }

    /// Lowers a count that is more than one. Goes to `exit` instead if that makes the object a suspect.
    fn count_down(&self, payload: Value, exit: Block) {
        let (builder, module) = (&self.builder, &self.unit.module);
        let header = builder.offset(payload, HEADER_BYTES.wrapping_neg());
        let bits = builder.load(module.int(32), builder.offset(header, HEADER_BYTES / 2));
        let spared = builder.binary(op::And, bits, module.i32(SUSPECT | ACYCLIC));
        self.leave_unless(builder.compare(NE, spared, module.i32(0)), Odds::Likely, exit);
        builder.store(builder.binary(op::Sub, builder.load(module.int(32), header), module.i32(1)), header);
        builder.jump(self.done);
    }
}

pub fn inline_retain(unit: &Unit, call: Value) {
    let (module, site) = (&unit.module, Site::new(unit, call));
    let builder = &site.builder;
    let header = builder.offset(site.payload(site.untagged(), false), HEADER_BYTES.wrapping_neg());
    let count = builder.binary(op::Add, builder.load(module.int(32), header), module.i32(1));
    // The runtime reports an object that is free, and a count that overflows.
    site.leave_unless(builder.compare(UGT, count, module.i32(1)), Odds::Usual, site.slow);
    builder.store(count, header);
    builder.jump(site.done);
    view::make_slow_path(module, call);
}

pub fn inline_release(unit: &Unit, call: Value) {
    let site = Site::new(unit, call);
    let payload = site.payload(site.untagged(), false);
    let by_runtime = site.by_runtime(payload, 0);
    site.unless_last(payload, by_runtime);
    site.count_down(payload, by_runtime);
    view::make_slow_path(&unit.module, call);
}

/// For a call of [`symbol::RELEASE_KEEPING`]. Returns the retains of the fields, which an object that lives
/// on needs, and which are still calls.
pub fn inline_release_keeping(unit: &Unit, call: Value, kept: Kept) -> Vec<Value> {
    let (module, site) = (&unit.module, Site::new(unit, call));
    let builder = &site.builder;
    let fields = builder.offset(call.operand(0), u64::from(kept.tag).wrapping_neg());
    let payload = site.payload(builder.bits(fields), true);
    site.unless_last(payload, site.by_runtime(payload, kept.mask));
    let retain = |index: u64| {
        let field = builder.load(module.reference(), builder.offset(payload, index * word_bytes()));
        let retain = builder.call_named(symbol::RETAIN, module.void(), &[field]);
        module.mark(retain, &["nounwind"]);
        retain
    };
    let retains = (0..u16::BITS.into()).filter(|index| kept.mask >> index & 1 != 0).map(retain).collect();
    site.count_down(payload, site.by_runtime(payload, 0));
    view::make_slow_path(module, call);
    retains
}
