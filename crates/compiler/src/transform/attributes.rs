//! What the optimizer may believe about references and the calls that move them.

use crate::ir::calls::Calls;
use crate::llvm::{Module, Position, Value, op};

/// Of a call or function that may collect, which reads, writes and frees any object.
const EFFECTS: [&str; 4] = ["memory", "nofree", "nosync", "speculatable"];
/// These let a load run where the word it reads is no reference, or after the object has moved.
const SPECULATION: [&str; 2] = ["dereferenceable", "dereferenceable_or_null"];
/// True of an object, but not of the address that it had.
const ALIASING: [&str; 8] =
    ["noalias", "nofree", "readnone", "readonly", "writeonly", "writable", "initializes", "returned"];

/// Before the optimizer, which still sees objects that never move.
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

/// Removes from a function's declaration what relocation makes false.
pub fn strip_from_signature(function: Value, may_collect: bool) {
    if !function.name().starts_with("llvm.") {
        strip(function, may_collect, &[&SPECULATION[..], &ALIASING].concat());
        function.remove_attributes(Position::Function, &["allockind"]);
        // The collector writes the roots behind a raw pointer, by another way.
        for index in (0..function.parameters().len()).filter(|_| may_collect && !function.is_declaration()) {
            function.remove_attributes(Position::Parameter(index), &["noalias"]);
        }
    }
}

/// The same for its body.
pub fn strip_from_body(function: Value, may_collect: impl Fn(Value) -> bool) {
    let false_of_references = [&SPECULATION[..], &ALIASING].concat();
    for instruction in function.instructions() {
        // One query of LLVM for each instruction, where `is_call` and `is` would make several.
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
    // A fourth operand of 1 says that the memory never changes.
    let is_constant = |tag: &Value| tag.operand_count() == 4 && tag.operand(3).integer() == Some(1);
    if let Some(tag) = access.metadata("tbaa").filter(is_constant) {
        access.set_metadata("tbaa", Some(tag.metadata_prefix(3)));
    }
}

fn strip(holder: Value, may_collect: bool, of_references: &[&str]) {
    let (result, values) = match holder.is_function() {
        true => (holder.value_type().result(), holder.parameters()),
        false => (holder.ty(), holder.arguments().collect()),
    };
    if may_collect {
        holder.remove_attributes(Position::Function, &EFFECTS);
    }
    if result.is_reference() {
        holder.remove_attributes(Position::Result, of_references);
    }
    for (index, _) in values.iter().enumerate().filter(|(_, value)| value.is_reference()) {
        holder.remove_attributes(Position::Parameter(index), of_references);
    }
}
