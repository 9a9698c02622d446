//! Makes the back end report each safepoint, and records what the GC map will say about it.
//!
//! A safepoint stays an ordinary call. Its `deopt` bundle names the block of roots, and its ID selects the
//! function and the live slots in [`Maps`]. So a call's size does not depend on how many references are
//! live.
//!
//! - Needs: every root has its slot.
//! - Ensures: each safepoint has a bundle and an ID, and the function has an entry in [`Maps`].
//!
//! ```diff
//! -call void @may_collect()
//! +call void @may_collect() "statepoint-id"="0" [ "deopt"(ptr %roots) ]
//! ```

use std::ops::Range;

use rootward_analysis::{IndexVec, LiveSet, Node, Roots, Slots};
use rootward_map::SlotSet;
use rootward_map::record::{self, MARKER_BYTES, MARKER_MAGIC};
use rustc_hash::FxHashMap;

use super::frame::{self, Frame};
use super::thunks::{self, Thunks};
use super::{deopt, walking};
use crate::diagnostic::{Fallible, refuse};
use crate::ir::calls::{self, Calls};
use crate::llvm::{Builder, Bundle, Call, Module, Position, Tail, Value, op};
use crate::maps::{FunctionMap, MAP_INDEX, Maps};
use crate::options::Step;
use crate::target::hardening;
use crate::transform::edges;
use crate::transform::rooted::Rooted;
use crate::unit::Unit;

/// A function's calls that need a record, each with an index into the distinct live sets.
#[derive(Default)]
pub struct Sites {
    calls: Vec<(Value, usize)>,
    live: Vec<SlotSet>,
    /// The roots of the deoptimization state that goes with a live set. Only one call has such a set.
    states: FxHashMap<usize, Vec<Option<deopt::Root>>>,
}

/// A tail call is not a safepoint, because it leaves no frame behind.
pub fn is_safepoint(calls: &Calls, call: Value) -> bool {
    calls.may_collect(call) && call.tail() != Tail::Must
}

pub fn find(rooted: &Rooted, slots: &Slots, frame: &Frame, calls: &Calls) -> Sites {
    of_roots(&rooted.roots, &rooted.values, slots, frame, calls, |state| {
        deopt::roots(state, rooted, slots, frame)
    })
}

/// `values` has the call of each safepoint, and `state_roots` finds the roots of deoptimization state.
pub fn of_roots(
    roots: &Roots,
    values: &IndexVec<Node, Value>,
    slots: &Slots,
    frame: &Frame,
    calls: &Calls,
    state_roots: impl Fn(&[Value]) -> Vec<Option<deopt::Root>>,
) -> Sites {
    let mut sites = Sites::default();
    let mut known: FxHashMap<(LiveSet, &[Range<u32>]), usize> = FxHashMap::default();
    for node in roots.function.nodes() {
        let call = values[node];
        let Some(set) = roots.liveness.over(node).filter(|_| is_safepoint(calls, call)) else { continue };
        let pins = frame.pins.get(&call).map_or(&[][..], Vec::as_slice);
        let mut index = *known.entry((set, pins)).or_insert_with(|| {
            let pins = pins.iter().chain(&frame.permanent_pins).cloned().flatten();
            sites
                .live
                .push(pins.chain(slots.reported(roots, set).map(|slot| frame.slot_word(slot))).collect());
            sites.live.len() - 1
        });
        if let Some(state) = calls::deopt_state(call) {
            sites.live.push(sites.live[index].clone());
            index = sites.live.len() - 1;
            sites.states.insert(index, state_roots(&state));
        }
        sites.calls.push((call, index));
    }
    sites
}

/// Whether a function needs a GC map. It does if it has roots, and also if it trusts a callee not to collect,
/// because the runtime can then notice that the trust was misplaced.
pub fn needs_map(calls: &Calls, frame: &Frame) -> bool {
    let trusts = |call: Value| call.is_call() && calls.effect(call).is_trusted();
    frame.is_read() || frame.function.instructions().into_iter().any(trusts)
}

impl Sites {
    pub fn has_state(&self) -> bool {
        !self.states.is_empty()
    }

    pub fn record(self, unit: &Unit, frame: &Frame, maps: &mut Maps, thunks: &mut Thunks) -> Fallible {
        let (module, function) = (&unit.module, frame.function);
        let has_map = !unit.links_frames;
        if has_map && function.has_prefix() {
            let cause =
                "the function needs a GC map, whose marker would go where it has prefix data or a type hash";
            let remedy = "move the prefix to a wrapper that holds no reference, or give clang -fno-sanitize=function,kcfi";
            return refuse(function, cause, remedy);
        }
        let processor = unit.target.processor();
        if frame.is_read() {
            (processor.admit_roots)(function)?;
        }
        if has_map && !self.calls.is_empty() {
            (processor.allow_safepoints)(module, function, &unit.options.features);
        }
        let shifts_stack =
            has_map && frame.is_read() && self.calls.iter().any(|&(call, _)| walking::may_shift_stack(call));
        if shifts_stack {
            // LLVM addresses the frame from the frame pointer only if the function has an alloca of unknown
            // size.
            let builder = Builder::before(module, function.entry().first_point());
            let nothing = builder.array_alloca(module.int(8), builder.opaque_copy(module.usize(0)));
            hardening::keep_on_safe_stack(module, builder.opaque(module.void(), "X", nothing));
        }
        let through_thunks = Vec::from_iter(
            self.calls.iter().map(|site| site.0).filter(|&call| thunks::needs_thunk(unit, call)),
        );
        edges::isolate_returns(module, &through_thunks);
        let always_has_roots = !frame.layout.memory.is_empty() || frame.layout.dynamic_list.is_some();
        for (mut call, live) in self.calls {
            if thunks::needs_thunk(unit, call) {
                call = thunks.wrap(call, thunks::Purpose::Simplify);
            }
            let state = self.states.get(&live);
            let names_block = always_has_roots || !self.live[live].is_empty() || state.is_some();
            let mut operands = Vec::from_iter(names_block.then_some(frame.block));
            if let Some(roots) = state {
                operands.extend(deopt::numbers(module, call, roots, frame));
                let words = roots.iter().map(|root| root.map(|root| root.word));
                maps.states.insert(maps.sites.len() + live, words.collect());
            }
            let mut safepoint = Call::of(call);
            safepoint.take_bundle("deopt");
            safepoint.bundles.extend(unit.takes(Step::Bundles).then(|| Bundle::new("deopt", operands)));
            let call = safepoint.replace(module, call);
            call.add_attribute(
                Position::Function,
                module.text_attribute("statepoint-id", &(maps.sites.len() + live).to_string()),
            );
            call.remove_attributes(Position::Function, &["statepoint-num-patch-bytes", "deopt-lowering"]);
            if let Some(callee) = call.called_function().filter(|_| state.is_some()) {
                // With this attribute, numbers would stay in registers that the callee overwrites.
                callee.remove_attributes(Position::Function, &["deopt-lowering"]);
            }
            if unit.options.lowers_before_optimizer() {
                module.mark(call, &["noduplicate"]);
            }
            if call.is(op::Call) {
                call.set_tail(Tail::No);
            }
        }
        let index = maps.functions.len();
        function.add_attribute(Position::Function, module.text_attribute(MAP_INDEX, &index.to_string()));
        let listed = |live| if unit.takes(Step::LiveSets) { live } else { SlotSet::default() };
        maps.sites.extend(self.live.into_iter().map(|live| (index, listed(live))));
        maps.functions.push(FunctionMap {
            name: function.name().into_owned(),
            frame: frame.layout.clone(),
            shifts_stack,
        });
        Ok(())
    }
}

/// Works around a bug in the back end: if a safepoint's callee is a field of a struct value, it calls the
/// first field.
///
/// - Needs: the optimizer has finished, since it may remove a `freeze`.
/// - Ensures: in a function with a map, a computed callee is a `load` or a `freeze`.
///
/// ```diff
///  %code = extractvalue { i64, ptr } %closure, 1
/// -call void %code() [ "deopt"(ptr %roots) ]
/// +%frozen = freeze ptr %code
/// +call void %frozen() [ "deopt"(ptr %roots) ]
/// ```
pub fn freeze_callees(module: &Module) {
    let mapped = module.emitted_functions().into_iter().filter(|function| function.has_attribute(MAP_INDEX));
    for call in mapped.flat_map(|function| function.instructions()).filter(|call| call.is_call()) {
        if call.callee().is_instruction() && !call.callee().is(op::Load) {
            call.set_callee(Builder::before(module, call).freeze(call.callee()));
        }
    }
}

/// Makes the bundles name the block of roots by a value that nothing else uses.
///
/// The back end reports a place in the frame only if the operand is the alloca itself. But its first passes
/// may rewrite a use in terms of other values: loop strength reduction turns `%roots` into an offset from a
/// pointer that steps through a local array. No analysis sees through `llvm.launder.invariant.group`, and
/// CodeGenPrepare removes it after those passes. Unoptimized code goes through none of them.
///
/// - Needs: the back end runs next.
/// - Ensures: each bundle reaches instruction selection with the alloca as its operand.
///
/// ```diff
/// -call void @f() [ "deopt"(ptr %roots) ]
/// +%name = call ptr @llvm.launder.invariant.group(ptr %roots)
/// +call void @f() [ "deopt"(ptr %name) ]
/// ```
pub fn launder_blocks(unit: &Unit) {
    let module = &unit.module;
    let is_optimized = |function: Value| unit.options.level > 0 && !function.has_attribute("optnone");
    let mapped = module.emitted_functions().into_iter().filter(|function| function.has_attribute(MAP_INDEX));
    for function in mapped {
        if unit.links_frames {
            let block = function.entry().instructions().find(|at| at.metadata(frame::METADATA).is_some());
            block.into_iter().for_each(|block| hardening::keep_block_in_frame(module, block));
            continue;
        }
        let is_site = |at: &Value| at.is_call() && !at.calls("llvm.");
        let block_of = |call: Value| Some((call, *call.bundle("deopt")?.first()?));
        let sites = Vec::from_iter(function.instructions().into_iter().filter(is_site).filter_map(block_of));
        let Some(&(_, block)) = sites.first() else { continue };
        hardening::keep_block_in_frame(module, block);
        let mut name = block;
        if is_optimized(function) {
            let launder = module.intrinsic("llvm.launder.invariant.group", &[block.ty()]);
            name = Builder::after(module, block).call(launder, &[block]);
        }
        for (call, named) in sites {
            assert!(named == block, "a function has one block of roots");
            // A safepoint has no other bundle, so the block follows its arguments.
            call.set_operand(call.argument_count(), name);
        }
    }
}

/// Gives each function with a map its *marker*: the prefix data through which the stack walker finds the
/// map.
///
/// - Needs: the optimizer has finished, so that no function is deleted or copied later.
/// - Ensures: the marker leads to a section that holds the function's index, until [`crate::object`] puts
///   the map there.
///
/// ```diff
/// +@rootward.map = private constant i32 0, section ".rootward.map", !associated !{ptr @f}
/// -define void @f() "rootward-map"="0" {
/// +define void @f() "rootward-map"="0" prefix { i32 DISTANCE_TO_MAP, i32 MAGIC } {
/// ```
pub fn add_markers(module: &Module) {
    for function in module.emitted_functions() {
        let Some(index) =
            function.attribute(Position::Function, MAP_INDEX).and_then(|index| index.text().parse().ok())
        else {
            continue;
        };
        let placeholder = module.add_constant("rootward.map", module.i32(index)).aligned(1);
        placeholder.set_section(record::SECTION);
        placeholder.associate_with(function);
        // LLVM aligns the start of the prefix data and not the entry, so the prefix is padded.
        let padding =
            module.int(8).array(u64::from(function.alignment()).saturating_sub(MARKER_BYTES as u64));
        let distance = placeholder.distance_from(function, module.int(32));
        function.set_prefix(module.record(&[padding.zero(), distance, module.i32(MARKER_MAGIC)]));
    }
}
