//! Tail calls, after which no caller is left to release the arguments.
//!
//! In `tailcc` the callee owns them. Any other convention is shared with C and must borrow, so the
//! first `musttail` call of a chain becomes an ordinary one, whose frame stays as the chain's *holder*.
//! Each later call swaps its arguments for those in the holder, and jumps. A callee learns of the holder
//! from [`symbol::TAIL_CALL`], so a chain takes one more frame, however long it is.

use rootward_map::abi::{WORD, symbol};

use super::references_in;
use super::runtime::{lanes, release};
use crate::ir::calls;
use crate::llvm::{Builder, EQ, Linkage, Module, Odds, Tail, Value, op};
use crate::transform::{landing_pads, regions};

/// Of a function or a call.
pub fn owns_arguments(holder: Value) -> bool {
    holder.convention().guarantees_tail_calls()
}

/// Whether a call must reuse the frame, which therefore ends before it.
pub fn is_jump(call: Value) -> bool {
    call.is(op::Call)
        && calls::is_guaranteed_tail_call(call)
        && call.next().is_some_and(|next| next.is(op::Ret))
}

pub fn needs_holder(call: Value) -> bool {
    is_jump(call)
        && !owns_arguments(call)
        && !call.call_type().is_variadic()
        && call.arguments().any(|argument| argument.ty().holds_references())
}

/// Whether a call is handed a count of each argument.
pub fn takes_arguments(call: Value) -> bool {
    owns_arguments(call) || needs_holder(call)
}

/// Finds a place for the counts that the function's `musttail` calls were handed.
pub fn hand_over_arguments(module: &Module, function: Value) {
    let jumps: Vec<Value> = function.instructions().into_iter().filter(|&call| needs_holder(call)).collect();
    if jumps.is_empty() {
        return;
    }
    let builder = Builder::before(module, function.entry().first_point());
    let (notice, null) = (notice(module), module.pointer().zero());
    let is_for_us = builder.compare(EQ, builder.load(module.pointer(), notice), function);
    let holder =
        builder.select(is_for_us, builder.load(module.pointer(), builder.offset(notice, WORD)), null);
    builder.store(null, notice);
    for jump in jumps {
        let builder = Builder::before(module, jump);
        let references = passed_references(&builder, jump);
        builder.only_if(jump, builder.compare(EQ, holder, null), Odds::Unlikely);
        start_chain(&builder, jump, &references);

        builder.go_before(jump);
        let previous = read(&builder, holder, references.len());
        regions::store(&builder, &references, holder);
        previous.into_iter().for_each(|reference| release(&builder, reference));
        announce(&builder, jump, holder);
    }
}

/// Ends the builder's block with an ordinary call that holds the arguments of a whole chain.
fn start_chain(builder: &Builder, jump: Value, references: &[Value]) {
    let (module, function) = (builder.module, jump.function());
    let rejoin = builder.block().terminator();
    let holder =
        Builder::at_entry(module, function).alloca(module.reference().array(references.len() as u64));
    let end_chain = || {
        builder.store(module.pointer().zero(), notice(module));
        read(builder, holder, references.len()).into_iter().for_each(|reference| release(builder, reference));
    };
    regions::store(builder, references, holder);
    announce(builder, jump, holder);
    let call = builder.copy(jump);
    call.set_tail(Tail::No);
    end_chain();
    builder.ret(jump.first_point_of_use().operands().next().map(|_| call));
    rejoin.erase();
    if !call.has_attribute("nounwind") && !function.has_attribute("nounwind") {
        let (ty, pad) = (landing_pads::pad_type(module, function), function.add_block());
        function.ensure_personality(module);
        builder.go_to(pad);
        let exception = builder.landing_pad(ty, None);
        end_chain();
        builder.resume(exception);
        landing_pads::redirect(module, call, pad);
    }
}

/// All the calls of a chain have one prototype, and so as many of these.
fn passed_references(builder: &Builder, call: Value) -> Vec<Value> {
    let words = |argument: Value| {
        let mut found: Vec<Value> =
            references_in(argument).into_iter().flat_map(|part| lanes(builder, part)).collect();
        // Constant parts are not spelled out.
        let size = builder.module.size_of(argument.ty()).filter(|_| argument.ty().holds_references());
        found.resize((size.unwrap_or(0) / WORD) as usize, builder.module.reference().zero());
        found
    };
    call.arguments().flat_map(words).collect()
}

fn read(builder: &Builder, holder: Value, count: usize) -> Vec<Value> {
    (0..count as u64)
        .map(|index| builder.load(builder.module.reference(), builder.offset(holder, index * WORD)))
        .collect()
}

fn announce(builder: &Builder, call: Value, holder: Value) {
    regions::store(builder, &[call.callee(), holder], notice(builder.module));
}

fn notice(module: &Module) -> Value {
    module.variable(symbol::TAIL_CALL).unwrap_or_else(|| {
        let ty = module.pointer().array(2);
        let variable = module.add_variable(symbol::TAIL_CALL, ty);
        variable.set_initializer(ty.zero());
        variable.set_linkage(Linkage::LLVMWeakAnyLinkage);
        variable
    })
}
