//! Finds the *leaf code* of a module, which must neither poll nor change its thread's state. It is:
//!
//! - a function or a call that is marked `"gc-leaf-function"`, such as a signal handler;
//! - an ifunc resolver, which runs before thread-local storage and relocations are ready;
//! - the program's own `malloc`, `memcpy` or the like, which is called where no safepoint is expected;
//! - and whatever those call in this module.
//!
//! Needs: no function has polls yet, and no analysis of the module is kept, since functions are added.
//!
//! Ensures: [`is_leaf`] holds for all of that code. A helper that other code may call too keeps its polls,
//! and the leaf code calls a copy.
//!
//! ```llvm
//! define void @handler() "gc-leaf-function" {     define void @handler() "gc-leaf-function" {
//!   call void @helper()                             call void @helper.leaf()
//! define void @helper() { ...                     define void @helper() { ...
//!                                                 define internal void @helper.leaf() { ...
//! ```

use rustc_hash::FxHashMap;

use crate::ir::call_graph::closure;
use crate::ir::calls::{INTERPOSABLE, LEAF};
use crate::ir::leaves::{definition_called_by, entry_points, is_marked};
use crate::llvm::{Builder, EQ, Linkage, Module, Position, Value};

const NO_POLLS: &str = "rootward-no-polls";

pub fn is_leaf(function: Value) -> bool {
    function.has_attribute(NO_POLLS)
}

pub fn run(module: &Module) {
    let functions = module.emitted_functions();
    let mut leaves = entry_points(&functions);
    let mut callees = FxHashMap::<Value, Vec<Value>>::default();
    let mut marked_calls = Vec::new();
    for call in functions.iter().flat_map(|function| function.instructions()) {
        match definition_called_by(call) {
            Some(_) if is_marked(call) => marked_calls.push(call),
            Some(callee) => callees.entry(call.function()).or_default().push(callee),
            None => {}
        }
    }
    let callees = |function| callees.get(&function).into_iter().flatten().copied();
    let marked_callees = marked_calls.iter().filter_map(|&call| definition_called_by(call));
    let reached = closure(leaves.iter().copied().chain(marked_callees), callees);
    // Such a function cannot be copied, so its other callers lose its polls.
    leaves.extend(reached.iter().filter(|function| function.has_block_addresses()));

    let is_helper = |function: &Value| reached.contains(function) && !leaves.contains(function);
    let has_other_callers = |&helper: &Value| {
        let is_from_leaf = |call: Value| {
            call.called_function() == Some(helper)
                && call.arguments().all(|argument| argument != helper)
                && (is_marked(call) || reached.contains(&call.function()))
        };
        !helper.is_local() || !helper.users().all(is_from_leaf)
    };
    let shared = functions.iter().copied().filter(is_helper).filter(has_other_callers);
    let shared = closure(shared, |helper| callees(helper).filter(is_helper));

    let (mut copies, mut leaf_code) = (FxHashMap::default(), Vec::new());
    for &function in functions.iter().filter(|function| reached.contains(function)) {
        let copy = shared.contains(&function).then(|| module.copy_function(function, ".leaf"));
        copies.extend(copy.map(|copy| (function, copy)));
        leaf_code.push(copy.unwrap_or(function));
    }
    for function in &leaf_code {
        function.add_attribute(Position::Function, module.text_attribute(NO_POLLS, ""));
    }
    marked_calls.retain(|call| !is_leaf(call.function()));
    for call in leaf_code.iter().flat_map(|function| function.instructions()).chain(marked_calls) {
        if let Some((original, &copy)) =
            definition_called_by(call).and_then(|it| Some((it, copies.get(&it)?)))
        {
            redirect(module, call, original, copy);
        }
    }
}

/// Makes a call go to `copy`, unless the linker has replaced `original` by a different function.
fn redirect(module: &Module, call: Value, original: Value, copy: Value) {
    let name = call.callee();
    let is_weak = matches!(name.linkage(), Linkage::LLVMWeakAnyLinkage | Linkage::LLVMLinkOnceAnyLinkage);
    // All the definitions in a comdat are equivalent, and this module's may be discarded.
    if original.has_comdat() || !is_weak && !original.has_attribute(INTERPOSABLE) {
        return call.set_callee(copy);
    }
    let builder = Builder::before(module, call);
    let is_ours = builder.compare(EQ, builder.opaque_copy(name), module.private_alias(original));
    call.set_callee(builder.select(is_ours, copy, name));
    call.add_attribute(Position::Function, module.text_attribute(LEAF, ""));
}
