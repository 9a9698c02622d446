//! Lets the other passes treat Windows' funclets as ordinary blocks.
//!
//! Two things set funclets apart. A call in one must name it in a bundle, or the back end silently drops the call.
//! So the bundles are taken off, and put on every call again for LLVM. And no code can go on an edge that leads to
//! a pad, so no value is left to flow along one.
//!
//! ```diff
//! +  store ptr addrspace(1) %list, ptr %variable
//!    invoke void @may_throw() to label %next unwind label %cleanup
//!  cleanup:
//! -  %held = phi ptr addrspace(1) [ %list, %entry ], [ %rest, %next ]
//!    %pad = cleanuppad within none []
//! +  %held = load ptr addrspace(1), ptr %variable
//! ```

use rustc_hash::FxHashMap;

use super::rooted::base_of;
use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::ir::timeline;
use crate::llvm::{Block, Builder, Bundle, Call, Kind, Module, Value, op};

const BUNDLE: &str = "funclet";

/// The pad of the funclet that each block is in. A block that several share, or that the function's body shares
/// with one, is refused if it has a call.
pub fn enclosing(function: Value) -> Fallible<FxHashMap<Block, Value>> {
    if !function.uses_funclets() {
        return Ok(FxHashMap::default());
    }
    let (mut owners, mut pending) = (FxHashMap::default(), vec![(function.entry(), None)]);
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some((block, outer)) = pending.pop() {
        let owner = block.pad().or(outer);
        if !seen.insert((block, owner)) {
            continue;
        }
        if owners.insert(block, owner).is_some()
            && let Some(call) = block.instructions().find(|&call| needs_bundle(call))
        {
            return refuse(call, "several funclets share this call", "give each its own copy of the block");
        }
        let end = block.terminator();
        let next = if end.is(op::CatchRet) {
            end.operand(0).parent_pad().and_then(Value::parent_pad)
        } else {
            owner
        };
        pending.extend(end.successors().map(|successor| (successor, next)));
    }
    Ok(owners.into_iter().filter_map(|(block, owner)| Some((block, owner?))).collect())
}

fn needs_bundle(call: Value) -> bool {
    let is_inline =
        || call.calls("llvm.") && call.has_attribute("nounwind") || call.callee().is_inline_assembly();
    call.is(op::Invoke) || call.is(op::Call) && !is_inline()
}

fn functions(module: &Module) -> impl Iterator<Item = Value> {
    module.definitions().into_iter().filter(|function| function.uses_funclets())
}

pub fn remove_bundles(module: &Module) {
    for call in functions(module).flat_map(Value::instructions).filter(|&call| needs_bundle(call)) {
        let mut plain = Call::of(call);
        if plain.take_bundle(BUNDLE).is_some() {
            plain.replace(module, call);
        }
    }
}

/// Also refuses a module in which some pass has put code where a funclet has no place for it.
pub fn add_bundles(module: &Module) -> Fallible {
    for function in functions(module) {
        let owners = enclosing(function)?;
        for instruction in function.instructions() {
            let is_moved = |operand: Value| operand.is_instruction() && operand.is(op::Gep);
            if instruction.is(op::CatchPad) && instruction.operands().any(is_moved) {
                let cause = "the variable that receives the exception may hold a reference";
                return refuse(instruction, cause, "catch by reference, and throw a handle");
            }
            let is_due = |_: &&Value| needs_bundle(instruction) && instruction.bundle(BUNDLE).is_none();
            if let Some(&pad) = owners.get(&instruction.block()).filter(is_due) {
                let mut call = Call::of(instruction);
                call.bundles.push(Bundle::new(BUNDLE, vec![pad]));
                call.replace(module, instruction);
            }
        }
    }
    match functions(module).next() {
        Some(_) => Ok(module.verify().map_err(Diagnostic::from_llvm)?),
        None => Ok(()),
    }
}

/// Makes every exception that a funclet passes on leave the function through one last cleanup. A `catchswitch`
/// within a funclet goes where that does.
pub fn join_exits(module: &Module, function: Value) {
    let is_exit =
        |end: &Value| end.unwinds_to_caller() && (end.is(op::CleanupRet) || end.parent_pad().is_none());
    let exits = Vec::from_iter(function.blocks().into_iter().map(Block::terminator).filter(is_exit));
    if let Some(&first) = exits.first() {
        let last = Builder::before(module, first).start_cleanup(function);
        exits
            .into_iter()
            .for_each(|exit| exit.replace(Builder::before(module, exit).unwinding_to(exit, last)));
    }
}

/// Where code goes that must run on the way into a pad from the block `from`: before the instructions that unwind
/// there, directly or through a `catchswitch`. Each comes with what `value` is on that way.
pub fn ways_in(from: Block, value: Value) -> Vec<(Value, Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(from, value)]);
    while let Some((block, value)) = pending.pop() {
        if !block.terminator().is(op::CatchSwitch) {
            found.push((block.terminator(), value));
        } else if value.is(op::Phi) && value.block() == block {
            pending.extend(value.incoming().map(|(value, from)| (from, value)));
        } else {
            pending.extend(block.predecessors().map(|from| (from, value)));
        }
    }
    found
}

/// Replaces the phis of pads by variables in memory.
pub fn demote_phis(module: &Module, function: Value) -> Fallible {
    // In such a loop, a variable could be assigned again while its old value is needed.
    let mut headers = timeline::loop_headers(function).into_iter().map(Block::terminator);
    if let Some(switch) = headers.find(|end| end.is(op::CatchSwitch)) {
        return refuse(
            switch,
            "a loop starts with this `catchswitch`",
            "enter the loop at an ordinary block",
        );
    }
    let pads = function.blocks().into_iter().filter(|block| block.pad().is_some());
    let variables = Vec::from_iter(pads.flat_map(Block::phis).map(|phi| Variable::assign(module, phi)));
    for variable in &variables {
        let phi = variable.phi;
        (0..phi.operand_count()).for_each(|index| phi.set_operand(index, phi.ty().poison()));
    }
    for variable in variables {
        let phi = variable.phi;
        if !phi.block().terminator().is(op::CatchSwitch) {
            phi.replace(variable.load(&Builder::after(module, phi)));
            continue;
        }
        // All edges from one block must give a phi the same value.
        let mut loads = FxHashMap::default();
        for user in Vec::from_iter(phi.users()) {
            for index in (0..user.operand_count()).filter(|&index| user.operand(index) == phi) {
                let at = user.point_of_operand(index);
                user.set_operand(
                    index,
                    *loads.entry(at).or_insert_with(|| variable.load(&Builder::before(module, at))),
                );
            }
        }
        phi.replace(phi.ty().poison());
    }
    Ok(())
}

struct Variable {
    phi: Value,
    memory: Value,
    /// A derived pointer may lie outside its object, so memory has its base, and this has its distance from that.
    distance: Option<Value>,
}

impl Variable {
    fn assign(module: &Module, phi: Value) -> Self {
        let may_be_derived = |value: Value| matches!(value.opcode(), Some(op::Gep | op::Phi | op::Select));
        let is_split = phi.ty().kind() == Kind::Reference && phi.operands().any(may_be_derived);
        let entry = Builder::at_entry(module, phi.function());
        let (memory, distance) = (entry.alloca(phi.ty()), is_split.then(|| entry.alloca(module.word())));
        for (at, mut value) in phi.incoming().flat_map(|(value, from)| ways_in(from, value)) {
            let builder = Builder::before(module, at);
            if let Some(distance) = distance {
                let base = base_of(&builder, value);
                builder.store(builder.distance(value, base), distance);
                value = base;
            }
            builder.store(value, memory);
        }
        Self { phi, memory, distance }
    }

    fn load(&self, builder: &Builder) -> Value {
        let value = builder.load(self.phi.ty(), self.memory);
        self.distance
            .map_or(value, |distance| builder.advance(value, builder.load(builder.module.word(), distance)))
    }
}
