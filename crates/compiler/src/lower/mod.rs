//! Makes a module's references safe for a collector that moves them.
//!
//! Control flow changes first: polls, allocation and barriers. Then the roots of each function are
//! analysed once and placed in its frame.

mod allocation;
mod barriers;
mod debugging;
mod escapes;
mod explain;
mod frame;
mod memory;
mod reloads;
mod sites;
mod thread_state;
mod threads;
mod thunks;
mod undefined;
mod walking;

use rootward_analysis::{Carry, Safepoint, Slots};
use rootward_inspect::explain as report;
use rootward_map::abi::{flag, symbol};
use rustc_hash::FxHashSet;

use self::frame::Frame;
pub use self::sites::{INDEX as MAP_INDEX, Maps, add_markers, freeze_callees, shield_blocks};
use self::thunks::Thunks;
use crate::diagnostic::Fallible;
use crate::ir::calls::{self, Calls, Reach};
use crate::ir::edges;
use crate::ir::graph::Graph;
use crate::ir::rooted::Rooted;
use crate::llvm::{Builder, Position, Value};
use crate::options::Heap;
use crate::prepare::{aggregates, hiding, promises, shadows, tail_calls};
use crate::unit::Unit;

/// What lowering found out about a module.
#[derive(Default)]
pub struct Lowered {
    pub maps: Maps,
    /// A union of [`flag`]s.
    pub flags: u32,
    pub explanations: Vec<report::Function>,
}

struct Lowering<'u> {
    unit: &'u Unit,
    calls: Calls,
    thunks: Thunks<'u>,
    explains: bool,
    result: Lowered,
}

pub fn run(unit: &Unit, explains: bool) -> Fallible<Lowered> {
    let module = &unit.module;
    hiding::reveal(module);
    let functions = module.emitted_functions();
    for &function in &functions {
        edges::remove_unreachable(module, function)?;
        edges::hoist_allocas(module, function);
    }
    let mut thunks = Thunks::new(module);
    if unit.options.threads {
        threads::run(unit, &functions, &mut thunks);
    }
    let calls = Calls::inferred(module, unit.options.threads);
    for function in module.functions() {
        promises::withdraw_from_signature(function, calls.of_function(function).may_collect());
    }
    let mut lowering = Lowering { unit, calls, thunks, explains, result: Lowered::default() };
    for function in functions {
        if calls::handles_references(function) {
            lowering.lower(function)?;
        }
    }
    walking::make_walkable(unit, &lowering.calls, &mut lowering.thunks);
    if unit.options.lowers_before_optimizer() {
        // A safepoint belongs to its function's frame and map.
        let calls = Calls::inferred(module, unit.options.threads);
        for function in
            module.definitions().into_iter().filter(|&function| calls.of_function(function) > Reach::Inferred)
        {
            for holder in function.users().filter(|user| user.is_call()).chain([function]) {
                holder.remove_attributes(Position::Function, &["alwaysinline"]);
            }
            module.mark(function, &["noinline"]);
        }
    }
    Ok(lowering.result)
}

impl Lowering<'_> {
    fn lower(&mut self, function: Value) -> Fallible {
        let (unit, module, calls) = (self.unit, &self.unit.module, &self.calls);
        shadows::run(module, function);
        aggregates::split(module, function)?;
        edges::isolate_reference_edges(module, function);
        undefined::clear(module, function)?;
        promises::withdraw_from_body(function, |call| calls.may_collect(call));

        let bases = escapes::hold_new_objects_tagged(unit, function);
        if escapes::has_interior_pointers(unit, calls, function, &bases)? {
            self.result.flags |= flag::INTERIOR_POINTERS;
        }
        let mut frame = Frame::new(module, function);
        if frame.pin_arguments(calls)? {
            self.result.flags |= flag::PINNING_FRAMES;
        }
        let mut slow_paths = FxHashSet::default();
        if unit.options.heap == Heap::Tracing {
            let allocations = allocation::Plan::new(unit, calls, function);
            barriers::place(unit, function, &allocations)?;
            slow_paths = allocations.inline(unit);
            edges::isolate_reference_edges(module, function);
        }
        tail_calls::secure(module, function, unit.options.level > 0);
        edges::remove_unreachable(module, function)?;

        let has_sites = function.instructions().into_iter().any(|call| sites::is_safepoint(calls, call));
        let ends_in_slots = unit.target.reaches_frame_from_above(function);
        if has_sites && ends_in_slots {
            memory::gather(unit, &mut frame)?;
        }
        let safepoint = |call: Value| match () {
            () if calls::returns_twice(call) => Some(Safepoint::Reentry),
            () if !sites::is_safepoint(calls, call) => None,
            // Unoptimized code keeps its variables in their slots, where a debugger finds them.
            () if unit.options.level == 0 || call.is_terminator() => Some(Safepoint::Hot),
            () if slow_paths.contains(&call) || threads::is_poll(call) => Some(Safepoint::Cold),
            () => Some(Safepoint::Hot),
        };
        let mut rooted = Rooted::new(module, Graph::new(function, &bases, safepoint), Carry::Bases);
        let mut slots = Slots::new(&rooted.roots);
        if ends_in_slots {
            slots.reverse(&rooted.roots);
        }
        frame.add_slots(&slots);
        if self.explains {
            self.result.explanations.push(explain::function(function, &rooted, &slots, calls));
        }
        let sites = sites::find(&rooted, &slots, &frame, calls);
        reloads::run(&mut rooted, &slots, &frame)?;
        if has_sites && !ends_in_slots {
            memory::gather(unit, &mut frame)?;
        }
        erase_keep_alives(function);
        if unit.options.lowers_before_optimizer() && frame.holds_roots() {
            // To the optimizer, a bundle's operand is only read.
            Builder::before(module, function.entry().first_point()).opaque(module.void(), "r", frame.block);
        }
        let trusts = |call: &Value| call.is_call() && calls.reach(*call).is_trusted();
        if frame.holds_roots() || function.instructions().iter().any(trusts) {
            self.result.maps.record(unit, &frame, sites, &mut self.thunks)?;
        }
        frame.finish()
    }
}

fn erase_keep_alives(function: Value) {
    for call in function.instructions().into_iter().filter(|call| call.calls_exactly(symbol::KEEP_ALIVE)) {
        // An invoke of it stays, and does nothing.
        if !call.is_terminator() {
            call.erase();
        }
    }
}
