//! Merges equal relocates, and drops the `gc-live` entries that no relocate reads.
//!
//! Two relocates are equal if their token, base value and derived value are. Statepoints are visited after
//! their dominators, so the merges at one have already made the entries of the next equal. Dead relocates
//! are then removed in the opposite order.
//!
//! - Needs: every safepoint is already a statepoint.
//! - Ensures: no two relocates are equal, and each is used or belongs to deoptimization state.
//!
//! ```diff
//! -%token = call token @llvm.experimental.gc.statepoint(...) [ "gc-live"(%a, %a) ]
//! +%token = call token @llvm.experimental.gc.statepoint(...) [ "gc-live"(%a) ]
//!  %one = call ptr addrspace(1) @llvm.experimental.gc.relocate(token %token, i32 0, i32 0)
//! -%two = call ptr addrspace(1) @llvm.experimental.gc.relocate(token %token, i32 1, i32 1)
//! ```

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::wrapping::set_live;
use crate::ir::statepoint::{self, Statepoint};
use crate::ir::timeline;
use crate::llvm::{Block, Builder, Module, Value};

pub fn run(module: &Module, function: Value) {
    let mut points = statepoint::all(function);
    let mut pending = points.iter_mut().peekable();
    for block in timeline::dominators_first(function) {
        merge_phis(block);
        while let Some(point) = pending.next_if(|point| point.call.block() == block) {
            merge_readers(module, point);
        }
    }
    points.into_iter().rev().for_each(|point| prune(module, point));
}

/// Keeps the first of `values` with each key, and gives it the uses of the others.
fn merge<Key: std::hash::Hash + Eq>(values: &mut Vec<Value>, key: impl Fn(Value) -> Key) {
    let mut first = FxHashMap::default();
    values.retain(|&value| match first.entry(key(value)) {
        Entry::Vacant(entry) => *entry.insert(value) == value,
        Entry::Occupied(entry) => {
            value.replace(*entry.get());
            false
        }
    });
}

/// Merges the phis that have become equal. Otherwise the relocates of these phis would still look different.
fn merge_phis(block: Block) {
    let mut phis = block.phis();
    phis.retain(|phi| phi.is_reference());
    merge(&mut phis, |phi| {
        Vec::from_iter(phi.incoming().map(|(value, from)| (Some(value).filter(|&value| value != phi), from)))
    });
}

/// Merges a statepoint's results and relocates. Those that are kept move up to the token, so that they
/// dominate the uses of those that they replace.
fn merge_readers(module: &Module, point: &mut Statepoint) {
    let live = statepoint::live(point.call);
    merge(&mut point.results, |_| ());
    for relocates in &mut point.relocates {
        merge(relocates, |relocate| statepoint::pair(relocate, &live));
    }
    let [returned, unwound] = &point.relocates;
    for &reader in point.results.iter().chain(returned).chain(unwound).rev() {
        let top = reader.operand(0).first_point_of_use();
        if top != reader {
            reader.move_to(&Builder::before(module, top));
        }
    }
}

fn prune(module: &Module, point: Statepoint) {
    let live = statepoint::live(point.call);
    // The runtime reads these from the frame, so their relocates matter without a use.
    let deopt = FxHashSet::from_iter(point.call.bundle(statepoint::DEOPT).unwrap_or_default());
    let mut needed = FxHashSet::from_iter(statepoint::listed_memory(point.call));
    let mut kept = Vec::new();
    for relocate in point.relocates.into_iter().flatten() {
        let (base, derived) = statepoint::pair(relocate, &live);
        if relocate.is_used() || deopt.contains(&derived) {
            needed.extend([base, derived]);
            kept.push((relocate, [base, derived]));
        } else {
            relocate.erase();
        }
    }
    let entries = Vec::from_iter(live.into_iter().filter(|entry| needed.remove(entry)));
    let index: FxHashMap<Value, u32> = entries.iter().copied().zip(0..).collect();
    for (relocate, pair) in kept {
        (1..).zip(pair).for_each(|(operand, entry)| relocate.set_operand(operand, module.i32(index[&entry])));
    }
    if point.call.bundle(statepoint::LIVE).unwrap_or_default() != entries {
        set_live(module, point.call, entries);
    }
}
