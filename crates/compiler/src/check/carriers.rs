//! Addresses of objects that are carried over a safepoint as integers or raw pointers.
//!
//! Such a value is only a fault once it is used as an address again: hashing or printing it is not.
//! It is followed through arguments, results and untyped memory. A function is looked at again
//! whenever more is learnt of a value that arrives in it, and a history can grow only three times.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::{self, Effect, grouped};
use super::findings::{Findings, Loss, Rule, called};
use super::memory::Unscanned;
use super::subject::Subject;
use crate::ir::addresses::{self, Addresses};
use crate::ir::place::{self, Place};
use crate::llvm::{Value, op};

const STALE: Rule = Rule {
    code: "stale-address",
    remedy: "keep the `ptr addrspace(1)` over the call and convert it afterwards, or pin the object",
};
const ESCAPED: Rule = Rule {
    code: "raw-pointer-escapes",
    remedy: "store or return the `ptr addrspace(1)`, or take the address from `rootward_pin`",
};

/// What may have happened to an address since it was taken from a reference.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct History {
    /// A safepoint has passed.
    is_stale: bool,
    /// It left the values of its function, where `compile` cannot follow it.
    has_travelled: bool,
    /// It has been computed with, so it may be a front end's small integer.
    is_altered: bool,
}

impl History {
    /// Of a reference's bits that were loaded from memory.
    pub fn loaded(is_stale: bool) -> Self {
        Self { is_stale, has_travelled: true, is_altered: false }
    }

    fn or(self, other: Self) -> Self {
        Self {
            is_stale: self.is_stale || other.is_stale,
            has_travelled: self.has_travelled || other.has_travelled,
            is_altered: self.is_altered || other.is_altered,
        }
    }
}

/// The parameters, call results and loads that are addresses.
pub type Arrivals = FxHashMap<Value, History>;

/// Returns whether that is news.
fn learn(histories: &mut Arrivals, value: Value, history: History) -> bool {
    let known = histories.get(&value).copied();
    let merged = history.or(known.unwrap_or_default());
    histories.insert(value, merged);
    known != Some(merged)
}

pub fn check(subjects: &[Subject], mut arrivals: Arrivals, has_tags: bool, findings: &mut Findings) {
    let index: FxHashMap<Value, usize> = subjects.iter().map(|subject| subject.function).zip(0..).collect();
    let mut traces = Vec::from_iter(subjects.iter().map(|_| None));
    let mut receivers: FxHashSet<usize> = arrivals.keys().map(|value| index[&value.function()]).collect();
    let has_casts = |subject: &Subject| {
        subject.having(&[op::PtrToInt, op::AddrSpaceCast]).any(|cast| cast.operand(0).is_reference())
    };
    let mut pending = VecDeque::from_iter(
        (0..subjects.len()).filter(|at| receivers.contains(at) || has_casts(&subjects[*at])),
    );
    receivers.extend(&pending);
    while let Some(at) = pending.pop_front() {
        receivers.remove(&at);
        let trace = traces[at].insert(Trace::new(&subjects[at], &arrivals));
        for (value, history) in trace.departures() {
            let receiver = index[&value.function()];
            if learn(&mut arrivals, value, history.or(History::loaded(false))) && receivers.insert(receiver) {
                pending.push_back(receiver);
            }
        }
    }
    traces.iter().flatten().for_each(|trace| trace.report(&arrivals, has_tags, findings));
}

/// The addresses of one function.
struct Trace<'a> {
    subject: &'a Subject<'a>,
    addresses: Addresses,
    histories: Arrivals,
    /// Every instruction that reads one.
    users: Vec<Value>,
}

impl<'a> Trace<'a> {
    fn new(subject: &'a Subject<'a>, arrivals: &Arrivals) -> Self {
        let arrives = |value: Value| arrivals.contains_key(&value) && !value.is_reference();
        let addresses = Addresses::new(subject.module, subject.function, arrives);
        let mut trace = Self { subject, addresses, histories: Arrivals::default(), users: Vec::new() };
        let mut pending = Vec::new();
        for value in subject.function.parameters().into_iter().chain(trace.addresses.carriers.iter().copied())
        {
            let is_taken = || {
                value.is_instruction()
                    && addresses::exposes(subject.module, value)
                    && !trace.stays_put(value.operand(0))
            };
            if let Some(history) = arrivals
                .get(&value)
                .copied()
                .filter(|_| arrives(value))
                .or_else(|| is_taken().then(History::default))
            {
                trace.histories.insert(value, history);
                pending.push(value);
            }
        }
        let mut users = FxHashSet::default();
        while let Some(carrier) = pending.pop() {
            for user in carrier.users() {
                users.insert(user);
                // An address passes through a pair of shifts.
                let shifts = user.is(op::Shl) || user.is(op::LShr) || user.is(op::AShr);
                let next = std::iter::once(user).chain(shifts.then(|| user.users()).into_iter().flatten());
                for child in next.filter(|&child| trace.addresses.contains(child)) {
                    if let Some(history) = trace.passed_on(carrier, child)
                        && learn(&mut trace.histories, child, history)
                    {
                        pending.push(child);
                    }
                }
            }
        }
        trace.users = subject.instructions().filter(|user| users.contains(user)).collect();
        trace
    }

    /// Whether a reference is to an object that does not move, or is a number.
    fn stays_put(&self, reference: Value) -> bool {
        let root = Place::of(self.subject.module, reference).root;
        let is_pinned = || root.users().any(|user| user.calls_exactly("rootward_pin"));
        root.calls_exactly("rootward_alloc_buffer")
            || root.is(op::IntToPtr) && addresses::is_number(root.operand(0))
            || self.subject.module.function("rootward_pin").is_some() && !root.is_constant() && is_pinned()
    }

    /// The history that `child` has from `parent`, if it has its address.
    fn passed_on(&self, parent: Value, child: Value) -> Option<History> {
        if child.is(op::Phi) {
            let edges = (0..child.operand_count()).filter(|&index| child.operand(index) == parent);
            return edges.filter_map(|index| self.at_use(child, index)).reduce(History::or);
        }
        self.addresses.parents(child).contains(&parent).then(|| {
            let timeline = self.subject.timeline();
            let is_stale = timeline.before(child) != timeline.after(parent);
            let is_altered = !child.is_cast() && !child.is(op::Select) && !child.is(op::Freeze);
            self.histories[&parent].or(History { is_stale, is_altered, ..History::default() })
        })
    }

    /// The history of an operand as it is read, if it is an address.
    fn at_use(&self, user: Value, index: usize) -> Option<History> {
        let history = self.histories.get(&user.operand(index))?;
        Some(
            history.or(History {
                is_stale: self.subject.timeline().is_stale(user, index),
                ..History::default()
            }),
        )
    }

    /// Where this function's addresses arrive: in callees, in callers and at loads.
    fn departures(&self) -> Vec<(Value, History)> {
        let (function, module) = (self.subject.function, self.subject.module);
        let (mut arrivals, mut returned, mut stored) = (Vec::new(), None, Vec::new());
        for &user in &self.users {
            if let Some(callee) = user
                .called_function()
                .filter(|callee| !callee.is_declaration() && callee.value_type() == user.call_type())
            {
                let parameters = callee.parameters().into_iter().enumerate();
                arrivals.extend(
                    parameters.filter_map(|(index, parameter)| Some((parameter, self.at_use(user, index)?))),
                );
            } else if user.is(op::Ret) {
                returned = returned.into_iter().chain(self.at_use(user, 0)).reduce(History::or);
            } else if user.is(op::Store)
                && let Some(history) = self.at_use(user, 0)
                && let place = Place::of(module, user.operand(1))
                && Unscanned::at(module, &place).is_some()
            {
                stored.push((place.root, (place.offset, (user, history))));
            }
        }
        let calls = function.users().filter(|call| {
            call.called_function() == Some(function) && call.call_type() == function.value_type()
        });
        arrivals.extend(calls.map_while(|call| Some((call, returned?))));
        for (root, stores) in grouped(stored) {
            self.follow_stores(root, stores, &mut arrivals);
        }
        arrivals
    }

    fn follow_stores(
        &self,
        root: Value,
        stores: Vec<(Option<i64>, (Value, History))>,
        arrivals: &mut Vec<(Value, History)>,
    ) {
        let accesses = Vec::from_iter(accesses::of(self.subject.module, root));
        for (offset, stores) in grouped(stores) {
            let history = stores.iter().fold(History::default(), |all, &(_, history)| all.or(history));
            let stores = Vec::from_iter(stores.into_iter().map(|(store, _)| store));
            let here = accesses::reached(self.subject, &accesses, offset, &stores)
                .into_iter()
                .map(|read| (read.at, read.is_late));
            let is_elsewhere = |access: &&accesses::Access| {
                access.effect == Effect::Reads
                    && access.may_cover(offset)
                    && access.at.function() != self.subject.function
            };
            let elsewhere = accesses.iter().filter(is_elsewhere).map(|access| (access.at, true));
            // With an unknown index, the word that is read may be one of the numbers beside it.
            let history = history.or(History { is_altered: offset.is_none(), ..History::default() });
            let loads = here.chain(elsewhere).filter(|(at, _)| at.is(op::Load));
            arrivals.extend(loads.map(|(load, is_late)| (load, history.or(History::loaded(is_late)))));
        }
    }

    fn report(&self, arrivals: &Arrivals, has_tags: bool, findings: &mut Findings) {
        let loaded = self.subject.having(&[op::Load]).filter(|load| load.is_reference());
        for (load, history) in loaded.filter_map(|load| Some((load, *arrivals.get(&load)?))) {
            if history.is_stale {
                findings.add(&STALE, loss(history, accesses::is_dereferenced(load), has_tags), load, || {
                    "an object's address was stored as plain data before a call that may collect, and is loaded as a reference".to_owned()
                });
            }
        }
        for &user in self.users.iter().filter(|user| !user.is(op::ICmp) && !user.is(op::PtrToInt)) {
            let uses = self.addresses.address_uses(user).into_iter();
            for (index, history) in uses.filter_map(|index| Some((index, self.at_use(user, index)?))) {
                let address = user.operand(index);
                let is_sink = addresses::sink_operand(user).is_some();
                if history.is_stale {
                    let is_dereferenced = self.addresses.is_raw(address) || accesses::is_dereferenced(user);
                    findings.add(&STALE, loss(history, is_dereferenced, has_tags), user, || {
                        self.describe(user, address, history)
                    });
                } else if !is_sink {
                    self.report_escape(user, address, findings);
                }
            }
        }
    }

    fn describe(&self, user: Value, address: Value, history: History) -> String {
        let form = if self.addresses.is_raw(address) { "a raw pointer" } else { "an integer" };
        let name = called(address, "a value");
        let call = match history.has_travelled {
            true => "a call that may collect, here or on its way here".to_owned(),
            false => self.subject.last_safepoint(user),
        };
        format!(
            "{name} is an object's address, carried as {form} over {call}, and is then used as an address"
        )
    }

    /// A raw pointer that is not stale yet, and goes where it cannot be followed.
    fn report_escape(&self, user: Value, raw: Value, findings: &mut Findings) {
        let name = || called(raw, "a value");
        if let Some((address, _)) = place::written(user).filter(|&(_, value)| value == raw) {
            let place = Place::of(self.subject.module, address);
            // Behind a parameter there may be a caller's variable, which is read at once.
            let loss = if place.root.is_argument() && !place.is_through_reference {
                Loss::Possible
            } else {
                Loss::Certain
            };
            if !place.root.is(op::Alloca) {
                findings.add(&ESCAPED, loss, user, || {
                    format!("{} is a raw pointer to an object that may move, and is stored", name())
                });
            }
        } else if user.is(op::Ret) && !self.subject.function.is_local() {
            findings.add(&ESCAPED, Loss::Possible, user, || {
                format!(
                    "{} is a raw pointer to an object that may move, and is returned to other modules",
                    name()
                )
            });
        }
    }
}

fn loss(history: History, is_dereferenced: bool, has_tags: bool) -> Loss {
    let is_address = is_dereferenced || !history.is_altered && !has_tags;
    match (history.has_travelled, is_address) {
        (true, true) => Loss::Certain,
        (true, false) => Loss::Possible,
        (false, true) if !has_tags => Loss::Certain,
        // `compile` does the same arithmetic on the reference.
        (false, _) => Loss::InStackMaps,
    }
}
