//! Tells the ownership analysis what each instruction does with references.

use rootward_analysis::ownership::{Effect, Role, SourceKind};
use rootward_analysis::{IndexVec, Node, Op, Safepoint};
use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::effects::Effects;
use super::frame::Frame;
use super::stores::Stores;
use super::{parameters, parts_of, punning, references_in, tail_calls};
use crate::ir::graph::Graph;
use crate::ir::place::Place;
use crate::ir::{addresses, calls};
use crate::llvm::{Kind, Module, Value, op};
use crate::transform::tags;
use crate::unit::Unit;

struct Roles<'a> {
    module: &'a Module,
    effects: &'a Effects,
    frame: &'a Frame,
    stores: &'a Stores,
    /// With tags, the words that stand for new objects.
    tagged: FxHashSet<Value>,
}

/// Builds a function's graph and the role of each node. An instruction's operands in the graph are all the
/// references that must be alive at it.
pub fn assign(
    unit: &Unit,
    effects: &Effects,
    frame: &Frame,
    stores: &Stores,
    function: Value,
) -> (Graph, IndexVec<Node, Role>) {
    let roles =
        Roles { module: &unit.module, effects, frame, stores, tagged: tag_allocations(unit, function) };
    let is_node = |call: Value| {
        call.is_terminator() || roles.effect(call) != Effect::None || !exposed(&unit.module, call).is_empty()
    };
    let mut graph = Graph::new(function, &roles.tagged, |call| is_node(call).then_some(Safepoint::Hot));
    for (index, block) in graph.blocks.iter_enumerated() {
        let end = block.terminator();
        if end.is(op::Ret) && end.operands().any(|result| result.ty().is_aggregate()) {
            graph.function.push(index, Op::Use, None, 0);
            graph.values.push(end);
        }
    }
    let mut table = graph.function.table(Role::default());
    for node in graph.function.nodes() {
        let (value, op) = (graph.values[node], graph.function[node].op);
        if op == Op::Source {
            table[node].kind = roles.kind(value);
        }
        let is_result_only = op == Op::Source && (value.is_argument() || value.is_terminator());
        if matches!(op, Op::Use | Op::Source) && !is_result_only {
            let (taken, others) = operands(&unit.module, value);
            table[node] = Role {
                effect: roles.effect(value),
                takes: taken.len(),
                unwinds: roles.unwinds(value),
                ..table[node]
            };
            let nodes = taken.into_iter().chain(others).map(|operand| graph.node(operand)).collect();
            graph.function.set_operands(node, nodes);
        }
    }
    (graph, table)
}

/// Tags each new object, whose plain address the runtime could take for an immediate. The tagged word is the
/// base. It has the tag that the program gives the object, so that handing that on is a move.
fn tag_allocations(unit: &Unit, function: Value) -> FxHashSet<Value> {
    let (module, instructions) = (&unit.module, function.instructions());
    let Some(lowest) = unit.tags.reference_tags().next().filter(|&tag| tag != 0) else {
        return FxHashSet::default();
    };
    let mut taggings: FxHashMap<Value, (u64, Vec<Value>)> = FxHashMap::default();
    for &gep in instructions.iter().filter(|at| at.is(op::Gep) && at.ty().kind() == Kind::Reference) {
        let Place { root, offset, .. } = Place::of(module, gep);
        let tag = unit.tags.reference_tags().find(|&tag| offset == Some(tag as i64));
        if let Some(tag) = tag.filter(|_| calls::is_allocation(root)) {
            let (first, alike) = taggings.entry(root).or_insert((tag, Vec::new()));
            alike.extend((*first == tag).then_some(gep));
        }
    }
    let objects = Vec::from_iter(instructions.into_iter().filter(|&value| calls::is_allocation(value)));
    let tag = |object| {
        let (tag, alike) = taggings.remove(&object).unwrap_or((lowest, Vec::new()));
        let tagged = tags::tag_with(module, tag, object);
        alike.into_iter().for_each(|gep| gep.replace(tagged));
        tagged
    };
    objects.into_iter().map(tag).collect()
}

/// The references whose counts an instruction consumes, and the other references that it needs alive.
fn operands(module: &Module, instruction: Value) -> (Vec<Value>, Vec<Value>) {
    if !instruction.is_call() {
        let takes = usize::from(matches!(instruction.opcode(), Some(op::Store | op::Ret)));
        return (
            instruction.operands().take(takes).flat_map(references_in).collect(),
            instruction.operands().skip(takes).filter(|operand| operand.is_reference()).collect(),
        );
    }
    let (count, takes_all) = (instruction.argument_count(), tail_calls::needs_buffer(instruction));
    let (mut taken, mut others) = (Vec::new(), Vec::new());
    for (index, operand) in instruction.operands().enumerate().filter(|(_, it)| it.ty().holds_references()) {
        let is_taken = index < count && (takes_all || parameters::is_owned(instruction, index));
        if is_taken { &mut taken } else { &mut others }.extend(references_in(operand));
    }
    others.extend(exposed(module, instruction));
    (taken, others)
}

fn is_owned_parameter(parameter: Value) -> bool {
    let function = parameter.function();
    function
        .parameters()
        .iter()
        .position(|&it| it == parameter)
        .is_some_and(|index| parameters::is_owned(function, index))
}

/// The objects that a callee may use, though it is given only an address or the words of a struct.
fn exposed(module: &Module, call: Value) -> Vec<Value> {
    let is_exposing = |argument: &Value| match argument.opcode() {
        Some(op::AddrSpaceCast) => true,
        _ if tail_calls::is_jump(call) => false,
        Some(op::Load) => punning::coerced_words(module, argument.ty()).is_some(),
        opcode => opcode == Some(op::PtrToInt),
    };
    let sources = call.arguments().flat_map(parts_of).filter(is_exposing).map(|argument| argument.operand(0));
    sources.filter(|source| source.ty().kind() == Kind::Reference).collect()
}

impl Roles<'_> {
    fn kind(&self, source: Value) -> SourceKind {
        let whole =
            std::iter::successors(Some(source), |part| part.is(op::ExtractValue).then(|| part.operand(0)));
        let whole = whole.last().unwrap_or(source);
        match () {
            () if self.tagged.contains(&source) => SourceKind::New,
            () if calls::is_allocation(source) && self.tagged.is_empty() => SourceKind::New,
            () if calls::is_allocation(source) => SourceKind::Trivial,
            () if whole.is_argument() && is_owned_parameter(whole) => SourceKind::Owned,
            () if whole.is_argument() => SourceKind::Borrowed,
            () if whole.is_call() && !self.effects.is_foreign(whole) => SourceKind::Owned,
            () if source.is(op::IntToPtr) && addresses::is_number(source.operand(0)) => SourceKind::Trivial,
            () if Place::of(self.module, source).is_fixed() => SourceKind::Trivial,
            () => SourceKind::Unowned,
        }
    }

    fn effect(&self, instruction: Value) -> Effect {
        match () {
            () if tail_calls::is_jump(instruction)
                && instruction.function().has_attribute(tail_calls::READER) =>
            {
                Effect::None
            }
            () if instruction.is(op::Ret) || tail_calls::is_jump(instruction) => Effect::Leaves,
            () if self.stores.overwrites(instruction) || self.frame.is_cleared_by(instruction) => {
                Effect::Overwrites
            }
            () if !instruction.is_call() => Effect::None,
            () if calls::returns_twice(instruction) => Effect::Reenters,
            () if self.effects.may_free(instruction) => Effect::Frees,
            () if instruction.is_terminator() => Effect::Observes,
            () if instruction.calls("llvm.") || instruction.calls_exactly(symbol::KEEP_ALIVE) => Effect::None,
            () => Effect::Observes,
        }
    }

    fn unwinds(&self, call: Value) -> bool {
        call.is(op::Call)
            && matches!(self.effect(call), Effect::Observes | Effect::Frees)
            && !self.effects.is_foreign(call)
            && !call.calls("llvm.")
            && !call.has_attribute("nounwind")
            && !call.function().has_attribute("nounwind")
    }
}
