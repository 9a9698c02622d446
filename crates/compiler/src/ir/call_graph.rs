//! Propagates a fact about functions up the call graph.

use rustc_hash::FxHashMap;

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
