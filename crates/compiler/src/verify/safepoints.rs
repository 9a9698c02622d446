//! Every call that may collect can be walked over, and is in its function's map if that has roots.

use super::body::{Body, Call};
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::options::Heap;
use crate::unit::Unit;

pub fn check_unwind_table(unit: &Unit, body: &Body) -> Fallible {
    let is_walked = unit.options.heap != Heap::Counted && body.calls.iter().any(Call::is_safepoint);
    let rule = "a function with a call that may collect must have an unwind table";
    require(!is_walked || body.function.has_attribute("uwtable"), body.function, rule)
}

pub fn check(unit: &Unit, FunctionInfo { body, frame, .. }: &FunctionInfo) -> Fallible {
    check_unwind_table(unit, body)?;
    if body.roots.is_none() && body.map.is_none() {
        return Ok(());
    }
    for call in body.calls.iter().filter(|call| call.is_safepoint()) {
        let instruction = body.nodes[call.node].value;
        let rule =
            "in a function with roots or a map, a call that may collect must be a safepoint with an ID";
        require(call.site.is_some(), instruction, rule)?;
        require(!call.is_tail, instruction, "a safepoint must not be a tail call")?;
        let is_root = |word: u32| {
            let is_listed =
                |live: &[u64]| live.get(word as usize / 64).is_some_and(|bits| bits >> (word % 64) & 1 != 0);
            frame.live(call).is_some_and(|live| is_listed(live.as_bits()))
                || frame
                    .layout
                    .memory
                    .iter()
                    .any(|run| run.stride == 1 && (run.offset.into()..run.end()).contains(&word.into()))
        };
        let rule = "a reference of deoptimization state must be a root at its safepoint";
        require(frame.state_roots(call).all(is_root), instruction, rule)?;
        // LLVM would keep a slot's value in a register over such a call.
        require(
            !call.callee.has_memory_attribute,
            instruction,
            "a safepoint must not promise to leave any memory alone",
        )?;
    }
    // To the optimizer, a safepoint only reads the block, unless something else has its address.
    let shows_block =
        |call: &Call| Some(body.operand(call.node, 0)) == body.roots && call.target.is_inline_assembly();
    let is_hidden =
        unit.options.lowers_before_optimizer() && body.roots.is_some() && !body.calls.iter().any(shows_block);
    require(
        !is_hidden,
        body.function,
        "the optimizer must be told that safepoints write the block of roots",
    )?;
    let may_be_inlined = unit.options.lowers_before_optimizer() && !body.function.has_attribute("noinline");
    let rule = "a function with safepoints must not be inlined after it has got its map";
    require(!may_be_inlined || body.calls.iter().all(|call| call.site.is_none()), body.function, rule)
}
