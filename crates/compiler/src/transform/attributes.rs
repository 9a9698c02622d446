//! What the optimizer may believe about references and the calls that move them.

use crate::ir::calls::{Allocation, Calls};
use crate::ir::place::Place;
use crate::llvm::{Module, Position, Value, op};

/// Of a call or function that may collect, which reads, writes and frees any object.
const EFFECTS: [&str; 4] = ["memory", "nofree", "nosync", "speculatable"];
/// These let a load run where the word it reads is no reference, or after the object has moved.
const SPECULATION: [&str; 2] = ["dereferenceable", "dereferenceable_or_null"];
/// True of an object, but not of the address that it had.
const ALIASING: [&str; 8] =
    ["noalias", "nofree", "readnone", "readonly", "writeonly", "writable", "initializes", "returned"];

/// `allockind("alloc,zeroed")`.
const ZEROED_ALLOCATION: u64 = 0b1_0001;

/// Before the optimizer, which still sees objects that never move.
pub fn strip_before_optimizer(module: &Module, calls: &Calls) {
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

/// Tells the optimizer that new objects are fresh, zeroed and removable. It is not told their size,
/// or it would turn some into untyped globals. Nor is it told which memory an allocation leaves alone: that
/// reads every root, and may run the out-of-memory hook.
pub fn describe_allocators(module: &Module) {
    for function in module
        .functions()
        .into_iter()
        .filter(|function| function.users().any(|call| Allocation::of(call).is_some()))
    {
        function.add_attribute(Position::Function, module.attribute("allockind", ZEROED_ALLOCATION));
        function.add_attribute(Position::Function, module.text_attribute("alloc-family", "rootward"));
        for (name, number) in [("noalias", 0), ("nonnull", 0), ("align", 8)] {
            function.add_attribute(Position::Result, module.attribute(name, number));
        }
    }
}

/// Keeps the stores that clear a reference before a call that may collect. To the optimizer, no call reads
/// an object or a local array whose address has not escaped, but a collection does.
///
/// ```c
/// cache->table = 0;                 // or the old table would be live during the allocation
/// cache->table = allocate_table();
/// ```
pub fn keep_clearing_stores(module: &Module, calls: &Calls, function: Value) {
    for block in function.blocks() {
        let (mut newest, mut pending) = (None, Vec::<Value>::new());
        for instruction in block.instructions() {
            if calls.may_collect(instruction) {
                pending.drain(..).for_each(|store| _ = store.volatile(true));
                newest = Some(instruction);
            } else if instruction.is(op::Store)
                && instruction.operand(0).is_reference()
                && instruction.operand(0).is_zero()
            {
                let place = Place::of(module, instruction.operand(1));
                // A new object holds nothing yet, and a variable with no index will be in registers.
                let is_needless = Some(place.root) == newest || place.is_fixed() && place.offset.is_some();
                pending.extend((!is_needless).then_some(instruction));
            }
        }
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
