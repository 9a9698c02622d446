//! An object must be pinned during a call that gets its address in a form that no map describes: as a raw
//! pointer, or as a variadic argument.

use rootward_map::abi::flag;
use rustc_hash::FxHashMap;

use super::body::{Body, CONSTANT, Call, Id};
use super::callees::{self, Role};
use super::types::Class;
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::{Position, Value, op};

pub fn check(info: &FunctionInfo) -> Fallible {
    let FunctionInfo { body, frame, .. } = info;
    let has_pins = (0..frame.layout.pinning_slots as usize).any(|word| frame.is_slot(word));
    let rule = "a module with pinning slots must say so as it registers";
    require(!has_pins || info.flags & flag::PINNING_FRAMES != 0, body.function, rule)?;
    if callees::is_thunk(body.function) {
        return Ok(());
    }
    // The pinning slots that each value is stored in, by what it was computed from.
    let mut slots: FxHashMap<Id, Vec<usize>> = FxHashMap::default();
    for access in frame.accesses.iter().filter(|access| frame.is_pinning(access.words.start)) {
        if let Some(value) = access.stored {
            slots.entry(object_of(body, value)).or_default().push(access.words.start);
        }
    }
    for call in body.calls.iter().filter(|call| call.callee.collects == callees::Collects::Maybe) {
        let is_listed = |word: usize| frame.live(call).is_some_and(|live| live.contains(word as u32));
        for hidden in hidden_arguments(info, call) {
            let root = body.nodes[hidden].place.root;
            let is_pinned = match slots.get(&root) {
                Some(words) if words.iter().rev().any(|&word| is_listed(word)) => true,
                // A merge or a reload may be pinned under another value, so any listed pinning slot will do.
                _ => {
                    !is_source(info, root)
                        && frame
                            .live(call)
                            .and_then(|live| live.iter().next())
                            .is_some_and(|first| frame.is_pinning(first as usize))
                }
            };
            let rule = "an object must be pinned while a callee has its raw address, or has it as a variadic argument";
            require(is_pinned, body.nodes[call.node].value, rule)?;
        }
    }
    Ok(())
}

fn hidden_arguments(info: &FunctionInfo, call: &Call) -> impl Iterator<Item = Id> {
    let (body, instruction) = (info.body, info.body.nodes[call.node].value);
    let is_hidden = move |&(index, argument): &(usize, Id)| {
        let is_variadic =
            || (instruction.call_type().parameter_count()..instruction.argument_count()).contains(&index);
        let is_hidden = match body.nodes[argument].class {
            Class::Pointer => info.is_address[argument] && index < instruction.argument_count(),
            Class::Word => info.is_address[argument] && exposes(body, argument) && is_variadic(),
            Class::Reference | Class::References => info.moves(argument) && is_variadic(),
            _ => false,
        };
        is_hidden && !is_copied(call, instruction, index)
    };
    body.operands(call.node).enumerate().filter(is_hidden).map(|(_, argument)| argument)
}

/// What a word is computed from by offsets, casts and changes of its tag bits.
pub fn object_of(body: &Body, mut word: Id) -> Id {
    while (body.is(word, op::Or) || body.is(word, op::And)) && body.operand(word, 1) == CONSTANT {
        word = body.operand(word, 0);
    }
    body.nodes[word].place.root
}

fn exposes(body: &Body, integer: Id) -> bool {
    body.is(integer, op::PtrToInt) && body.nodes[body.operand(integer, 0)].class == Class::Reference
}

/// Whether the callee gets a copy of what an argument points to.
pub fn is_copied(call: &Call, instruction: Value, index: usize) -> bool {
    let copies =
        |call: Value| call.is_call() && call.attribute(Position::Parameter(index), "byval").is_some();
    copies(instruction)
        || call.callee.role == Role::Thunk && call.target.parameters()[index].users().any(copies)
}

/// Whether a value is a parameter, a result or a field, so that no other value stands for its reference.
pub fn is_source(FunctionInfo { body, .. }: &FunctionInfo, id: Id) -> bool {
    match body.nodes[id].opcode {
        None => true,
        Some(op::Load) => Some(body.nodes[body.operand(id, 0)].place.root) != body.roots,
        _ => body.call(id).is_some() && body.role(id) != Role::Computes,
    }
}
