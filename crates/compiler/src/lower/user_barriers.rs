//! Places the barriers that only the user's collector may have: before writes, and on reads. The one after
//! writes goes by the rules of [`super::barriers`].

use super::barriers::{self, Writes};
use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::fast_paths::barrier::{Store, Write};
use crate::fast_paths::hooks;
use crate::ir::calls;
use crate::ir::contents::{self, AliasTag, Holds};
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Kind, Module, Value, op, word_bytes};
use crate::unit::Unit;

/// Turns masked accesses into plain ones, since a hook takes one word or one range.
///
/// - Needs: the optimizer has run.
/// - Ensures: only loads, stores, atomic operations and copies move references, and each has a fixed size.
///
/// ```diff
/// -call void @llvm.masked.store(<2 x ptr addrspace(1)> %pair, ptr addrspace(1) %to, <2 x i1> %mask)
/// +; if lane 0 of %mask is set:
/// +store ptr addrspace(1) %pair.0, ptr addrspace(1) %to
/// ```
pub fn unmask(module: &Module, function: Value) -> Fallible {
    let takes_reference = |at: &Value| at.operands().any(Value::is_reference);
    if function.instructions().iter().any(|at| at.calls("llvm.masked.") && takes_reference(at)) {
        module.transform(function, "scalarize-masked-mem-intrin").map_err(Diagnostic::from_llvm)?;
    }
    for at in function.instructions().into_iter().filter(takes_reference) {
        let is_access = at.is(op::Load) || at.is(op::Store) || at.calls("llvm.masked.");
        let is_scalable = |value: Value| value.ty().kind() == Kind::ScalableVector;
        let is_other_load = at.calls("llvm.")
            && at.ty().holds_references()
            && ["load", "gather", ".ld"].iter().any(|part| at.callee().name().contains(part));
        if is_other_load || is_access && at.operands().chain([at]).any(is_scalable) {
            let remedy =
                "use plain or masked accesses of a fixed width, and a processor with no scalable vectors";
            return refuse(at, "the collector's barriers cannot cover this access", remedy);
        }
    }
    Ok(())
}

/// Calls the barrier before each write that may overwrite a reference, whatever it writes.
///
/// - Needs: allocations are still calls.
/// - Ensures: any other write is to a variable, a new object or an exposed one, or to words that are numbers.
///
/// ```diff
/// +call void @rootward_fast_before_store(ptr %field, ptr null, ptr %object)
///  store ptr addrspace(1) null, ptr addrspace(1) %field
/// ```
pub fn before_writes(unit: &Unit, function: Value, known: &Writes) {
    let module = &unit.module;
    let overwrite = |at: Value| {
        let (write, address, bytes) = match place::written(at) {
            Some((address, value)) => {
                let bytes = module.size_of(value.ty()).map(|bytes| bytes as i64);
                (Write::Words(Store { address, value, mask: None }), address, bytes)
            }
            None if calls::is_copy(at) || at.calls("llvm.memset") => {
                let (address, length) = (at.operand(0), at.operand(2));
                (Write::Bytes { address, length }, address, length.integer())
            }
            None => return None,
        };
        let is_typed = matches!(write, Write::Words(store) if store.value.ty().holds_references());
        let place = Place::of(module, address);
        let may_hit_reference = || {
            place.may_be_heap()
                && contents::by_layout(module, &place, bytes) != Holds::No
                && AliasTag::of(at) != AliasTag::Number
        };
        (known.may_be_old(module, address, at) && (is_typed || may_hit_reference())).then_some((at, write))
    };
    let writes = Vec::from_iter(function.instructions().into_iter().filter_map(overwrite));
    let too_many = barriers::too_many_to_inline(writes.iter().map(|write| write.0));
    for (at, write) in writes {
        write.call_hook(unit, hooks::BEFORE_WRITES, &Builder::before(module, at), !too_many.contains(&at));
    }
}

/// Passes each reference that is loaded through the barrier. Any other read that may move references is
/// preceded by the barrier for its range, which can mend them where they are.
///
/// - Needs: the other barriers are placed, as this changes the values that they look at.
/// - Ensures: the program gets no reference from the heap that the collector has not seen.
///
/// ```diff
///  %loaded = load ptr addrspace(1), ptr addrspace(1) %field
/// -ret ptr addrspace(1) %loaded
/// +%current = call ptr @rootward_fast_load(ptr %field, ptr %loaded, ptr %object)
/// +ret ptr addrspace(1) %current
/// ```
pub fn on_reads(unit: &Unit, function: Value, known: &Writes) {
    let module = &unit.module;
    let read = |at: Value| {
        let (address, bytes) = match place::read(at) {
            Some(address)
                if at.ty().holds_references() || address.is_reference() && known.words.contains(at) =>
            {
                let moved = place::written(at).map_or(at, |written| written.1);
                (address, module.usize(module.size_of(moved.ty()).unwrap_or(word_bytes())))
            }
            None if calls::is_copy(at) && known.contents.copies_references(at) => {
                (at.operand(1), at.operand(2))
            }
            _ => return None,
        };
        (!Place::of(module, address).is_fixed()).then_some((at, bytes))
    };
    for (at, bytes) in Vec::from_iter(function.instructions().into_iter().filter_map(read)) {
        let address = place::read(at).unwrap_or_else(|| at.operand(1));
        if at.is(op::Load) && at.ty().kind() == Kind::Reference {
            let builder = Builder::after(module, at);
            let call = hooks::ON_READS.call(unit, &builder, address, at);
            at.replace_uses(builder.convert(call, at.ty()));
            call.operand(1).set_operand(0, at);
        } else {
            hooks::ON_READS.call(unit, &Builder::before(module, at), address, bytes);
        }
    }
}
