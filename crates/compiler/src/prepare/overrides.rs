//! Decides about calls that may reach another function than the module suggests: the program's own in place
//! of the C library's, or one that the dynamic linker interposes.
//!
//! Treating such a call as a safepoint is correct whichever function runs. But some programs cannot be
//! compiled that way, for example one that holds a raw address over `strlen` under `-fno-builtin`. Only then
//! is the callee trusted not to collect. If it does collect, the program stops with a message.
//!
//! - Needs: variables are promoted, so that the checks can run.
//! - Ensures: each such call is marked as one that may collect, unless the checks would then fail.
//!   [`restore`] must run after the optimizer.
//!
//! ```diff
//! -define i64 @exported(i64 %n) {                         ; in a shared library
//! -  %r = call i64 @log(i64 %n)                           ; not C's prototype
//! +define weak_odr i64 @exported(i64 %n) "rootward-interposable" {
//! +  %r = call i64 @log(i64 %n) "rootward-not-library"
//! ```

use std::collections::VecDeque;

use crate::diagnostic::{Diagnostic, Severity};
use crate::ir::calls::{INTERPOSABLE, NOT_LIBRARY};
use crate::ir::library;
use crate::llvm::{Linkage, Module, Position, Value};
use crate::options::Destination;
use crate::unit::Unit;

/// The most times that the module is checked, in the bisection that finds which callees must be trusted.
const MAX_TRIALS: usize = 32;

enum Candidate {
    /// The calls of one function with a library's name that may be meant for the program's own function.
    LibraryName(Vec<Value>),
    Interposable(Value),
}

impl Candidate {
    fn set_may_collect(&self, module: &Module, may_collect: bool) {
        match self {
            Self::LibraryName(calls) if may_collect => {
                calls.iter().for_each(|&call| flag(module, call, NOT_LIBRARY))
            }
            Self::LibraryName(calls) => {
                calls.iter().for_each(|call| call.remove_attributes(Position::Function, &[NOT_LIBRARY]));
            }
            // Neither we nor the optimizer infer anything from a `weak_odr` body. The optimizer may still
            // inline it, unless the module asks for semantic interposition.
            Self::Interposable(function) if may_collect => function.set_linkage(Linkage::LLVMWeakODRLinkage),
            Self::Interposable(function) => function.set_linkage(Linkage::LLVMExternalLinkage),
        }
    }
}

fn flag(module: &Module, function_or_call: Value, name: &str) {
    function_or_call.add_attribute(Position::Function, module.text_attribute(name, ""));
}

/// Treats as many candidates as possible as calls that may collect, while `check` finds no error. Returns
/// the findings for that choice.
pub fn settle(unit: &Unit, check: impl Fn(&Unit) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut candidates = library_names(&unit.module);
    candidates.extend(interposable(unit).into_iter().map(Candidate::Interposable));
    let set_may_collect = |group: &[Candidate], may_collect| {
        group.iter().for_each(|one| one.set_may_collect(&unit.module, may_collect))
    };
    let passes = |findings: &[Diagnostic]| findings.iter().all(|finding| finding.severity != Severity::Error);

    set_may_collect(&candidates, true);
    let mut findings = check(unit);
    if candidates.is_empty() || passes(&findings) {
        return findings;
    }
    set_may_collect(&candidates, false);
    findings = check(unit);
    let mut failed = VecDeque::from_iter(passes(&findings).then_some(&candidates[..]));
    let mut trials = 0;
    while let Some(group) = failed.pop_front().filter(|_| trials < MAX_TRIALS) {
        let halves = group.split_at_checked(group.len().div_ceil(2)).filter(|_| group.len() > 1);
        for half in halves.into_iter().flat_map(<[_; 2]>::from) {
            trials += 1;
            set_may_collect(half, true);
            let trial = check(unit);
            if passes(&trial) {
                findings = trial;
            } else {
                set_may_collect(half, false);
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

fn library_names(module: &Module) -> Vec<Candidate> {
    let (mut candidates, mut is_any_address_taken) = (Vec::new(), false);
    for function in module.functions().into_iter().filter(|&function| library::behavior(function).is_some()) {
        let is_direct = |user: &Value| user.called_function() == Some(function);
        is_any_address_taken |= !function.users().all(|user| is_direct(&user));
        let calls = Vec::from_iter(
            function.users().filter(is_direct).filter(|&call| library::may_be_user_defined(call)),
        );
        candidates.extend((!calls.is_empty()).then_some(Candidate::LibraryName(calls)));
    }
    // The optimizer may find such a function to be the callee of an indirect call.
    if is_any_address_taken {
        let instructions = module.definitions().into_iter().flat_map(Value::instructions);
        for call in instructions.filter(|at| at.is_call() && !at.callee().is_function()) {
            flag(module, call, NOT_LIBRARY);
        }
    }
    candidates
}

/// The definitions that a program may override if this object goes into a shared library.
///
/// If nothing indicates a shared library, the definitions are made `dso_local` instead, and so cannot be
/// overridden.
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
        // In these cases the back end calls even a `dso_local` function through its public symbol.
        let is_public = if is_pie { is_shared } else { function.has_comdat() };
        if !expects_overrides && !is_public {
            function.bind_directly();
        }
        is_public || !unit.machine.binds_directly(function)
    });
    found.iter().for_each(|&function| flag(module, function, INTERPOSABLE));
    found
}
