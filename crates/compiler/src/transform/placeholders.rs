//! Replaces the operations that the optimizer would get wrong by *placeholders*: calls of functions that
//! exist only between two stages.
//!
//! LLVM takes an address to be a pure function of a pointer, so it merges, hoists and sinks such casts over
//! collections. It also turns small copies into integer loads and stores. The placeholder for a cast reads
//! inaccessible memory, which every call that may collect writes. That for a copy is an unknown function.
//!
//! - Needs: the optimizer runs next, and [`restore`] after it.
//! - Ensures: the optimizer moves no cast of a reference over a call that may collect.
//!
//! ```diff
//! -%bits = ptrtoint ptr addrspace(1) %a to i64
//! +%bits = call i64 @rootward.cast(ptr addrspace(1) %a) memory(inaccessiblemem: read)
//! ```

use rootward_map::abi::symbol;

use crate::ir::addresses;
use crate::ir::place::Place;
use crate::llvm::{Builder, Memory, Module, Position, Value, op};
use crate::unit::Unit;

const CAST: &str = "rootward.cast.";
const INTRINSIC: &str = "rootward.opaque.";
const IN_MEMORY: &str = "rootward.in_memory";

/// Replaces the casts to and from references. With threads, loops will get polls later, so the placeholders
/// also write memory, which keeps them from being hoisted.
pub fn replace_casts(unit: &Unit, function: Value) {
    let (module, has_tags, threads) = (&unit.module, unit.tags.is_declared(), unit.options.threads);
    for cast in function.instructions() {
        let from = match cast.opcode() {
            Some(op::PtrToInt | op::PtrToAddr | op::IntToPtr | op::AddrSpaceCast) => cast.operand(0),
            _ => continue,
        };
        let is_sensitive = match (from.is_reference(), cast.is_reference()) {
            _ if from.is_constant() || Place::of(module, from).is_fixed() => false,
            (true, _) => !cast.users().all(|user| ignores_address(user, has_tags)),
            (_, is_adopted) => is_adopted && !addresses::is_number(from),
        };
        if is_sensitive {
            let placeholder = module
                .declare(&format!("{CAST}{}.{}", from.ty(), cast.ty()), cast.ty().function(&[from.ty()]));
            if !placeholder.is_used() {
                module.mark(placeholder, &["nounwind", "willreturn"]);
                module.set_memory(
                    placeholder,
                    if threads { Memory::Inaccessible } else { Memory::ReadsInaccessible },
                );
            }
            cast.replace(Builder::before(module, cast).call(placeholder, &[from]));
        }
    }
}

/// Whether a user of a word's bits gives the same result wherever the object is, or unboxes an immediate.
/// Leaving those casts alone lets the optimizer fold tag tests and fixnum arithmetic.
fn ignores_address(user: Value, has_tags: bool) -> bool {
    let constant = || user.operand(1).integer();
    match user.opcode() {
        Some(op::And) => constant().is_some_and(|mask| mask & addresses::MOVING_BITS == 0),
        Some(op::LShr | op::AShr) => constant().is_some_and(|bits| has_tags || bits >= 48),
        Some(op::ICmp) => constant().is_some(),
        Some(op::BitCast | op::Trunc) => has_tags,
        _ => false,
    }
}

pub fn replace_copy(module: &Module, copy: Value) {
    let placeholder = module.declare(&format!("{INTRINSIC}{}", copy.callee().name()), copy.call_type());
    module.mark(placeholder, &["nounwind", "willreturn"]);
    module.set_memory(placeholder, Memory::Arguments);
    (0..2).for_each(|index| {
        placeholder.add_attribute(Position::Parameter(index), module.attribute("captures", 0))
    });
    placeholder.add_attribute(Position::Parameter(1), module.attribute("readonly", 0));
    copy.set_callee(placeholder);
}

/// Lets the address of stack memory escape, so that the optimizer leaves it there.
pub fn keep_in_memory(module: &Module, memory: Value) {
    let at =
        if memory.is_static_alloca() { memory.block().first_point() } else { memory.first_point_of_use() };
    let call = Builder::before(module, at).call_named(IN_MEMORY, module.void(), &[memory]);
    module.mark(call.callee(), &["nounwind", "willreturn"]);
    module.set_memory(call.callee(), Memory::Inaccessible);
}

/// The declarations of `llvm.ptrmask`. Alias analysis assumes that it leaves an address unchanged. So if a
/// program adds a tag and masks it off again, LLVM believes that the result points to another field.
fn masks(module: &Module) -> Vec<Value> {
    let is_mask = |function: &Value| function.name().starts_with("llvm.ptrmask");
    module.functions().into_iter().filter(is_mask).collect()
}

/// Replaces the [`masks`] until lowering.
pub fn replace_masks(module: &Module) {
    for mask in masks(module) {
        let placeholder = module.declare(&format!("{INTRINSIC}{}", mask.name()), mask.value_type());
        module.mark(placeholder, &["nounwind", "willreturn", "speculatable"]);
        module.set_memory(placeholder, Memory::None);
        mask.replace_uses(placeholder);
    }
}

/// Turns the [`masks`] into offsets, for LLVM's passes that run after lowering. The back end folds each back
/// into an `and`.
pub fn expand_masks(module: &Module) {
    let calls: Vec<_> = masks(module).into_iter().flat_map(Value::users).collect();
    for call in calls.into_iter().filter(|call| call.is_reference()) {
        let (builder, pointer) = (Builder::before(module, call), call.operand(0));
        let bits = builder.bits(pointer);
        let masked = builder.binary(op::And, bits, call.operand(1));
        call.replace(builder.advance(pointer, builder.binary(op::Sub, masked, bits)));
    }
}

/// Replaces the placeholders by the operations that they stand for.
pub fn restore(module: &Module) {
    for placeholder in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let name = placeholder.name().into_owned();
        if let Some(intrinsic) = name.strip_prefix(INTRINSIC) {
            placeholder.replace_uses(module.declare(intrinsic, placeholder.value_type()));
        } else if name.starts_with(CAST) {
            for call in placeholder.users().collect::<Vec<_>>() {
                call.replace(Builder::before(module, call).convert(call.operand(0), call.ty()));
            }
        } else if name == IN_MEMORY {
            placeholder.users().collect::<Vec<_>>().into_iter().for_each(Value::erase);
        } else {
            continue;
        }
        placeholder.erase_global();
    }
}

/// Erases the calls of `rootward_keep_alive`, once liveness has been computed. An invoke of it stays, and
/// does nothing at run time.
pub fn erase_keep_alives(function: Value) {
    let is_erasable =
        |call: &Value| call.is(op::Call) && call.calls_exactly(symbol::KEEP_ALIVE) && !call.is_used();
    function.instructions().into_iter().filter(is_erasable).for_each(Value::erase);
}
