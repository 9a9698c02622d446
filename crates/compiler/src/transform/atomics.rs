//! Gives atomic operations on references their reference type back. Clang emits them as operations on `i64`,
//! whose operands pass through temporaries or casts, and so would get no barrier and no root.
//!
//! - Needs: variables are not yet promoted, because their types are part of the evidence.
//! - Ensures: an atomic load, store, exchange or `cmpxchg` that evidently moves a reference has reference
//!   type.
//!
//! ```diff
//! -%bits = ptrtoint ptr addrspace(1) %a to i64
//! -store atomic i64 %bits, ptr @slot seq_cst, align 8
//! +store atomic ptr addrspace(1) %a, ptr @slot seq_cst, align 8
//! ```

use crate::ir::layout;
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Module, Value, op};

pub fn run(module: &Module, function: Value) {
    // The only evidence about a load may be that it feeds a `cmpxchg` that the first round has retyped.
    if retype_evident(module, function) {
        retype_evident(module, function);
    }
}

/// Returns whether anything was retyped.
fn retype_evident(module: &Module, function: Value) -> bool {
    let mut has_changed = false;
    let atomics: Vec<Value> = function.instructions().into_iter().filter(|at| at.is_atomic_move()).collect();
    for atomic in atomics {
        let address = place::written(atomic).map_or_else(|| atomic.operand(0), |(address, _)| address);
        let is_value = |&index: &usize| !place::is_address_operand(atomic, index);
        let words: Vec<Value> =
            (0..atomic.operand_count()).filter(is_value).map(|index| atomic.operand(index)).collect();
        if words.first().map_or(atomic.ty(), |word| word.ty()) != module.word() {
            continue;
        }
        let results: Vec<Value> = match atomic.is(op::CmpXchg) {
            true => atomic.users().filter(|part| part.ty() == module.word()).collect(),
            false => vec![atomic],
        };
        let becomes_reference = |word: Value| word.users().any(|user| makes_reference(module, user, word));
        let is_on_references = is_reference_variable(module, address)
            || words.iter().any(|&word| was_reference(module, word))
            || results.iter().any(|&word| {
                becomes_reference(word)
                    || word.users().any(|user| user.is(op::Phi) && becomes_reference(user))
            });
        let has_plain_uses = !atomic.is(op::CmpXchg) || atomic.users().all(|user| user.is(op::ExtractValue));
        if is_on_references && has_plain_uses {
            retype(module, atomic, address, &words);
            has_changed = true;
        }
    }
    has_changed
}

fn is_reference_variable(module: &Module, address: Value) -> bool {
    let place = Place::of(module, address);
    place
        .declared_type()
        .zip(place.offset)
        .is_some_and(|(ty, offset)| layout::is_reference_at(module, ty, offset))
}

fn was_reference(module: &Module, word: Value) -> bool {
    word.is(op::PtrToInt) && word.operand(0).is_reference()
        || word.is(op::Load) && word.is_plain_access() && is_reference_variable(module, word.operand(0))
}

fn makes_reference(module: &Module, user: Value, word: Value) -> bool {
    user.is(op::IntToPtr) && user.is_reference()
        || user.is(op::Store)
            && user.is_plain_access()
            && user.operand(0) == word
            && is_reference_variable(module, user.operand(1))
}

fn retype(module: &Module, atomic: Value, address: Value, words: &[Value]) {
    let builder = Builder::before(module, atomic);
    let reference_in = |&word: &Value| match was_reference(module, word) {
        true if word.is(op::Load) => Builder::before(module, word).load(module.reference(), word.operand(0)),
        true => word.operand(0),
        false => builder.convert(word, module.reference()),
    };
    let references: Vec<Value> = words.iter().map(reference_in).collect();
    let typed = builder.atomic_move(atomic, module.reference(), address, &references);
    if atomic.is(op::CmpXchg) {
        for part in Vec::from_iter(atomic.users()) {
            match part.indices()[0] {
                0 => redirect(&builder, part, builder.extract(typed, 0)),
                _ => part.replace_uses(builder.extract(typed, 1)),
            }
            part.erase();
        }
    } else {
        redirect(&builder, atomic, typed);
    }
    let mut unused = words.to_vec();
    unused.dedup();
    atomic.erase();
    unused.into_iter().filter(|&word| !word.is_used() && was_reference(module, word)).for_each(Value::erase);
}

/// Gives `reference` to the users of `word` that make a reference of it, and its bits to the others.
fn redirect(builder: &Builder, word: Value, reference: Value) {
    for user in Vec::from_iter(word.users().filter(|&user| makes_reference(builder.module, user, word))) {
        if user.is(op::Store) { user.set_operand(0, reference) } else { user.replace(reference) }
    }
    if word.is_used() {
        word.replace_uses(builder.convert(reference, word.ty()));
    }
}
