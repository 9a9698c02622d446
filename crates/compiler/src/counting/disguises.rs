//! References that travel as integers or raw pointers, as C's unions and calling conventions make them.
//!
//! Such a value has no count. It gets one when it is stored to a reference word, and where it goes out
//! of sight its object lingers until the next allocation.

use rootward_map::abi::{WORD, symbol};

use super::call_runtime;
use super::copies::{copy, holds_no_references};
use crate::check::words::is_seen_as_reference;
use crate::ir::addresses::Addresses;
use crate::ir::place::Place;
use crate::ir::rooted::base_of;
use crate::llvm::{Builder, Kind, Module, Type, Value, op};
use crate::prepare::copies::may_copy_reference;

/// No calling convention makes a longer array of a struct.
const MAX_COERCED_WORDS: u64 = 8;

/// The length of an array that may stand for a struct in registers.
pub fn coerced_words(module: &Module, ty: Type) -> Option<u32> {
    let Kind::Array(length @ 1..=MAX_COERCED_WORDS) = ty.kind() else { return None };
    (ty.element(0) == module.word()).then_some(length as u32)
}

/// Splits up the loads and stores of several words, and has references loaded as such.
pub fn unmask(module: &Module, function: Value) {
    for instruction in function.instructions() {
        match instruction.opcode() {
            Some(op::Load) => unmask_load(module, instruction),
            Some(op::Store) if is_untyped_copy(module, instruction) => {
                // The source holds what the words refer to, until they have their own counts.
                let source = instruction.operand(0).operand(0);
                call_runtime(&Builder::after(module, instruction), symbol::KEEP_ALIVE, &[source]);
                store_by_layout(module, instruction);
            }
            Some(op::Store) => unmask_wide_store(module, instruction),
            _ => {}
        }
    }
}

fn is_untyped_copy(module: &Module, store: Value) -> bool {
    let value = store.operand(0);
    module.size_of(value.ty()).is_some() && may_copy_reference(module, store, store.operand(1), value)
}

/// Whether there is evidence that word `index` behind a pointer is a reference.
fn is_reference_word(module: &Module, pointer: Value, index: u32) -> bool {
    let place = Place::of(module, pointer);
    let offset = place.offset.map(|offset| offset.wrapping_add(i64::from(index) * WORD as i64));
    let place = Place { offset, ..place };
    !place.is_allocated_plain() && is_seen_as_reference(module, &place, Some(WORD as i64))
}

fn unmask_load(module: &Module, load: Value) {
    let (from, length) = (load.operand(0), coerced_words(module, load.ty()));
    let is_handed_on = |user: Value| matches!(user.opcode(), Some(op::Ret | op::Store | op::InsertValue));
    if length.is_none() && load.ty() != module.word() || !load.users().any(is_handed_on) {
        return;
    }
    let is_reference = |index| {
        let is_copied_to_one =
            |user: Value| user.is(op::Store) && is_reference_word(module, user.operand(1), index);
        is_reference_word(module, from, index) || load.users().any(is_copied_to_one)
    };
    let are_references = Vec::from_iter((0..length.unwrap_or(1)).map(is_reference));
    if !are_references.contains(&true) {
        return;
    }
    let builder = Builder::before(module, load);
    let mut whole = load.ty().zero();
    for (index, is_reference) in (0..).zip(are_references) {
        let ty = if is_reference { module.reference() } else { module.word() };
        let word = builder.load(ty, builder.offset(from, u64::from(index) * WORD));
        let word = builder.bits(word.aligned(load.alignment().min(WORD as u32)).volatile(load.is_volatile()));
        whole = if length.is_some() { builder.insert(whole, word, index) } else { word };
    }
    load.replace(whole);
}

fn unmask_wide_store(module: &Module, store: Value) {
    let (value, to) = (store.operand(0), store.operand(1));
    let (length, bytes) = (coerced_words(module, value.ty()), module.size_of(value.ty()).unwrap_or(0));
    if length.is_none() && bytes <= WORD || value.ty().holds_references() {
        return;
    }
    let place = Place::of(module, to);
    let is_typed = place.declared_type().is_some() && place.offset.is_some();
    let has_references = is_seen_as_reference(module, &place, Some(bytes as i64));
    if let Some(length) = length.filter(|_| is_typed && has_references) {
        let builder = Builder::before(module, store);
        for index in 0..length {
            let word =
                builder.store(builder.extract(value, index), builder.offset(to, u64::from(index) * WORD));
            word.aligned(store.alignment().min(WORD as u32)).volatile(store.is_volatile());
        }
        store.erase();
    } else if !holds_no_references(&place) && (has_references || length.is_some() && !is_typed) {
        store_by_layout(module, store);
    }
}

/// Leaves a store to the runtime, which knows the reference words of every object and root.
fn store_by_layout(module: &Module, store: Value) {
    let (value, builder) = (store.operand(0), Builder::before(module, store));
    let copied = Builder::at_entry(module, store.function()).alloca(value.ty());
    builder.store(value, copied);
    copy(&builder, store.operand(1), copied, module.i64(module.size_of(value.ty()).unwrap_or(0)));
    store.erase();
}

/// Deals with an instruction that may put an address where it is no longer followed.
pub fn count(module: &Module, addresses: &Addresses, instruction: Value) {
    match instruction.opcode() {
        Some(op::Store) => count_store(module, addresses, instruction),
        Some(op::Ret | op::InsertValue) => {
            let carriers = instruction.operands().filter(|&operand| addresses.contains(operand));
            carriers.for_each(|address| linger(&Builder::before(module, instruction), address));
        }
        _ => {}
    }
}

fn count_store(module: &Module, addresses: &Addresses, store: Value) {
    let (value, to) = (store.operand(0), store.operand(1));
    if !matches!(value.ty().kind(), Kind::Integer(_) | Kind::Pointer | Kind::Float)
        || module.size_of(value.ty()) != Some(WORD)
    {
        return;
    }
    let (place, builder) = (Place::of(module, to), Builder::after(module, store));
    let is_plain = holds_no_references(&place) || place.is_declared_plain(module, 0);
    if !is_plain && place.declared_type().is_some() && place.offset.is_some() {
        return store.set_operand(0, Builder::before(module, store).convert(value, module.reference()));
    }
    let is_address = addresses.contains(value);
    // An integer that is put anywhere but on the stack is taken for a hash.
    if addresses.is_raw(value) || is_address && place.root.is(op::Alloca) {
        linger(&builder, value);
    } else if is_address && !is_plain {
        call_runtime(&builder, symbol::KEEP_ALIVE, &[builder.convert(value, module.reference())]);
    }
    if !is_plain && (is_address || is_reference_word(module, to, 0)) {
        store_by_layout(module, store);
    }
}

fn linger(builder: &Builder, address: Value) {
    let reference = builder.convert(address, builder.module.reference());
    call_runtime(builder, symbol::LINGER, &[base_of(builder, reference)]);
}
