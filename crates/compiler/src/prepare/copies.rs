//! Keeps the optimizer from splitting a reference that is copied as bytes or as a number.
//!
//! The optimizer cuts a copy into whatever pieces suit the neighbouring accesses, and no later stage could
//! tell that two halves make a reference.
//!
//! - Needs: copies are LLVM intrinsics (`library_copies`).
//! - Ensures: a small copy of known layout is typed loads and stores. If the optimizer runs next, any other
//!   copy that may move a reference is a placeholder, and a variable that is accessed both as a reference
//!   and as a number stays in memory.
//!
//! ```diff
//! -call void @llvm.memcpy(ptr addrspace(1) %to, ptr @root, i64 8, i1 false)
//! +%word = load ptr addrspace(1), ptr @root
//! +store ptr addrspace(1) %word, ptr addrspace(1) %to
//! -call void @llvm.memcpy(ptr addrspace(1) %to, ptr addrspace(1) %from, i64 %n, i1 false)
//! +call void @rootward.opaque.llvm.memcpy(ptr addrspace(1) %to, ptr addrspace(1) %from, i64 %n, i1 false)
//! ```

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::accesses;
use crate::ir::calls::Calls;
use crate::ir::contents::{self, AliasTag, Contents, Form, Holds, Model, Words};
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Kind, Module, Value, op, word_bytes};
use crate::options::Heap;
use crate::transform::placeholders;
use crate::unit::Unit;

/// A copy of typed memory up to this size becomes loads and stores, which the optimizer can keep in
/// registers.
const MAX_EXPANDED_BYTES: i64 = 256;

pub fn run(unit: &Unit, model: &Model, calls: &Calls, function: Value) -> Fallible {
    let (module, optimizes) = (&unit.module, unit.optimizes_first());
    copy_scalars_as_values(module, function)?;
    let contents = model.of(function);
    for instruction in function.instructions() {
        if instruction.is(op::Store) {
            retype_pointer_copy(module, instruction);
        } else if is_copy_intrinsic(instruction) && contents.copies_references(instruction) {
            let sides = [0, 1].map(|index| Place::of(module, instruction.operand(index)));
            let is_typed = |side: &&Place| {
                side.offset.is_some()
                    && side.declared_type().is_some_and(|ty| ty.holds_references() && !model.has_union(ty))
            };
            match (sides.iter().find(is_typed), instruction.operand(2).integer()) {
                (Some(typed), Some(bytes @ ..=MAX_EXPANDED_BYTES)) => {
                    expand(module, instruction, typed, bytes)
                }
                _ if optimizes && instruction.operand(3).is_zero() => {
                    placeholders::replace_copy(module, instruction)
                }
                _ => {}
            }
        }
    }
    if optimizes {
        keep_words_whole(unit, &contents, function);
        // Only a function with a safepoint needs this. With threads, every loop will get one.
        if unit.options.threads
            || calls.of_function(function).may_collect()
            || !function.is_exact_definition()
        {
            keep_in_memory(model, &contents, function);
        }
    }
    Ok(())
}

fn is_copy_intrinsic(instruction: Value) -> bool {
    instruction.is(op::Call)
        && ["llvm.memcpy.p", "llvm.memcpy.inline", "llvm.memmove.p"]
            .iter()
            .any(|name| instruction.calls(name))
}

/// Turns `memcpy(&word, from, 8)`, which is C's way to load any type, into a load. The variable can then be
/// promoted to a register.
fn copy_scalars_as_values(module: &Module, function: Value) -> Fallible {
    let mut has_changed = false;
    for copy in function.instructions().into_iter().filter(|&call| is_copy_intrinsic(call)) {
        let is_whole_scalar = |side: &Value| {
            let ty = side.allocated_type();
            contents::is_wide(ty.lane())
                && !ty.is_aggregate()
                && module.size_of(ty).map(|size| size as i64) == copy.operand(2).integer()
        };
        let mut sides = [copy.operand(0), copy.operand(1)].into_iter().filter(|side| side.is(op::Alloca));
        let is_typed = sides.clone().any(|side| side.allocated_type().holds_references());
        let Some(variable) = sides.find(is_whole_scalar).filter(|_| !is_typed) else { continue };
        let (builder, volatile) = (Builder::before(module, copy), !copy.operand(3).is_zero());
        let value = builder.load(variable.allocated_type(), copy.operand(1)).aligned(1).volatile(volatile);
        let store = builder.store(value, copy.operand(0)).aligned(1).volatile(volatile);
        [value, store]
            .iter()
            .for_each(|access| access.set_metadata("tbaa", Some(contents::untyped_tag(module))));
        copy.erase();
        has_changed = true;
    }
    if has_changed {
        module.transform(function, "mem2reg").map_err(Diagnostic::from_llvm)?;
    }
    Ok(())
}

/// Replaces a copy by loads and stores. All the loads come first, so the two sides may overlap.
fn expand(module: &Module, copy: Value, typed: &Place, bytes: i64) {
    let builder = Builder::before(module, copy);
    let is_reference = |at: i64| {
        at + word_bytes() as i64 <= bytes && contents::word_at(module, &typed.further(at)) == Holds::Yes
    };
    let finish = |access: Value, at| {
        let is_word = is_reference(at);
        access.set_metadata("tbaa", (!is_word).then(|| contents::number_tag(module)));
        access.aligned(if is_word { word_bytes() as u32 } else { 1 }).volatile(!copy.operand(3).is_zero())
    };
    let (mut at, mut loaded) = (0, Vec::new());
    while at < bytes {
        let size = (1..=word_bytes() as i64)
            .find(|size| at + size == bytes || is_reference(at + size))
            .unwrap_or(word_bytes() as i64);
        let ty = if is_reference(at) { module.reference() } else { module.int(8 * size as u32) };
        loaded.push((at, finish(builder.load(ty, builder.offset(copy.operand(1), at as u64)), at)));
        at += size;
    }
    for (at, value) in loaded {
        finish(builder.store(value, builder.offset(copy.operand(0), at as u64)), at);
    }
    copy.erase();
}

/// When clang optimizes, it turns the assignment of a struct with one pointer into an `i64` load and store.
/// The TBAA tag still names a pointer, so the value can be given reference type again.
fn retype_pointer_copy(module: &Module, store: Value) {
    let load = store.operand(0);
    let is_copy =
        load.is(op::Load) && load.ty() == module.word() && load.is_plain_access() && store.is_plain_access();
    if is_copy && store.operand(1).is_reference() && AliasTag::names_pointer(store) {
        let word = Builder::before(module, load).load(module.reference(), load.operand(0));
        store.set_operand(0, word.aligned(load.alignment()));
    }
}

/// Makes an access volatile if it may move a reference, and lowering could not tell so after the optimizer.
/// That is the case for vectors with lanes shorter than a word. An external collector has no ambiguous
/// roots, so for it every word that is copied between objects counts too.
fn keep_words_whole(unit: &Unit, contents: &Contents, function: Value) {
    let is_at_risk = |access: &Value| match access.opcode() {
        Some(op::Store) => contents::has_short_lanes(access.operand(0).ty()),
        Some(op::Load) if contents::has_short_lanes(access.ty()) => true,
        Some(op::Load) => {
            unit.options.heap == Heap::External
                && access.ty().lane().is_word()
                && access.operand(0).is_reference()
                && access.users().all(|user| user.is(op::Store) && user.operand(1).is_reference())
        }
        _ => false,
    };
    let accesses = Vec::from_iter(function.instructions().into_iter().filter(is_at_risk));
    if accesses.is_empty() {
        return;
    }
    let words = Words::new(contents, Form::Written);
    for access in accesses.into_iter().filter(|&access| words.contains(access) || words.is_stored_by(access))
    {
        access.volatile(true);
        access.users().filter(|&user| user.is(op::Store)).for_each(|store| _ = store.volatile(true));
    }
}

/// Keeps a variable in memory, where it is a root, if its references are also accessed as numbers. Such
/// variables are unions, and structs that the calling convention passes as integers.
fn keep_in_memory(model: &Model, contents: &Contents, function: Value) {
    let module = model.module;
    let is_punned = |access: accesses::Access| {
        let (address, value) = match place::written(access.at) {
            Some(written) => written,
            None if access.at.is(op::Load) => (access.at.operand(0), access.at),
            None => return false,
        };
        !value.is_constant()
            && !value.ty().holds_references()
            && contents::by_layout(module, &Place::of(module, address), access.bytes) == Holds::Yes
    };
    for memory in [function.parameters(), function.instructions()].concat() {
        let place = Place { root: memory, offset: Some(0), is_through_reference: false };
        let is_memory = memory.is(op::Alloca) || memory.ty().kind() == Kind::Pointer && place.is_fixed();
        let Some(ty) = is_memory.then(|| place.declared_type()).flatten() else { continue };
        let is_passed_as_number = |(load, _): (Value, Value)| {
            load.is(op::Load)
                && !load.ty().holds_references()
                && load.ty().kind() != Kind::Pointer
                && contents::is_wide(load.ty())
                && load.users().any(Value::is_call)
        };
        if contents.needs_ambiguous_root(memory)
            && (model.has_union(ty) || accesses::users(memory).any(is_passed_as_number))
            || ty.holds_references() && accesses::of(module, memory).any(is_punned)
        {
            placeholders::keep_in_memory(module, memory);
            // Lowering recognizes a struct that is passed as integers by these loads, so they must survive.
            let is_passed =
                |load: &Value| load.is(op::Load) && !load.is_reference() && load.users().any(Value::is_call);
            let loads = accesses::users(memory).map(|(user, _)| user).filter(is_passed);
            loads.filter(|load| contents::is_wide(load.ty())).for_each(|load| _ = load.volatile(true));
        }
    }
}
