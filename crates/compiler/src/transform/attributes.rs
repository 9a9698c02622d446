//! Strips the attributes and metadata that are false when a call may move or free objects.
//!
//! - Needs: to know which calls may collect.
//! - Ensures: LLVM assumes nothing that a collection would break. Before the optimizer, facts about aliasing
//!   are kept, because references are not yet reloaded and so still identify their objects.
//!
//! ```diff
//! -declare void @may_collect(ptr addrspace(1) noalias dereferenceable(8)) memory(none)
//! +declare void @may_collect(ptr addrspace(1))
//! -%field = load ptr addrspace(1), ptr addrspace(1) %a, !invariant.load !0
//! +%field = load ptr addrspace(1), ptr addrspace(1) %a
//! ```

use crate::ir::call_graph::calls_of;
use crate::ir::calls::Calls;
use crate::llvm::{Module, Position, Value, op};

/// These are false of a call that may collect, since a collection may read, write and free any object.
const EFFECTS: [&str; 4] = ["memory", "nofree", "nosync", "speculatable"];
/// These let LLVM speculate a load to where the word is not a reference, or the object has moved.
const SPECULATION: [&str; 2] = ["dereferenceable", "dereferenceable_or_null"];
/// These are true of an object, but not of its address, which another object may have after a collection.
const ALIASING: [&str; 8] =
    ["noalias", "nofree", "readnone", "readonly", "writeonly", "writable", "initializes", "returned"];

/// Strips only [`EFFECTS`] and [`SPECULATION`].
pub fn strip_before_optimizer(module: &Module, threads: bool) {
    let calls = Calls::inferred(module, threads);
    for function in module.functions() {
        strip(function, calls.of_function(function).may_collect(), &SPECULATION);
        for instruction in function.instructions() {
            if instruction.is_call() {
                strip(instruction, calls.may_collect(instruction), &SPECULATION);
            } else if instruction.is_reference() {
                SPECULATION.iter().for_each(|name| instruction.set_metadata(name, None));
            }
        }
    }
}

pub fn strip_from_signatures(module: &Module, calls: &Calls) {
    for function in module.functions() {
        strip_from_signature(function, calls.of_function(function).may_collect());
    }
}

/// Strips everything that relocation makes false from a function's declaration.
pub fn strip_from_signature(function: Value, may_collect: bool) {
    if !function.name().starts_with("llvm.") {
        strip(function, may_collect, &[&SPECULATION[..], &ALIASING].concat());
        function.remove_attributes(Position::Function, &["allockind"]);
        // A raw pointer may point to roots, which the collector writes through a pointer of its own.
        for index in (0..function.parameters().len()).filter(|_| may_collect && !function.is_declaration()) {
            function.remove_attributes(Position::Parameter(index), &["noalias"]);
        }
    }
}

/// Strips everything that relocation makes false from a function's instructions.
pub fn strip_from_body(function: Value, may_collect: impl Fn(Value) -> bool) {
    let false_of_references = [&SPECULATION[..], &ALIASING].concat();
    for instruction in function.instructions() {
        // Matching on the opcode asks LLVM once for each instruction, where `is_call` and `is` would ask
        // several times.
        match instruction.opcode() {
            Some(op::Call | op::Invoke | op::CallBr) if !instruction.calls("llvm.") => {
                strip(instruction, may_collect(instruction), &false_of_references);
                if instruction.has_metadata() {
                    ["alias.scope", "noalias"].iter().for_each(|name| instruction.set_metadata(name, None));
                }
            }
            Some(op::Call) if instruction.calls("llvm.invariant.start") => {
                instruction.replace(instruction.ty().poison());
            }
            Some(op::Load | op::Store) if instruction.has_metadata() => strip_from_access(instruction),
            _ => {}
        }
    }
}

fn strip_from_access(access: Value) {
    for name in ["invariant.load", "invariant.group", "noalias"].iter().chain(&SPECULATION) {
        access.set_metadata(name, None);
    }
    // A TBAA tag whose fourth operand is 1 says that the memory never changes.
    let is_constant = |tag: &Value| tag.operand_count() == 4 && tag.operand(3).integer() == Some(1);
    if let Some(tag) = access.metadata("tbaa").filter(is_constant) {
        access.set_metadata("tbaa", Some(tag.metadata_prefix(3)));
    }
}

fn strip(function_or_call: Value, may_collect: bool, of_references: &[&str]) {
    let (result, values) = match function_or_call.is_function() {
        true => (function_or_call.value_type().result(), function_or_call.parameters()),
        false => (function_or_call.ty(), function_or_call.arguments().collect()),
    };
    if may_collect {
        function_or_call.remove_attributes(Position::Function, &EFFECTS);
    }
    if result.is_reference() {
        function_or_call.remove_attributes(Position::Result, of_references);
    }
    for (index, _) in values.iter().enumerate().filter(|(_, value)| value.is_reference()) {
        function_or_call.remove_attributes(Position::Parameter(index), of_references);
    }
}

/// Keeps the optimizer from inlining one call, or any call of a function.
pub fn forbid_inlining(module: &Module, function_or_call: Value) {
    // The attribute of a call would win over that of its callee.
    for it in calls_of(function_or_call).chain([function_or_call]) {
        it.remove_attributes(Position::Function, &["alwaysinline"]);
    }
    module.mark(function_or_call, &["noinline"]);
}
