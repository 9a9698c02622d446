//! Prepares stack memory for being a root.

use crate::ir::place;
use crate::llvm::{Builder, Module, Position, Value, op, word_bytes};

/// Copies a `byval` parameter into an alloca that takes its place, and returns the alloca. The caller's copy
/// of the argument is in no GC map.
pub fn copy_argument(module: &Module, parameter: Value) -> Value {
    let function = parameter.function();
    let index = function.parameters().iter().position(|&own| own == parameter).expect("it is a parameter");
    let attribute = |name| function.attribute(Position::Parameter(index), name);
    let ty = attribute("byval").expect("it is passed by value").ty();
    let copy = Builder::at_entry(module, function).alloca(ty);
    copy.aligned(copy.alignment().max(attribute("align").map_or(1, |align| align.number() as u32)));
    let builder = Builder::before(module, function.entry().first_point());
    parameter.replace_uses(builder.convert(copy, parameter.ty()));
    builder.copy_memory(copy, parameter, module.usize(module.size_of(ty).unwrap_or(0)));
    copy
}

/// Makes stack memory an ambiguous root, and returns its alloca.
pub fn make_ambiguous(module: &Module, memory: Value) -> Value {
    let alloca = if memory.is(op::Alloca) { memory } else { copy_argument(module, memory) };
    alloca.set_metadata(place::AMBIGUOUS, Some(module.empty_node()));
    alloca.aligned(alloca.alignment().max(word_bytes() as u32))
}
