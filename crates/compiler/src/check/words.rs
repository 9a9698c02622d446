//! References that are copied through integers.

use super::findings::{Findings, Loss, Rule};
use super::function_info::FunctionInfo;
use crate::ir::accesses;
use crate::ir::addresses::sink_operand;
use crate::ir::contents::{self, Holds};
use crate::ir::place::Place;
use crate::llvm::{Module, op, word_bytes};

const INTEGER_COPY: Rule = Rule {
    code: "integer-copy",
    remedy: "load the word as `ptr addrspace(1)`; if an optimizer made this load, give Rootward the module before it runs",
};

/// Whether the word at `place` is allocated, declared or used as a reference.
pub fn is_reference_word(module: &Module, place: &Place) -> bool {
    contents::by_layout_or_use(module, place, Some(word_bytes() as i64)) == Holds::Yes
}

/// Finds an integer that is loaded from an object, kept over a safepoint, and then turns out to
/// have been a reference. An optimizer makes these out of small copies.
pub fn check(info: &FunctionInfo, findings: &mut Findings) {
    let module = info.module;
    for user in info.having(&[op::Store, op::IntToPtr]) {
        let load = user.operand(0);
        if !load.is(op::Load) || load.ty() != module.word() || !load.operand(0).is_reference() {
            continue;
        }
        let from = Place::of(module, load.operand(0));
        let is_typed = |place: &Place| is_reference_word(module, place);
        let loss = match sink_operand(user) {
            _ if !from.may_be_heap() || contents::word_at(module, &from) == Holds::No => continue,
            Some(_) if accesses::is_dereferenced(user) => Loss::Certain,
            _ if is_typed(&from) => Loss::WithoutAmbiguousRoots,
            None if user.is(op::Store)
                && is_typed(&Place::of(module, user.operand(1)))
                && user.operand(1).is_reference() =>
            {
                Loss::WithoutAmbiguousRoots
            }
            _ => continue,
        };
        if info.timeline().is_stale(user, 0) {
            findings.add(&INTEGER_COPY, loss, user, || {
                format!(
                    "a word that is used as a reference is loaded as an integer, and kept so over {}",
                    info.last_safepoint(user)
                )
            });
        }
    }
}
