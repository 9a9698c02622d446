//! Walks of the call graph.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::llvm::Value;

/// Raises the fact of each function in `facts` to the greatest fact of any such function that it reaches by
/// direct calls. Only the calls that satisfy `counts` are followed.
///
/// A function's callers are visited again only when its fact rises. So for a fact with a few values, the
/// time is linear in the number of calls.
pub fn propagate_to_callers<Fact: Copy + Ord>(
    mut facts: FxHashMap<Value, Fact>,
    counts: impl Fn(Value) -> bool,
) -> FxHashMap<Value, Fact> {
    let mut pending = Vec::from_iter(facts.keys().copied());
    while let Some(callee) = pending.pop() {
        let fact = facts[&callee];
        for call in callee.users().filter(|user| user.called_function() == Some(callee)) {
            let caller = call.function();
            if facts.get(&caller).is_some_and(|&known| known < fact) && counts(call) {
                facts.insert(caller, fact);
                pending.push(caller);
            }
        }
    }
    facts
}

/// The direct calls of a function.
pub fn calls_of(function: Value) -> impl Iterator<Item = Value> {
    function.users().filter(move |user| user.called_function() == Some(function))
}

/// The `seeds` and every function that `next` leads to from them.
pub fn closure<Next: IntoIterator<Item = Value>>(
    seeds: impl IntoIterator<Item = Value>,
    next: impl Fn(Value) -> Next,
) -> FxHashSet<Value> {
    let (mut reached, mut pending) = (FxHashSet::default(), Vec::from_iter(seeds));
    while let Some(function) = pending.pop() {
        if reached.insert(function) {
            pending.extend(next(function));
        }
    }
    reached
}
