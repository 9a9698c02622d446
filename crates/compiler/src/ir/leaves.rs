//! With `--threads`, where *leaf code* starts: the code that must neither poll nor change its thread's state.

use rustc_hash::FxHashSet;

use super::call_graph::{calls_of, closure};
use super::calls::{self, LEAF};
use super::library;
use crate::llvm::{Linkage, Position, Value};

/// The functions that are leaf code whoever calls them.
pub fn entry_points(functions: &[Value]) -> FxHashSet<Value> {
    let mut implicit =
        FxHashSet::from_iter(functions.iter().copied().filter(|&it| library::is_called_implicitly(it)));
    // A function that gets hold of references by itself must enter first. Then it is a language's own
    // `rand` or `strdup`, and a call that takes it for the C library's stops the program if it collects.
    if !implicit.is_empty() {
        let managed = functions.iter().copied().filter(|&function| calls::handles_references(function));
        let managed = closure(managed, |function| {
            calls_of(function).filter(|&call| !is_marked(call)).map(Value::function)
        });
        implicit.retain(|&function| !managed.contains(&function) || calls::passes_references(function));
    }
    let is_resolver = |function: Value| {
        let names = closure([function], |name| name.users().filter(|user| user.is_alias()));
        names.iter().any(|name| name.users().any(Value::is_ifunc))
    };
    implicit.extend(functions.iter().filter(|&&it| it.has_attribute(LEAF) || is_resolver(it)));
    implicit
}

pub fn is_marked(call: Value) -> bool {
    call.own_attribute(Position::Function, LEAF).is_some()
}

/// The function of this module that an instruction calls, by its own name or by an alias.
pub fn definition_called_by(call: Value) -> Option<Value> {
    let callee = call.is_call().then(|| call.callee());
    let callee = std::iter::successors(callee, |name| name.is_alias().then(|| name.operand(0))).last()?;
    let is_emitted =
        || !callee.is_declaration() && callee.linkage() != Linkage::LLVMAvailableExternallyLinkage;
    (callee.is_function() && is_emitted()).then_some(callee)
}
