//! Marks a card for each write that may put a pointer, or a piece of one, into an old object.
//!
//! - Needs: allocations are still calls.
//! - Ensures: each store and copy either marks its cards, or provably writes no pointer, or writes to no old object.
//!   Any other write is that of a call, and [`super::native`] has exposed its object.
//!
//! ```diff
//! +store i8 1, ptr %card_of_field
//!  store ptr %value, ptr %field
//! ```

use rootward_map::abi::WORD;

use super::allocation::{self, Plan};
use crate::diagnostic::{Fallible, refuse};
use crate::fast_paths::cards;
use crate::ir::calls::{self, Calls};
use crate::ir::contents::AliasTag;
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Kind, Module, Opcode, Value, op};
use crate::unit::Unit;

/// How far, and among how many values at each step, the origin of a value is sought.
const MAX_DEPTH: usize = 3;
const MAX_CHOICES: usize = 4;

/// Whether a call writes only what this pass marks the cards of.
pub fn is_covered(calls: &Calls, call: Value) -> bool {
    calls::is_copy(call) && !calls.may_collect(call) || calls::is_masked_store(call)
}

/// Whether an address may be in an object that the collector reads.
pub fn may_be_scanned(module: &Module, address: Value) -> bool {
    let place = Place::of(module, address);
    !(place.is_fixed()
        || place.root.is_constant() && !place.root.is_zero()
        || allocation::is_atomic(place.root))
}

pub fn run(unit: &Unit, calls: &Calls, function: Value, allocations: &Plan) -> Fallible {
    let module = &unit.module;
    for write in function.instructions() {
        let (address, value) = match place::written(write) {
            Some((address, value)) => (address, Some(value)),
            None if !write.is_call() || !is_covered(calls, write) => continue,
            None if calls::is_copy(write) => (write.operand(0), None),
            None => (write.operand(1), Some(write.operand(0))),
        };
        if !may_be_scanned(module, address)
            || allocations.is_young_at(Place::of(module, address).root, write)
            || value.is_some_and(|value| !may_store_pointer(module, write, value))
        {
            continue;
        }
        let builder = Builder::before(module, write);
        let Some(value) = value else {
            let source = Place::of(module, write.operand(1)).root;
            if !(source.is_variable() && source.is_read_only()) {
                cards::mark_bytes(module, write, address, write.operand(2), 1);
            }
            continue;
        };
        match (address.ty().kind(), module.size_of(value.ty())) {
            (Kind::Vector(lanes), Some(bytes)) => (0..lanes).for_each(|lane| {
                cards::mark_bytes(
                    module,
                    write,
                    builder.lane(address, lane),
                    module.i64(bytes / u64::from(lanes)),
                    1,
                );
            }),
            (_, Some(bytes)) => {
                let alignment = if write.is_call() { 1 } else { write.alignment() };
                cards::mark_bytes(module, write, address, module.i64(bytes), alignment);
            }
            (Kind::ScalableVector, _) => {
                return refuse(
                    write,
                    "a scalable vector that may hold pointers is scattered",
                    "use a vector of fixed width",
                );
            }
            // No scalable vector is longer than a card, and a tuple has at most four.
            _ => {
                cards::mark_bytes(module, write, address, module.i64(4 * rootward_map::abi::cards::BYTES), 1)
            }
        }
    }
    Ok(())
}

fn may_store_pointer(module: &Module, write: Value, value: Value) -> bool {
    let is_narrow = module.size_of(value.ty().lane()).is_some_and(|bytes| bytes < WORD);
    // An integer of any declared type may be an address.
    let is_declared_number = is_narrow || value.ty().lane().kind() == Kind::Float;
    let is_harmless = is_declared_number && AliasTag::of(write) == AliasTag::Number
        || is_number(value, is_narrow, MAX_DEPTH)
        || Place::of(module, value).is_fixed();
    !is_harmless || write.is(op::AtomicRmw) && !is_narrow
}

/// Whether a value is computed as no address is, nor a piece of one.
fn is_number(value: Value, is_narrow: bool, depth: usize) -> bool {
    use Opcode::*;
    let are_numbers_from = |first| {
        let is_few = depth > 0 && value.operand_count() <= MAX_CHOICES;
        is_few && value.operands().skip(first).all(|operand| is_number(operand, is_narrow, depth - 1))
    };
    match value.opcode() {
        _ if value.is_constant() => true,
        Some(LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFNeg | LLVMFRem | LLVMSIToFP | LLVMUIToFP) => {
            true
        }
        Some(LLVMFPExt | LLVMFPTrunc | LLVMICmp | LLVMFCmp) => true,
        // A count or a sum. Other operations may move an address piece by piece, as a swap by `xor` does.
        Some(op::Add | op::Sub | LLVMMul) => is_narrow,
        Some(op::ExtractValue) => {
            is_narrow
                && value.operand(0).calls("llvm.")
                && value.operand(0).callee().name().contains(".with.overflow.")
        }
        Some(LLVMZExt | LLVMSExt | op::Freeze | op::Phi) => are_numbers_from(0),
        Some(op::Select) => are_numbers_from(1),
        _ => false,
    }
}
