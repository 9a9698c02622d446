//! Follows objects' addresses through the integers and raw pointers of one function, and finds where they
//! leave it: as arguments, as results, or through untyped memory.

use std::cell::LazyCell;

use rustc_hash::FxHashSet;

use super::address_state::{AddressState, AddressStates, is_multiword, learn};
use super::function_info::FunctionInfo;
use super::memory::Unscanned;
use super::reaching::{self, grouped};
use crate::ir::accesses::{self, Effect};
use crate::ir::addresses::{self, Addresses};
use crate::ir::contents::Model;
use crate::ir::library;
use crate::ir::place::Place;
use crate::llvm::{Position, Value, op};

/// What a module says about the casts in it.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// A word that is made a reference may be an immediate.
    pub has_tags: bool,
    /// An optimizer has run, and may have merged the casts before and after a call.
    pub is_optimized: bool,
    /// A raw argument's object is pinned during the call.
    pub pins_arguments: bool,
    /// If such a call returns a pointer into the object, the object stays pinned while that is used.
    pub pins_results: bool,
}

/// The addresses of one function.
pub struct AddressFlow<'a> {
    pub info: &'a FunctionInfo<'a>,
    pub addresses: Addresses,
    states: AddressStates,
    /// Every instruction that reads an address.
    pub users: Vec<Value>,
}

impl<'a> AddressFlow<'a> {
    pub fn new(info: &'a FunctionInfo<'a>, incoming: &AddressStates) -> Self {
        let is_incoming = |value: Value| incoming.contains_key(&value) && !value.is_reference();
        let is_scalar = |value: Value| is_incoming(value) && !is_multiword(value.ty());
        let addresses = Addresses::new(info.module, info.function, is_scalar);
        let mut flow = Self { info, addresses, states: AddressStates::default(), users: Vec::new() };
        let mut pending = Vec::new();
        for value in info.function.parameters().into_iter().chain(info.instructions()) {
            let state = if is_incoming(value) { Some(incoming[&value]) } else { flow.taken(value) };
            if let Some(state) = state {
                flow.states.insert(value, state);
                pending.push(value);
            }
        }
        let mut users = FxHashSet::default();
        while let Some(address) = pending.pop() {
            for user in address.users() {
                users.insert(user);
                if is_multiword(user.ty())
                    && let Some(state) = flow.through_multiword(user)
                    && learn(&mut flow.states, user, state)
                {
                    pending.push(user);
                }
                // An address passes through a pair of shifts.
                let shifts = user.is(op::Shl) || user.is(op::LShr) || user.is(op::AShr);
                let next = std::iter::once(user).chain(shifts.then(|| user.users()).into_iter().flatten());
                for child in next.filter(|&child| flow.addresses.contains(child)) {
                    if let Some(state) = flow.passed_on(address, child)
                        && learn(&mut flow.states, child, state)
                    {
                        pending.push(child);
                    }
                }
            }
        }
        flow.users = info.instructions().filter(|user| users.contains(user)).collect();
        flow
    }

    /// The state of a value that is the cast of a reference which may move.
    fn taken(&self, value: Value) -> Option<AddressState> {
        let is_cast = || matches!(value.opcode(), Some(op::PtrToInt | op::AddrSpaceCast));
        let is_packed = is_cast() && is_multiword(value.ty()) && value.operand(0).is_reference();
        let is_taken = is_packed || value.is_instruction() && addresses::exposes(self.info.module, value);
        (is_taken && !self.is_immovable(value.operand(0))).then_some(AddressState {
            may_move: true,
            is_indirect: is_packed,
            ..AddressState::default()
        })
    }

    fn through_multiword(&self, user: Value) -> Option<AddressState> {
        let from_operand = |index| self.at_use(user, index)?.through_multiword(user, index);
        (0..user.operand_count()).filter_map(from_operand).reduce(AddressState::or)
    }

    /// Whether a reference is to an object that does not move, or is a number.
    fn is_immovable(&self, reference: Value) -> bool {
        let root = Place::of(self.info.module, reference).root;
        let is_pinned = || root.users().any(|user| user.calls_exactly("rootward_pin"));
        root.calls_exactly("rootward_alloc_buffer")
            || root.is(op::IntToPtr) && addresses::is_number(root.operand(0))
            || self.info.module.function("rootward_pin").is_some() && !root.is_constant() && is_pinned()
    }

    /// The state that `child` inherits, if it is computed from the address `parent`.
    fn passed_on(&self, parent: Value, child: Value) -> Option<AddressState> {
        if child.is(op::Phi) {
            let edges = (0..child.operand_count()).filter(|&index| child.operand(index) == parent);
            return edges.filter_map(|index| self.at_use(child, index)).reduce(AddressState::or);
        }
        self.addresses.parents(child).contains(&parent).then(|| {
            let timeline = self.info.timeline();
            let is_stale = self.states[&parent].may_move && timeline.before(child) != timeline.after(parent);
            let is_altered = !child.is_cast() && !child.is(op::Select) && !child.is(op::Freeze);
            self.states[&parent].or(AddressState { is_stale, is_altered, ..AddressState::default() })
        })
    }

    /// The state of an operand as it is read, if it is an address.
    pub fn at_use(&self, user: Value, index: usize) -> Option<AddressState> {
        let state = self.states.get(&user.operand(index))?;
        Some(state.or(AddressState {
            is_stale: state.may_move && self.info.timeline().is_stale(user, index),
            ..AddressState::default()
        }))
    }

    /// The state of an argument or a result. A stale raw pointer is reported in this function, so the
    /// receiver is not told that it is stale.
    fn leaving(&self, user: Value, index: usize) -> Option<AddressState> {
        let state = self.at_use(user, index)?;
        Some(AddressState {
            is_stale: state.is_stale && !self.addresses.is_raw(user.operand(index)),
            ..state
        })
    }

    /// The values that receive this function's addresses: parameters of callees, calls in callers, loads,
    /// and the parts of multiword values.
    pub fn outgoing(&self, model: &Model, conventions: Conventions) -> Vec<(Value, AddressState)> {
        let (function, module) = (self.info.function, self.info.module);
        let (mut incoming, mut returned, mut stored) = (Vec::new(), None, Vec::new());
        for &user in &self.users {
            if let Some(callee) = user
                .called_function()
                .filter(|callee| !callee.is_declaration() && callee.value_type() == user.call_type())
            {
                let is_copied = |index| user.attribute(Position::Parameter(index), "byval").is_some();
                let parameters =
                    callee.parameters().into_iter().enumerate().filter(|&(index, _)| !is_copied(index));
                for (index, parameter) in parameters {
                    let Some(state) = self.leaving(user, index) else { continue };
                    let is_pinned = conventions.pins_arguments
                        && !state.is_indirect
                        && self.addresses.is_raw(user.operand(index));
                    incoming
                        .push((parameter, AddressState { may_move: state.may_move && !is_pinned, ..state }));
                }
            } else if library::returns_into_first_argument(user) && self.addresses.is_raw(user.operand(0)) {
                incoming.extend(self.leaving(user, 0).map(|state| (user, state)));
            } else if user.is(op::Ret) {
                let is_struct = user.operand(0).ty().is_aggregate();
                let is_pinned =
                    conventions.pins_results && (is_struct || self.addresses.is_raw(user.operand(0)));
                let leaving = self
                    .leaving(user, 0)
                    .map(|state| AddressState { may_move: state.may_move || !is_pinned, ..state });
                returned = returned.into_iter().chain(leaving).reduce(AddressState::or);
            } else if !is_multiword(user.ty())
                && let Some(state) = self.through_multiword(user)
            {
                incoming.push((user, state));
            } else if user.is(op::Store)
                && let Some(state) = self.at_use(user, 0)
                && let place = Place::of(module, user.operand(1))
                && Unscanned::at(module, &place).is_some()
            {
                stored.push((place.root, (place.offset, (user, state))));
            }
        }
        let calls = function.users().filter(|call| {
            call.called_function() == Some(function) && call.call_type() == function.value_type()
        });
        incoming.extend(calls.map_while(|call| Some((call, returned?))));
        let contents = LazyCell::new(|| model.of(function));
        for (root, stores) in grouped(stored) {
            // An ambiguous root pins an address that is stored to it before it goes stale.
            let is_in_time = stores.iter().all(|(_, (_, state))| !state.is_stale);
            if conventions.pins_results && is_in_time && contents.needs_ambiguous_root(root) {
                continue;
            }
            self.follow_stores(root, stores, &mut incoming);
        }
        incoming
    }

    fn follow_stores(
        &self,
        root: Value,
        stores: Vec<(Option<i64>, (Value, AddressState))>,
        incoming: &mut Vec<(Value, AddressState)>,
    ) {
        let accesses = Vec::from_iter(accesses::of(self.info.module, root));
        for (offset, stores) in grouped(stores) {
            let state = stores.iter().fold(AddressState::default(), |all, &(_, state)| all.or(state));
            let stores = Vec::from_iter(stores.into_iter().map(|(store, _)| store));
            let here = reaching::reached(self.info, &accesses, offset, &stores)
                .into_iter()
                .map(|read| (read.at, read.is_after_safepoint));
            let is_elsewhere = |access: &&accesses::Access| {
                access.effect == Effect::Reads
                    && access.may_cover(offset)
                    && access.at.function() != self.info.function
            };
            let elsewhere = accesses.iter().filter(is_elsewhere).map(|access| (access.at, true));
            // With an unknown index, the word that is read may be one of the numbers beside it.
            let state = state.or(AddressState { is_altered: offset.is_none(), ..AddressState::default() });
            let loads = here.chain(elsewhere).filter(|(at, _)| at.is(op::Load));
            // A local variable does not outlive the call during which the caller pins the object.
            let may_move = state.may_move || !root.is(op::Alloca);
            let loaded = |is_after_safepoint| AddressState {
                may_move,
                ..state.or(AddressState::incoming(is_after_safepoint && may_move))
            };
            incoming.extend(loads.map(|(load, is_after_safepoint)| (load, loaded(is_after_safepoint))));
        }
    }
}
