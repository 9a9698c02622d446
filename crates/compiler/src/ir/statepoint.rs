//! Reads the `gc.statepoint` calls that a function already has.

use rustc_hash::FxHashMap;

use super::calls::STATEPOINT;
use super::timeline;
use crate::llvm::{Value, op};

pub const RELOCATE: &str = "llvm.experimental.gc.relocate";
pub const RESULT: &str = "llvm.experimental.gc.result";
pub const LIVE: &str = "gc-live";
pub const DEOPT: &str = "deopt";

/// A statepoint and the calls that read its token, in the order of the function.
pub struct Statepoint {
    pub call: Value,
    pub results: Vec<Value>,
    /// Where it returns, and where it unwinds.
    pub relocates: [Vec<Value>; 2],
}

pub fn is_statepoint(instruction: Value) -> bool {
    instruction.calls(STATEPOINT)
}

/// The reachable statepoints of a function, each after those that dominate it.
pub fn all(function: Value) -> Vec<Statepoint> {
    let (mut found, mut index) = (Vec::new(), FxHashMap::default());
    for call in timeline::dominators_first(function).into_iter().flat_map(|block| block.instructions()) {
        if is_statepoint(call) {
            index.insert(call, found.len());
            found.push(Statepoint { call, results: Vec::new(), relocates: Default::default() });
        } else if let Some(&at) = owner(call).and_then(|owner| index.get(&owner)) {
            match call.calls(RESULT) {
                true => found[at].results.push(call),
                false => found[at].relocates[usize::from(call.operand(0).is(op::LandingPad))].push(call),
            }
        }
    }
    found
}

/// The statepoint of a relocate or a result.
pub fn owner(instruction: Value) -> Option<Value> {
    let token = (instruction.calls(RELOCATE) || instruction.calls(RESULT)).then(|| instruction.operand(0))?;
    match token.is(op::LandingPad) {
        true => token.block().predecessors().next().map(|from| from.terminator()),
        false => Some(token),
    }
    .filter(|&owner| is_statepoint(owner))
}

/// The values that a statepoint's relocates index. Old IR has them among the arguments.
pub fn live(statepoint: Value) -> Vec<Value> {
    statepoint.bundle(LIVE).unwrap_or_else(|| statepoint.arguments().collect())
}

/// The base and the derived pointer of a relocate.
pub fn pair(relocate: Value, live: &[Value]) -> (Value, Value) {
    let entry = |operand| live[relocate.operand(operand).integer().unwrap_or(0) as usize];
    (entry(1), entry(2))
}

/// The `gc-live` entries that are stack memory, which the map lists although nothing relocates them.
pub fn listed_memory(statepoint: Value) -> Vec<Value> {
    statepoint.bundle(LIVE).into_iter().flatten().filter(|entry| entry.is(op::Alloca)).collect()
}
