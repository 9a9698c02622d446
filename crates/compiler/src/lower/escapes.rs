//! Derived pointers that leave their function: as arguments, as results, or into memory.
//!
//! There they are taken for bases, so the collector must find their objects from them alone. That
//! works for a pointer into its object or one past it, which with tags also has a reference's tag.

use rootward_analysis::{Bases, Op};
use rootward_map::abi::symbol;
use rustc_hash::FxHashSet;

use crate::diagnostic::{Diagnostic, Fallible, Severity, refuse};
use crate::ir::addresses;
use crate::ir::calls::{self, Allocation, Calls, GcEffect};
use crate::ir::graph::{Graph, reference_operands};
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Kind, Odds, Position, Value, op};
use crate::options::Heap;
use crate::transform::{rooted, tags};
use crate::unit::Unit;

/// No object is this large, so a constant offset of this size is a tag or a mistake.
const FAR: u64 = 1 << 40;

/// With tags, a new object's address may look like an immediate. So it is tagged at once, and the
/// front end's address is derived from that word. Returns the words that count as bases.
pub fn tag_new_objects(unit: &Unit, function: Value) -> FxHashSet<Value> {
    let (module, mut bases) = (&unit.module, FxHashSet::default());
    if !unit.tags.is_declared() {
        return bases;
    }
    let instructions = function.instructions();
    for &tagged in instructions.iter().filter(|at| at.is(op::Gep) && at.ty().kind() == Kind::Reference) {
        let Place { root, offset, .. } = Place::of(module, tagged);
        if calls::is_allocation(root) && unit.tags.reference_tags().any(|tag| offset == Some(tag as i64)) {
            bases.insert(tagged);
        }
    }
    let objects = instructions.into_iter().filter(|&at| calls::is_allocation(at) && at.is_used());
    bases.extend(objects.filter_map(|object| tags::tag_new_object(module, &unit.tags, object)));
    bases
}

/// The first instruction that may hand on a pointer to the middle of an object. With tags, arithmetic on
/// immediates looks the same, so what cannot be told here is checked as the program runs.
pub fn run(unit: &Unit, calls: &Calls, function: Value, bases: &FxHashSet<Value>) -> Fallible<Option<Value>> {
    let module = &unit.module;
    let graph = Graph::new(function, bases, |_| None);
    let inferred = Bases::new(&graph.function);
    let mut found = None;
    for node in graph.function.nodes().skip(1) {
        let user = graph.values[node];
        if graph.function[node].op != Op::Use
            && user.is_instruction()
            && adopts_any_address(unit, calls, user)
        {
            found.get_or_insert(user);
        }
        if graph.function[node].operands.is_empty()
            || !matches!(graph.function[node].op, Op::Use | Op::Source)
        {
            continue;
        }
        let escaping = reference_operands(user)
            .filter(|&index| escapes(calls, user, index))
            .map(|index| user.operand(index));
        for value in escaping.filter(|&value| inferred.is_derived(graph.node(value))).collect::<Vec<_>>() {
            let place = Place::of(module, value);
            let is_known = calls::is_allocation(place.root) && place.offset.is_some();
            if unit.options.heap == Heap::External {
                found.get_or_insert(user);
            } else if place.is_fixed() {
                // It points to no object.
            } else if is_known || !unit.tags.is_declared() {
                found = found.or(is_interior(unit, user, place)?.then_some(user));
            } else {
                check_at_run_time(unit, user, value);
            }
        }
    }
    Ok(found)
}

pub fn note(instruction: Value) -> Diagnostic {
    let cause = "this may hand on a pointer into the middle of an object, which turns on a slower lookup in \
                 the collector for the whole program";
    let remedy = "if collections are too slow, hand on the object and the offset apart";
    Diagnostic {
        severity: Severity::Note,
        ..Diagnostic::new("interior-pointer", cause, remedy).at(instruction)
    }
}

/// Whether a reference is made of an address that may be any of its object's: a raw pointer, or an integer
/// that another function has computed.
fn adopts_any_address(unit: &Unit, calls: &Calls, source: Value) -> bool {
    match addresses::sink_operand(source).map(|index| source.operand(index)) {
        Some(address) if address.ty().kind() == Kind::Pointer => !Place::of(&unit.module, source).is_fixed(),
        // With tags, what this function computes is an immediate: it does the rest on references.
        Some(integer) if unit.tags.is_declared() => {
            integer.is_argument() || integer.is_call() && !integer.calls("llvm.")
        }
        Some(integer) => !addresses::is_number(integer),
        None => source.is_call() && source.is_used() && calls.effect(source) == GcEffect::Library,
    }
}

fn escapes(calls: &Calls, user: Value, index: usize) -> bool {
    match user.opcode() {
        Some(op::Ret | op::InsertValue) => true,
        Some(op::Store | op::AtomicRmw) => !place::is_address_operand(user, index),
        Some(op::CmpXchg) => index == 2,
        _ if user.calls("llvm.masked.store") || user.calls("llvm.masked.scatter") => index == 0,
        _ if !user.is_call() || index >= user.argument_count() => false,
        _ if user.attribute(Position::Parameter(index), "byval").is_some() => false,
        _ => match calls.effect(user) {
            GcEffect::Intrinsic if user.calls("llvm.masked.") && index == 0 => false,
            GcEffect::Intrinsic if user.calls("llvm.experimental.memset.pattern") => index == 1,
            GcEffect::Intrinsic => user.ty().holds_references(),
            GcEffect::Library => false,
            GcEffect::Inferred | GcEffect::DeclaredLeaf => user
                .attribute(Position::Parameter(index), "captures")
                .is_none_or(|captures| captures.number() != 0),
            GcEffect::Collects | GcEffect::Unknown => true,
        },
    }
}

/// Refuses a pointer from which its object surely cannot be found.
fn is_interior(unit: &Unit, user: Value, place: Place) -> Fallible<bool> {
    let Some(word) = place.offset else { return Ok(true) };
    let Some(offset) = unit.tags.address(word as u64).map(|offset| offset as i64) else {
        let cause = format!(
            "an address with no reference's tag leaves the function, and in `{}` it is an immediate",
            unit.tags
        );
        return refuse(user, cause, "tag the address before it is passed, returned or stored");
    };
    let size = Allocation::of(place.root).and_then(Allocation::bytes);
    let is_outside = calls::is_allocation(place.root) && offset < 0 || size.is_some_and(|size| offset > size);
    if is_outside || offset.unsigned_abs() >= FAR {
        let cause = format!("a pointer {offset} bytes from its object, and outside it, leaves the function");
        return refuse(
            user,
            cause,
            "hand on the object and the offset apart; if the offset is a tag, declare it with --tags",
        );
    }
    Ok(offset != 0 || !calls::is_allocation(place.root))
}

fn check_at_run_time(unit: &Unit, user: Value, value: Value) {
    let module = &unit.module;
    let lanes = value.ty().lanes();
    let builder = Builder::before(module, user);
    let bases = rooted::base_of(&builder, value);
    for lane in 0..lanes {
        builder.go_before(user);
        let [word, base] = [value, bases].map(|vector| builder.bits(builder.lane(vector, lane)));
        builder.only_if(user, tags::is_reference(&builder, &unit.tags, base), Odds::Rare);
        module.mark(builder.call_named(symbol::ESCAPE, module.void(), &[word, base]), &["nounwind"]);
    }
}
