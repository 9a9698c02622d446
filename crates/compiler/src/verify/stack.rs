//! References on the stack are where the map says, and what the map lists is never garbage.

use std::collections::BTreeSet;

use rootward_map::abi::Run;
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Call, Id, Place, Store};
use super::callees::Role;
use super::facts::Facts;
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::{op, word_bytes};
use crate::options::Heap;

pub fn check(info: &FunctionInfo, heap: Heap) -> Fallible {
    let body = info.body;
    if !body.calls.iter().any(Call::is_safepoint) {
        return Ok(());
    }
    check_clearing(info)?;
    let listed = listed_allocas(info);
    check_typed_allocas(info, &listed)?;
    if heap == Heap::Tracing {
        super::words::check_buffers(info, &listed)?;
    }
    let words = std::cell::LazyCell::new(|| BlockLayout::new(info));
    for &Store { node: id, address, value } in &body.stores {
        let (Place { root, offset }, store) = (stack_place(body, address), body.nodes[id].value);
        let is_in_block = Some(root) == body.roots;
        if is_in_block && info.facts[value].has(Facts::UNDEFINED) && store.operand(0).is_reference() {
            require(false, store, "a root must not be given an undefined reference")?;
        }
        if !body.is(root, op::Alloca) || !info.moves(value) {
            continue;
        }
        let is_listed = match offset {
            Some(offset) if is_in_block => {
                info.frame.word_at(address).is_some_and(|word| info.frame.is_slot(word))
                    || words.takes_reference(info, address, offset)
            }
            // The user's own collector may scan what no map lists.
            _ => body.nodes[root].is_typed == Some(true) || listed.contains(&root) || heap == Heap::External,
        };
        require(is_listed, store, "a reference must be stored only in stack memory that the map lists")?;
    }
    Ok(())
}

/// A stack object is reached through a cast to a reference.
fn stack_place(body: &Body, address: Id) -> Place {
    let Place { root, offset } = body.nodes[address].place;
    if !body.is(root, op::AddrSpaceCast) {
        return Place { root, offset };
    }
    let under = body.nodes[body.operand(root, 0)].place;
    Place { root: under.root, offset: offset.zip(under.offset).map(|(one, other)| one.wrapping_add(other)) }
}

/// The layout of the block, for stores at known places.
struct BlockLayout {
    /// The memory's runs by their first word, each with the furthest end so far.
    runs: Vec<(Run, u64)>,
    /// Where each slot and variable starts.
    starts: BTreeSet<usize>,
    /// For each address in the block, the start of the variable that it was computed from.
    variable: FxHashMap<Id, usize>,
}

impl BlockLayout {
    fn new(FunctionInfo { body, frame, .. }: &FunctionInfo) -> Self {
        let mut runs = Vec::from_iter(frame.layout.memory.iter().map(|&run| (run, 0)));
        runs.sort_by_key(|(run, _)| run.offset);
        runs.iter_mut().fold(0, |end, (run, furthest)| {
            *furthest = run.end().max(end);
            *furthest
        });
        let mut variable = FxHashMap::default();
        for id in body.ids().filter(|&id| body.is(id, op::Gep) || body.is(id, op::AddrSpaceCast)) {
            let start = frame.word_at(id).or_else(|| variable.get(&body.operand(id, 0)).copied());
            variable.extend(start.map(|start| (id, start)));
        }
        let size = body.roots.and_then(|block| body.nodes[block].value.operand(0).integer());
        let starts = variable.values().copied().chain(size.map(|size| size as usize)).collect();
        Self { runs, starts, variable }
    }

    fn takes_reference(&self, info: &FunctionInfo, address: Id, offset: i64) -> bool {
        let (word, start) =
            (offset.div_euclid(word_bytes() as i64), self.variable.get(&address).copied().unwrap_or(0));
        let end = self.starts.range(start + 1..).next().copied().unwrap_or(start + 1);
        // Unrolled loops have stores past their arrays, which never run.
        if !(start as i64..end as i64).contains(&word) {
            return true;
        }
        let word = word as u64;
        let earlier = &self.runs[..self.runs.partition_point(|(run, _)| u64::from(run.offset) <= word)];
        let mut around = earlier.iter().rev().take_while(|&&(_, furthest)| word < furthest);
        info.frame.is_pinning(word as usize) && info.frame.is_slot(word as usize)
            || around.any(|(run, _)| {
                word < run.end() && (word - u64::from(run.offset)).is_multiple_of(run.stride.into())
            })
    }
}

fn check_clearing(FunctionInfo { body, frame, .. }: &FunctionInfo) -> Fallible {
    let early =
        body.calls.iter().take_while(|call| call.node < body.blocks[0].nodes.end && !call.is_safepoint());
    let mut cleared = Vec::from_iter(early.filter_map(|call| frame.cleared(call)));
    // The largest fills are those that clear the frame, so trying them first ends the search early.
    cleared.sort_by_key(|words| std::cmp::Reverse(words.len()));
    let head = frame.layout.dynamic_list.map(|offset| Run { offset, count: 1, stride: 1 });
    for run in frame.layout.memory.iter().chain(&head) {
        let is_cleared =
            cleared.iter().any(|words| words.start <= run.offset as usize && run.end() <= words.end as u64);
        require(
            is_cleared,
            body.function,
            "memory that the map lists must be cleared before the first safepoint",
        )?;
    }
    Ok(())
}

/// An alloca with references that is not the block is on the list of dynamic allocations, or only takes
/// the result of a thunk.
fn check_typed_allocas(info: &FunctionInfo, listed: &FxHashSet<Id>) -> Fallible {
    let body = info.body;
    let is_outside_block = |id: &Id| {
        body.nodes[*id].is_typed == Some(true)
            && body.is(*id, op::Alloca)
            && Some(*id) != body.roots
            && !listed.contains(id)
    };
    let mut filled_by =
        FxHashMap::from_iter(body.ids().filter(is_outside_block).map(|alloca| (alloca, None)));
    if filled_by.is_empty() {
        return Ok(());
    }
    for (user, alloca) in body.ids().flat_map(|user| body.operands(user).map(move |operand| (user, operand)))
    {
        match filled_by.get_mut(&alloca) {
            Some(call @ None) if body.role(user) == Role::Thunk => *call = Some(user),
            Some(call) => {
                let is_fresh =
                    body.is(user, op::Load) && call.is_some_and(|call| call >= info.valid_from[user]);
                require(
                    is_fresh,
                    body.nodes[alloca].value,
                    "stack memory with references must be in the map",
                )?;
            }
            None => {}
        }
    }
    Ok(())
}

/// The allocas that are cleared, and put on the list of dynamic allocations, before any safepoint.
fn listed_allocas(FunctionInfo { body, frame, valid_from, .. }: &FunctionInfo) -> FxHashSet<Id> {
    let Some(head) = frame.layout.dynamic_list else { return FxHashSet::default() };
    let fills = body.calls.iter().filter(|call| call.callee.role == Role::Fills);
    let fills = fills.map(|call| (body.operand(call.node, 0), call.node));
    let cleared =
        FxHashSet::from_iter(fills.filter(|&(alloca, fill)| alloca >= valid_from[fill]).map(|fill| fill.0));
    let (mut described_by, mut listed) = (FxHashMap::default(), FxHashSet::default());
    for &Store { node, address, value } in &body.stores {
        if frame.word_at(address) == Some(head as usize) {
            listed.extend(described_by.get(&value).copied().filter(|&alloca| alloca >= valid_from[node]));
        } else if cleared.contains(&value) {
            described_by.insert(body.nodes[address].place.root, value);
        }
    }
    listed
}
