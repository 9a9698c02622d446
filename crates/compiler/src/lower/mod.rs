//! Makes a module's references safe for a collector that moves objects.
//!
//! [`run`] and [`Lowering::lower`] list the passes. Those that change control flow come first. Then each
//! function's roots are analysed once, and placed in its frame.

mod allocation;
mod barriers;
mod debugging;
mod deopt;
mod escapes;
mod explain;
mod frame;
mod linking;
mod lower_first;
mod memory;
mod pins;
mod plain;
mod reloads;
mod roots;
mod sites;
mod threads;
mod thunks;
mod user_barriers;
mod walking;

use rootward_inspect::explain as report;
use rootward_map::abi::flag;

use self::allocation::Plan;
use self::barriers::Writes;
use self::frame::Frame;
use self::roots::Roots;
use self::thunks::Thunks;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::fast_paths::hooks;
use crate::ir::calls::{self, Calls};
use crate::ir::contents::{Form, Model, Words};
use crate::llvm::Value;
use crate::maps::Maps;
use crate::options::{Heap, Step};
use crate::transform::{
    aggregates, attributes, derived_pointers, edges, exposure, funclets, placeholders, tail_calls, undefined,
};
use crate::unit::Unit;

/// The most notes about interior pointers. One such pointer turns on the slower lookup, so the user needs to
/// see more than the first.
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

/// The passes over the whole module. `explains` asks for [`Lowered::explanations`].
pub fn run(unit: &Unit, explains: bool) -> Fallible<Lowered> {
    let (module, options) = (&unit.module, &unit.options);
    if options.is_plain() {
        return plain::run(unit);
    }

    // First undo what was only for the optimizer, and clean up after it.
    unit.pass("restore").run(|| placeholders::restore(module));
    unit.pass("deoptimize").when(options.deopt).run(|| deopt::call_handler(module));
    let user_barriers = hooks::barrier_flags(unit);
    for function in module.emitted_functions() {
        unit.pass("unmask").when(user_barriers != 0).try_run(|| user_barriers::unmask(module, function))?;
        unit.pass("unreachable").try_run(|| edges::remove_unreachable(module, function))?;
        unit.pass("funclet-phis")
            .when(function.uses_funclets())
            .try_run(|| funclets::demote_phis(module, function))?;
        unit.pass("allocas").run(|| edges::hoist_allocas(module, function));
    }

    // Polls are calls that may collect, so they must be in place before `Calls` is computed.
    unit.pass(Step::LeafCode).when(options.threads).run(|| threads::leaves::run(module));
    let shares_our_heap = options.threads && options.heap == Heap::Tracing;
    unit.pass("own-allocator").when(shares_our_heap).run(|| threads::allocator::run(module));
    let (functions, model, mut thunks) =
        (module.emitted_functions(), Model::new(module), Thunks::new(module));
    unit.pass(Step::Transitions)
        .when(options.threads)
        .try_run(|| threads::run(unit, &model, &functions, &mut thunks))?;
    let calls = Calls::inferred(module, options.threads);
    unit.pass(Step::StrippedAttributes).run(|| attributes::strip_from_signatures(module, &calls));

    let result = Lowered { flags: user_barriers, ..Lowered::default() };
    let mut lowering = Lowering { unit, calls, model: &model, thunks, explains, result };
    for function in functions {
        let is_safepoint = |call| sites::is_safepoint(&lowering.calls, call);
        let has_state = unit
            .pass("unread-state")
            .when(options.deopt)
            .run(|| deopt::drop_unreadable(module, function, is_safepoint));
        if has_state || calls::handles_references(function) || lowering.has_ambiguous_roots(function) {
            lowering.lower(function)?;
        }
    }
    pins::erase_declarations(module);

    // These come last, because they also apply to the thunks that lowering has added.
    unit.pass(Step::UnwindTables).run(|| walking::make_all_walkable(unit));
    let is_early = options.lowers_before_optimizer();
    unit.pass(Step::NoInlining).when(is_early).run(|| lower_first::forbid_inlining(unit));
    Ok(lowering.result)
}

/// The passes whose work the optimizer would undo, so that they wait until it has run for the last time.
pub fn after_optimizer(unit: &Unit) {
    // The counted heap walks stacks only for profiles and snapshots, but those need no special build.
    unit.pass(Step::UnwindTables)
        .when(unit.options.heap == Heap::Counted && !unit.target.is_portable())
        .run(|| walking::make_all_walkable(unit));
    unit.pass(Step::Markers).when(!unit.links_frames).run(|| sites::add_markers(&unit.module));
    let has_markers = (unit.options.threads || unit.options.is_plain()) && unit.target.system().is_elf();
    unit.pass("managed-markers").when(has_markers).run(|| threads::markers::add(&unit.module));
    unit.pass("freeze-callees").run(|| sites::freeze_callees(&unit.module));
}

/// For `--roots=linked`. It follows the verifier's other rules, which so serve both kinds of frames.
pub fn link_frames(unit: &Unit, maps: &Maps) -> Fallible {
    for function in unit.module.emitted_functions() {
        unit.pass("link-frames").try_run(|| linking::run(unit, maps, function))?;
    }
    Ok(())
}

/// The workarounds for LLVM's back end. The verifier and `--emit=llvm-ir` see the IR without them.
pub fn before_back_end(unit: &Unit) {
    unit.pass("frame-registers").run(|| walking::keep_registers(unit));
    unit.pass("launder-blocks").run(|| sites::launder_blocks(unit));
}

impl Lowering<'_> {
    /// The passes over one function.
    fn lower(&mut self, function: Value) -> Fallible {
        let Self { unit, ref calls, model, ref mut thunks, explains, ref mut result } = *self;
        let (module, options) = (&unit.module, &unit.options);
        let is_tracing = options.heap == Heap::Tracing;
        let has_barriers = is_tracing || result.flags & flag::BARRIERS != 0;

        // 1. Make each reference a well-defined SSA value of its own. `prepare` has done most of this once,
        // but the optimizer makes new cases. Exposure looks for raw pointers, which the next pass removes.
        unit.pass("exposure").when(has_barriers).run(|| exposure::run(module, calls, function));
        unit.pass(Step::DerivedPointers).run(|| derived_pointers::run(module, function));
        unit.pass(Step::SplitAggregates).try_run(|| aggregates::split(module, function))?;
        unit.pass("invoke-edges").run(|| edges::isolate_reference_edges(module, function));
        unit.pass(Step::DefinedReferences).try_run(|| undefined::clear(module, function))?;
        let may_collect = |call| calls.may_collect(call);
        unit.pass(Step::StrippedAttributes).run(|| attributes::strip_from_body(function, may_collect));

        // 2. Settle which values are bases, and then find the derived pointers that leave the function.
        let bases = unit.pass(Step::TaggedObjects).run(|| escapes::tag_new_objects(unit, function));
        let interior =
            unit.pass(Step::InteriorPointers).try_run(|| escapes::run(unit, calls, function, &bases))?;
        interior.into_iter().for_each(|instruction| result.note_interior_pointer(unit, instruction));

        // 3. Find the ambiguous roots, which only our own collector has. This must come before the fast
        // paths, whose loads and stores would be mistaken for the program's. Pinned arguments take the first
        // slots.
        let contents = model.of(function);
        let words = if has_barriers { Words::new(&contents, form(unit)) } else { Words::default() };
        let no_words = Words::default();
        let pinned_words = if is_tracing { &words } else { &no_words };
        let ambiguous = if is_tracing { contents.ambiguous_memory() } else { Vec::new() };
        let pins_words =
            unit.pass(Step::PinnedWords).run(|| pins::add_fake_uses(module, calls, function, pinned_words));
        let mut frame = Frame::new(module, function);
        unit.pass(Step::PinnedArguments)
            .try_run(|| pins::arguments(unit, calls, pinned_words, &mut frame))?;

        // 4. Change control flow. Barriers go first, as they need to see the allocation calls to know which
        // objects are young. Tail calls go last, as a call with a pinned argument cannot be one.
        let allocations = if is_tracing {
            Plan::new(unit, calls, function)
        } else {
            Plan::with_hooks(unit, calls, function)
        };
        let writes = Writes { calls, contents: &contents, words: &words, allocations: &allocations };
        unit.pass("barriers").when(has_barriers).try_run(|| barriers::run(unit, function, &writes))?;
        unit.pass(Step::OverwriteBarriers)
            .when(result.flags & flag::BARRIER_BEFORE_WRITES != 0)
            .run(|| user_barriers::before_writes(unit, function, &writes));
        unit.pass(Step::ReadBarriers)
            .when(result.flags & flag::BARRIER_ON_READS != 0)
            .run(|| user_barriers::on_reads(unit, function, &writes));
        let slow_paths = unit.pass("allocation").run(|| allocations.inline(unit, function));
        let sorts = function.has_attribute(calls::SORTS);
        unit.pass("tail-calls").run(|| tail_calls::secure(module, function, options.level > 0 && !sorts));
        unit.pass("unreachable").try_run(|| edges::remove_unreachable(module, function))?;

        // 5. The set of safepoints is now final. Lay out the block of roots, in the order that `frame`
        // describes.
        let has_sites = function.instructions().into_iter().any(|call| sites::is_safepoint(calls, call));
        unit.pass(Step::StateRoots).when(options.deopt).run(|| deopt::keep_references(module, function));
        unit.pass("pinning-slots").when(pins_words).try_run(|| pins::words(module, calls, &mut frame))?;
        unit.pass(Step::AmbiguousMemory).when(has_sites).run(|| memory::pin(module, &mut frame, &ambiguous));
        let pins = frame.layout.pinning_slots > 0 || has_sites && (sorts || !ambiguous.is_empty());
        if pins && unit.takes(Step::PinningFlag) {
            result.flags |= flag::PINNING_FRAMES;
        }
        let slots_last = (unit.target.processor().reaches_frame_from_above)(function);
        unit.pass(Step::StackMemory)
            .when(has_sites && slots_last)
            .try_run(|| memory::gather(unit, &mut frame))?;
        let roots = Roots { unit, calls, bases: &bases, slow_paths: &slow_paths, slots_last };
        let explanations = explains.then_some(&mut result.explanations);
        let sites = unit.pass("roots").try_run(|| roots.place(&mut frame, explanations))?;
        unit.pass(Step::StackMemory)
            .when(has_sites && !slots_last)
            .try_run(|| memory::gather(unit, &mut frame))?;

        // 6. Record the result. Recording replaces each safepoint's call, so no analysis may still refer to
        // one.
        frame.has_state = sites.has_state();
        unit.pass("keep-alives").run(|| placeholders::erase_keep_alives(function));
        let is_early = options.lowers_before_optimizer();
        unit.pass(Step::ExposedBlock).when(is_early).run(|| lower_first::let_block_escape(module, &frame));
        let needs_map = sites::needs_map(calls, &frame);
        unit.pass(Step::Maps)
            .when(needs_map)
            .try_run(|| sites.record(unit, &frame, &mut result.maps, thunks))?;
        unit.pass("frame").try_run(|| frame.finish(unit))
    }

    /// Whether a function that has no value of reference type may still hold a reference over a safepoint. A
    /// generic sort does so with the element that it is inserting.
    fn has_ambiguous_roots(&self, function: Value) -> bool {
        let is_safepoint = |call| sites::is_safepoint(&self.calls, call);
        if self.unit.options.heap != Heap::Tracing || !function.instructions().into_iter().any(is_safepoint) {
            return false;
        }
        let contents = self.model.of(function);
        function.has_attribute(calls::SORTS)
            || !contents.ambiguous_memory().is_empty()
            || !Words::new(&contents, form(self.unit)).uses.is_empty()
    }
}

impl Lowered {
    fn note_interior_pointer(&mut self, unit: &Unit, instruction: Value) {
        self.flags |= flag::INTERIOR_POINTERS;
        if unit.options.gives_notes && self.notes.len() < MAX_NOTES {
            self.notes.push(escapes::note(instruction));
        }
    }
}

fn form(unit: &Unit) -> Form {
    if unit.optimizes_first() { Form::Optimized } else { Form::Written }
}
