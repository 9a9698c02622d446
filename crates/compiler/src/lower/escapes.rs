//! Deals with derived pointers that leave their function: as arguments, as results, or by being stored.
//!
//! The receiver treats such a pointer as a base, so the collector must find the object from the pointer
//! alone. It can if the pointer is inside the object or one past its end, and, with tags, has a reference's
//! tag.
//!
//! - Needs: each reference is an SSA value of its own.
//! - Ensures: a pointer that certainly breaks this rule is refused, and the module is flagged if it may make
//!   interior pointers. With tags, what cannot be decided here is checked at run time.
//!
//! ```diff
//!  %next = getelementptr i8, ptr addrspace(1) %a, i64 8
//! +; if %a has the tag of a reference:
//! +call void @rootward_abi_escape(i64 %next.bits, i64 %a.bits)
//!  ret ptr addrspace(1) %next
//! ```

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

/// Tags each new object at once, because its plain address may look like an immediate.
///
/// - Needs: allocations are still calls.
/// - Ensures: the tagged words that are returned count as bases, so they are the roots.
///
/// ```diff
///  %object = call ptr addrspace(1) @rootward_alloc(i64 8, i64 0)
/// +%object.tagged = getelementptr i8, ptr addrspace(1) %object, i64 1
/// +%object.untagged = getelementptr i8, ptr addrspace(1) %object.tagged, i64 -1
/// -store i64 0, ptr addrspace(1) %object
/// +store i64 0, ptr addrspace(1) %object.untagged
/// ```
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

/// Returns the first instruction that may pass on an interior pointer. With tags, arithmetic on an immediate
/// looks the same as on a reference, hence the check at run time.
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

/// Whether `source` makes a reference from an address that may point anywhere in its object: a raw pointer,
/// or an integer that another function computed.
fn adopts_any_address(unit: &Unit, calls: &Calls, source: Value) -> bool {
    match addresses::sink_operand(source).map(|index| source.operand(index)) {
        Some(address) if address.ty().kind() == Kind::Pointer => !Place::of(&unit.module, source).is_fixed(),
        // With tags, an integer that this function computes is an immediate, since its arithmetic on
        // addresses has become derived pointers.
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

/// Whether a pointer may be interior. Refuses one from which its object certainly cannot be found.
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
