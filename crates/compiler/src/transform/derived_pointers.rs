//! Computes again, on references, whatever is computed on an address and then used as one.
//!
//! A carrier's *shadow* is the reference with the same bits. Being a derived pointer, it keeps its
//! object alive and follows it, wherever the optimizer moves it. This is what makes tagging and
//! untagging by integer arithmetic safe.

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
        addresses.values.iter().filter(|carrier| carrier.is(op::Phi)).flat_map(invokes).collect();
    if !merged.is_empty() {
        // Their results need a place for a cast before they reach the phi.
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
        addresses.values.iter().copied().filter(|carrier| needed.contains(carrier)).collect();

    let mut shadows = Shadows { module, addresses: &addresses, made: FxHashMap::default() };
    for &carrier in &needed {
        let shadow = shadows.make(carrier);
        shadows.made.insert(carrier, shadow);
    }
    for &phi in needed.iter().filter(|carrier| carrier.is(op::Phi)) {
        let mut by_block = FxHashMap::default();
        for (value, from) in phi.incoming() {
            let shadow = *by_block
                .entry(from)
                .or_insert_with(|| shadows.of(&Builder::before(module, from.terminator()), value));
            shadows.made[&phi].add_incoming(shadow, from);
        }
    }
    let (sinks, raw): (Vec<_>, Vec<_>) =
        uses.into_iter().partition(|&(user, _)| addresses::sink_operand(user).is_some());
    for (user, index) in raw {
        let (raw, builder) = (user.operand(index), Builder::before(module, user));
        let shadow = shadows.made[&raw];
        user.set_operand(
            index,
            if place::is_address_operand(user, index) { shadow } else { builder.convert(shadow, raw.ty()) },
        );
    }
    // A shadow may be an earlier sink, so all are redirected, latest first, before any is erased.
    let mut replacement: FxHashMap<Value, Value> =
        sinks.iter().map(|&(sink, index)| (sink, shadows.made[&sink.operand(index)])).collect();
    for &(sink, _) in &sinks {
        let mut shadow = replacement[&sink];
        while let Some(&earlier) = replacement.get(&shadow) {
            shadow = earlier;
        }
        replacement.insert(sink, shadow);
        sink.replace_uses(shadow);
    }
    sinks.into_iter().for_each(|(sink, _)| sink.erase());
}

struct Shadows<'a> {
    module: &'a Module,
    addresses: &'a Addresses,
    made: FxHashMap<Value, Value>,
}

impl Shadows<'_> {
    /// What is merged with a carrier and is none, is no heap address that we know of.
    fn of(&self, builder: &Builder, value: Value) -> Value {
        self.made.get(&value).copied().unwrap_or_else(|| builder.convert(value, self.module.reference()))
    }

    fn make(&self, carrier: Value) -> Value {
        let module = self.module;
        if carrier.is(op::Phi) {
            return Builder::before(module, carrier).phi(module.reference());
        }
        let Some(&parent) = self.addresses.parents(carrier).first() else { return carrier.operand(0) };
        let builder = Builder::after(module, carrier);
        let from = self.made[&parent];
        let other = || carrier.operand(usize::from(carrier.operand(0) == parent));
        // A new object's tag bits are clear, so setting them adds.
        let sets_tag = || {
            calls::is_allocation(from)
                && other().integer().is_some_and(|tag| tag & addresses::MOVING_BITS == 0)
        };
        match carrier.opcode() {
            Some(op::Select) => builder.select(
                carrier.operand(0),
                self.of(&builder, carrier.operand(1)),
                self.of(&builder, carrier.operand(2)),
            ),
            Some(op::Gep) => {
                builder.index(carrier.indexed_type(), from, &Vec::from_iter(carrier.operands().skip(1)))
            }
            Some(op::Add) => builder.advance(from, other()),
            Some(op::Or | op::Xor) if sets_tag() => builder.advance(from, other()),
            Some(op::Sub) => builder.advance(from, builder.binary(op::Sub, module.i64(0), other())),
            Some(op::And | op::Call) => {
                builder.call(module.intrinsic("llvm.ptrmask", &[from.ty(), module.word()]), &[from, other()])
            }
            Some(op::Or | op::Xor | op::Shl | op::LShr | op::AShr) => {
                builder.advance(from, builder.distance(carrier, parent))
            }
            _ => from,
        }
    }
}
