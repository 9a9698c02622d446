//! Replaces undefined references by null. Otherwise a root could hold a stale address from a register, which
//! would be traced or counted.
//!
//! - Needs: nothing.
//! - Ensures: no operand is or contains an `undef` or `poison` reference, and no shuffle makes one.
//!
//! ```diff
//! -%x = select i1 %is_set, ptr addrspace(1) %a, ptr addrspace(1) undef
//! +%x = select i1 %is_set, ptr addrspace(1) %a, ptr addrspace(1) null
//! ```

use super::aggregates;
use crate::diagnostic::Fallible;
use crate::llvm::{Builder, Kind, Module, Value, op};

pub fn clear(module: &Module, function: Value) -> Fallible {
    for instruction in function.instructions() {
        for index in 0..instruction.operand_count() {
            let operand = instruction.operand(index);
            if operand.ty().holds_references() && operand.is_constant() {
                instruction.set_operand(index, defined_throughout(module, operand, instruction)?);
            }
        }
        if instruction.is(op::ShuffleVector)
            && instruction.is_reference()
            && instruction.ty().kind() != Kind::ScalableVector
        {
            let mask = instruction.shuffle_mask();
            if mask.contains(&None) {
                let mask = Value::vector(&Vec::from_iter(
                    mask.into_iter().map(|lane| module.i32(lane.unwrap_or(0))),
                ));
                instruction.replace(Builder::before(module, instruction).shuffle(
                    instruction.operand(0),
                    instruction.operand(1),
                    mask,
                ));
            }
        }
    }
    Ok(())
}

fn defined_throughout(module: &Module, constant: Value, user: Value) -> Fallible<Value> {
    if !constant.ty().is_aggregate() || constant.is_undefined() || constant.is_zero() {
        return Ok(defined(constant));
    }
    // The operands are constant, so the builder folds everything and inserts nothing.
    let builder = Builder::before(module, user);
    Ok(aggregates::reference_paths(module, constant, user)?.iter().fold(constant, |whole, path| {
        let part = path.iter().fold(constant, |from, &index| builder.extract(from, index));
        if defined(part) == part { whole } else { builder.insert_nested(whole, defined(part), path) }
    }))
}

fn defined(constant: Value) -> Value {
    let or_null = |value: Value| if value.is_undefined() { value.ty().zero() } else { value };
    let parts = |count| {
        (0..count).map(|index| constant.constant_lane(index).map(or_null)).collect::<Option<Vec<_>>>()
    };
    match constant.ty().kind() {
        Kind::Vector(lanes) => parts(lanes).map_or(constant, |lanes| Value::vector(&lanes)),
        _ => or_null(constant),
    }
}
