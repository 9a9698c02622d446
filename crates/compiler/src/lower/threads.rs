//! Polls, and the transitions between managed and foreign code, for `--threads`.
//!
//! A signature with a reference in it says that both sides are running. Any other call that leaves
//! the module suspends the thread, and any other function that foreign code can reach enters.

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::thunks::{Purpose, Thunks};
use crate::fast_paths::poll;
use crate::ir::calls::{self, Calls, GcEffect, LEAF, SORTS};
use crate::ir::contents::{Model, Words};
use crate::ir::timeline;
use crate::llvm::{Block, Builder, Call, Kind, Odds, Position, Tail, Value, op};
use crate::transform::edges;
use crate::unit::Unit;

pub fn run(unit: &Unit, model: &Model, functions: &[Value], thunks: &mut Thunks) {
    let module = &unit.module;
    let calls = Calls::declared(module, true);
    let promised = promised_leaves(functions);
    let position: FxHashMap<Value, usize> =
        functions.iter().enumerate().map(|(index, &function)| (function, index)).collect();
    for (index, &function) in
        functions.iter().enumerate().filter(|(_, function)| !promised.contains(function))
    {
        let outgoing = Vec::from_iter(
            function
                .instructions()
                .into_iter()
                .filter(|&call| calls.may_collect(call) && !call.calls("llvm.")),
        );
        // Every cycle of calls has one that does not go back in the module.
        let may_recur = outgoing.iter().any(|call| {
            !call.calls(symbol::PREFIX) && position.get(&call.callee()).is_none_or(|&callee| callee >= index)
        });
        let headers = loop_headers(function);
        let must_run = !outgoing.is_empty() || !headers.is_empty() || calls::handles_references(function);
        let enters = must_run && !calls::passes_references(function) && is_reachable_from_outside(function);

        // A struct that comes back as integers is in no root until the caller has stored it.
        let words = Words::new(&model.of(function), super::form(unit));
        let is_foreign = |call: &Value| {
            calls.effect(*call) == GcEffect::Unknown
                // Another thread's collection must not read an array that is being permuted.
                && !function.has_attribute(SORTS)
                && !position.contains_key(&call.callee())
                && !calls::passes_references(*call)
                && !words.is_returned_by(module, *call)
        };
        let foreign =
            Vec::from_iter(outgoing.into_iter().filter(|call| is_foreign(call) && call.tail() != Tail::Must));
        edges::isolate_returns(
            module,
            &Vec::from_iter(foreign.iter().copied().filter(|call| call.is(op::Invoke))),
        );
        headers.into_iter().for_each(|header| poll::insert(unit, header.first_point()));
        for call in foreign {
            if calls::returns_twice(call) {
                // It cannot be in a thunk, and a `longjmp` to it comes from foreign code.
                Builder::after(module, call).call_named(symbol::RESUME, module.void(), &[]);
            } else {
                suspend_during(call, thunks);
            }
        }
        match () {
            () if enters && function.value_type().is_variadic() => enter_in_place(unit, function),
            () if enters => enter_through_thunk(unit, function, thunks),
            () if may_recur => poll::insert(unit, function.entry().first_point()),
            () => {}
        }
    }
}

fn suspend_during(call: Value, thunks: &mut Thunks) {
    // `pthread_exit` and cancellation unwind whatever is `nounwind`. The thunk must see that, and
    // resume the thread before it loses the frames that a collector may be walking.
    for holder in [call].into_iter().chain(call.called_function()) {
        holder.remove_attributes(Position::Function, &["nounwind"]);
    }
    thunks.wrap(call, Purpose::Suspend);
}

/// The functions that run under a promise not to collect.
fn promised_leaves(functions: &[Value]) -> FxHashSet<Value> {
    let is_promised = |function: &Value| {
        function.has_attribute(LEAF)
            || function.users().any(|call| call.is_call() && call.has_attribute(LEAF))
    };
    let (mut promised, mut pending) =
        (FxHashSet::default(), Vec::from_iter(functions.iter().copied().filter(is_promised)));
    while let Some(function) = pending.pop() {
        if promised.insert(function) {
            pending.extend(function.instructions().into_iter().filter_map(Value::called_function));
        }
    }
    promised
}

fn is_reachable_from_outside(function: Value) -> bool {
    !function.is_local()
        || function
            .users()
            .any(|user| !user.is_call() || user.arguments().any(|argument| argument == function))
}

/// A block of every cycle, irreducible ones too.
fn loop_headers(function: Value) -> Vec<Block> {
    let order = timeline::dominators_first(function);
    let position: FxHashMap<Block, usize> =
        order.iter().enumerate().map(|(index, &block)| (block, index)).collect();
    order
        .into_iter()
        .filter(|block| block.predecessors().any(|from| position[&from] >= position[block]))
        .collect()
}

/// The function starts again inside a thunk, so its returns, tail calls and exceptions need no change.
fn enter_through_thunk(unit: &Unit, function: Value, thunks: &mut Thunks) {
    let at = function.entry().first_point();
    let builder = Builder::before(&unit.module, at);
    builder.only_if(at, poll::must_stop(unit, &builder), Odds::Rare);
    let (jump, parameters) = (builder.block().terminator(), function.parameters());
    let again = builder.emit(&Call::new(function.value_type(), function, &parameters));
    again.set_convention(function.convention());
    for position in (0..parameters.len()).map(Position::Parameter).chain([Position::Result]) {
        function
            .attributes(position)
            .into_iter()
            .for_each(|attribute| again.add_attribute(position, attribute));
    }
    builder.ret(Some(again).filter(|again| again.ty().kind() != Kind::Void));
    jump.erase();
    thunks.wrap(again, Purpose::Enter);
}

/// Variadic arguments cannot be passed on to a thunk.
fn enter_in_place(unit: &Unit, function: Value) {
    let module = &unit.module;
    let state = Builder::at_entry(module, function).alloca(module.word().array(symbol::ENTRY_WORDS));
    Builder::before(module, function.entry().first_point()).call_named(
        symbol::ENTER,
        module.int(1),
        &[state],
    );
    let exits = function
        .blocks()
        .into_iter()
        .map(Block::terminator)
        .filter(|end| end.is(op::Ret) || end.is(op::Resume));
    for end in exits.filter(|end| end.previous().is_none_or(|call| call.tail() != Tail::Must)) {
        Builder::before(module, end).call_named(symbol::LEAVE, module.void(), &[state]);
    }
}
