//! Guesses how often each block runs, so that code is spent where it pays.

use rootward_analysis::Flow;

use crate::ir::graph::Skeleton;
use crate::llvm::{Block, Value, op};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heat {
    /// It leads to no return and no loop: it reports an error, or cleans up after an exception.
    Cold,
    Warm,
    /// It is in a loop, or in a function that calls itself.
    Hot,
}

/// The function must have no unreachable block.
pub fn of_blocks(function: Value) -> impl Iterator<Item = (Block, Heat)> {
    let Skeleton { function: graph, blocks, .. } = Skeleton::new(function);
    let flow = Flow::new(&graph);
    let recurses = function.users().any(|user| user.is_call() && user.function() == function);
    let mut heat = graph.block_table(Heat::Cold);
    let goes_on = |&block: &_| flow.loop_depth(block) > 0 || blocks[block].terminator().is(op::Ret);
    let mut pending = Vec::from_iter(graph.blocks().filter(goes_on));
    while let Some(block) = pending.pop() {
        if heat[block] == Heat::Cold {
            heat[block] = if recurses || flow.loop_depth(block) > 0 { Heat::Hot } else { Heat::Warm };
            pending.extend(graph.predecessors(block));
        }
    }
    blocks.into_iter().zip(heat)
}
