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
mod pins;
mod reloads;
mod sites;
mod threads;
mod thunks;
mod undefined;
mod walking;

use rootward_analysis::{Carry, Safepoint, Slots};
use rootward_inspect::explain as report;
use rootward_map::abi::{flag, symbol};
use rustc_hash::FxHashSet;

use self::frame::Frame;
pub use self::sites::{add_markers, freeze_callees, shield_blocks};
use self::thunks::Thunks;
pub use self::walking::keep_registers;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::fast_paths::poll;
use crate::ir::calls::{self, Calls, GcEffect};
use crate::ir::contents::{Form, Model, Words};
use crate::ir::graph::Graph;
use crate::llvm::{Builder, Position, Value};
use crate::maps::Maps;
use crate::options::{Heap, Step};
use crate::transform::rooted::Rooted;
use crate::transform::{aggregates, attributes, derived_pointers, edges, exposure, placeholders, tail_calls};
use crate::unit::Unit;

/// One is enough to turn on the lookup of interior pointers, but the user must mend them all.
const MAX_NOTES: usize = 5;

/// What lowering found out about a module.
#[derive(Default)]
pub struct Lowered {
    pub maps: Maps,
    /// A union of [`flag`]s.
    pub flags: u32,
    pub explanations: Vec<report::Function>,
    /// What makes the program slower, for `check`.
    pub notes: Vec<Diagnostic>,
}

struct Lowering<'u> {
    unit: &'u Unit,
    calls: Calls,
    model: &'u Model<'u>,
    thunks: Thunks<'u>,
    explains: bool,
    result: Lowered,
}

pub fn run(unit: &Unit, explains: bool) -> Fallible<Lowered> {
    let module = &unit.module;
    placeholders::restore(module);
    let functions = module.emitted_functions();
    for &function in &functions {
        edges::remove_unreachable(module, function)?;
        edges::hoist_allocas(module, function);
    }
    let (model, mut thunks) = (Model::new(module), Thunks::new(module));
    if unit.options.threads && unit.takes(Step::Transitions) {
        threads::run(unit, &model, &functions, &mut thunks);
    }
    let calls = Calls::inferred(module, unit.options.threads);
    for function in module.functions().into_iter().filter(|_| unit.takes(Step::StrippedAttributes)) {
        attributes::strip_from_signature(function, calls.of_function(function).may_collect());
    }
    let mut lowering = Lowering { unit, calls, model: &model, thunks, explains, result: Lowered::default() };
    for function in functions {
        if calls::handles_references(function) || lowering.may_hide_references(function) {
            lowering.lower(function)?;
        }
    }
    pins::erase_marks(module);
    for function in module.emitted_functions().into_iter().filter(|_| unit.takes(Step::UnwindTables)) {
        walking::make_walkable(unit, function);
    }
    if unit.options.lowers_before_optimizer() && unit.takes(Step::NoInlining) {
        // A safepoint belongs to its function's frame and map.
        let calls = Calls::inferred(module, unit.options.threads);
        for function in module
            .definitions()
            .into_iter()
            .filter(|&function| calls.of_function(function) > GcEffect::Inferred)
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
    /// Whether a function with no reference of its own may keep another's over a safepoint, as a generic
    /// sort does with the element that it is inserting.
    fn may_hide_references(&self, function: Value) -> bool {
        let is_safepoint = |call| sites::is_safepoint(&self.calls, call);
        if self.unit.options.heap != Heap::Tracing || !function.instructions().into_iter().any(is_safepoint) {
            return false;
        }
        let contents = self.model.of(function);
        function.has_attribute(calls::SORTS)
            || !contents.ambiguous_memory().is_empty()
            || !Words::new(&contents, form(self.unit)).uses.is_empty()
    }

    fn lower(&mut self, function: Value) -> Fallible {
        let (unit, module, calls) = (self.unit, &self.unit.module, &self.calls);
        let is_tracing = unit.options.heap == Heap::Tracing;
        if is_tracing {
            exposure::run(module, calls, function);
        }
        if unit.takes(Step::DerivedPointers) {
            derived_pointers::run(module, function);
        }
        if unit.takes(Step::SplitAggregates) {
            aggregates::split(module, function)?;
        }
        edges::isolate_reference_edges(module, function);
        if unit.takes(Step::DefinedReferences) {
            undefined::clear(module, function)?;
        }
        if unit.takes(Step::StrippedAttributes) {
            attributes::strip_from_body(function, |call| calls.may_collect(call));
        }

        let bases = match unit.takes(Step::TaggedObjects) {
            true => escapes::hold_new_objects_tagged(unit, function),
            false => FxHashSet::default(),
        };
        if unit.takes(Step::InteriorPointers)
            && let Some(instruction) = escapes::find_interior_pointer(unit, calls, function, &bases)?
        {
            self.result.flags |= flag::INTERIOR_POINTERS;
            if unit.options.gives_notes && self.result.notes.len() < MAX_NOTES {
                self.result.notes.push(escapes::note(instruction));
            }
        }
        let contents = self.model.of(function);
        // Only our own collector has ambiguous roots.
        let words = if is_tracing { Words::new(&contents, form(unit)) } else { Words::default() };
        let ambiguous_memory = if is_tracing { contents.ambiguous_memory() } else { Vec::new() };
        let has_pinned_words =
            unit.takes(Step::PinnedWords) && pins::mark_uses(module, calls, function, &words);
        let mut frame = Frame::new(module, function);
        if unit.takes(Step::PinnedArguments) {
            pins::arguments(unit, calls, &words, &mut frame)?;
        }
        let mut slow_paths = FxHashSet::default();
        if is_tracing {
            let allocations = allocation::Plan::new(unit, calls, function);
            let writes =
                barriers::Writes { calls, contents: &contents, words: &words, allocations: &allocations };
            barriers::place(unit, function, &writes)?;
            slow_paths = allocations.inline(unit);
            edges::isolate_reference_edges(module, function);
        }
        let sorts = function.has_attribute(calls::SORTS);
        tail_calls::secure(module, function, unit.options.level > 0 && !sorts);
        edges::remove_unreachable(module, function)?;

        let has_sites = function.instructions().into_iter().any(|call| sites::is_safepoint(calls, call));
        if has_pinned_words {
            pins::marked_words(module, calls, &mut frame)?;
        }
        if has_sites && unit.takes(Step::AmbiguousMemory) {
            memory::gather_ambiguous(module, &mut frame, &ambiguous_memory);
        }
        let pins = frame.layout.pinning_slots > 0 || has_sites && (sorts || !ambiguous_memory.is_empty());
        if pins && unit.takes(Step::PinningFlag) {
            self.result.flags |= flag::PINNING_FRAMES;
        }
        let ends_in_slots = (unit.target.processor().reaches_frame_from_above)(function);
        let gathers = has_sites && unit.takes(Step::StackMemory);
        if gathers && ends_in_slots {
            memory::gather(unit, &mut frame)?;
        }
        let safepoint = |call: Value| match () {
            () if calls::returns_twice(call) => Some(Safepoint::Reentry),
            () if !sites::is_safepoint(calls, call) => None,
            // Unoptimized code keeps its variables in their slots, where a debugger finds them.
            () if unit.options.level == 0 || call.is_terminator() => Some(Safepoint::Hot),
            () if slow_paths.contains(&call) || poll::is_poll(call) => Some(Safepoint::Cold),
            () => Some(Safepoint::Hot),
        };
        let mut rooted = Rooted::new(module, Graph::new(function, &bases, safepoint), Carry::Bases);
        rooted.cuts_chains = true;
        let mut slots = Slots::new(&rooted.roots);
        if ends_in_slots {
            slots.reverse(&rooted.roots);
        }
        frame.add_slots(&slots);
        if self.explains {
            self.result.explanations.push(explain::function(function, &rooted, &slots, calls));
        }
        let sites = sites::find(&rooted, &slots, &frame, calls);
        reloads::run(unit, &mut rooted, &slots, &frame)?;
        if gathers && !ends_in_slots {
            memory::gather(unit, &mut frame)?;
        }
        erase_keep_alives(function);
        if unit.options.lowers_before_optimizer() && frame.holds_roots() && unit.takes(Step::ExposedBlock) {
            // To the optimizer, a bundle's operand is only read.
            Builder::before(module, function.entry().first_point()).opaque(module.void(), "r", frame.block);
        }
        let trusts = |call: &Value| call.is_call() && calls.effect(*call).is_trusted();
        if (frame.holds_roots() || function.instructions().iter().any(trusts)) && unit.takes(Step::Maps) {
            sites::record(&mut self.result.maps, unit, &frame, sites, &mut self.thunks)?;
        }
        frame.finish(unit)
    }
}

fn form(unit: &Unit) -> Form {
    if unit.optimizes_first() { Form::Optimized } else { Form::Written }
}

fn erase_keep_alives(function: Value) {
    for call in function.instructions().into_iter().filter(|call| call.calls_exactly(symbol::KEEP_ALIVE)) {
        // An invoke of it stays, and does nothing.
        if !call.is_terminator() {
            call.erase();
        }
    }
}
