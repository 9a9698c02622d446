//! Finds what would lose a root.
//!
//! An error needs evidence that a word is a reference: what merely may be one gets a warning. Each
//! check scans a function once, and works out its epochs only on meeting something suspect.

mod carriers;
mod findings;
mod history;
mod memory;
mod native;
mod reaching;
mod stack_maps;
mod subject;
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
use carriers::Conventions;
use findings::{Audience, Findings};
use subject::Subject;

/// For `compile`, on a module whose references have been exposed.
pub fn before_lowering(unit: &Unit) -> Vec<Diagnostic> {
    let (module, options) = (&unit.module, &unit.options);
    let audience = if options.heap == Heap::External { Audience::OwnCollector } else { Audience::Build };
    let mut findings = Findings::new(audience, options.strict);
    let calls = Calls::inferred(module, options.threads);
    lost_by_any_lowering(&Subject::all(module, &calls), Some(options.heap), unit.tags, &mut findings);
    findings.finish()
}

/// For `rewrite`, on a module that it must not change.
pub fn before_rewriting(module: &Module, calls: &Calls, tags: Tags, strict: bool) -> Vec<Diagnostic> {
    let mut findings = Findings::new(Audience::Rewrite, strict);
    let subjects = Subject::all(module, calls);
    subjects
        .iter()
        .filter(|subject| subject.is_lowered())
        .for_each(|subject| unrelocated::check(subject, &mut findings));
    stack_maps::check(module, &subjects, &mut findings);
    lost_by_any_lowering(&subjects, None, tags, &mut findings);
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
    let subjects = Subject::all(&module, &calls);
    subjects.iter().for_each(|subject| unrelocated::check(subject, &mut findings));
    // The frames and barriers in the output of `compile` break the rules for input, and rightly.
    if module.function(symbol::REGISTER).is_none() {
        if options.heap != Heap::Counted {
            stack_maps::check(&module, &subjects, &mut findings);
        }
        promotion::run(&module, false)?;
        let heap = (!for_rewrite).then_some(options.heap);
        lost_by_any_lowering(&Subject::all(&module, &calls), heap, tags, &mut findings);
    }

    job.finish_stage(Stage::Check, None);
    job.report(findings.finish())
}

/// `heap` is `None` for `rewrite`.
fn lost_by_any_lowering(subjects: &[Subject], heap: Option<Heap>, tags: Tags, findings: &mut Findings) {
    let arrivals = memory::check(subjects, heap.unwrap_or(Heap::External), findings);
    // Where nothing moves, an address stays good as long as its object is held.
    if heap != Some(Heap::Counted) {
        let conventions = Conventions {
            has_tags: tags.is_declared(),
            is_optimized: subjects.iter().any(|subject| subject.function.has_local_unnamed_address()),
            pins_arguments: heap.is_some(),
            pins_results: heap == Some(Heap::Tracing),
        };
        carriers::check(subjects, arrivals, conventions, findings);
        subjects.iter().for_each(|subject| words::check(subject, findings));
    }
}

/// Code behind a branch on a constant never runs, and passes leave anything there.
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
