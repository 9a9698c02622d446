//! Counts the references that copies and fills overwrite and create. If the memory's type is known, the
//! compiler does so. Otherwise the runtime does the copy, and counts by the layout of the object or root.
//!
//! - Needs: copies are LLVM intrinsics, and the ambiguous words are known.
//! - Ensures: no copy, fill or store of a raw address changes a reference word without counting. Other
//!   intrinsics that would are refused.
//!
//! ```diff
//! -call void @llvm.memcpy(ptr addrspace(1) %to, ptr addrspace(1) %from, i64 %n, i1 false)
//! +call void @rootward_abi_counted_copy(ptr %to.raw, ptr %from.raw, i64 %n)
//! ```

use rootward_map::abi::symbol;

use super::punning;
use super::runtime::copy;
use crate::diagnostic::{Fallible, refuse};
use crate::ir::addresses::Addresses;
use crate::ir::contents::{self, AliasTag, Holds, Model, Words};
use crate::ir::place::Place;
use crate::ir::{calls, library};
use crate::llvm::{Builder, Kind, Module, Value, op, word_bytes};
use crate::transform::{derived_pointers, regions};

/// A fill of typed memory up to this size is done inline.
const MAX_INLINE_BYTES: i64 = 256;

pub fn count(model: &Model, words: &Words, function: Value) -> Fallible {
    let module = model.module;
    let addresses = Addresses::new(module, function, |_| false);
    for instruction in function.instructions() {
        if !instruction.is(op::Call) {
            punning::count(model, &addresses, instruction);
            continue;
        }
        if is_search(&addresses, instruction) {
            derive_result(module, instruction);
        }
        if calls::is_copy(instruction) || is_fill(instruction) {
            count_copy(model, instruction)?;
        } else if writes_unseen(module, words, instruction) {
            let cause = "--gc=rc cannot count references that this intrinsic stores";
            return refuse(instruction, cause, "use stores, llvm.memcpy or llvm.memset");
        }
    }
    if !addresses.is_empty() {
        derived_pointers::run(module, function);
    }
    Ok(())
}

/// Whether the front end declares the runtime's functions with plain `ptr`. Such a front end inserts its own
/// retains and releases.
pub fn counts_for_itself(module: &Module) -> bool {
    let names = [symbol::RETAIN, symbol::RELEASE, symbol::ALLOC, symbol::ALLOC_REFS, symbol::ALLOC_BYTES];
    let mut declared = names.into_iter().filter_map(|name| module.function(name));
    declared.any(|function| !calls::passes_references(function))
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

/// Whether an intrinsic that is not known to counting may write over references.
fn writes_unseen(module: &Module, words: &Words, call: Value) -> bool {
    const WRITE_NO_WORDS: [&str; 7] = [
        "llvm.lifetime",
        "llvm.invariant",
        "llvm.launder",
        "llvm.va_",
        "llvm.stack",
        "llvm.coro.",
        "llvm.experimental.gc.",
    ];
    if calls::is_masked_store(call) {
        return words.is_stored_by(call);
    }
    let is_written = |(index, argument): (usize, Value)| {
        let place = || Place::of(module, argument);
        matches!(argument.ty().kind(), Kind::Reference | Kind::Pointer)
            && (place().may_be_heap() || place().is_fixed())
            && contents::may_write_through(call, index)
            && contents::by_layout(module, &place().anywhere(), None) != Holds::No
    };
    let has_references = || {
        call.arguments().filter(|argument| argument.is_reference()).count() > 1
            || call.calls("llvm.experimental.memset.pattern") && call.operand(1).is_reference()
    };
    call.calls("llvm.")
        && !WRITE_NO_WORDS.iter().any(|name| call.calls(name))
        && has_references()
        && call.arguments().enumerate().any(is_written)
}

fn count_copy(model: &Model, call: Value) -> Fallible {
    let module = model.module;
    let [to, from, bytes] = [0, 1, 2].map(|index| call.operand(index));
    let (place, builder) = (Place::of(module, to), Builder::before(module, call));
    if !punning::may_own(model, &place, bytes.integer()) || AliasTag::of(call) == AliasTag::Number {
        return Ok(());
    }
    let (declared, null) =
        (place.declared_type().filter(|_| place.offset.is_some()), module.pointer().zero());
    match (declared, bytes.integer()) {
        (Some(_), Some(bytes @ ..=MAX_INLINE_BYTES)) if is_fill(call) => {
            for at in (0..=bytes - word_bytes() as i64)
                .filter(|&at| contents::word_at(module, &place.further(at)) == Holds::Yes)
            {
                builder.store(module.reference().zero(), builder.offset(to, at as u64));
            }
        }
        _ if is_fill(call) && !from.is_zero() => copy(&builder, to, null, bytes),
        // An `sret` result may be in native code's memory, which the runtime has no layout for, and which
        // must still get its counts.
        (Some(ty), Some(size))
            if !place.is_fixed()
                && !is_fill(call)
                && !model.has_union(ty)
                && module.size_of(ty) == Some(size as u64) =>
        {
            let source = builder.convert(from, module.pointer());
            let fields = regions::fields(module, source, module.usize(1), ty, call)?;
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
