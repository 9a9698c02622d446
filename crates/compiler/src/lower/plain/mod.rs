//! Lowers a *plain* module, one compiled with `--references=all`.
//!
//! Such a module stops the heap from moving anything. So LLVM's optimizer needs no protection, and an address may
//! take any form. What is left is to keep every word that may be a pointer where a collection finds it, and to tell
//! the collector of every store of one. A `ptr addrspace(1)` is one more such word.

mod allocation;
mod barriers;
mod boehm;
mod memory;
mod native;
mod roots;
mod words;
mod zeroing;

use rootward_map::abi::flag;

use super::frame::Frame;
use super::thunks::Thunks;
use super::{Lowered, sites, threads, walking};
use crate::diagnostic::Fallible;
use crate::fast_paths::cards;
use crate::ir::calls::Calls;
use crate::ir::contents::Model;
use crate::llvm::{Module, Value};
use crate::maps::Maps;
use crate::options::Step;
use crate::transform::{attributes, edges, placeholders, tail_calls};
use crate::unit::Unit;

/// The passes over the whole module.
pub fn run(unit: &Unit) -> Fallible<Lowered> {
    let (module, has_threads) = (&unit.module, unit.options.threads);
    unit.pass("boehm").run(|| boehm::rename(module));
    unit.pass("aligned-globals").run(|| memory::align_globals(module));
    for function in module.emitted_functions() {
        edges::remove_unreachable(module, function)?;
        edges::hoist_allocas(module, function);
    }
    if has_threads {
        threads::leaves::run(module);
        threads::allocator::run(module);
    }

    // Calls of native code are told apart while they are still in their functions, and not in thunks.
    let (functions, calls) = (module.emitted_functions(), effects_of_calls(module));
    let mut marks = Vec::new();
    for &function in &functions {
        tail_calls::secure(module, function, unit.options.level > 0 && !has_threads);
        marks.push(unit.pass("native-calls").run(|| native::run(unit, &calls, function)));
        edges::remove_unreachable(module, function)?;
        threads::markers::request(module, function);
    }
    let mut thunks = Thunks::new(module);
    if has_threads {
        threads::run(unit, &Model::new(module), &functions, &mut thunks)?;
        unit.pass("held-results").run(|| native::hold_results(module));
    }

    let calls = effects_of_calls(module);
    attributes::strip_from_signatures(module, &calls);
    let mut lowered = Lowered { flags: flag::ALL_REFERENCES | flag::INTERIOR_POINTERS, ..Lowered::default() };
    for (function, mark) in functions.into_iter().zip(marks) {
        lower(unit, &calls, function, mark, &mut lowered.maps, &mut thunks)?;
    }
    cards::table(module);
    walking::make_all_walkable(unit);
    Ok(lowered)
}

/// A call on a stream may collect with or without threads, since `fopencookie` lets the program implement one.
fn effects_of_calls(module: &Module) -> Calls {
    Calls::inferred(module, true)
}

/// The passes over one function. `mark` is the word by which it tells of its calls of native code.
fn lower(
    unit: &Unit,
    calls: &Calls,
    function: Value,
    mark: Option<Value>,
    maps: &mut Maps,
    thunks: &mut Thunks,
) -> Fallible {
    let module = &unit.module;
    attributes::strip_from_body(function, |call| calls.may_collect(call));
    unit.pass("zeroing").when(unit.options.level > 0).run(|| zeroing::run(module, function));
    let allocations = allocation::Plan::new(unit, calls, function);
    unit.pass(Step::Cards).try_run(|| barriers::run(unit, calls, function, &allocations))?;
    let slow_paths = unit.pass("allocation").run(|| allocations.inline(unit));
    edges::remove_unreachable(module, function)?;

    // The mark comes after the slots, which hold the arguments, so that they lie in what it has read.
    let mut frame = Frame::new(module, function);
    let mut sites = sites::Sites::default();
    if function.instructions().into_iter().any(|call| sites::is_safepoint(calls, call)) {
        sites = unit.pass("slots").try_run(|| roots::place(unit, calls, &slow_paths, &mut frame))?;
        unit.pass(Step::UntypedMemory).try_run(|| memory::gather(unit, &mut frame, mark))?;
    }
    placeholders::erase_keep_alives(function);
    if sites::needs_map(calls, &frame) {
        sites.record(unit, &frame, maps, thunks)?;
    }
    frame.finish(unit)
}
