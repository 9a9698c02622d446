//! The stages of a compilation, in order.

use rootward_inspect::explain;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::edges;
use crate::job::Job;
use crate::llvm::Module;
use crate::options::{Emit, Heap, Stage};
use crate::prepare::{self, canonical};
use crate::unit::Unit;
use crate::{check, counting};

pub fn compile(job: &mut Job) -> Fallible<Vec<u8>> {
    let unit = prepared(job, job.options.emit != Emit::Object)?;
    if unit.options.heap != Heap::Counted {
        return Err(Diagnostic::unsupported("only --gc=rc is lowered", "use --gc=rc").into());
    }
    counting::run(&unit)?;
    job.finish_stage(Stage::Lower, Some(&unit.module));
    unit.optimize()?;
    Ok(unit.machine.emit(&unit.module, false).map_err(Diagnostic::from_llvm)?)
}

pub fn explain(_: &mut Job) -> Fallible<Vec<explain::Function>> {
    Err(Diagnostic::unsupported("only --gc=rc is lowered", "use --gc=rc").into())
}

pub fn rebuild(job: &mut Job) -> Fallible<Vec<u8>> {
    let module = job.parse()?;
    for function in module.definitions() {
        edges::remove_unreachable(&module, function)?;
        canonical::rebuild(&module, function);
    }
    Ok(module.to_bitcode())
}

/// The stages up to the optimizer.
fn prepared(job: &mut Job, keeps_names: bool) -> Fallible<Unit> {
    let mut unit = Unit::new(job.parse()?, &job.options)?;
    if unit.options.canonicalize {
        for function in unit.module.definitions() {
            edges::remove_unreachable(&unit.module, function)?;
            canonical::fold(&unit.module, function);
        }
        // Bitcode holds no use lists, so those of its reader follow from the instructions alone.
        unit.module = Module::parse(&unit.module.to_bitcode(), "").map_err(Diagnostic::from_llvm)?;
    }
    unit.module.forget_source_file_name();
    prepare::expose(&unit.module, unit.options.level == 0 && unit.options.heap != Heap::Counted)?;
    job.finish_stage(Stage::Canonicalize, Some(&unit.module));

    job.report(check::before_lowering(&unit))?;
    job.finish_stage(Stage::Check, None);

    if !keeps_names {
        unit.module.definitions().into_iter().for_each(canonical::forget_names);
        unit.module.discard_new_names();
    }
    prepare::run(&unit)?;
    job.finish_stage(Stage::Prepare, Some(&unit.module));
    Ok(unit)
}
