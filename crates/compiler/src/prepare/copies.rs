//! Keeps references typed while they are copied as bytes.

use rootward_map::abi::WORD;

use super::hiding;
use crate::diagnostic::{Fallible, refuse};
use crate::ir::place::Place;
use crate::llvm::{Builder, Kind, Module, Tail, Value, op};
use crate::options::Heap;
use crate::unit::Unit;

/// A copy of typed memory up to this size becomes loads and stores, which the optimizer can keep in
/// registers.
const MAX_EXPANDED_BYTES: i64 = 256;

/// Spells other copies as the plain intrinsics, which the optimizer would do behind our back.
pub fn normalize(unit: &Unit, function: Value) -> Fallible {
    let module = &unit.module;
    for call in function.instructions().into_iter().filter(|at| at.is(op::Call) && at.tail() != Tail::Must) {
        let Some(callee) = call.called_function().filter(|callee| callee.is_declaration()) else { continue };
        let name = callee.name();
        let is_pointer = |value: Value| matches!(value.ty().kind(), Kind::Pointer | Kind::Reference);
        let is_library = ["memcpy", "memmove", "mempcpy"].contains(&&*name)
            && call.argument_count() == 3
            && call.arguments().take(2).all(is_pointer)
            && (!call.is_used() || is_pointer(call));
        // These need a function that only the user's own runtime can have.
        let is_atomic = unit.options.heap != Heap::External
            && ["llvm.memcpy.element.", "llvm.memmove.element."]
                .iter()
                .any(|prefix| name.starts_with(prefix));
        if is_atomic && unit.options.threads {
            return refuse(
                call,
                "the runtime has no element-wise atomic copy",
                "copy with a loop of atomic loads and stores",
            );
        } else if !is_atomic && !is_library {
            continue;
        }
        let builder = Builder::before(module, call);
        let (to, from, bytes) = (call.operand(0), call.operand(1), builder.bits(call.operand(2)));
        let intrinsic = if name.contains("memmove") { "llvm.memmove" } else { "llvm.memcpy" };
        let intrinsic = module.intrinsic(intrinsic, &[to.ty(), from.ty(), module.word()]);
        builder.call(intrinsic, &[to, from, bytes, module.int(1).zero()]);
        if call.is_used() {
            let result = if name == "mempcpy" { builder.advance(to, bytes) } else { to };
            call.replace_uses(builder.convert(result, call.ty()));
        }
        call.erase();
    }
    Ok(())
}

/// `hides` is for a heap that moves.
pub fn run(module: &Module, function: Value, hides: bool) {
    for instruction in function.instructions() {
        if instruction.is(op::Store) {
            retype_pointer_copy(module, instruction);
            let (value, address) = (instruction.operand(0), instruction.operand(1));
            // The optimizer would hand such a word from one copy to the next, over an allocation.
            if hides
                && may_copy_reference(module, instruction, address, value)
                && value.users().all(|user| user.is(op::Store))
            {
                value.volatile(true);
                instruction.volatile(true);
            }
        } else if is_copy_intrinsic(instruction) {
            let sides = [0, 1].map(|index| Place::of(module, instruction.operand(index)));
            let bytes = instruction.operand(2).integer();
            if bytes.is_some_and(|bytes| bytes < WORD as i64) || sides.iter().any(is_plain_data) {
                continue;
            }
            let is_typed = |side: &&Place| {
                side.offset.is_some() && side.declared_type().is_some_and(|ty| ty.holds_references())
            };
            match (sides.iter().find(is_typed), bytes) {
                (Some(typed), Some(bytes @ ..=MAX_EXPANDED_BYTES)) => {
                    expand(module, instruction, typed, bytes)
                }
                _ if hides && instruction.operand(3).is_zero() => hiding::hide_copy(module, instruction),
                _ => {}
            }
        }
    }
}

fn is_copy_intrinsic(instruction: Value) -> bool {
    instruction.is(op::Call)
        && ["llvm.memcpy.p", "llvm.memcpy.inline", "llvm.memmove.p"]
            .iter()
            .any(|name| instruction.calls(name))
}

/// Memory with a type and no references. An array of bytes says nothing of what it holds.
fn is_plain_data(place: &Place) -> bool {
    let is_bytes = || {
        place.root.is(op::Alloca) && place.root.allocated_type().contains(|ty| ty.kind() == Kind::Integer(8))
    };
    place.is_free_of_references() && !is_bytes()
}

/// All loads come first, so the two sides may overlap.
fn expand(module: &Module, copy: Value, typed: &Place, bytes: i64) {
    let builder = Builder::before(module, copy);
    let is_reference = |at: i64| at + WORD as i64 <= bytes && !typed.is_declared_plain(module, at);
    let volatile = !copy.operand(3).is_zero();
    let (mut at, mut loaded) = (0, Vec::new());
    while at < bytes {
        let size = (1..=WORD as i64)
            .find(|size| at + size == bytes || is_reference(at + size))
            .unwrap_or(WORD as i64);
        let ty = if is_reference(at) { module.reference() } else { module.int(8 * size as u32) };
        let alignment = if is_reference(at) { WORD as u32 } else { 1 };
        loaded.push((
            at,
            builder
                .load(ty, builder.offset(copy.operand(1), at as u64))
                .aligned(alignment)
                .volatile(volatile),
        ));
        at += size;
    }
    for (at, value) in loaded {
        builder
            .store(value, builder.offset(copy.operand(0), at as u64))
            .aligned(value.alignment())
            .volatile(volatile);
    }
    copy.erase();
}

/// An optimizing clang has already turned the assignment of a struct of one pointer into an `i64`
/// load and store. Its type-based alias tag gives that away.
fn retype_pointer_copy(module: &Module, store: Value) {
    let load = store.operand(0);
    let is_copy =
        load.is(op::Load) && load.ty() == module.word() && load.is_plain_access() && store.is_plain_access();
    if is_copy
        && store.operand(1).is_reference()
        && accessed_type(store).is_some_and(|name| is_pointer_name(&name))
    {
        let word = Builder::before(module, load).load(module.reference(), load.operand(0));
        store.set_operand(0, word.aligned(load.alignment()));
    }
}

/// Whether `store` copies integers between objects, as an optimizing front end makes of a `memcpy`.
pub fn may_copy_reference(module: &Module, store: Value, address: Value, value: Value) -> bool {
    let is_plain_word =
        |address| value.ty() == module.word() && Place::of(module, address).is_allocated_plain();
    value.ty().lane().kind() == Kind::Integer(64)
        && value.is(op::Load)
        && [address, value.operand(0)].into_iter().all(|side| side.is_reference() && !is_plain_word(side))
        && accessed_type(store).is_none_or(|name| name.ends_with("char"))
}

/// The name of the type that an access has in its alias tag.
fn accessed_type(access: Value) -> Option<String> {
    let tag = access.metadata("tbaa").filter(|tag| tag.operand_count() >= 3)?;
    tag.operand(1).operands().next()?.metadata_text()
}

/// Such as `any pointer` and `p1 int`.
fn is_pointer_name(name: &str) -> bool {
    name.ends_with("pointer")
        || name.strip_prefix('p').is_some_and(|rest| rest.starts_with(|digit: char| digit.is_ascii_digit()))
}
