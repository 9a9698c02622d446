//! Which words of the heap hold references, and copies of such words through integers.

use rootward_map::abi::WORD;

use super::accesses::{self, Access};
use super::findings::{Findings, Loss, Rule};
use super::subject::Subject;
use crate::ir::addresses::sink_operand;
use crate::ir::calls::Allocation;
use crate::ir::place::{self, Place};
use crate::llvm::{Module, Value, op};

/// So many pointers, and accesses of each, are looked at to answer one question.
const MAX_POINTERS: usize = 16;
const MAX_ACCESSES: usize = 64;

const INTEGER_COPY: Rule = Rule {
    code: "integer-copy",
    remedy: "load the word as `ptr addrspace(1)`; if an optimizer made this load, give Rootward the module before it runs",
};

/// Whether some word of so many bytes at `place` is declared, read or written as a reference, here
/// or in a caller that passes the object.
pub fn is_seen_as_reference(module: &Module, place: &Place, bytes: Option<i64>) -> bool {
    let range =
        |offset| Access { at: place.root, effect: accesses::Effect::Reads, offset: Some(offset), bytes };
    let mut pending = vec![*place];
    for _ in 0..MAX_POINTERS {
        let Some(place) = pending.pop() else { break };
        let Some(offset) = place.offset else { continue };
        if place.declared_type().is_some() {
            let words =
                bytes.map_or(MAX_ACCESSES, |bytes| (bytes.max(0) as usize / WORD as usize).min(MAX_ACCESSES));
            if !place.is_free_of_references()
                && (0..words as i64).any(|word| !place.is_declared_plain(module, word * WORD as i64))
            {
                return true;
            }
            continue;
        }
        let is_typed = |access: Access| {
            let value = place::written(access.at).map_or(access.at, |(_, value)| value);
            value.is_reference() && !access.at.is_call() && range(offset).covers(access.offset) == Some(true)
        };
        if !place.root.is_constant() && accesses::of(module, place.root).take(MAX_ACCESSES).any(is_typed) {
            return true;
        }
        let moved =
            |from: Place| Place { offset: from.offset.map(|start| start.wrapping_add(offset)), ..from };
        pending.extend(
            arguments_for(place.root).take(MAX_POINTERS).map(|argument| moved(Place::of(module, argument))),
        );
    }
    false
}

/// What direct calls pass for a parameter.
pub fn arguments_for(parameter: Value) -> impl Iterator<Item = Value> {
    let function = parameter.is_argument().then(|| parameter.function());
    function.into_iter().flat_map(move |function| {
        let index = function.parameters().iter().position(|&own| own == parameter).unwrap_or(0);
        let calls = function.users().filter(move |user| user.called_function() == Some(function));
        calls.filter_map(move |call| call.arguments().nth(index))
    })
}

/// Whether the word at `place` is allocated, declared or used as a reference.
pub fn is_reference_word(module: &Module, place: &Place) -> bool {
    match Allocation::of(place.root) {
        Some(Allocation::Refs { .. }) => true,
        Some(Allocation::Record { mask, .. }) if mask.is_constant() && place.offset.is_some() => {
            !place.is_allocated_plain()
        }
        _ => is_seen_as_reference(module, place, Some(WORD as i64)),
    }
}

/// Finds an integer that is loaded from an object, kept over a safepoint, and then turns out to
/// have been a reference. An optimizer makes these out of small copies.
pub fn check(subject: &Subject, findings: &mut Findings) {
    let module = subject.module;
    for user in subject.having(&[op::Store, op::IntToPtr]) {
        let load = user.operand(0);
        if !load.is(op::Load) || load.ty() != module.word() || !load.operand(0).is_reference() {
            continue;
        }
        let from = Place::of(module, load.operand(0));
        let is_typed = |place: &Place| is_seen_as_reference(module, place, Some(WORD as i64));
        let loss = match sink_operand(user) {
            _ if !from.may_be_heap() || from.is_allocated_plain() => continue,
            Some(_) if accesses::is_dereferenced(user) => Loss::Certain,
            _ if is_typed(&from) => Loss::Possible,
            None if user.is(op::Store)
                && is_typed(&Place::of(module, user.operand(1)))
                && user.operand(1).is_reference() =>
            {
                Loss::Possible
            }
            _ => continue,
        };
        if subject.timeline().is_stale(user, 0) {
            findings.add(&INTEGER_COPY, loss, user, || {
                format!(
                    "a word that is used as a reference is loaded as an integer, and kept so over {}",
                    subject.last_safepoint(user)
                )
            });
        }
    }
}
