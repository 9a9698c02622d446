//! Addresses of objects that are carried over a safepoint as integers or raw pointers.
//!
//! Such a value is only a fault once it is used as an address again: hashing or printing it is not.
//! It is followed through aggregates, vectors, arguments, results and untyped memory. A function is
//! analysed again whenever more is learnt of a value that comes into it.

use std::collections::VecDeque;

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::address_flow::{AddressFlow, Conventions};
use super::address_state::{AddressState, AddressStates, is_multiword, learn};
use super::findings::{Findings, Loss, Rule, name_or};
use super::function_info::FunctionInfo;
use super::words;
use crate::ir::contents::{self, Model};
use crate::ir::place::{self, Place};
use crate::ir::{accesses, addresses};
use crate::llvm::{Kind, Module, Value, op};

const STALE: Rule = Rule {
    code: "stale-address",
    remedy: "keep the `ptr addrspace(1)` over the call and convert it afterwards, or pin the object",
};
const ESCAPED: Rule = Rule {
    code: "raw-pointer-escapes",
    remedy: "store or return the `ptr addrspace(1)`, or take the address from `rootward_pin`",
};

/// `incoming` are the parameters, call results and loads that are known to be addresses.
pub fn check(
    infos: &[FunctionInfo],
    mut incoming: AddressStates,
    conventions: Conventions,
    findings: &mut Findings,
) {
    let index: FxHashMap<Value, usize> = infos.iter().map(|info| info.function).zip(0..).collect();
    let Some(model) = infos.first().map(|info| Model::new(info.module)) else { return };
    incoming.extend(raw_allocations(model.module).map(|call| (call, AddressState::incoming(false))));
    let mut flows = Vec::from_iter(infos.iter().map(|_| None));
    let mut receivers: FxHashSet<usize> = incoming.keys().map(|value| index[&value.function()]).collect();
    let has_casts = |info: &FunctionInfo| {
        info.having(&[op::PtrToInt, op::PtrToAddr, op::AddrSpaceCast])
            .any(|cast| cast.operand(0).is_reference())
    };
    let mut pending =
        VecDeque::from_iter((0..infos.len()).filter(|at| receivers.contains(at) || has_casts(&infos[*at])));
    receivers.extend(&pending);
    while let Some(at) = pending.pop_front() {
        receivers.remove(&at);
        let flow = flows[at].insert(AddressFlow::new(&infos[at], &incoming));
        for (value, state) in flow.outgoing(&model, conventions) {
            let receiver = index[&value.function()];
            if learn(&mut incoming, value, AddressState { is_indirect: true, ..state })
                && receivers.insert(receiver)
            {
                pending.push_back(receiver);
            }
        }
    }
    flows.iter().flatten().for_each(|flow| flow.report(&incoming, conventions, findings));
}

/// The calls of an allocator that was declared without `addrspace(1)`, unless the module pins objects.
fn raw_allocations(module: &Module) -> impl Iterator<Item = Value> {
    let pins = module.function("rootward_pin").is_some();
    let allocators =
        [symbol::ALLOC, symbol::ALLOC_REFS, symbol::ALLOC_BYTES].map(|name| module.function(name));
    let calls = allocators.into_iter().flatten().flat_map(|allocator| {
        allocator.users().filter(move |call| call.called_function() == Some(allocator))
    });
    calls.filter(move |call| !pins && call.ty().kind() == Kind::Pointer)
}

/// Whether all callers pass stack memory for a parameter, as far as a short search tells.
fn is_callers_variable(module: &Module, parameter: Value) -> bool {
    const MAX_ARGUMENTS: usize = 256;
    let (mut pending, mut seen) = (vec![parameter], FxHashSet::default());
    while let Some(pointer) = pending.pop() {
        let root = Place::of(module, pointer).root;
        if root.is(op::Alloca) || !seen.insert(root) {
            continue;
        }
        let known = pending.len();
        pending.extend(contents::arguments_for(root).take(MAX_ARGUMENTS));
        if pending.len() == known || seen.len() > MAX_ARGUMENTS {
            return false;
        }
    }
    true
}

impl AddressFlow<'_> {
    fn report(&self, incoming: &AddressStates, conventions: Conventions, findings: &mut Findings) {
        let loss = |state, is_dereferenced| self.loss(state, is_dereferenced, conventions);
        let loaded = self.info.having(&[op::Load]).filter(|load| load.is_reference());
        for (load, state) in loaded.filter_map(|load| Some((load, *incoming.get(&load)?))) {
            if state.is_stale {
                findings.add(&STALE, loss(state, accesses::is_dereferenced(load)), load, || {
                    "an object's address was stored as plain data before a call that may collect, and is loaded as a reference".to_owned()
                });
            }
        }
        for &user in self.users.iter().filter(|user| !user.is(op::ICmp) && !user.is(op::PtrToInt)) {
            let uses = self.addresses.address_uses(user).into_iter();
            for (index, state) in uses.filter_map(|index| Some((index, self.at_use(user, index)?))) {
                let address = user.operand(index);
                let is_sink = addresses::sink_operand(user).is_some();
                if state.is_stale {
                    let is_dereferenced = self.addresses.is_raw(address) || accesses::is_dereferenced(user);
                    // In `f((char *)text, length())` a call lies between the cast and its use, which `compile` repairs.
                    let is_cast_for_call = user.is_call()
                        && !state.is_indirect
                        && Place::of(self.info.module, address).may_be_heap();
                    let loss =
                        if is_cast_for_call { Loss::InStackMaps } else { loss(state, is_dereferenced) };
                    findings.add(&STALE, loss, user, || self.describe(user, address, state));
                } else if !is_sink {
                    self.report_escape(user, address, state, findings);
                }
            }
            // With tags, this pattern is also how small integers are subtracted.
            if let Some([one, other]) = addresses::subtracted_casts(self.info.module, user)
                && !conventions.has_tags
                && self.info.timeline().before(one) != self.info.timeline().before(other)
            {
                findings.add(&STALE, Loss::InStackMaps, user, || {
                    "two addresses are subtracted, and a call that may collect lies between their casts"
                        .to_owned()
                });
            }
            if let Some(state) = self.at_use(user, 0).filter(|state| state.is_stale)
                && self.makes_reference_unaided(user)
            {
                findings.add(&STALE, loss(state.or(AddressState::incoming(true)), false), user, || {
                    self.describe(user, user.operand(0), state)
                });
            }
        }
    }

    /// Whether the first operand becomes a reference in a way that `compile` does not follow: from a
    /// multiword value, or as an integer that is stored where references go.
    fn makes_reference_unaided(&self, user: Value) -> bool {
        let (module, word) = (self.info.module, user.operand(0));
        match user.opcode() {
            Some(op::IntToPtr | op::AddrSpaceCast) => user.is_reference() && is_multiword(word.ty()),
            Some(op::Store) if word.ty() == module.word() => {
                words::is_reference_word(module, &Place::of(module, user.operand(1)))
            }
            _ => false,
        }
    }

    fn loss(&self, state: AddressState, is_dereferenced: bool, conventions: Conventions) -> Loss {
        let is_address = is_dereferenced || !state.is_altered && !conventions.has_tags;
        // With tags the word may be an immediate. And if an optimizer has merged the casts around a call,
        // the source may have been right. A function with a GC strategy is meant for `rewrite`, which
        // cannot repair that.
        let is_excused =
            conventions.has_tags || conventions.is_optimized && !self.info.function.has_strategy();
        match (state.is_indirect, is_address) {
            (true, true) => Loss::Certain,
            (true, false) => Loss::Possible,
            (false, true) if !is_excused => Loss::Certain,
            // `compile` repairs this case, by redoing the arithmetic on the reference.
            (false, _) => Loss::InStackMaps,
        }
    }

    fn describe(&self, user: Value, address: Value, state: AddressState) -> String {
        let form = if self.addresses.is_raw(address) { "a raw pointer" } else { "an integer" };
        let name = name_or(address, "a value");
        let call = match state.is_indirect {
            true => "a call that may collect, here or on its way here".to_owned(),
            false => self.info.last_safepoint(user),
        };
        format!(
            "{name} is an object's address, carried as {form} over {call}, and is then used as an address"
        )
    }

    /// Reports a raw pointer that is not stale yet, but goes where it cannot be followed.
    fn report_escape(&self, user: Value, raw: Value, state: AddressState, findings: &mut Findings) {
        let name = || name_or(raw, "a value");
        if let Some((address, _)) = place::written(user).filter(|&(_, value)| value == raw) {
            let place = Place::of(self.info.module, address);
            // A parameter may point to a variable that the caller reads before its next safepoint.
            let loss = if place.root.is_argument() && !place.is_through_reference {
                Loss::Possible
            } else {
                Loss::Certain
            };
            // A pinned address may be stored in the caller's variable, as an iterator or a closure does.
            let is_borrowed = !state.may_move && is_callers_variable(self.info.module, place.root);
            if !place.root.is(op::Alloca) && !is_borrowed {
                findings.add(&ESCAPED, loss, user, || {
                    format!("{} is a raw pointer to an object that may move, and is stored", name())
                });
            }
        } else if user.is(op::Ret) && state.may_move && !self.info.function.is_local() {
            findings.add(&ESCAPED, Loss::Possible, user, || {
                format!(
                    "{} is a raw pointer to an object that may move, and is returned to other modules",
                    name()
                )
            });
        }
    }
}
