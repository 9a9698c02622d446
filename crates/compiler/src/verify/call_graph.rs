//! Finds which calls of the module's own functions may collect.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::callees::Collects;
use crate::llvm::Value;

/// Turns [`Collects::ByBody`] into [`Collects::Maybe`] wherever the callee reaches such a call.
pub fn find_collecting_calls(bodies: &mut [Body]) {
    let mut callers: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut pending = Vec::new();
    for body in &*bodies {
        for call in body.calls.iter().filter(|call| call.callee.collects == Collects::ByBody) {
            callers.entry(call.target).or_default().push(body.function);
        }
        if body.calls.iter().any(|call| call.callee.collects == Collects::Maybe) {
            pending.push(body.function);
        }
    }
    let mut collecting = FxHashSet::default();
    while let Some(function) = pending.pop() {
        collecting.insert(function);
        pending.extend(callers.remove(&function).unwrap_or_default());
    }
    for call in bodies.iter_mut().flat_map(|body| &mut body.calls) {
        if call.callee.collects == Collects::ByBody && collecting.contains(&call.target) {
            call.callee.collects = Collects::Maybe;
        }
    }
}
