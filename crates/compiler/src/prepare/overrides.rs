//! Calls that may reach another function than the module suggests: the program's own in place of
//! the C library's, or one that the dynamic linker interposes.
//!
//! Such a call may collect, and that is right whichever function runs. Only where the program
//! cannot be compiled so, as when it holds a raw address over `strlen` under `-fno-builtin`, is the
//! callee trusted to be what it seems. If that one then collects, the program stops with a message.

use std::collections::VecDeque;

use crate::diagnostic::{Diagnostic, Severity};
use crate::ir::calls::{INTERPOSABLE, NOT_LIBRARY};
use crate::ir::library;
use crate::llvm::{Linkage, Module, Position, Value};
use crate::options::Destination;
use crate::unit::Unit;

/// How often the module is checked in search of the callees that must be trusted.
const MAX_TRIALS: usize = 32;

enum Suspect {
    /// The doubtful calls of one function with a library's name.
    Namesake(Vec<Value>),
    Interposable(Value),
}

impl Suspect {
    fn doubt(&self, module: &Module, doubts: bool) {
        match self {
            Self::Namesake(calls) if doubts => calls.iter().for_each(|&call| flag(module, call, NOT_LIBRARY)),
            Self::Namesake(calls) => {
                calls.iter().for_each(|call| call.remove_attributes(Position::Function, &[NOT_LIBRARY]));
            }
            // From a `weak_odr` body neither we nor the optimizer infer anything. It may still be
            // inlined, which binds that call, unless the module asks for semantic interposition.
            Self::Interposable(function) if doubts => function.set_linkage(Linkage::LLVMWeakODRLinkage),
            Self::Interposable(function) => function.set_linkage(Linkage::LLVMExternalLinkage),
        }
    }
}

fn flag(module: &Module, holder: Value, name: &str) {
    holder.add_attribute(Position::Function, module.text_attribute(name, ""));
}

/// Doubts as many callees as `check` lets pass, and gives its findings for that choice.
pub fn settle(unit: &Unit, check: impl Fn(&Unit) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut suspects = namesakes(&unit.module);
    suspects.extend(interposable(unit).into_iter().map(Suspect::Interposable));
    let doubt = |group: &[Suspect], doubts| group.iter().for_each(|one| one.doubt(&unit.module, doubts));
    let passes = |findings: &[Diagnostic]| findings.iter().all(|finding| finding.severity != Severity::Error);

    doubt(&suspects, true);
    let mut findings = check(unit);
    if suspects.is_empty() || passes(&findings) {
        return findings;
    }
    doubt(&suspects, false);
    findings = check(unit);
    let mut failed = VecDeque::from_iter(passes(&findings).then_some(&suspects[..]));
    let mut trials = 0;
    while let Some(group) = failed.pop_front().filter(|_| trials < MAX_TRIALS) {
        let halves = group.split_at_checked(group.len().div_ceil(2)).filter(|_| group.len() > 1);
        for half in halves.into_iter().flat_map(<[_; 2]>::from) {
            trials += 1;
            doubt(half, true);
            let trial = check(unit);
            if passes(&trial) {
                findings = trial;
            } else {
                doubt(half, false);
                failed.push_back(half);
            }
        }
    }
    findings
}

/// Gives interposable functions their linkage back, once nothing more is inferred.
pub fn restore(module: &Module) {
    for function in module.definitions() {
        if function.linkage() == Linkage::LLVMWeakODRLinkage && function.has_attribute(INTERPOSABLE) {
            function.set_linkage(Linkage::LLVMExternalLinkage);
        }
    }
}

fn namesakes(module: &Module) -> Vec<Suspect> {
    let (mut suspects, mut is_any_address_taken) = (Vec::new(), false);
    for function in module.functions().into_iter().filter(|&function| library::behavior(function).is_some()) {
        let is_direct = |user: &Value| user.called_function() == Some(function);
        is_any_address_taken |= !function.users().all(|user| is_direct(&user));
        let calls = Vec::from_iter(
            function.users().filter(is_direct).filter(|&call| library::may_be_user_defined(call)),
        );
        suspects.extend((!calls.is_empty()).then_some(Suspect::Namesake(calls)));
    }
    // The optimizer may find such a function to be the callee of an indirect call.
    if is_any_address_taken {
        let instructions = module.definitions().into_iter().flat_map(Value::instructions);
        for call in instructions.filter(|at| at.is_call() && !at.callee().is_function()) {
            flag(module, call, NOT_LIBRARY);
        }
    }
    suspects
}

/// The definitions that a program may override if this object goes into a shared library.
///
/// Where nothing says that a shared library is meant, calls are bound to the definitions here instead.
fn interposable(unit: &Unit) -> Vec<Value> {
    let module = &unit.module;
    if unit.options.destination != Destination::Anywhere {
        return Vec::new();
    }
    let (is_shared, is_pie) = (unit.options.shared_library, module.flag("PIE Level") > 0);
    let expects_overrides =
        is_shared || unit.is_marked_pic && !is_pie || module.flag("SemanticInterposition") > 0;
    let mut found = module.definitions();
    found.retain(|&function| {
        if function.linkage() != Linkage::LLVMExternalLinkage || !function.has_default_visibility() {
            return false;
        }
        // In these cases the back end calls a `dso_local` function by its public symbol too.
        let is_public = if is_pie { is_shared } else { function.has_comdat() };
        if !expects_overrides && !is_public {
            function.bind_directly();
        }
        is_public || !unit.machine.binds_directly(function)
    });
    found.iter().for_each(|&function| flag(module, function, INTERPOSABLE));
    found
}
