//! Whatever may write a reference into an old object is followed by its barrier.

use super::body::{Id, Place, Store};
use super::callees::Role;
use super::exposures::Exposures;
use super::facts::{self, Facts};
use super::types::Class;
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::op;

pub fn check(info: &FunctionInfo, exposures: &Exposures) -> Fallible {
    let body = info.body;
    let mut search = Search { info, seen_by: vec![0; body.blocks.len()], pending: Vec::new() };
    let writing_calls =
        body.calls.iter().filter(|call| matches!(call.callee.role, Role::Copies | Role::Writes));
    for id in body.stores.iter().map(|store| store.node).chain(writing_calls.map(|call| call.node)) {
        let mut is_covered = |address| {
            info.is_young(address, id) || search.finds_barrier(id, address) || exposures.covers(address, id)
        };
        let is_safe = match info.written(id) {
            Some(address) => is_covered(address),
            None if info.may_write_references(id) => {
                body.operands(id).filter(|&it| info.moves(it)).any(is_covered)
            }
            None => true,
        };
        require(
            is_safe,
            body.nodes[id].value,
            "a write of a reference into the heap must be followed by its barrier",
        )?;
    }
    Ok(())
}

impl FunctionInfo<'_> {
    /// The address at which an instruction may write a reference into the heap.
    fn written(&self, id: Id) -> Option<Id> {
        let body = self.body;
        let (address, writes_reference) = match body.store(id) {
            Some(Store { address, value, .. }) if body.call(id).is_some() => (
                address,
                self.moves(value)
                    && self.is_object(address)
                    && self.facts[address].has(Facts::MAY_HOLD_REFERENCES),
            ),
            Some(Store { address, value, .. }) => (
                address,
                self.moves(value)
                    || self.is_address[value] && self.is_object(address)
                    || self.copies_word(id),
            ),
            None if body.role(id) == Role::Copies => {
                let [to, from] = [0, 1].map(|index| body.operand(id, index));
                (to, self.facts[from].has(Facts::MAY_HOLD_REFERENCES) && self.changes_references(id))
            }
            None => return None,
        };
        (writes_reference && self.facts[address].has(Facts::HEAP)).then_some(address)
    }

    /// Whether an address is known to point into an object, unlike an arbitrary raw pointer.
    fn is_object(&self, address: Id) -> bool {
        self.moves(address) || self.is_address[address]
    }

    /// Whether a copy or a fill may cover a word of an object that is a reference.
    pub fn changes_references(&self, call: Id) -> bool {
        let to = self.body.operand(call, 0);
        self.is_object(to) && self.facts[to].has(Facts::MAY_HOLD_REFERENCES) && self.may_copy_references(call)
    }

    /// Whether an intrinsic that we do not know by name may write references: it writes memory, and its
    /// operands include both an object and a vector of references.
    pub fn may_write_references(&self, id: Id) -> bool {
        let references = || self.body.operands(id).filter(|&operand| self.moves(operand));
        self.body.role(id) == Role::Writes
            && references().count() > 1
            && references().all(|operand| {
                self.facts[operand].has(Facts::MAY_HOLD_REFERENCES)
                    || self.body.nodes[operand].class == Class::References
            })
            && references().any(|operand| self.body.nodes[operand].class == Class::References)
    }

    /// Whether an address is in an object that was allocated inline, with no safepoint before `user`.
    pub fn is_young(&self, address: Id, user: Id) -> bool {
        let body = self.body;
        let object = body.nodes[address].place.root;
        let memory = body.nodes[body.operand(object, 0)].place.root;
        (facts::is_inline_allocation(body, object) && facts::is_refill(body, memory)
            || facts::is_hooked_allocation(body, object))
            && memory >= self.valid_from[user]
    }

    /// Whether two addresses are in one object, and not at different known offsets. Each use of a derived
    /// pointer may rematerialize it from a separate reload of the same slot.
    pub fn is_same_place(&self, one: Id, other: Id) -> bool {
        let [one, other]: [Place; 2] = [one, other].map(|address| self.body.nodes[address].place);
        let slot = |root: Id| self.frame.access(root).map(|access| &access.words);
        (one.root == other.root || slot(one.root).is_some() && slot(one.root) == slot(other.root))
            && one.offset.zip(other.offset).is_none_or(|(one, other)| one == other)
    }
}

struct Search<'s> {
    info: &'s FunctionInfo<'s>,
    /// The last write for which each block was searched.
    seen_by: Vec<Id>,
    pending: Vec<Id>,
}

impl Search<'_> {
    /// Whether a path from a write reaches a barrier for its address before a safepoint or another write.
    /// One path is enough, since on the others the barrier's inline tests have found nothing to record.
    fn finds_barrier(&mut self, write: Id, address: Id) -> bool {
        let (info, body) = (self.info, self.info.body);
        let remembers = |id: Id| {
            let remembered = body.nodes[body.operand(id, 0)].place.root;
            // A scattered store remembers one lane at a time.
            let is_lane =
                body.is(remembered, op::ExtractElement) && body.nodes[address].class == Class::References;
            info.is_same_place(
                if is_lane { body.operand(remembered, 0) } else { body.operand(id, 0) },
                address,
            )
        };
        let mark = write + address * body.nodes.len();
        self.pending.clear();
        self.pending.push(write);
        'paths: while let Some(start) = self.pending.pop() {
            let block = body.block_of(start);
            for id in (start..body.blocks[block].nodes.end).filter(|&id| id != write) {
                if body.role(id) == Role::Remembers && remembers(id) {
                    return true;
                }
                if body.is_safepoint(id) || info.written(id).is_some() {
                    continue 'paths;
                }
            }
            for &next in body.successors(block).iter().rev() {
                if std::mem::replace(&mut self.seen_by[next], mark) != mark {
                    self.pending.push(body.blocks[next].nodes.start);
                }
            }
        }
        false
    }
}
