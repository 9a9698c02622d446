//! A function in the compact form that the rules read.
//!
//! Values are numbered in reverse postorder, so each comes after those that dominate it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::callees::{Callee, Collects, Role};
use super::types::Class;
use crate::llvm::{Opcode, Position, Value, op};

/// The number of a value.
pub type Id = usize;

/// Stands for every operand that cannot be an address in the heap: constants, labels and narrow values.
pub const CONSTANT: Id = 0;
/// Stands for `undef` and `poison`, where those may get into a root.
pub const UNDEFINED: Id = 1;

/// The attribute with the index of a function's map.
pub const MAP: &str = "rootward-map";

pub struct Node {
    pub value: Value,
    /// `None` for a parameter or a constant.
    pub opcode: Option<Opcode>,
    pub class: Class,
    /// For an alloca, or a `byval` or `sret` parameter: whether its memory's type holds references.
    pub is_typed: Option<bool>,
    pub place: Place,
    pub operands: Range<u32>,
    pub call: Option<u32>,
}

/// What a pointer is computed from by offsets, and by casts that do not make a reference.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub root: Id,
    pub offset: Option<i64>,
}

pub struct Call {
    pub node: Id,
    pub target: Value,
    pub callee: Callee,
    pub is_tail: bool,
    pub is_jump: bool,
    /// Its index in [`crate::maps::Maps::sites`].
    pub site: Option<usize>,
}

impl Call {
    pub fn is_safepoint(&self) -> bool {
        self.site.is_some() || self.callee.collects == Collects::Maybe && !self.is_jump
    }
}

/// An instruction that stores one of its operands.
#[derive(Clone, Copy)]
pub struct Store {
    pub node: Id,
    pub address: Id,
    pub value: Id,
}

pub struct Block {
    pub nodes: Range<Id>,
    pub successors: Range<usize>,
}

pub struct Body {
    pub function: Value,
    pub nodes: Vec<Node>,
    /// The reachable blocks. The nodes of the first include the parameters.
    pub blocks: Vec<Block>,
    pub calls: Vec<Call>,
    pub stores: Vec<Store>,
    /// Each operand of a phi, as the phi, the value and the block that it comes from.
    pub phi_operands: Vec<(Id, Id, usize)>,
    /// The block of roots.
    pub roots: Option<Id>,
    /// Its index in [`crate::maps::Maps::functions`].
    pub map: Option<usize>,
    pub has_references: bool,
    pub operands: Vec<u32>,
    pub successors: Vec<usize>,
}

impl Body {
    pub fn ids(&self) -> Range<Id> {
        UNDEFINED + 1..self.nodes.len()
    }

    pub fn operands(&self, id: Id) -> impl Iterator<Item = Id> + Clone {
        let Range { start, end } = self.nodes[id].operands;
        self.operands[start as usize..end as usize].iter().map(|&operand| operand as Id)
    }

    pub fn operand(&self, id: Id, index: usize) -> Id {
        let Range { start, end } = self.nodes[id].operands;
        let at = start as usize + index;
        if at < end as usize { self.operands[at] as Id } else { CONSTANT }
    }

    pub fn is(&self, id: Id, opcode: Opcode) -> bool {
        self.nodes[id].opcode == Some(opcode)
    }

    pub fn call(&self, id: Id) -> Option<&Call> {
        self.nodes[id].call.map(|index| &self.calls[index as usize])
    }

    pub fn role(&self, id: Id) -> Role {
        self.call(id).map_or(Role::Other, |call| call.callee.role)
    }

    pub fn is_safepoint(&self, id: Id) -> bool {
        self.call(id).is_some_and(Call::is_safepoint)
    }

    pub fn successors(&self, block: usize) -> &[usize] {
        &self.successors[self.blocks[block].successors.clone()]
    }

    pub fn block_of(&self, id: Id) -> usize {
        self.blocks.partition_point(|block| block.nodes.end <= id)
    }

    pub fn store(&self, id: Id) -> Option<Store> {
        let (address, value) = match (self.nodes[id].opcode?, self.role(id)) {
            (op::Store, _) => (1, 0),
            (op::AtomicRmw, _) => (0, 1),
            (op::CmpXchg, _) => (0, 2),
            (_, Role::Stores { address, value }) => (address, value),
            _ => return None,
        };
        Some(Store {
            node: id,
            address: self.operand(id, address.into()),
            value: self.operand(id, value.into()),
        })
    }

    pub fn add(&mut self, node: Node, ids: &mut FxHashMap<Value, u32>) {
        let id = self.nodes.len();
        self.has_references |= node.class.holds_references() || node.is_typed == Some(true);
        if node.class != Class::Narrow {
            ids.insert(node.value, id as u32);
        }
        self.nodes.push(node);
        if let Some(store) = self.store(id) {
            self.stores.push(store);
        }
    }
}

/// The number that an attribute of a function or a call spells.
pub fn number(holder: Value, name: &str) -> Option<usize> {
    holder.own_attribute(Position::Function, name)?.text().parse().ok()
}
