//! Chooses who holds the count of an argument, where the convention's rule is the dearer one and all the
//! calls are in view. Either choice leaves each object's death where the program could notice it.
//!
//! A *reader* frees nothing and calls only readers, so it cannot tell when its arguments die. It borrows them
//! even in `tailcc`, and its tail calls hand over nothing. A tail call from any other function to a reader
//! becomes an ordinary call, which takes one more frame until the readers return.
//!
//! A function that ends by putting a parameter in a new object owns that parameter in any convention.
//!
//! - Needs: every function is normalized.
//! - Ensures: the attributes below record the choices.
//!
//! ```diff
//! -define internal tailcc i64 @length(ptr addrspace(1) %list) {
//! +define internal tailcc i64 @length(ptr addrspace(1) %list) "rootward-reader" {
//! -define internal ptr addrspace(1) @box(ptr addrspace(1) %value) {
//! +define internal ptr addrspace(1) @box(ptr addrspace(1) "rootward-owned" %value) {
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::stores::Stores;
use super::tail_calls::{self, READER};
use crate::ir::place::Place;
use crate::ir::{call_graph, calls};
use crate::llvm::{Module, Position, Tail, Value, op};

const OWNED: &str = "rootward-owned";

/// Whether a function owns a parameter, or a call hands over a count of that argument to its callee.
pub fn is_owned(function_or_call: Value, index: usize) -> bool {
    tail_calls::owns_arguments(function_or_call)
        || function_or_call.attribute(Position::Parameter(index), OWNED).is_some()
}

pub fn choose(module: &Module) {
    let mark =
        |function: Value, position, name| function.add_attribute(position, module.text_attribute(name, ""));
    let functions = module.definitions();
    let own = functions.iter().map(|&function| (function, is_more_than_reader(function))).collect();
    let does_more: FxHashMap<Value, bool> = call_graph::propagate_to_callers(own, |_| true);
    for &function in &functions {
        if does_more[&function] {
            let owned = stored_last(module, function);
            owned.into_iter().for_each(|index| mark(function, Position::Parameter(index), OWNED));
        } else if calls::handles_references(function)
            && (tail_calls::owns_arguments(function) || jumps(function))
        {
            mark(function, Position::Function, READER);
            let is_from_outside = |&call: &Value| {
                call.called_function() == Some(function)
                    && tail_calls::is_jump(call)
                    && does_more[&call.function()]
            };
            function.users().filter(is_from_outside).for_each(|call| call.set_tail(Tail::No));
        }
    }
}

fn jumps(function: Value) -> bool {
    function.blocks().into_iter().filter_map(|block| block.terminator().previous()).any(tail_calls::is_jump)
}

/// Whether each use of a function is a call of it that matches its prototype.
fn has_only_known_calls(function: Value) -> bool {
    let is_plain_call = |user: Value| {
        user.called_function() == Some(function)
            && user.call_type() == function.value_type()
            && user.convention() == function.convention()
            && user.operands().filter(|&operand| operand == function).count() == 1
    };
    function.is_local() && !function.value_type().is_variadic() && function.users().all(is_plain_call)
}

/// Whether a function's own body keeps it from being a reader.
fn is_more_than_reader(function: Value) -> bool {
    let jumps = jumps(function);
    let does_more = |at: Value| match at.opcode() {
        Some(op::Store) => at.operand(0).is_reference(),
        // Stack memory and results come with counts, which no one could release after a tail call.
        Some(op::Alloca) => jumps,
        _ if !at.is_call() || at.calls("llvm.") && at.has_attribute("speculatable") => false,
        _ if jumps && at.ty().holds_references() && !tail_calls::is_jump(at) => true,
        _ => at.called_function().is_none_or(|callee| callee.is_declaration()) || calls::returns_twice(at),
    };
    let is_copied = |index| function.attribute(Position::Parameter(index), "byval").is_some();
    !function.is_exact_definition()
        || function.has_attribute(calls::INTERPOSABLE)
        || tail_calls::owns_arguments(function) && !has_only_known_calls(function)
        || (0..function.parameters().len()).any(is_copied)
        || function.instructions().into_iter().any(does_more)
}

/// The parameters that a function stores in a new object, after all else that the program could notice.
fn stored_last(module: &Module, function: Value) -> Vec<usize> {
    let blocks = function.blocks();
    let mut ends = blocks.iter().filter(|block| block.terminator().is(op::Ret));
    let (Some(&end), None) = (ends.next(), ends.next()) else { return Vec::new() };
    let is_initializing =
        |at: &Value| at.is(op::Store) && calls::is_allocation(Place::of(module, at.operand(1)).root);
    let last = std::iter::successors(end.terminator().previous(), |at| at.previous());
    let last =
        Vec::from_iter(last.take_while(|at| !at.is_call() && (!at.is(op::Store) || is_initializing(at))));
    if !last.iter().any(|at| at.is(op::Store) && at.operand(0).is_argument() && at.operand(0).is_reference())
        || tail_calls::owns_arguments(function)
        || !has_only_known_calls(function)
        || function.users().any(tail_calls::is_jump)
    {
        return Vec::new();
    }
    // On a path that never returns, an owned parameter would be released and a borrowed one is not.
    let (mut returning, mut pending) = (FxHashSet::from_iter([end]), vec![end]);
    while let Some(block) = pending.pop() {
        pending.extend(block.predecessors().filter(|&from| returning.insert(from)));
    }
    let stores = Stores::new(module, function);
    if returning.len() < blocks.len()
        || last.iter().any(|&at| stores.overwrites(at))
        || function.instructions().into_iter().any(calls::returns_twice)
    {
        return Vec::new();
    }
    let is_stored = |parameter: Value| last.iter().any(|at| at.is(op::Store) && at.operand(0) == parameter);
    let parameters = function.parameters().into_iter().enumerate();
    parameters.filter(|&(_, it)| it.is_reference() && is_stored(it)).map(|(index, _)| index).collect()
}
