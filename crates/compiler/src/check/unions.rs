//! Unions that hold references, in memory that is scanned by its type or not at all.
//!
//! Clang gives a union the type of its first widest member. So this global is no root, although the same
//! stack would be one in a local variable or an object:
//!
//! ```c
//! struct { union { double number; Ref object; } stack[256], *top; } machine;
//! ```

use rustc_hash::FxHashSet;

use super::findings::{Findings, Loss, Rule, name_or};
use super::function_info::FunctionInfo;
use crate::ir::calls;
use crate::ir::contents::Model;
use crate::ir::place::{self, Place};
use crate::llvm::{Kind, Type, Value, op};

const GLOBAL: Rule = Rule {
    code: "untyped-memory",
    remedy: "make the reference the union's first member and no other wider, or keep the variable in an object",
};
const NATIVE: Rule = Rule {
    code: "untyped-memory",
    remedy: "keep the union in an object, or register the memory with `rootward_add_roots`",
};

/// `allocation_of` gives the call of `malloc` or `new` that a pointer may come from.
pub fn check(
    model: &Model,
    infos: &[FunctionInfo],
    allocation_of: &dyn Fn(Value) -> Option<Value>,
    findings: &mut Findings,
) {
    let (module, mut unions) = (model.module, FxHashSet::default());
    for access in infos.iter().flat_map(|info| info.having(&[op::Load, op::Store])) {
        let (address, value) = place::written(access).unwrap_or((access.operand(0), access));
        if value.is_reference() && !value.is_constant() {
            unions.extend(pointee(address).filter(|&ty| is_union(ty) && model.has_union(ty)));
        }
    }
    let has_references = |ty: Type| !unions.is_empty() && model.has_union(ty) && has_any(ty, &unions);
    let mut reported = FxHashSet::default();
    for variable in module.variables().into_iter().filter(|it| !it.is_declaration() && !it.is_read_only()) {
        if has_references(variable.value_type()) && reported.insert(variable) {
            findings.add(&GLOBAL, Loss::Possible, variable, || {
                let name = name_or(variable, "a variable");
                format!(
                    "{name} has a union that the program keeps references in, and its type has none there"
                )
            });
        }
    }
    for copy in infos.iter().flat_map(|info| info.having(&[op::Call])).filter(|&call| calls::is_copy(call)) {
        let [to, from] = [0, 1].map(|side| Place::of(module, copy.operand(side)));
        if to.root.is_variable()
            && from.may_be_heap()
            && model.has_union(to.root.value_type())
            && reported.insert(to.root)
        {
            findings.add(&GLOBAL, Loss::Possible, copy, || {
                let name = name_or(to.root, "a variable");
                format!("a union that may hold a reference is copied to {name}, whose type has none there")
            });
        } else if from.declared_type().is_some_and(has_references)
            && let Some(allocation) = allocation_of(to.root)
        {
            findings.add(&NATIVE, Loss::Possible, copy, || {
                format!(
                    "a union that may hold a reference is copied to memory from `{}`",
                    allocation.callee().name()
                )
            });
        }
    }
}

fn is_union(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Struct(_)) && ty.name().starts_with("union.")
}

/// The type that an address was computed for.
fn pointee(address: Value) -> Option<Type> {
    match address.opcode() {
        Some(op::Alloca) => Some(address.allocated_type()),
        Some(op::Gep) => Some(
            address
                .operands()
                .skip(2)
                .fold(address.indexed_type(), |ty, index| ty.element(index.integer().unwrap_or(0) as u64)),
        ),
        _ => address.is_variable().then(|| address.value_type()),
    }
}

fn has_any(ty: Type, wanted: &FxHashSet<Type>) -> bool {
    let (mut pending, mut seen) = (vec![ty], FxHashSet::default());
    while let Some(ty) = pending.pop() {
        match ty.kind() {
            _ if wanted.contains(&ty) => return true,
            Kind::Struct(fields) if seen.insert(ty) => {
                pending.extend((0..fields.into()).map(|field| ty.element(field)))
            }
            Kind::Array(_) => pending.push(ty.element(0)),
            _ => {}
        }
    }
    false
}
