//! A function in a compact form, for which LLVM is asked about each instruction once.
//!
//! Values are numbered in reverse postorder, so each comes after those that dominate it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::callees::{Callee, Collects, LEAF, Role};
use super::types::{Class, Types};
use crate::diagnostic::Fallible;
use crate::llvm::{self, Module, Opcode, Position, Tail, Value, op};

/// The number of a value.
pub type Id = usize;

/// Stands for every operand that is no argument or instruction, but for [`UNDEFINED`].
pub const CONSTANT: Id = 0;
/// Stands for `undef` and `poison`.
pub const UNDEFINED: Id = 1;

/// The metadata on the alloca that is a function's block of roots.
const ROOTS: &str = "rootward.roots";
/// The attribute with the index of a function's map.
pub const MAP: &str = "rootward-map";
/// The attribute with the index of a safepoint's live slots.
const SITE: &str = "statepoint-id";

pub struct Node {
    pub value: Value,
    /// `None` for what is no instruction.
    pub opcode: Option<Opcode>,
    pub class: Class,
    /// Of an alloca, or a `byval` or `sret` parameter: whether its memory's type holds references.
    pub is_typed: Option<bool>,
    pub place: Place,
    operands: Range<u32>,
    call: Option<u32>,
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
    pub is_jump: bool,
    /// Its index in [`crate::lower::Maps::sites`].
    pub site: Option<usize>,
}

impl Call {
    pub fn is_safepoint(&self) -> bool {
        self.site.is_some() || self.callee.collects == Collects::Maybe && !self.is_jump
    }
}

pub struct Block {
    pub nodes: Range<Id>,
    successors: Range<usize>,
}

pub struct Body {
    pub function: Value,
    pub nodes: Vec<Node>,
    /// Those that can be reached. The first also has the parameters.
    pub blocks: Vec<Block>,
    pub calls: Vec<Call>,
    /// Each operand of a phi, as the phi, the value and the block that it comes from.
    pub phi_operands: Vec<(Id, Id, usize)>,
    /// The block of roots.
    pub roots: Option<Id>,
    /// Its index in [`crate::lower::Maps::functions`].
    pub map: Option<usize>,
    pub has_references: bool,
    operands: Vec<u32>,
    successors: Vec<usize>,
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
        self.operands(id).nth(index).unwrap_or(CONSTANT)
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

    /// The address and the value of an instruction that stores one of its operands.
    pub fn stored(&self, id: Id) -> Option<(Id, Id)> {
        let (address, value) = match (self.nodes[id].opcode?, self.role(id)) {
            (op::Store, _) => (1, 0),
            (op::AtomicRmw, _) => (0, 1),
            (op::CmpXchg, _) => (0, 2),
            (_, Role::Stores { address, value }) => (address, value),
            _ => return None,
        };
        Some((self.operand(id, address.into()), self.operand(id, value.into())))
    }

    /// Solves a forward dataflow problem. `transfer` takes a state through a block, and says whether
    /// it has learnt something for which all blocks must be seen again. `meet` adds the state of an edge
    /// to that of its block, and says whether that has changed.
    pub fn solve<State: Clone>(
        &self,
        entry: State,
        mut transfer: impl FnMut(&Block, &mut State) -> Fallible<bool>,
        meet: impl Fn(&mut State, &State) -> bool,
    ) -> Fallible {
        let mut states = vec![None; self.blocks.len()];
        let mut is_due = vec![true; self.blocks.len()];
        let mut state = entry.clone();
        states[0] = Some(entry);
        while is_due.contains(&true) {
            let (mut has_learnt, mut has_loop) = (false, false);
            for (index, block) in self.blocks.iter().enumerate() {
                has_loop |= self.successors(index).iter().any(|&next| next <= index);
                if !std::mem::take(&mut is_due[index]) {
                    continue;
                }
                state.clone_from(states[index].as_ref().expect("a predecessor comes earlier"));
                has_learnt |= transfer(block, &mut state)?;
                for &next in self.successors(index) {
                    match &mut states[next] {
                        Some(known) => is_due[next] |= meet(known, &state),
                        unknown => *unknown = Some(state.clone()),
                    }
                }
            }
            if has_learnt && has_loop {
                is_due.fill(true);
            }
        }
        Ok(())
    }
}

/// Reads the functions of one module.
pub struct Reader<'m> {
    pub types: Types<'m>,
    threads: bool,
    callees: FxHashMap<Value, Callee>,
}

impl<'m> Reader<'m> {
    pub fn new(module: &'m Module, threads: bool) -> Self {
        Self { types: Types::new(module), threads, callees: FxHashMap::default() }
    }

    pub fn read(&mut self, function: Value) -> Body {
        let (order, successors, block_numbers) = reverse_postorder(function);
        let mut body = Body {
            function,
            nodes: Vec::new(),
            blocks: Vec::with_capacity(order.len()),
            calls: Vec::new(),
            phi_operands: Vec::new(),
            roots: None,
            map: number(function, MAP),
            has_references: false,
            operands: Vec::new(),
            successors,
        };
        let mut ids = FxHashMap::with_capacity_and_hasher(4 * order.len(), Default::default());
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
                    let value = id_of(&ids, value);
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
        body.operands.extend((0..count).map(|index| id_of(ids, value.operand(index)) as u32));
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
                body.operands.push(id_of(ids, target) as u32);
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
        let site = number(call, SITE);
        if callee.collects != Collects::Never && call.own_attribute(Position::Function, LEAF).is_some() {
            callee.collects = Collects::Never;
        }
        callee.returns_twice |= call.own_attribute(Position::Function, "returns_twice").is_some();
        Call { node, target, callee, is_jump: site.is_none() && is_jump(call), site }
    }
}

impl Node {
    fn new(value: Value, opcode: Option<Opcode>, class: Class, id: Id) -> Self {
        let place = Place { root: id, offset: Some(0) };
        Self { value, opcode, class, is_typed: None, place, operands: 0..0, call: None }
    }
}

impl Body {
    fn add(&mut self, node: Node, ids: &mut FxHashMap<Value, u32>) {
        self.has_references |= node.class.holds_references() || node.is_typed == Some(true);
        if !matches!(node.opcode, Some(op::Store | op::Br)) {
            ids.insert(node.value, self.nodes.len() as u32);
        }
        self.nodes.push(node);
    }
}

fn id_of(ids: &FxHashMap<Value, u32>, value: Value) -> Id {
    ids.get(&value).map_or_else(|| if value.is_undefined() { UNDEFINED } else { CONSTANT }, |&id| id as Id)
}

/// The number that an attribute of a function or a call spells.
pub fn number(holder: Value, name: &str) -> Option<usize> {
    holder.own_attribute(Position::Function, name)?.text().parse().ok()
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

/// The blocks that can be reached, each with its range of the successors' numbers; those; and the
/// number of each block.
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
