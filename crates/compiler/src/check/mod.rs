//! Finds what would lose a root.
//!
//! An error needs evidence that a word is a reference: what merely may be one gets a warning. Each
//! check scans a function once, and works out its epochs only on meeting something suspect.

mod accesses;
mod carriers;
mod findings;
mod history;
mod memory;
mod native;
mod stack_maps;
mod subject;
mod unrelocated;
pub mod words;

use rootward_map::Tags;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::calls::Calls;
use crate::ir::edges;
use crate::job::Job;
use crate::llvm::{Builder, Module, Value, op};
use crate::options::{Heap, Stage};
use crate::unit::{self, Unit};
use crate::{lower, prepare};
use carriers::Conventions;
use findings::{Audience, Findings};
use subject::Subject;

/// For `compile`, on a module whose references have been exposed.
pub fn before_lowering(unit: &Unit) -> Vec<Diagnostic> {
    let (module, options) = (&unit.module, &unit.options);
    let audience = if options.heap == Heap::External { Audience::OwnCollector } else { Audience::Build };
    let mut findings = Findings::new(audience, options.strict);
    let calls = Calls::inferred(module, options.threads);
    lost_by_any_lowering(&Subject::all(module, &calls), options.heap, unit.tags, &mut findings);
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
    lost_by_any_lowering(&subjects, Heap::External, tags, &mut findings);
    findings.finish()
}

/// The `check` command, which takes a module for any target, before or after lowering.
pub fn whole_module(job: &mut Job) -> Fallible {
    let (module, options) = (job.parse()?, job.options.clone());
    let tags = unit::tags(&module, options.tags)?;
    let module = match crate::Target::parse(&module.triple()) {
        Ok(_) => Unit::new(module, &options)?.module,
        Err(_) => module,
    };
    let mut findings =
        Findings::new(Audience::Check { warns: options.heap == Heap::External }, options.strict);
    module.definitions().into_iter().try_for_each(|function| remove_dead_edges(&module, function))?;
    let calls = Calls::inferred(&module, options.threads);
    let subjects = Subject::all(&module, &calls);
    subjects.iter().for_each(|subject| unrelocated::check(subject, &mut findings));
    // The frames and barriers in the output of `compile` break the rules for input, and rightly.
    if !subjects.iter().any(|subject| subject.function.has_attribute(lower::MAP_INDEX)) {
        if options.heap != Heap::Counted {
            stack_maps::check(&module, &subjects, &mut findings);
        }
        prepare::expose(&module, false)?;
        lost_by_any_lowering(&Subject::all(&module, &calls), options.heap, tags, &mut findings);
    }

    job.finish_stage(Stage::Check, None);
    job.report(findings.finish())
}

fn lost_by_any_lowering(subjects: &[Subject], heap: Heap, tags: Tags, findings: &mut Findings) {
    let arrivals = memory::check(subjects, heap, findings);
    // Where nothing moves, an address stays good as long as its object is held.
    if heap != Heap::Counted {
        let is_optimized = subjects.iter().any(|subject| subject.function.has_local_unnamed_address());
        carriers::check(
            subjects,
            arrivals,
            Conventions { has_tags: tags.is_declared(), is_optimized },
            findings,
        );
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
