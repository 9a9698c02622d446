//! Addresses of objects that are carried over a safepoint as integers or raw pointers.
//!
//! Such a value is only a fault once it is used as an address again: hashing or printing it is not.
//! It is followed through aggregates, vectors, arguments, results and untyped memory. A function is
//! looked at again whenever more is learnt of a value that arrives in it.

use std::cell::LazyCell;
use std::collections::VecDeque;

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::findings::{Findings, Loss, Rule, called};
use super::history::{Histories, History, is_package, learn};
use super::memory::Unscanned;
use super::reaching::{self, grouped};
use super::subject::Subject;
use super::words;
use crate::ir::accesses::{self, Effect};
use crate::ir::addresses::{self, Addresses};
use crate::ir::contents::{self, Model};
use crate::ir::library;
use crate::ir::place::{self, Place};
use crate::llvm::{Kind, Module, Position, Value, op};

const STALE: Rule = Rule {
    code: "stale-address",
    remedy: "keep the `ptr addrspace(1)` over the call and convert it afterwards, or pin the object",
};
const ESCAPED: Rule = Rule {
    code: "raw-pointer-escapes",
    remedy: "store or return the `ptr addrspace(1)`, or take the address from `rootward_pin`",
};

/// What a module says about the casts in it.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// A word that is made a reference may be an immediate.
    pub has_tags: bool,
    /// An optimizer has run, and it merges the casts before and after a call.
    pub is_optimized: bool,
    /// A raw argument's object is pinned during the call.
    pub pins_arguments: bool,
    /// So is the object that such a call returns a pointer into, for as long as that is used.
    pub pins_results: bool,
}

/// `arrivals` are the parameters, call results and loads that are known to be addresses.
pub fn check(
    subjects: &[Subject],
    mut arrivals: Histories,
    conventions: Conventions,
    findings: &mut Findings,
) {
    let index: FxHashMap<Value, usize> = subjects.iter().map(|subject| subject.function).zip(0..).collect();
    let Some(model) = subjects.first().map(|subject| Model::new(subject.module)) else { return };
    arrivals.extend(raw_allocations(model.module).map(|call| (call, History::arrived(false))));
    let mut traces = Vec::from_iter(subjects.iter().map(|_| None));
    let mut receivers: FxHashSet<usize> = arrivals.keys().map(|value| index[&value.function()]).collect();
    let has_casts = |subject: &Subject| {
        subject
            .having(&[op::PtrToInt, op::PtrToAddr, op::AddrSpaceCast])
            .any(|cast| cast.operand(0).is_reference())
    };
    let mut pending = VecDeque::from_iter(
        (0..subjects.len()).filter(|at| receivers.contains(at) || has_casts(&subjects[*at])),
    );
    receivers.extend(&pending);
    while let Some(at) = pending.pop_front() {
        receivers.remove(&at);
        let trace = traces[at].insert(Trace::new(&subjects[at], &arrivals));
        for (value, history) in trace.departures(&model, conventions) {
            let receiver = index[&value.function()];
            if learn(&mut arrivals, value, History { has_travelled: true, ..history })
                && receivers.insert(receiver)
            {
                pending.push_back(receiver);
            }
        }
    }
    traces.iter().flatten().for_each(|trace| trace.report(&arrivals, conventions, findings));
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

/// The addresses of one function.
struct Trace<'a> {
    subject: &'a Subject<'a>,
    addresses: Addresses,
    histories: Histories,
    /// Every instruction that reads one.
    users: Vec<Value>,
}

impl<'a> Trace<'a> {
    fn new(subject: &'a Subject<'a>, arrivals: &Histories) -> Self {
        let arrives = |value: Value| arrivals.contains_key(&value) && !value.is_reference();
        let is_scalar = |value: Value| arrives(value) && !is_package(value.ty());
        let addresses = Addresses::new(subject.module, subject.function, is_scalar);
        let mut trace = Self { subject, addresses, histories: Histories::default(), users: Vec::new() };
        let mut pending = Vec::new();
        for value in subject.function.parameters().into_iter().chain(subject.instructions()) {
            let history = if arrives(value) { Some(arrivals[&value]) } else { trace.taken(value) };
            if let Some(history) = history {
                trace.histories.insert(value, history);
                pending.push(value);
            }
        }
        let mut users = FxHashSet::default();
        while let Some(carrier) = pending.pop() {
            for user in carrier.users() {
                users.insert(user);
                if is_package(user.ty())
                    && let Some(history) = trace.through_package(user)
                    && learn(&mut trace.histories, user, history)
                {
                    pending.push(user);
                }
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

    /// The history of a value that is the cast of a reference which may move.
    fn taken(&self, value: Value) -> Option<History> {
        let is_cast = || matches!(value.opcode(), Some(op::PtrToInt | op::AddrSpaceCast));
        let is_packed = is_cast() && is_package(value.ty()) && value.operand(0).is_reference();
        let is_taken = is_packed || value.is_instruction() && addresses::exposes(self.subject.module, value);
        (is_taken && !self.stays_put(value.operand(0))).then_some(History {
            may_move: true,
            has_travelled: is_packed,
            ..History::default()
        })
    }

    fn through_package(&self, user: Value) -> Option<History> {
        let from_operand = |index| self.at_use(user, index)?.through_package(user, index);
        (0..user.operand_count()).filter_map(from_operand).reduce(History::or)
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
            let is_stale =
                self.histories[&parent].may_move && timeline.before(child) != timeline.after(parent);
            let is_altered = !child.is_cast() && !child.is(op::Select) && !child.is(op::Freeze);
            self.histories[&parent].or(History { is_stale, is_altered, ..History::default() })
        })
    }

    /// The history of an operand as it is read, if it is an address.
    fn at_use(&self, user: Value, index: usize) -> Option<History> {
        let history = self.histories.get(&user.operand(index))?;
        Some(history.or(History {
            is_stale: history.may_move && self.subject.timeline().is_stale(user, index),
            ..History::default()
        }))
    }

    /// The same for an argument or a result. A raw pointer that is stale by then is reported here.
    fn leaving(&self, user: Value, index: usize) -> Option<History> {
        let history = self.at_use(user, index)?;
        Some(History { is_stale: history.is_stale && !self.addresses.is_raw(user.operand(index)), ..history })
    }

    /// Where this function's addresses arrive: in callees, in callers, at loads and out of packages.
    fn departures(&self, model: &Model, conventions: Conventions) -> Vec<(Value, History)> {
        let (function, module) = (self.subject.function, self.subject.module);
        let (mut arrivals, mut returned, mut stored) = (Vec::new(), None, Vec::new());
        for &user in &self.users {
            if let Some(callee) = user
                .called_function()
                .filter(|callee| !callee.is_declaration() && callee.value_type() == user.call_type())
            {
                let is_copied = |index| user.attribute(Position::Parameter(index), "byval").is_some();
                let parameters =
                    callee.parameters().into_iter().enumerate().filter(|&(index, _)| !is_copied(index));
                for (index, parameter) in parameters {
                    let Some(history) = self.leaving(user, index) else { continue };
                    let is_pinned = conventions.pins_arguments
                        && !history.has_travelled
                        && self.addresses.is_raw(user.operand(index));
                    arrivals
                        .push((parameter, History { may_move: history.may_move && !is_pinned, ..history }));
                }
            } else if library::returns_into_first_argument(user) && self.addresses.is_raw(user.operand(0)) {
                arrivals.extend(self.leaving(user, 0).map(|history| (user, history)));
            } else if user.is(op::Ret) {
                let is_struct = user.operand(0).ty().is_aggregate();
                let is_pinned =
                    conventions.pins_results && (is_struct || self.addresses.is_raw(user.operand(0)));
                let leaving = self
                    .leaving(user, 0)
                    .map(|history| History { may_move: history.may_move || !is_pinned, ..history });
                returned = returned.into_iter().chain(leaving).reduce(History::or);
            } else if !is_package(user.ty())
                && let Some(history) = self.through_package(user)
            {
                arrivals.push((user, history));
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
        let contents = LazyCell::new(|| model.of(function));
        for (root, stores) in grouped(stored) {
            // An ambiguous root pins whatever it is given in time.
            let is_in_time = stores.iter().all(|(_, (_, history))| !history.is_stale);
            if conventions.pins_results && is_in_time && contents.needs_ambiguous_root(root) {
                continue;
            }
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
            let here = reaching::reached(self.subject, &accesses, offset, &stores)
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
            // A variable of the function's own does not outlast the call that pins.
            let may_move = history.may_move || !root.is(op::Alloca);
            let arrived = |is_late| History { may_move, ..history.or(History::arrived(is_late && may_move)) };
            arrivals.extend(loads.map(|(load, is_late)| (load, arrived(is_late))));
        }
    }

    fn report(&self, arrivals: &Histories, conventions: Conventions, findings: &mut Findings) {
        let loss = |history, is_dereferenced| self.loss(history, is_dereferenced, conventions);
        let loaded = self.subject.having(&[op::Load]).filter(|load| load.is_reference());
        for (load, history) in loaded.filter_map(|load| Some((load, *arrivals.get(&load)?))) {
            if history.is_stale {
                findings.add(&STALE, loss(history, accesses::is_dereferenced(load)), load, || {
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
                    // `f((char *)text, length())` casts for the call, though other arguments come between.
                    let is_cast_for_call = user.is_call()
                        && !history.has_travelled
                        && Place::of(self.subject.module, address).may_be_heap();
                    let loss =
                        if is_cast_for_call { Loss::InStackMaps } else { loss(history, is_dereferenced) };
                    findings.add(&STALE, loss, user, || self.describe(user, address, history));
                } else if !is_sink {
                    self.report_escape(user, address, history, findings);
                }
            }
            // With tags this is how small integers are subtracted.
            if let Some([one, other]) = addresses::subtracted_casts(self.subject.module, user)
                && !conventions.has_tags
                && self.subject.timeline().before(one) != self.subject.timeline().before(other)
            {
                findings.add(&STALE, Loss::InStackMaps, user, || {
                    "two addresses are subtracted, and a call that may collect lies between their casts"
                        .to_owned()
                });
            }
            if let Some(history) = self.at_use(user, 0).filter(|history| history.is_stale)
                && self.makes_reference_unaided(user)
            {
                findings.add(&STALE, loss(history.or(History::arrived(true)), false), user, || {
                    self.describe(user, user.operand(0), history)
                });
            }
        }
    }

    /// Whether the first operand becomes a reference in a way that `compile` does not follow: from a
    /// package, or as an integer that is stored where references go.
    fn makes_reference_unaided(&self, user: Value) -> bool {
        let (module, word) = (self.subject.module, user.operand(0));
        match user.opcode() {
            Some(op::IntToPtr | op::AddrSpaceCast) => user.is_reference() && is_package(word.ty()),
            Some(op::Store) if word.ty() == module.word() => {
                words::is_reference_word(module, &Place::of(module, user.operand(1)))
            }
            _ => false,
        }
    }

    fn loss(&self, history: History, is_dereferenced: bool, conventions: Conventions) -> Loss {
        let is_address = is_dereferenced || !history.is_altered && !conventions.has_tags;
        // Without a strategy the function is for `compile` alone, and its author may have done no wrong.
        let is_excused =
            conventions.has_tags || conventions.is_optimized && !self.subject.function.has_strategy();
        match (history.has_travelled, is_address) {
            (true, true) => Loss::Certain,
            (true, false) => Loss::Possible,
            (false, true) if !is_excused => Loss::Certain,
            // `compile` does the same arithmetic on the reference.
            (false, _) => Loss::InStackMaps,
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
    fn report_escape(&self, user: Value, raw: Value, history: History, findings: &mut Findings) {
        let name = || called(raw, "a value");
        if let Some((address, _)) = place::written(user).filter(|&(_, value)| value == raw) {
            let place = Place::of(self.subject.module, address);
            // Behind a parameter there may be a caller's variable, which is read at once.
            let loss = if place.root.is_argument() && !place.is_through_reference {
                Loss::Possible
            } else {
                Loss::Certain
            };
            // An iterator or a closure keeps what its caller has pinned.
            let is_borrowed = !history.may_move && is_callers_variable(self.subject.module, place.root);
            if !place.root.is(op::Alloca) && !is_borrowed {
                findings.add(&ESCAPED, loss, user, || {
                    format!("{} is a raw pointer to an object that may move, and is stored", name())
                });
            }
        } else if user.is(op::Ret) && history.may_move && !self.subject.function.is_local() {
            findings.add(&ESCAPED, Loss::Possible, user, || {
                format!(
                    "{} is a raw pointer to an object that may move, and is returned to other modules",
                    name()
                )
            });
        }
    }
}
