//! Counts the arguments of tail calls, after which no caller is left to release them.
//!
//! In `tailcc` the callee owns its arguments. Any other convention is shared with C, and so must borrow
//! them. There the first `musttail` call of a chain becomes an ordinary call, whose frame has a buffer that
//! owns the arguments. Each later call replaces the buffer's contents by its own arguments, and then jumps.
//! A callee finds the buffer through the variable [`symbol::TAIL_CALL`], the *mailbox*.
//!
//! - Needs: each such call has been given a count of its arguments (`values`).
//! - Ensures: those counts are released, and a chain takes one extra frame however long it is.
//!
//! ```diff
//! +; if no buffer came with this call: make one, call @g normally, release the buffer's contents and return
//! +%old = load ptr addrspace(1), ptr %buffer
//! +store ptr addrspace(1) %a, ptr %buffer
//! +call void @rootward_release(ptr addrspace(1) %old)
//! +store { @g, %buffer }, ptr @rootward_abi_tail_call
//!  musttail call void @g(ptr addrspace(1) %a)
//! ```

use rootward_map::abi::symbol;

use super::references_in;
use super::runtime::{lanes, release};
use crate::ir::calls;
use crate::llvm::{Builder, EQ, Linkage, Module, Odds, Tail, Value, op, word_bytes};
use crate::transform::{landing_pads, regions};

/// The attribute of a function that borrows its arguments in any convention, and jumps only to its like.
pub const READER: &str = "rootward-reader";

/// Whether the convention makes the callee own its arguments.
pub fn owns_arguments(function_or_call: Value) -> bool {
    function_or_call.convention().guarantees_tail_calls() && !function_or_call.has_attribute(READER)
}

/// Whether a call must reuse the frame, which therefore ends before it.
pub fn is_jump(call: Value) -> bool {
    call.is(op::Call)
        && calls::is_guaranteed_tail_call(call)
        && call.next().is_some_and(|next| next.is(op::Ret))
}

pub fn needs_buffer(call: Value) -> bool {
    is_jump(call)
        && !owns_arguments(call)
        && !call.function().has_attribute(READER)
        && !call.call_type().is_variadic()
        && call.arguments().any(|argument| argument.ty().holds_references())
}

/// Gives the buffer the counts that the function's `musttail` calls were handed.
pub fn hand_over_arguments(module: &Module, function: Value) {
    let jumps: Vec<Value> = function.instructions().into_iter().filter(|&call| needs_buffer(call)).collect();
    if jumps.is_empty() {
        return;
    }
    let builder = Builder::before(module, function.entry().first_point());
    let (mailbox, null) = (mailbox(module), module.pointer().zero());
    let is_for_us = builder.compare(EQ, builder.load(module.pointer(), mailbox), function);
    let buffer = builder.select(
        is_for_us,
        builder.load(module.pointer(), builder.offset(mailbox, word_bytes())),
        null,
    );
    builder.store(null, mailbox);
    for jump in jumps {
        let builder = Builder::before(module, jump);
        let references = passed_references(&builder, jump);
        builder.only_if(jump, builder.compare(EQ, buffer, null), Odds::Unlikely);
        start_chain(&builder, jump, &references);

        builder.go_before(jump);
        let previous = read(&builder, buffer, references.len());
        regions::store(&builder, &references, buffer);
        previous.into_iter().for_each(|reference| release(&builder, reference));
        send_buffer(&builder, jump, buffer);
    }
}

/// Ends the builder's block with an ordinary call that holds the arguments of a whole chain.
fn start_chain(builder: &Builder, jump: Value, references: &[Value]) {
    let (module, function) = (builder.module, jump.function());
    let rejoin = builder.block().terminator();
    let buffer =
        Builder::at_entry(module, function).alloca(module.reference().array(references.len() as u64));
    let end_chain = || {
        builder.store(module.pointer().zero(), mailbox(module));
        read(builder, buffer, references.len()).into_iter().for_each(|reference| release(builder, reference));
    };
    regions::store(builder, references, buffer);
    send_buffer(builder, jump, buffer);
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

/// The references among a call's arguments. All calls of a chain have the same prototype, and so the same
/// number of these.
fn passed_references(builder: &Builder, call: Value) -> Vec<Value> {
    let words = |argument: Value| {
        let mut found: Vec<Value> =
            references_in(argument).into_iter().flat_map(|part| lanes(builder, part)).collect();
        // Constant parts have no instruction, and are padded with null.
        let size = builder.module.size_of(argument.ty()).filter(|_| argument.ty().holds_references());
        found.resize((size.unwrap_or(0) / word_bytes()) as usize, builder.module.reference().zero());
        found
    };
    call.arguments().flat_map(words).collect()
}

fn read(builder: &Builder, buffer: Value, count: usize) -> Vec<Value> {
    (0..count as u64)
        .map(|index| builder.load(builder.module.reference(), builder.offset(buffer, index * word_bytes())))
        .collect()
}

fn send_buffer(builder: &Builder, call: Value, buffer: Value) {
    regions::store(builder, &[call.callee(), buffer], mailbox(builder.module));
}

fn mailbox(module: &Module) -> Value {
    module.variable(symbol::TAIL_CALL).unwrap_or_else(|| {
        let ty = module.pointer().array(2);
        let variable = module.add_variable(symbol::TAIL_CALL, ty);
        variable.set_initializer(ty.zero());
        variable.set_linkage(Linkage::LLVMWeakAnyLinkage);
        variable
    })
}
