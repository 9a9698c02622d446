//! Copies functions into [`Body`]s, and asks LLVM about each instruction only once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::body::{Block, Body, CONSTANT, Call, Id, MAP, Node, Place, UNDEFINED, number};
use super::callees::{Callee, Collects, LEAF};
use super::types::{Class, Types};
use crate::llvm::{self, Attribute, Module, Opcode, Position, Tail, Value, op};

/// The metadata on the alloca that is a function's block of roots.
const ROOTS: &str = "rootward.roots";
/// The attribute with the index of a safepoint's live slots.
const SITE: &str = "statepoint-id";

/// An estimate of the instructions in a block, for reserving capacity.
const USUAL_BLOCK: usize = 8;

/// Reads the functions of one module.
pub struct Reader<'m> {
    pub types: Types<'m>,
    threads: bool,
    callees: FxHashMap<Value, Callee>,
    attributes: FxHashMap<Attribute, Meaning>,
}

/// What an attribute of a call says.
#[derive(Clone, Copy)]
enum Meaning {
    Site(Option<usize>),
    Leaf,
    ReturnsTwice,
    Memory,
    Other,
}

impl Meaning {
    fn of(attribute: Attribute) -> Self {
        match () {
            () if attribute.is(SITE) => Self::Site(attribute.text().parse().ok()),
            () if attribute.is(LEAF) => Self::Leaf,
            () if attribute.is("returns_twice") => Self::ReturnsTwice,
            () if attribute.is("memory") => Self::Memory,
            () => Self::Other,
        }
    }
}

impl<'m> Reader<'m> {
    pub fn new(module: &'m Module, threads: bool) -> Self {
        Self {
            types: Types::new(module),
            threads,
            callees: FxHashMap::default(),
            attributes: FxHashMap::default(),
        }
    }

    pub fn read(&mut self, function: Value) -> Body {
        let (order, successors, block_numbers) = reverse_postorder(function);
        let mut body = Body {
            function,
            nodes: Vec::with_capacity(USUAL_BLOCK * order.len()),
            blocks: Vec::with_capacity(order.len()),
            calls: Vec::new(),
            stores: Vec::new(),
            phi_operands: Vec::new(),
            roots: None,
            map: number(function, MAP),
            has_references: false,
            operands: Vec::with_capacity(2 * USUAL_BLOCK * order.len()),
            successors,
        };
        let mut ids = FxHashMap::with_capacity_and_hasher(USUAL_BLOCK / 2 * order.len(), Default::default());
        for root in [CONSTANT, UNDEFINED] {
            body.nodes.push(Node::new(function, None, Class::Other, root));
        }
        for (index, parameter) in function.parameters().into_iter().enumerate() {
            let mut node = Node::new(parameter, None, self.types.class(parameter.ty()), body.nodes.len());
            let memory = |name| function.own_attribute(Position::Parameter(index), name);
            let memory = memory("byval").or_else(|| memory("sret"));
            node.is_typed = memory.map(|memory| self.types.references(memory.ty()) > 0);
            body.add(node, &mut ids);
        }
        for (block, successors) in order {
            let start = body.blocks.last().map_or(body.ids().start, |last| last.nodes.end);
            for instruction in block.instructions() {
                let node = self.instruction(&mut body, &ids, instruction);
                body.add(node, &mut ids);
            }
            body.blocks.push(Block { nodes: start..body.nodes.len(), successors });
        }
        // Only a phi has operands that come after it.
        for phi in body.ids() {
            let node = &mut body.nodes[phi];
            if node.opcode == Some(op::Phi) {
                let start = body.operands.len() as u32;
                for (value, from) in node.value.incoming() {
                    let Some(&from) = block_numbers.get(&from) else { continue };
                    let value = id_of(&ids, value, true);
                    body.operands.push(value as u32);
                    body.phi_operands.push((phi, value, from));
                }
                node.operands = start..body.operands.len() as u32;
            }
        }
        body
    }

    fn instruction(&mut self, body: &mut Body, ids: &FxHashMap<Value, u32>, value: Value) -> Node {
        let (id, opcode) = (body.nodes.len(), value.opcode());
        let mut node = Node::new(value, opcode, self.types.class(value.ty()), id);
        let is_call = matches!(opcode, Some(op::Call | op::Invoke | op::CallBr));
        let count = match opcode {
            Some(op::Phi | op::Br | Opcode::LLVMSwitch) => 0,
            _ if is_call => value.argument_count(),
            _ => value.operand_count(),
        };
        let start = body.operands.len();
        let id_at = |index| {
            let may_reach_root =
                matches!((opcode, index), (Some(op::Select), _) | (Some(op::Store | op::Gep), 0));
            id_of(ids, value.operand(index), may_reach_root) as u32
        };
        body.operands.extend((0..count).map(id_at));
        let from = body.operands.get(start).map_or(CONSTANT, |&from| from as Id);
        match opcode {
            Some(op::Gep) => {
                let Place { root, offset } = body.nodes[from].place;
                let is_constant = body.operands[start + 1..].iter().all(|&index| index as Id == CONSTANT);
                let offset = offset.filter(|_| is_constant).and_then(|offset| {
                    let indices = (1..count).map(|index| value.operand(index).integer());
                    Some(offset.wrapping_add(self.types.offset(value.indexed_type(), indices)?))
                });
                node.place = Place { root, offset };
            }
            Some(op::AddrSpaceCast | op::PtrToInt) if node.class != Class::Reference => {
                node.place = body.nodes[from].place;
            }
            Some(op::Alloca) => {
                node.is_typed = Some(self.types.references(value.allocated_type()) > 0);
                if value.has_metadata() && value.metadata(ROOTS).is_some() {
                    body.roots = Some(id);
                }
            }
            _ if is_call => {
                let target = value.callee();
                body.operands.push(id_of(ids, target, false) as u32);
                node.call = Some(body.calls.len() as u32);
                body.calls.push(self.call(id, value, target));
            }
            _ => {}
        }
        node.operands = start as u32..body.operands.len() as u32;
        node
    }

    fn call(&mut self, node: Id, call: Value, target: Value) -> Call {
        let mut callee = *self.callees.entry(target).or_insert_with(|| Callee::of(target, self.threads));
        let (mut site, mut has_memory_attribute) = (None, false);
        let attributes = call.has_attributes(Position::Function).then(|| call.attributes(Position::Function));
        for attribute in attributes.into_iter().flatten() {
            match *self.attributes.entry(attribute).or_insert_with(|| Meaning::of(attribute)) {
                Meaning::Site(index) => site = index,
                Meaning::Leaf => callee.collects = Collects::Never,
                Meaning::ReturnsTwice => callee.returns_twice = true,
                Meaning::Memory => has_memory_attribute = true,
                Meaning::Other => {}
            }
        }
        callee.has_memory_attribute =
            has_memory_attribute || callee.has_memory_attribute && callee.collects != Collects::Never;
        let is_tail = call.tail() != Tail::No;
        Call { node, target, callee, is_tail, is_jump: is_tail && site.is_none() && is_jump(call), site }
    }
}

impl Node {
    fn new(value: Value, opcode: Option<Opcode>, class: Class, id: Id) -> Self {
        let place = Place { root: id, offset: Some(0) };
        Self { value, opcode, class, is_typed: None, place, operands: 0..0, call: None }
    }
}

fn id_of(ids: &FxHashMap<Value, u32>, value: Value, may_be_undefined: bool) -> Id {
    let other = || if may_be_undefined && value.is_undefined() { UNDEFINED } else { CONSTANT };
    ids.get(&value).map_or_else(other, |&id| id as Id)
}

/// Whether the IR guarantees that a call leaves no frame behind.
fn is_jump(call: Value) -> bool {
    match call.tail() {
        Tail::Must => true,
        Tail::May => {
            call.convention().guarantees_tail_calls()
                && call.convention() == call.function().convention()
                && call.next().is_some_and(|next| next.is(op::Ret))
        }
        Tail::No => false,
    }
}

/// The reachable blocks in order, each with a range in the second list; that list, which holds the numbers
/// of successors; and the number of each block.
type Order = (Vec<(llvm::Block, Range<usize>)>, Vec<usize>, FxHashMap<llvm::Block, usize>);

fn reverse_postorder(function: Value) -> Order {
    let (mut order, mut edges, mut numbers) = (Vec::new(), Vec::new(), FxHashMap::default());
    // Each block on the path from the entry, with its edges and those that are yet to be taken.
    let mut path: Vec<(llvm::Block, Range<usize>, Range<usize>)> = Vec::new();
    let mut next = Some(function.entry());
    loop {
        if let Some(block) = next.filter(|&block| numbers.insert(block, 0).is_none()) {
            let start = edges.len();
            edges.extend(block.terminator().successors());
            path.push((block, start..edges.len(), start..edges.len()));
        }
        let Some((.., untaken)) = path.last_mut() else { break };
        next = untaken.next_back().map(|edge| edges[edge]);
        if next.is_none() {
            order.extend(path.pop().map(|(block, edges, _)| (block, edges)));
        }
    }
    order.reverse();
    numbers.extend(order.iter().enumerate().map(|(number, (block, _))| (*block, number)));
    (order, edges.iter().map(|block| numbers[block]).collect(), numbers)
}
