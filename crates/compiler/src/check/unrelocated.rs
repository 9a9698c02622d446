//! Uses of references that a statepoint has not relocated, in the output of any tool.
//!
//! The rules are those of LLVM's safepoint verifier. An old address may still be offset, merged and
//! compared with null or with another old address, since a collection changes none of the answers.

use rustc_hash::FxHashMap;

use super::findings::{Findings, Loss, Rule, name_or};
use super::function_info::FunctionInfo;
use crate::ir::graph::reference_operands;
use crate::ir::statepoint::{self, RELOCATE};
use crate::ir::timeline::Timeline;
use crate::llvm::{Position, Value, op};
use crate::maps::MAP_INDEX;

const UNRELOCATED: Rule = Rule {
    code: "unrelocated",
    remedy: "list the reference in \"gc-live\" and use its `gc.relocate`; if a pass moved this use, run it before `rewrite`",
};

/// What a reference may be, as a set of these bits.
type Kinds = u8;
const NULL: Kinds = 1;
const OTHER_CONSTANT: Kinds = 2;
const CURRENT: Kinds = 4;
const OLD: Kinds = 8;
const MOVING: Kinds = CURRENT | OLD;

pub fn check(info: &FunctionInfo, findings: &mut Findings) {
    let has_slots = info.function.has_attribute(MAP_INDEX);
    // `compile` leaves its safepoints ordinary calls, with an ID.
    let is_statepoint = |call: Value| match has_slots {
        true => call.is_call() && call.own_attribute(Position::Function, "statepoint-id").is_some(),
        false => statepoint::is_statepoint(call),
    };
    if !info.safepoints.iter().any(|&call| is_statepoint(call)) {
        return;
    }
    let mut references =
        References { timeline: Timeline::new(info.function, is_statepoint), kinds: FxHashMap::default() };
    references.solve(info);
    for user in info.instructions().filter(|&user| !passes_old_addresses(user)) {
        let is_old = |&index: &usize| {
            user.operand(index).ty().holds_references() && references.at_use(user, index) & OLD != 0
        };
        if let Some(index) = (0..user.operand_count()).find(is_old)
            && !(user.is(op::ICmp) && may_compare(references.at_use(user, 0), references.at_use(user, 1)))
        {
            findings.add(&UNRELOCATED, Loss::Done, user, || {
                format!(
                    "{} is used after a statepoint that may have moved its object",
                    name_or(user.operand(index), "a reference")
                )
            });
        }
    }
}

fn passes_old_addresses(instruction: Value) -> bool {
    matches!(instruction.opcode(), Some(op::Phi | op::Gep | op::BitCast))
}

/// The operands that an instruction's reference comes from, unless it is a new one.
fn sources(instruction: Value) -> Option<Vec<usize>> {
    let passes_on = passes_old_addresses(instruction)
        || matches!(
            instruction.opcode(),
            Some(op::Select | op::Freeze | op::InsertElement | op::ExtractElement | op::ShuffleVector)
        );
    passes_on.then(|| reference_operands(instruction).collect())
}

fn may_compare(left: Kinds, right: Kinds) -> bool {
    // Such a value is old on some paths, and a constant on the others.
    let is_only_old = |kinds: Kinds| kinds & MOVING == OLD;
    left == NULL || right == NULL || is_only_old(left) && is_only_old(right)
}

struct References {
    timeline: Timeline,
    /// The kinds of each instruction's result, at its definition.
    kinds: FxHashMap<Value, Kinds>,
}

impl References {
    /// A set only grows, so each value is passed on to its users at most four times.
    fn solve(&mut self, info: &FunctionInfo) {
        let mut relocates: FxHashMap<Value, Vec<(Value, Value)>> = FxHashMap::default();
        for point in statepoint::all(info.function) {
            let live = statepoint::live(point.call);
            for relocate in point.relocates.into_iter().flatten() {
                relocates
                    .entry(statepoint::pair(relocate, &live).1)
                    .or_default()
                    .push((relocate, point.call));
            }
        }
        let derived: FxHashMap<Value, (Value, Value)> = relocates
            .iter()
            .flat_map(|(&derived, all)| all.iter().map(move |&(relocate, call)| (relocate, (derived, call))))
            .collect();
        let mut pending =
            Vec::from_iter(info.instructions().filter(|instruction| instruction.ty().holds_references()));
        self.kinds.extend(pending.iter().map(|&instruction| (instruction, 0)));
        pending.reverse();
        while let Some(instruction) = pending.pop() {
            let kinds = match (derived.get(&instruction), sources(instruction)) {
                (Some(&(derived, call)), _) => self.relocated(instruction, derived, call),
                (None, Some(sources)) => {
                    sources.into_iter().fold(0, |kinds, index| kinds | self.at_use(instruction, index))
                }
                (None, None) if instruction.calls(RELOCATE) => OTHER_CONSTANT,
                (None, None) => CURRENT,
            };
            // This use of an old address is reported, so its result counts as current and is not reported again.
            let is_repaired =
                kinds & OLD != 0 && !passes_old_addresses(instruction) && !derived.contains_key(&instruction);
            let kinds = if is_repaired { kinds & !OLD | CURRENT } else { kinds };
            if self.kinds.insert(instruction, kinds) != Some(kinds) {
                pending.extend(instruction.users().filter(|user| self.kinds.contains_key(user)));
                pending
                    .extend(relocates.get(&instruction).into_iter().flatten().map(|&(relocate, _)| relocate));
            }
        }
    }

    /// A relocate that has sunk below a later statepoint gives the address from before that one.
    fn relocated(&self, relocate: Value, derived: Value, statepoint: Value) -> Kinds {
        match self.of(derived) {
            kinds if kinds & MOVING == 0 => kinds,
            kinds if self.timeline.before(relocate) == self.timeline.after(statepoint) => {
                kinds & !MOVING | CURRENT
            }
            kinds => kinds & !MOVING | OLD,
        }
    }

    fn of(&self, value: Value) -> Kinds {
        match value.is_constant() {
            true if value.is_zero() => NULL,
            true => OTHER_CONSTANT,
            false => self.kinds.get(&value).copied().unwrap_or(CURRENT),
        }
    }

    fn at_use(&self, user: Value, index: usize) -> Kinds {
        match self.of(user.operand(index)) {
            kinds if kinds & MOVING != 0 && self.timeline.is_stale(user, index) => kinds & !MOVING | OLD,
            kinds => kinds,
        }
    }
}
