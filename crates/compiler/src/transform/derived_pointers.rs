//! Rematerializes arithmetic on raw addresses as derived pointers.
//!
//! A derived pointer keeps its object alive and follows it when it moves, wherever the optimizer puts the
//! computation. That is what makes tagging and untagging with integer arithmetic safe.
//!
//! - Needs: every block is reachable.
//! - Ensures: a raw address (see [`addresses`]) is no longer dereferenced or cast back to a reference. Where
//!   a raw pointer is needed, it is cast from a derived pointer just before its use.
//!
//! ```diff
//!  %bits = ptrtoint ptr addrspace(1) %a to i64
//!  %untagged = sub i64 %bits, 1
//! +%object = getelementptr i8, ptr addrspace(1) %a, i64 -1
//!  call void @may_collect()
//! -%object = inttoptr i64 %untagged to ptr addrspace(1)
//! ```

use rustc_hash::FxHashMap;

use super::edges;
use crate::ir::addresses::{self, Addresses};
use crate::ir::{calls, place};
use crate::llvm::{Builder, Module, Value, op};

pub fn run(module: &Module, function: Value) {
    let mut addresses = Addresses::new(module, function, |_| false);
    if addresses.is_empty() {
        return;
    }
    let invokes =
        |phi: &Value| Vec::from_iter(phi.incoming().map(|edge| edge.0).filter(|value| value.is(op::Invoke)));
    let merged: Vec<Value> =
        addresses.values.iter().filter(|address| address.is(op::Phi)).flat_map(invokes).collect();
    if !merged.is_empty() {
        // An invoke's result must be cast before it reaches the phi, which needs a block on that edge.
        let unique = function
            .blocks()
            .into_iter()
            .map(|block| block.terminator())
            .filter(|invoke| merged.contains(invoke));
        edges::isolate_returns(module, &unique.collect::<Vec<_>>());
        addresses = Addresses::new(module, function, |_| false);
    }
    let uses_of = |user: Value| addresses.address_uses(user).into_iter().map(move |index| (user, index));
    let uses: Vec<(Value, usize)> = function.instructions().into_iter().flat_map(uses_of).collect();
    let needed = addresses.ancestors(uses.iter().map(|&(user, index)| user.operand(index)));
    let needed: Vec<Value> =
        addresses.values.iter().copied().filter(|address| needed.contains(address)).collect();

    let mut pointers = DerivedPointers { module, addresses: &addresses, made: FxHashMap::default() };
    for &address in &needed {
        let derived = pointers.make(address);
        pointers.made.insert(address, derived);
    }
    for &phi in needed.iter().filter(|address| address.is(op::Phi)) {
        let mut by_block = FxHashMap::default();
        for (value, from) in phi.incoming() {
            let derived = *by_block
                .entry(from)
                .or_insert_with(|| pointers.of(&Builder::before(module, from.terminator()), value));
            pointers.made[&phi].add_incoming(derived, from);
        }
    }
    let (sinks, raw): (Vec<_>, Vec<_>) =
        uses.into_iter().partition(|&(user, _)| addresses::sink_operand(user).is_some());
    for (user, index) in raw {
        let (raw, builder) = (user.operand(index), Builder::before(module, user));
        let derived = pointers.made[&raw];
        user.set_operand(
            index,
            if place::is_address_operand(user, index) { derived } else { builder.convert(derived, raw.ty()) },
        );
    }
    // The replacement of one sink may be another sink. So all uses are redirected before any sink is erased.
    let mut replacement: FxHashMap<Value, Value> =
        sinks.iter().map(|&(sink, index)| (sink, pointers.made[&sink.operand(index)])).collect();
    for &(sink, _) in &sinks {
        let mut derived = replacement[&sink];
        while let Some(&earlier) = replacement.get(&derived) {
            derived = earlier;
        }
        replacement.insert(sink, derived);
        sink.replace_uses(derived);
    }
    sinks.into_iter().for_each(|(sink, _)| sink.erase());
}

struct DerivedPointers<'a> {
    module: &'a Module,
    addresses: &'a Addresses,
    made: FxHashMap<Value, Value>,
}

impl DerivedPointers<'_> {
    /// The derived pointer for a value. A phi or select may also have operands that are not known addresses,
    /// and those are simply cast.
    fn of(&self, builder: &Builder, value: Value) -> Value {
        self.made.get(&value).copied().unwrap_or_else(|| builder.convert(value, self.module.reference()))
    }

    fn make(&self, address: Value) -> Value {
        let module = self.module;
        if address.is(op::Phi) {
            return Builder::before(module, address).phi(module.reference());
        }
        let Some(&parent) = self.addresses.parents(address).first() else { return address.operand(0) };
        let builder = Builder::after(module, address);
        let from = self.made[&parent];
        let other = || address.operand(usize::from(address.operand(0) == parent));
        // A new object's tag bits are clear, so an `or` or `xor` with a tag is an addition.
        let sets_tag = || {
            calls::is_allocation(from)
                && other().integer().is_some_and(|tag| tag & addresses::MOVING_BITS == 0)
        };
        match address.opcode() {
            Some(op::Select) => builder.select(
                address.operand(0),
                self.of(&builder, address.operand(1)),
                self.of(&builder, address.operand(2)),
            ),
            Some(op::Gep) => {
                builder.index(address.indexed_type(), from, &Vec::from_iter(address.operands().skip(1)))
            }
            Some(op::Add) => builder.advance(from, other()),
            Some(op::Or | op::Xor) if sets_tag() => builder.advance(from, other()),
            Some(op::Sub) => builder.advance(from, builder.binary(op::Sub, other().ty().zero(), other())),
            Some(op::And | op::Call) => {
                let mask = builder.bits(other());
                builder.call(module.intrinsic("llvm.ptrmask", &[from.ty(), module.word()]), &[from, mask])
            }
            Some(op::Or | op::Xor | op::Shl | op::LShr | op::AShr) => {
                builder.advance(from, builder.distance(address, parent))
            }
            _ => from,
        }
    }
}
