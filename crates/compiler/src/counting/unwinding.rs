//! Has an exception release what the frames that it leaves were holding.

use rootward_analysis::IndexVec;
use rootward_analysis::ownership::{Cleanup, Ownership};
use rustc_hash::FxHashMap;

use super::{exception_type, release};
use crate::ir::rooted::Rooted;
use crate::llvm::{Block, Builder, Call, EQ, Module, Odds, Type, Value};

fn pads(function: Value) -> impl Iterator<Item = Value> {
    function.blocks().into_iter().filter_map(Block::landing_pad)
}

/// All the landing pads of a function have one type.
pub fn pad_type(module: &Module, function: Value) -> Type {
    pads(function).next().map_or(exception_type(module), Value::ty)
}

/// The unwinder skips a pad that only catches other exceptions. This makes it stop there and go on.
pub fn stop_at_every_pad(module: &Module, function: Value) {
    for pad in pads(function).filter(|pad| pad.ty() == exception_type(module) && !pad.is_cleanup()) {
        if pad.operands().any(|clause| !clause.ty().is_aggregate() && clause.is_zero()) {
            continue;
        }
        pad.set_cleanup();
        let (at, builder) = (pad.first_point_of_use(), Builder::after(module, pad));
        let is_uncaught = builder.compare(EQ, builder.extract(pad, 1), module.i32(0));
        builder.only_if(at, is_uncaught, Odds::Rare);
        let jump = builder.block().terminator();
        builder.resume(pad);
        jump.erase();
    }
}

/// Builds the plan's cleanups, and returns the landing pad for each call that needs one. With
/// `always`, so do those over which the frame holds only memory.
pub fn build_cleanups(rooted: &Rooted, plan: &Ownership, always: bool) -> Vec<(Value, Block)> {
    let calls = plan.unwinding.iter().filter(|(_, cleanup)| always || cleanup.is_some());
    let calls: Vec<_> = calls.map(|&(call, cleanup)| (rooted.values[call], cleanup)).collect();
    let Some(function) = calls.first().map(|(call, _)| call.function()) else { return Vec::new() };
    let module = rooted.module;
    function.ensure_personality(module);
    let ty = pad_type(module, function);
    let exception = Builder::at_entry(module, function).alloca(ty);
    let end = function.add_block();
    let builder = Builder::at_end(module, end);
    builder.resume(builder.load(ty, exception));

    let mut blocks: IndexVec<Cleanup, Block> = IndexVec::new();
    for &(head, tail) in &plan.cleanups {
        builder.go_to(function.add_block());
        release(&builder, rooted.values[head]);
        builder.jump(tail.map_or(end, |tail| blocks[tail]));
        blocks.push(builder.block());
    }
    let mut pads = FxHashMap::default();
    let new_pad = |cleanup: Option<Cleanup>| {
        builder.go_to(function.add_block());
        builder.store(builder.landing_pad(ty, None), exception);
        builder.jump(cleanup.map_or(end, |cleanup| blocks[cleanup]));
        builder.block()
    };
    calls
        .into_iter()
        .map(|(call, cleanup)| (call, *pads.entry(cleanup).or_insert_with(|| new_pad(cleanup))))
        .collect()
}

/// Makes a call an invoke. Splitting moves what precedes it, so the calls of a block come in order.
pub fn redirect(module: &Module, call: Value, pad: Block) {
    let rest = call.block();
    Block::split_before(module, call.first_point_of_use());
    Call { edges: Some((rest, pad)), ..Call::of(call) }.replace(module, call);
}
