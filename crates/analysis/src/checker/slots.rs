//! Checks a plan of slots: every use sees a reference that each safepoint on the way reported.
//!
//! It simulates the lowered function on facts instead of values, and keeps the facts that hold on all
//! paths. It takes from the plan only what a lowering would do, and works out staleness and bases for
//! itself. It is simple and slow, and meant for tests.

use std::collections::BTreeSet;

use crate::{Block, Function, Home, Node, Op, Roots, Slots};

/// A read that may see a stale or wrong reference.
#[derive(Debug, PartialEq, Eq)]
pub struct LostRoot {
    /// The node that reads, or before which the read happens.
    pub user: Node,
    /// What it reads.
    pub value: Node,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    /// The value as it was defined is up to date.
    Current(Node),
    /// The register copy of a [`Home::Register`] root is up to date.
    Reloaded(Node),
    /// The root's slots hold it, up to date.
    InSlot(Node),
    /// The first value points into the object of the second, or both are no objects.
    Based(Node, Node),
    /// The value is not derived.
    Exact(Node),
    /// The value points to no object.
    Fixed(Node),
}

type Facts = BTreeSet<Fact>;

/// Checks the plan.
pub fn check_slots(roots: &Roots, slots: &Slots) -> Result<(), LostRoot> {
    let function = &roots.function;
    let mut entering = function.block_table(None::<Facts>);
    entering[Function::ENTRY] = Some(Facts::new());
    let mut pending = vec![Function::ENTRY];
    while let Some(block) = pending.pop() {
        let mut machine = Machine { roots, slots, facts: entering[block].clone().unwrap_or_default() };
        machine.run(block)?;
        for &next in function.successors(block) {
            let arriving = machine.follow_edge(block, next)?;
            let known = entering[next].as_ref().map_or(arriving.clone(), |known| known & &arriving);
            if entering[next].as_ref() != Some(&known) {
                entering[next] = Some(known);
                pending.push(next);
            }
        }
    }
    Ok(())
}

#[derive(Clone)]
struct Machine<'a> {
    roots: &'a Roots,
    slots: &'a Slots,
    facts: Facts,
}

impl Machine<'_> {
    fn run(&mut self, block: Block) -> Result<(), LostRoot> {
        let function = &self.roots.function;
        let stored_here = |root: Node| self.slots.home[root] == Some(Home::Stored(block));
        let is_defined_later = |root: Node| function[root].block == block && function[root].op != Op::Phi;
        for root in function.nodes().filter(|&root| stored_here(root) && !is_defined_later(root)) {
            self.require(Fact::Current(root), root, root)?;
            self.store(root);
        }
        for &node in function.nodes_in(block).iter().filter(|&&node| is_defined_later(node)) {
            (0..function[node].operands.len()).try_for_each(|operand| self.read(node, operand))?;
            if function[node].safepoint.is_some() {
                self.collect(node)?;
            }
            let facts = self.definition(node, &function[node].operands, None);
            self.define(node, facts);
            if stored_here(node) {
                self.store(node);
            }
        }
        Ok(())
    }

    fn follow_edge(&self, from: Block, to: Block) -> Result<Facts, LostRoot> {
        let function = &self.roots.function;
        let edge =
            function.predecessors(to).iter().position(|&block| block == from).expect("an edge has two ends");
        let mut after = self.clone();
        function.phis(to).for_each(|phi| after.define(phi, Vec::new()));
        for phi in function.phis(to) {
            let operand = function[phi].operands[edge];
            let merged = self.slots.home[phi] == Some(Home::Merged);
            if merged && self.slots.is_in_place(self.roots, phi, edge) {
                let same_slot = self.slots.slot[operand] == self.slots.slot[phi];
                self.require(
                    Fact::InSlot(if same_slot { operand } else { Function::CONSTANT }),
                    phi,
                    operand,
                )?;
            } else {
                self.read(phi, edge)?;
            }
            after.facts.extend(self.definition(phi, &[operand], Some(edge)));
            if merged {
                after.store(phi);
                after.facts.remove(&Fact::Current(phi));
                after.facts.remove(&Fact::Reloaded(phi));
            }
        }
        Ok(after.facts)
    }

    fn has(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    fn require(&self, fact: Fact, user: Node, value: Node) -> Result<(), LostRoot> {
        if self.has(fact) { Ok(()) } else { Err(LostRoot { user, value }) }
    }

    fn is_based(&self, value: Node, base: Node) -> bool {
        self.has(Fact::Based(value, base)) || self.has(Fact::Fixed(value)) && base == Function::CONSTANT
    }

    fn read(&self, user: Node, operand: usize) -> Result<(), LostRoot> {
        let value = self.roots.function[user].operands[operand];
        let Some(root) = self.roots.root_of(value).filter(|_| self.roots.is_stale(user, operand)) else {
            return match self.slots.home[value] {
                Some(Home::Merged) => self.require(Fact::InSlot(value), user, value),
                _ if self.has(Fact::Fixed(value)) => Ok(()),
                _ => self.require(Fact::Current(value), user, value),
            };
        };
        self.require(Fact::Based(value, root), user, value)?;
        if !self.roots.bases.is_derived(value) {
            self.require(Fact::Exact(value), user, value)?;
        }
        let in_register = self.slots.home[root] == Some(Home::Register);
        self.require(if in_register { Fact::Reloaded(root) } else { Fact::InSlot(root) }, user, value)
    }

    /// What is true of `node` once it has taken one of `operands`, on `edge` if it is a phi.
    fn definition(&self, node: Node, operands: &[Node], edge: Option<usize>) -> Vec<Fact> {
        let function = &self.roots.function;
        let mut facts = vec![Fact::Current(node), Fact::Reloaded(node)];
        let op = function[node].op;
        let all = |fact: fn(Node) -> Fact| operands.iter().all(|&operand| self.has(fact(operand)));
        let derives = matches!(op, Op::Derive { .. } | Op::Lanes { derives: true });
        if op == Op::Constant || op != Op::Source && all(Fact::Fixed) {
            facts.extend([Fact::Fixed(node), Fact::Exact(node), Fact::Based(node, node)]);
        } else if op == Op::Source || !derives && all(Fact::Exact) {
            facts.extend([Fact::Exact(node), Fact::Based(node, node)]);
        }
        if let Some(base) = self.roots.bases.of(node).filter(|&base| base != node && op != Op::Source) {
            let has_base_merge = self.roots.bases.base_merges.contains(&(base, node));
            let theirs = &function[base].operands[edge.filter(|_| has_base_merge).unwrap_or(0)..];
            let renewed = edge.is_some()
                && function[base].op == Op::Phi
                && function[base].block == function[node].block;
            let follows = match op {
                _ if has_base_merge => {
                    operands.iter().zip(theirs).all(|(&ours, &theirs)| self.is_based(ours, theirs))
                }
                Op::Lanes { .. } => false,
                _ => !renewed && operands.iter().all(|&operand| self.is_based(operand, base)),
            };
            facts.extend(follows.then_some(Fact::Based(node, base)));
        }
        facts
    }

    /// Forgets the value that `node` had in the previous iteration of a loop.
    fn define(&mut self, node: Node, facts: Vec<Fact>) {
        self.facts.retain(|fact| match *fact {
            Fact::Based(value, base) => value != node && base != node,
            Fact::Current(value) | Fact::Reloaded(value) | Fact::InSlot(value) => value != node,
            Fact::Exact(value) | Fact::Fixed(value) => value != node,
        });
        self.facts.extend(facts);
    }

    fn store(&mut self, root: Node) {
        let written = self.slots.of(self.roots, root);
        let is_overwritten = |other| self.slots.of(self.roots, other).any(|slot| written.contains(&slot));
        self.facts.retain(|fact| !matches!(*fact, Fact::InSlot(other) if is_overwritten(other)));
        self.facts.insert(Fact::InSlot(root));
    }

    fn collect(&mut self, safepoint: Node) -> Result<(), LostRoot> {
        let (roots, slots) = (self.roots, self.slots);
        let set = roots.liveness.over(safepoint).expect("a safepoint has a live set");
        let spilled = || roots.liveness.members(set).filter(|&root| slots.home[root] == Some(Home::Register));
        for root in spilled() {
            self.require(Fact::Reloaded(root), safepoint, root)?;
            self.store(root);
        }
        // The collector would follow whatever else a reported slot held.
        for root in roots.liveness.members(set) {
            self.require(Fact::InSlot(root), safepoint, root)?;
            self.require(Fact::Exact(root), safepoint, root)?;
        }
        let reported: BTreeSet<u32> = slots.reported(roots, set).chain(slots.shared..slots.total).collect();
        self.facts.retain(|fact| match *fact {
            Fact::Current(_) | Fact::Reloaded(_) => false,
            Fact::InSlot(root) => {
                slots.slot[root].is_some() && slots.of(roots, root).all(|slot| reported.contains(&slot))
            }
            Fact::Based(..) | Fact::Exact(_) | Fact::Fixed(_) => true,
        });
        let reloaded: Vec<Node> = spilled().filter(|&root| self.has(Fact::InSlot(root))).collect();
        self.facts.extend(reloaded.into_iter().map(Fact::Reloaded));
        Ok(())
    }
}
