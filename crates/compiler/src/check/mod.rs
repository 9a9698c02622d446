//! Finds the places where an input would lose a root, and changes nothing.
//!
//! A finding is an error only with evidence that a word is a reference. A word that merely may be one gets
//! a warning. Each check scans a function once, and computes its epochs only when it finds a candidate.
//!
//! | File | What it finds |
//! |---|---|
//! | [`stale_addresses`] | an object's address that is kept as an integer or raw pointer over a safepoint |
//! | [`memory`], [`unions`] | a reference in memory that no collector scans |
//! | [`words`] | a reference that is loaded as an integer and kept over a safepoint |
//! | [`plain`] | what only Boehm's collector would scan or see, under `--references=all` |
//! | [`stack_maps`] | a root that LLVM's stack maps cannot describe, for `rewrite` |
//! | [`unrelocated`] | a use that a statepoint has not relocated, in code that is already lowered |

mod address_flow;
mod address_state;
mod findings;
mod function_info;
mod memory;
mod native;
mod plain;
mod reaching;
mod stack_maps;
mod stale_addresses;
mod unions;
mod unrelocated;
mod words;

use rootward_map::Tags;
use rootward_map::abi::symbol;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::calls::{Calls, STATEPOINT};
use crate::job::Job;
use crate::llvm::{Builder, Module, Value, op};
use crate::options::{Heap, Stage};
use crate::transform::{edges, promotion};
use crate::unit::{self, Unit};
use address_flow::Conventions;
use findings::{Audience, Findings};
use function_info::FunctionInfo;

/// For `compile`, on a module whose variables have been promoted to SSA values.
pub fn before_lowering(unit: &Unit) -> Vec<Diagnostic> {
    let (module, options) = (&unit.module, &unit.options);
    let audience = if options.heap == Heap::External { Audience::OwnCollector } else { Audience::Build };
    let mut findings = Findings::new(audience, options.strict);
    if options.is_plain() {
        plain::check(module, options.threads, &mut findings);
        return findings.finish();
    }
    let calls = Calls::inferred(module, options.threads);
    lost_by_any_lowering(&FunctionInfo::all(module, &calls), Some(options.heap), unit.tags, &mut findings);
    findings.finish()
}

/// For `rewrite`, on a module that it must not change.
pub fn before_rewriting(module: &Module, calls: &Calls, tags: Tags, strict: bool) -> Vec<Diagnostic> {
    let mut findings = Findings::new(Audience::Rewrite, strict);
    let infos = FunctionInfo::all(module, calls);
    infos.iter().filter(|info| info.is_lowered()).for_each(|info| unrelocated::check(info, &mut findings));
    stack_maps::check(module, &infos, &mut findings);
    lost_by_any_lowering(&infos, None, tags, &mut findings);
    findings.finish()
}

/// Whether a module is the output of `compile` or of a pass that makes statepoints.
pub fn is_lowered(module: &Module) -> bool {
    module.functions().into_iter().any(|function| {
        function.name() == symbol::REGISTER || function.name().starts_with(STATEPOINT) && function.is_used()
    })
}

/// For the `check` command, on a module that `compile` would not take: one for `rewrite`, one that has been
/// lowered, or one for another target.
pub fn whole_module(job: &mut Job, module: Module) -> Fallible {
    let options = job.options.clone();
    let tags = unit::tags(&module, options.tags)?;
    let module = match crate::Target::parse(&module.triple()) {
        Ok(_) => Unit::new(module, &options)?.module,
        Err(_) => module,
    };
    let for_rewrite = options.checks_for_rewrite;
    let audience = Audience::Check { warns: options.heap == Heap::External, for_rewrite };
    let mut findings = Findings::new(audience, options.strict);
    module.definitions().into_iter().try_for_each(|function| remove_dead_edges(&module, function))?;
    let calls = Calls::inferred(&module, options.threads);
    let infos = FunctionInfo::all(&module, &calls);
    infos.iter().for_each(|info| unrelocated::check(info, &mut findings));
    // The rules for input do not apply to the frames and barriers in the output of `compile`.
    if module.function(symbol::REGISTER).is_none() {
        if options.heap != Heap::Counted {
            stack_maps::check(&module, &infos, &mut findings);
        }
        promotion::run(&module, &options, false)?;
        let heap = (!for_rewrite).then_some(options.heap);
        lost_by_any_lowering(&FunctionInfo::all(&module, &calls), heap, tags, &mut findings);
    }

    job.finish_stage(Stage::Check, None);
    job.report(findings.finish())
}

/// Runs the checks that apply to every lowering. `heap` is `None` for `rewrite`.
fn lost_by_any_lowering(infos: &[FunctionInfo], heap: Option<Heap>, tags: Tags, findings: &mut Findings) {
    let incoming = memory::check(infos, heap.unwrap_or(Heap::External), findings);
    // On the counted heap nothing moves, so an address is valid as long as its object lives.
    if heap != Some(Heap::Counted) {
        let conventions = Conventions {
            has_tags: tags.is_declared(),
            is_optimized: infos.iter().any(|info| info.function.has_local_unnamed_address()),
            pins_arguments: heap.is_some(),
            pins_results: heap == Some(Heap::Tracing),
        };
        stale_addresses::check(infos, incoming, conventions, findings);
        infos.iter().for_each(|info| words::check(info, findings));
    }
}

/// Removes the code behind branches on constants. It never runs, so LLVM's passes may leave stale uses there.
fn remove_dead_edges(module: &Module, function: Value) -> Fallible {
    for block in function.blocks() {
        let branch = block.terminator();
        if branch.is(op::Br)
            && let Some(condition) = branch.operand(0).integer()
        {
            let taken = usize::from(condition == 0);
            if branch.successor(0) != branch.successor(1) && block != branch.successor(1 - taken) {
                branch.successor(1 - taken).remove_predecessor(module, block);
                Builder::before(module, branch).jump(branch.successor(taken));
                branch.erase();
            }
        }
    }
    edges::remove_unreachable(module, function)
}
