//! Copies and fills, which may change references without saying so. They become stores of references
//! where the memory's type is known. Otherwise the runtime does them, and goes by the layout of the
//! object or root.

use rootward_map::abi::{WORD, symbol};

use super::{call_runtime, disguises};
use crate::diagnostic::Fallible;
use crate::ir::addresses::Addresses;
use crate::ir::calls::{self, Allocation};
use crate::ir::place::Place;
use crate::ir::{library, regions};
use crate::llvm::{Builder, Module, Value, op};
use crate::prepare::shadows;

/// A fill of typed memory up to this size is done inline.
const MAX_INLINE_BYTES: i64 = 256;

pub fn count(module: &Module, function: Value) -> Fallible {
    disguises::unmask(module, function);
    let addresses = Addresses::new(module, function, |_| false);
    for instruction in function.instructions() {
        if !instruction.is(op::Call) {
            disguises::count(module, &addresses, instruction);
            continue;
        }
        if is_search(&addresses, instruction) {
            derive_result(module, instruction);
        }
        if calls::is_copy(instruction) || is_fill(instruction) {
            count_copy(module, instruction)?;
        }
    }
    if !addresses.is_empty() {
        shadows::run(module, function);
    }
    Ok(())
}

fn is_fill(call: Value) -> bool {
    call.calls("llvm.memset") || call.calls_exactly("memset") && call.argument_count() == 3
}

fn is_search(addresses: &Addresses, call: Value) -> bool {
    library::returns_into_first_argument(call) && addresses.is_raw(call.operand(0))
}

/// Makes a result an offset from the first argument, so that its uses keep that object alive.
fn derive_result(module: &Module, call: Value) {
    let builder = Builder::after(module, call);
    let address = builder.bits(call);
    let distance = builder.binary(op::Sub, address, builder.bits(call.operand(0)));
    call.replace_uses(builder.advance(call.operand(0), distance));
    address.set_operand(0, call);
}

pub fn holds_no_references(place: &Place) -> bool {
    let is_bytes = |allocation| match allocation {
        Allocation::Record { mask, .. } => mask.is_zero(),
        Allocation::Refs { .. } => false,
        Allocation::Bytes { .. } => true,
    };
    place.is_free_of_references() || Allocation::of(place.root).is_some_and(is_bytes)
}

fn count_copy(module: &Module, call: Value) -> Fallible {
    let [to, from, bytes] = [0, 1, 2].map(|index| call.operand(index));
    let (place, builder) = (Place::of(module, to), Builder::before(module, call));
    if holds_no_references(&place) || bytes.integer().is_some_and(|bytes| (0..WORD as i64).contains(&bytes)) {
        return Ok(());
    }
    let (declared, null) =
        (place.declared_type().filter(|_| place.offset.is_some()), module.pointer().zero());
    match (declared, bytes.integer()) {
        (Some(_), Some(bytes @ ..=MAX_INLINE_BYTES)) if is_fill(call) => {
            for at in (0..=bytes - WORD as i64).filter(|&at| !place.is_declared_plain(module, at)) {
                builder.store(module.reference().zero(), builder.offset(to, at as u64));
            }
        }
        _ if is_fill(call) && !from.is_zero() => copy(&builder, to, null, bytes),
        // The result's memory may be native code's, which is no root and still gets its counts.
        (Some(ty), Some(size))
            if !place.is_fixed() && !is_fill(call) && module.size_of(ty) == Some(size as u64) =>
        {
            let source = builder.convert(from, module.pointer());
            let fields = regions::fields(module, source, module.i64(1), ty, call)?;
            regions::call_with(&builder, symbol::RETAIN_REGION, &fields);
            let whole = Builder::at_entry(module, call.function()).alloca(module.int(8).array(size as u64));
            builder.copy_memory(whole, from, bytes);
            copy(&builder, to, null, bytes);
            call.set_operand(1, builder.convert(whole, from.ty()));
        }
        _ => {
            copy(&builder, to, if is_fill(call) { null } else { from }, bytes);
            if call.is_used() {
                call.replace_uses(builder.convert(to, call.ty()));
            }
            call.erase();
        }
    }
    Ok(())
}

pub fn copy(builder: &Builder, to: Value, from: Value, bytes: Value) {
    let raw = |pointer| builder.convert(pointer, builder.module.pointer());
    call_runtime(builder, symbol::COUNTED_COPY, &[raw(to), raw(from), builder.bits(bytes)]);
}
