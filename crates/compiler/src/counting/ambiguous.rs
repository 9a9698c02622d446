//! Keeps alive the objects that ambiguous words may refer to. The three passes here deal with memory, with
//! SSA values, and with calls that write to such memory.
//!
//! - Needs: no counting has been inserted yet.
//! - Ensures: unions and buffers are ambiguous roots, whose counts the runtime keeps. If something may be
//!   freed between a word's definition and its use, the word is copied to an ambiguous root for that time.
//!
//! ```diff
//!  %word = load i64, ptr addrspace(1) %from
//! +call void @rootward_abi_counted_copy(ptr %ambiguous, ptr %copy_of_word, i64 8)
//!  call void @may_free()
//!  store i64 %word, ptr addrspace(1) %to
//! +call void @rootward_abi_counted_copy(ptr %ambiguous, ptr null, i64 8)
//! ```

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::runtime::{call_runtime, copy, spill};
use crate::ir::contents::{self, Holds, Model, Words};
use crate::ir::place::{self, Place};
use crate::ir::{accesses, calls, library};
use crate::llvm::{Builder, Kind, Module, Value, op, word_bytes};
use crate::transform::{edges, regions, stack_roots};

/// Whether an instruction may release a count, once counting has been placed.
fn may_release(module: &Module, instruction: Value) -> bool {
    let is_owner = |address| contents::word_at(module, &Place::of(module, address)) != Holds::No;
    match place::written(instruction) {
        Some((address, value)) => {
            value.ty().holds_references() || contents::is_wide(value.ty()) && is_owner(address)
        }
        None if instruction.calls("llvm.lifetime") => {
            instruction.operand(0).is(op::Alloca) && is_owner(instruction.operand(0))
        }
        None => {
            instruction.is_call() && (!instruction.calls("llvm.") || instruction.calls("llvm.mem"))
                // This may be the last use of the reference that keeps the word's object alive.
                || instruction.operands().any(Value::is_reference)
        }
    }
}

pub fn make_ambiguous_roots(model: &Model, function: Value) {
    let module = model.module;
    isolate_returns(module, function);
    let ambiguous = model.of(function).ambiguous_memory();
    // If nothing can be released, no root is needed. So a union that only reinterprets a number can stay in
    // a register.
    if !ambiguous.is_empty() && function.instructions().into_iter().any(|at| may_release(module, at)) {
        for memory in ambiguous {
            let root = stack_roots::make_ambiguous(module, memory);
            if let Some(call) = last_call_with(root).filter(|_| memory == root) {
                let builder = Builder::after(module, call);
                let bytes = module.usize(module.size_of(root.allocated_type()).unwrap_or(0));
                regions::call_with(
                    &builder,
                    symbol::RELEASE_REGION,
                    &regions::ambiguous(&builder, root, bytes),
                );
            }
        }
    }
}

/// The call after which a temporary is dead, if one block fills it and then passes its words. Clang gives
/// an argument's temporary no lifetime, and its objects would otherwise last until the function ends.
fn last_call_with(temporary: Value) -> Option<Value> {
    let mut accesses = FxHashSet::from_iter(accesses::users(temporary).map(|(user, _)| user));
    let block = accesses.iter().next().filter(|_| temporary.operand(0).integer() == Some(1))?.block();
    let may_return_address =
        |call: Value| call.is_used() && (call.ty().is_aggregate() || call.ty().kind() == Kind::Pointer);
    let (mut calls, mut is_read, mut last) = (FxHashSet::default(), false, None);
    for at in block.instructions() {
        if accesses.remove(&at) {
            match at.opcode()? {
                op::Store
                    if !is_read
                        && accesses::users(temporary).all(|(_, pointer)| pointer != at.operand(0)) => {}
                op::Load => {
                    is_read = true;
                    calls.extend(at.users());
                }
                _ => return None,
            }
        } else if at.is(op::Call)
            && !calls::is_guaranteed_tail_call(at)
            && !may_return_address(at)
            && calls.remove(&at)
        {
            last = Some(at);
        }
    }
    last.filter(|_| accesses.is_empty() && calls.is_empty())
}

/// Keeps alive what each word may refer to, from its definition to its uses.
pub fn hold_words(module: &Module, words: &Words) {
    const MAX_DISTANCE: usize = 32;
    let is_next_to = |word: Value, user: Value| {
        let first = if word.is_argument() {
            word.function().entry().first_point()
        } else {
            word.first_point_of_use()
        };
        let mut between = std::iter::successors(Some(first), |at| at.next()).take(MAX_DISTANCE);
        between.find(|&at| at == user || !at.is(op::Gep) && may_release(module, at)) == Some(user)
    };
    // A pointer that is derived from a call's result needs no root, because the result's root keeps the
    // object alive.
    let is_derived = |word: Value| {
        !words.may_be_copy(word)
            && (!word.is_call()
                || library::returns_into_first_argument(word) && word.operand(0).is(op::AddrSpaceCast))
    };
    let (mut held, mut order) = (FxHashMap::default(), Vec::new());
    for &(user, index) in &words.uses {
        let word = user.operand(index);
        let leaves = user.is(op::Ret) || user.is_call() && calls::is_guaranteed_tail_call(user);
        if leaves {
            defer_release_of_words(&Builder::before(module, user), word);
        }
        // An argument is kept alive by the caller.
        if word.is_argument() || is_derived(word) || module.size_of(word.ty()).is_none() {
            continue;
        }
        let is_safe = user.is(op::Store) && !words.is_interior(word) && is_next_to(word, user);
        if is_safe && let Some(source) = place::read(word).filter(|source| source.is_reference()) {
            // The source object keeps the word's object alive until the store has counted it.
            call_runtime(&Builder::after(module, user), symbol::KEEP_ALIVE, &[source]);
        } else if !is_safe {
            order.extend((!held.contains_key(&word)).then_some(word));
            held.entry(word).or_insert_with(Vec::new).push(user);
        }
    }
    order.into_iter().for_each(|word| hold(module, words, word, &held[&word]));
}

/// Copies a word to an ambiguous root of its own. If all users are in the word's block, the root is cleared
/// after the last one. Otherwise it holds the word until the word is next defined, or the function ends.
fn hold(module: &Module, words: &Words, word: Value, users: &[Value]) {
    let (entry, builder) = (Builder::at_entry(module, word.function()), Builder::after(module, word));
    let (root, bytes) = (
        stack_roots::make_ambiguous(module, entry.alloca(word.ty())),
        module.size_of(word.ty()).unwrap_or(0),
    );
    copy(&builder, root, spill(&builder, word), module.usize(bytes));
    if let Some(source) = place::read(word).filter(|source| source.is_reference()) {
        call_runtime(&builder, symbol::KEEP_ALIVE, &[source]);
    }
    if word.is_call() {
        keep_arguments(&builder, word);
    }
    let is_local = |&user: &Value| {
        let ends_use =
            !user.is_terminator() && !words.contains(user) && !calls::is_guaranteed_tail_call(user);
        user.block() == word.block() && ends_use
    };
    if users.iter().all(is_local) {
        let rest = std::iter::successors(Some(word), |at| at.next()).filter(|at| users.contains(at));
        let last = rest.take(FxHashSet::from_iter(users).len()).last().expect("the users follow the word");
        copy(&Builder::after(module, last), root, module.pointer().zero(), module.usize(bytes));
    }
}

/// Keeps the objects that a call was given alive until the builder's place.
fn keep_arguments(builder: &Builder, call: Value) {
    let module = builder.module;
    let is_pointer = |argument: &Value| matches!(argument.ty().kind(), Kind::Pointer | Kind::Reference);
    for object in call.arguments().filter(is_pointer).filter(|&argument| is_object(module, argument)) {
        let object =
            if object.is(op::AddrSpaceCast) && !object.is_reference() { object.operand(0) } else { object };
        call_runtime(builder, symbol::KEEP_ALIVE, &[builder.convert(object, module.reference())]);
    }
}

fn is_object(module: &Module, value: Value) -> bool {
    !value.is_constant() && Place::of(module, value).may_be_heap()
}

/// A callee that gets an object and an ambiguous root may store an address of the object in the root, as
/// `strtol` does. So the root's words are counted again after the call.
pub fn recount_after_calls(module: &Module, function: Value) {
    for call in function.instructions().into_iter().filter(|&call| call.is_call() && !call.calls("llvm.")) {
        if call.calls(symbol::PREFIX)
            || calls::is_guaranteed_tail_call(call)
            || !call.arguments().any(|argument| is_object(module, argument))
        {
            continue;
        }
        let roots = call.arguments().map(|argument| Place::of(module, argument)).filter(Place::is_ambiguous);
        let roots = Vec::from_iter(roots.map(|place| place.root).filter(|root| root.is_static_alloca()));
        if roots.is_empty() {
            continue;
        }
        let builder = Builder::after(module, call);
        for root in roots {
            let size = module.usize(module.size_of(root.allocated_type()).unwrap_or(0));
            copy(&builder, root, root, builder.multiply(builder.bits(root.operand(0)), size));
        }
        keep_arguments(&builder, call);
    }
}

/// Gives each invoke that words may have to be counted after a normal destination of its own.
fn isolate_returns(module: &Module, function: Value) {
    let ends = function.blocks().into_iter().map(|block| block.terminator());
    let moves_words = |end: &Value| {
        end.is(op::Invoke)
            && (contents::is_wide(end.ty()) || end.arguments().any(|argument| is_object(module, argument)))
    };
    edges::isolate_returns(module, &Vec::from_iter(ends.filter(moves_words)));
}

fn defer_release_of_words(builder: &Builder, words: Value) {
    let count = builder.module.size_of(words.ty()).unwrap_or(0) / word_bytes();
    call_runtime(builder, symbol::DEFER_RELEASE_WORDS, &[spill(builder, words), builder.module.usize(count)]);
}
