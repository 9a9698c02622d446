//! Small passes that put control flow into the form that the analyses and the other passes need.
//!
//! - Needs: valid IR.
//! - Ensures: see each function. The usual aim is to have a place for code on an edge of an invoke.
//!
//! ```diff
//! -  %new = invoke ptr addrspace(1) @make() to label %join unwind label %pad
//! +  %new = invoke ptr addrspace(1) @make() to label %returned unwind label %pad
//! +returned:
//! +  br label %join
//! ```

use rustc_hash::FxHashSet;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{Block, Builder, Kind, Module, Value, op};

/// Removes unreachable blocks, in which a definition need not dominate its uses.
pub fn remove_unreachable(module: &Module, function: Value) -> Fallible {
    let mut reached = FxHashSet::from_iter([function.entry()]);
    let mut pending = vec![function.entry()];
    while let Some(block) = pending.pop() {
        pending.extend(block.terminator().successors().filter(|&next| reached.insert(next)));
    }
    if reached.len() < function.blocks().len() {
        module.transform(function, "unreachableblockelim").map_err(Diagnostic::from_llvm)?;
    }
    Ok(())
}

/// Moves the fixed-size allocas to the top, so that splitting the entry block leaves them in it.
pub fn hoist_allocas(module: &Module, function: Value) {
    let first = function.entry().first_point();
    let later = std::iter::successors(Some(first), |instruction| instruction.next());
    let builder = Builder::before(module, first);
    later
        .filter(|at| at.is_static_alloca())
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|alloca| alloca.move_to(&builder));
}

fn has_one_predecessor(block: Block) -> bool {
    block.predecessors().nth(1).is_none()
}

fn fold_phis(block: Block) {
    block.phis().into_iter().for_each(|phi| phi.replace(phi.operand(0)));
}

/// Makes sure that code can be inserted after each of these instructions. Each invoke among them gets a
/// normal destination that has no phis and no other predecessor.
pub fn isolate_returns(module: &Module, instructions: &[Value]) {
    let invokes = Vec::from_iter(instructions.iter().copied().filter(|at| at.is(op::Invoke)));
    for (block, group) in by_successor(&invokes, 0) {
        if has_one_predecessor(block) {
            fold_phis(block);
        } else {
            block.add_detours(
                module,
                &Vec::from_iter(group.iter().map(|invoke| (invoke.block(), block.add_before()))),
            );
        }
    }
}

/// Gives each of `invokes`, and every other one that shares a landing pad with it, a pad of its own.
pub fn isolate_pads(module: &Module, invokes: &[Value]) {
    for (block, _) in by_successor(invokes, 1) {
        let Some(shared) = block.landing_pad().filter(|_| !has_one_predecessor(block)) else {
            fold_phis(block);
            continue;
        };
        let mut sources: Vec<Block> = block.predecessors().collect();
        sources.reverse();
        let detours: Vec<(Block, Block)> =
            sources.into_iter().map(|from| (from, block.add_before())).collect();
        let own_pad = |&(_, own)| {
            (Builder::at_end(module, own).located_like(shared).landing_pad(shared.ty(), Some(shared)), own)
        };
        let pads: Vec<(Value, Block)> = detours.iter().map(own_pad).collect();
        block.add_detours(module, &detours);
        if shared.ty().kind() == Kind::Token || !shared.is_used() {
            shared.replace(shared.ty().zero());
        } else {
            let phi = Builder::phi_at_top(module, block, shared.ty());
            pads.into_iter().for_each(|(pad, from)| phi.add_incoming(pad, from));
            shared.replace(phi);
        }
    }
}

/// Gives an invoke's edge a block of its own, if a reference is defined on that edge or flows along it into
/// a phi.
pub fn isolate_reference_edges(module: &Module, function: Value) {
    let terminators = function.blocks().into_iter().map(Block::terminator);
    let invokes: Vec<Value> = terminators.filter(|terminator| terminator.is(op::Invoke)).collect();
    let crossed = |edge: usize| -> Vec<Value> {
        let groups = by_successor(&invokes, edge).into_iter();
        let has_phi = |block: Block| block.phis().iter().any(|phi| phi.ty().holds_references());
        let defines =
            |group: &[Value]| edge == 0 && group.iter().any(|invoke| invoke.ty().holds_references());
        groups
            .filter(|(block, group)| has_phi(*block) || defines(group))
            .flat_map(|(_, group)| group)
            .collect()
    };
    isolate_returns(module, &crossed(0));
    isolate_pads(module, &crossed(1));
}

/// Groups invokes by one of their successors, in the order of their first appearance.
fn by_successor(invokes: &[Value], edge: usize) -> Vec<(Block, Vec<Value>)> {
    let mut index = rustc_hash::FxHashMap::default();
    let mut groups: Vec<(Block, Vec<Value>)> = Vec::new();
    for &invoke in invokes {
        let block = invoke.successor(edge);
        let at = *index.entry(block).or_insert(groups.len());
        if at == groups.len() {
            groups.push((block, Vec::new()));
        }
        groups[at].1.push(invoke);
    }
    groups
}
