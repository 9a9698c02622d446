//! Deals with references that are moved as integers or raw pointers, as C's unions and calling conventions
//! do.
//!
//! Such a value owns no count. Where it goes out of the compiler's sight, the release of its object is
//! *deferred*: the runtime holds the object until the next allocation.
//!
//! - Needs: the ambiguous roots are marked.
//! - Ensures: a word that is known to be a reference is loaded as one. A store of a word that may be one
//!   goes through the runtime, which counts it if the destination is a reference word.
//!
//! ```diff
//! -%word = load i64, ptr @root
//! +%reference = load ptr addrspace(1), ptr @root
//! +%word = ptrtoint ptr addrspace(1) %reference to i64
//! -store i64 %word, ptr addrspace(1) %to
//! +call void @rootward_abi_counted_copy(ptr %to.raw, ptr %copy_of_word, i64 8)
//! ```

use rootward_map::abi::symbol;

use super::runtime::{call_runtime, copy, spill};
use crate::ir::addresses::Addresses;
use crate::ir::contents::{self, AliasTag, Contents, Holds, Model, Words};
use crate::ir::place::Place;
use crate::llvm::{Builder, Kind, Module, Type, Value, op, word_bytes};
use crate::transform::rooted::base_of;

/// No calling convention passes a struct as a longer array.
const MAX_COERCED_WORDS: u64 = 8;

/// The length of an array that may stand for a struct in registers.
pub fn coerced_words(module: &Module, ty: Type) -> Option<u32> {
    let Kind::Array(length @ 1..=MAX_COERCED_WORDS) = ty.kind() else { return None };
    (ty.element(0) == module.word()).then_some(length as u32)
}

/// Gives reference type to the loads of words that are known to be references.
pub fn retype_loads(module: &Module, function: Value) {
    function
        .instructions()
        .into_iter()
        .filter(|at| at.is(op::Load))
        .for_each(|load| retype_load(module, load));
}

/// Makes the stores of words that may be references count them.
pub fn retype_stores(model: &Model, contents: &Contents, words: &Words, function: Value) {
    let module = model.module;
    for store in function.instructions().into_iter().filter(|at| at.is(op::Store)) {
        let (value, place) = (store.operand(0), Place::of(module, store.operand(1)));
        let Some(bytes) = module.size_of(value.ty()).filter(|_| !value.ty().holds_references()) else {
            continue;
        };
        let is_typed = place.declared_type().is_some_and(|ty| !model.has_union(ty)) && place.offset.is_some();
        // A number that replaces a reference in a union must release it.
        let may_replace = || {
            let tag = AliasTag::of(store);
            contents::is_wide(value.ty())
                && (place.is_ambiguous()
                    || tag == AliasTag::Untyped
                    || contents.is_untyped(tag) && value.ty().kind() == Kind::Pointer)
        };
        if !is_typed
            && (words.is_stored_by(store) || may_replace())
            && may_own(model, &place, Some(bytes as i64))
        {
            store_by_layout(module, store);
        } else {
            retype_wide_store(module, store);
        }
    }
}

/// Whether there is evidence that word `index` behind a pointer is a reference. For an ambiguous root there
/// never is, since it holds numbers too.
fn is_reference_word(module: &Module, pointer: Value, index: u32) -> bool {
    let place = Place::of(module, pointer).further(i64::from(index) * word_bytes() as i64);
    !place.is_ambiguous()
        && contents::by_layout_or_use(module, &place, Some(word_bytes() as i64)) == Holds::Yes
}

fn retype_load(module: &Module, load: Value) {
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
        let word = builder.load(ty, builder.offset(from, u64::from(index) * word_bytes()));
        let word = builder
            .bits(word.aligned(load.alignment().min(word_bytes() as u32)).volatile(load.is_volatile()));
        whole = if length.is_some() { builder.insert(whole, word, index) } else { word };
    }
    load.replace(whole);
}

fn retype_wide_store(module: &Module, store: Value) {
    let (value, to) = (store.operand(0), store.operand(1));
    let (length, bytes) = (coerced_words(module, value.ty()), module.size_of(value.ty()).unwrap_or(0));
    if length.is_none() && bytes <= word_bytes() || value.ty().holds_references() {
        return;
    }
    let place = Place::of(module, to);
    let is_typed = place.declared_type().is_some() && place.offset.is_some();
    let holds = contents::by_layout_or_use(module, &place, Some(bytes as i64));
    let has_references = holds == Holds::Yes;
    if let Some(length) = length.filter(|_| is_typed && has_references) {
        let builder = Builder::before(module, store);
        for index in 0..length {
            let word = builder
                .store(builder.extract(value, index), builder.offset(to, u64::from(index) * word_bytes()));
            word.aligned(store.alignment().min(word_bytes() as u32)).volatile(store.is_volatile());
        }
        store.erase();
    } else if holds != Holds::No && (has_references || length.is_some() && !is_typed) {
        store_by_layout(module, store);
    }
}

/// Leaves a store to the runtime, which knows the reference words of every object and root.
fn store_by_layout(module: &Module, store: Value) {
    let (value, builder) = (store.operand(0), Builder::before(module, store));
    copy(
        &builder,
        store.operand(1),
        spill(&builder, value),
        module.usize(module.size_of(value.ty()).unwrap_or(0)),
    );
    store.erase();
}

/// Keeps an object alive if an instruction stores or returns its raw address.
pub fn count(model: &Model, addresses: &Addresses, instruction: Value) {
    let module = model.module;
    match instruction.opcode() {
        Some(op::Store) => count_store(model, addresses, instruction),
        Some(op::Ret | op::InsertValue) => {
            let leaving = instruction.operands().filter(|&operand| addresses.contains(operand));
            leaving.for_each(|address| defer_release(&Builder::before(module, instruction), address));
        }
        _ => {}
    }
}

fn count_store(model: &Model, addresses: &Addresses, store: Value) {
    let module = model.module;
    let (value, to) = (store.operand(0), store.operand(1));
    if !matches!(value.ty().kind(), Kind::Integer(_) | Kind::Pointer | Kind::Float)
        || module.size_of(value.ty()) != Some(word_bytes())
    {
        return;
    }
    let (place, builder) = (Place::of(module, to), Builder::after(module, store));
    let is_plain = !may_own(model, &place, Some(word_bytes() as i64));
    // The second is how a closure gets its code.
    if place.declared_type().is_some() && contents::word_at(module, &place) == Holds::Yes
        || value.is_function()
            && contents::by_layout(module, &place, Some(word_bytes() as i64)) == Holds::Yes
            && !place.is_ambiguous()
    {
        return store.set_operand(0, Builder::before(module, store).convert(value, module.reference()));
    }
    let is_address = addresses.contains(value);
    // An address that is stored as an integer anywhere but on the stack is assumed to be a hash.
    if addresses.is_raw(value) || is_address && place.root.is(op::Alloca) {
        defer_release(&builder, value);
    } else if is_address && !is_plain {
        call_runtime(&builder, symbol::KEEP_ALIVE, &[builder.convert(value, module.reference())]);
    }
    if !is_plain && (is_address || is_reference_word(module, to, 0)) {
        store_by_layout(module, store);
    }
}

fn defer_release(builder: &Builder, address: Value) {
    let reference = builder.convert(address, builder.module.reference());
    call_runtime(builder, symbol::DEFER_RELEASE, &[base_of(builder, reference)]);
}

/// Whether any word in `bytes` at a place may own a count. A union in `sret` memory may, because that memory
/// may be an ambiguous root of the caller.
pub fn may_own(model: &Model, place: &Place, bytes: Option<i64>) -> bool {
    contents::by_layout(model.module, place, bytes) != Holds::No
        || bytes.is_none_or(|bytes| bytes >= word_bytes() as i64)
            && place.parameter_type("sret").is_some_and(|ty| model.has_union(ty))
}
