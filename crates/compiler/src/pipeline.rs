//! The stages of a compilation, in order.

use rootward_inspect::explain;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::fast_paths::{hooks, thread_state};
use crate::ir::calls::Calls;
use crate::job::Job;
use crate::llvm::Module;
use crate::lower::{self, Lowered};
use crate::options::{Destination, Emit, Heap, Stage, Step};
use crate::prepare::{self, canonical, overrides};
use crate::target::{Target, conventions, wasm32};
use crate::transform::{edges, funclets, placeholders, promotion};
use crate::unit::{self, Unit};
use crate::{check, counting, jit, object, registration, statepoints, verify};

pub fn compile(job: &mut Job) -> Fallible<Vec<u8>> {
    let keeps_names = job.options.emit != Emit::Object;
    match compiled(job, keeps_names) {
        // The message quotes an instruction, so compile again with the names of values kept.
        Err(error)
            if !keeps_names
                && ["unsupported", verify::CODE].contains(&error.code)
                && error.instruction.is_some() =>
        {
            job.forget_findings();
            compiled(job, true).and(Err(error))
        }
        result => result,
    }
}

fn compiled(job: &mut Job, keeps_names: bool) -> Fallible<Vec<u8>> {
    let (unit, lowered) = lowered(job, keeps_names, false)?;
    let module = &unit.module;
    // The verifier knows the forms that lowering produces, but not all that the optimizer can make of them.
    // So if the optimizer runs after lowering, the verifier runs before it.
    let (verify, mut expected) = (|| verify::lowered(&unit, &lowered.maps), None);
    if unit.options.heap == Heap::Counted || unit.options.lowers_before_optimizer() {
        expected = Some(job.interpose(Stage::Verify, verify)?);
        optimize(&unit, unit.options.level)?;
        if unit.options.heap == Heap::Counted && unit.options.level > 0 {
            counting::after_optimizer(&unit)?;
        }
        job.finish_stage(Stage::Optimize, Some(module));
    }
    unit.pass("linkage").run(|| overrides::restore(module));
    lower::after_optimizer(&unit);
    unit.pass("target").try_run(|| unit.prepare_for_back_end())?;
    let expected = expected.map_or_else(|| job.interpose(Stage::Verify, verify), Ok)?;
    if unit.links_frames {
        lower::link_frames(&unit, &lowered.maps)?;
    }
    unit.pass("funclet-bundles").try_run(|| funclets::add_bundles(module))?;
    if unit.links_frames {
        job.interpose(Stage::Verify, || verify::linked(&unit, &lowered.maps))?;
    }
    unit.pass("inline-hooks").try_run(|| hooks::inline(&unit))?;
    unit.pass("thread-state").when(unit.target.defines_thread_state()).run(|| thread_state::define(&unit));
    if let Destination::Jit { .. } = unit.options.destination {
        jit::adapt(&unit)?;
    }
    if cfg!(debug_assertions) {
        module.verify().map_err(Diagnostic::from_llvm)?;
    }
    let code = match unit.options.emit {
        Emit::Ir => return Ok(module.to_text().into_bytes()),
        Emit::Bitcode => return Ok(module.to_bitcode()),
        emit => {
            let plain =
                (unit.target == Target::Wasm32).then(|| wasm32::without_references(module)).transpose()?;
            let module = plain.as_ref().unwrap_or(module);
            conventions::replace(unit.target, module)?;
            lower::before_back_end(&unit);
            unit.pass("sections").when(unit.target.system().is_elf()).run(|| object::arrange(module));
            unit.machine.emit(module, emit == Emit::Assembly).map_err(Diagnostic::from_llvm)?
        }
    };
    job.finish_stage(Stage::Codegen, None);
    if unit.options.emit == Emit::Assembly || unit.links_frames || unit.target.is_portable() {
        return Ok(code);
    }
    let object = object::write_maps(&code, &lowered.maps, &unit)?;
    job.finish_stage(Stage::Map, None);
    job.interpose(Stage::Verify, || expected.check_object(&unit, &code, &object))?;
    Ok(object)
}

fn optimize(unit: &Unit, level: u8) -> Fallible {
    funclets::add_bundles(&unit.module)?;
    unit.optimize(level)?;
    funclets::remove_bundles(&unit.module);
    Ok(())
}

/// Runs every stage in which `compile` can refuse or warn, so that the two commands agree.
pub fn check_only(job: &mut Job) -> Fallible {
    let module = job.parse()?;
    let is_for_compile = !job.options.checks_for_rewrite
        && !check::is_lowered(&module)
        && (job.options.target.is_some() || Target::parse(&module.triple()).is_ok());
    if !is_for_compile {
        return check::whole_module(job, module);
    }
    job.options.gives_notes = true;
    let (_, lowered) = lowered(job, true, false)?;
    job.report(lowered.notes)
}

pub fn rewrite(job: &mut Job) -> Fallible<Vec<u8>> {
    let module = job.parse()?;
    let calls = Calls::like_llvm(&module, job.options.threads);
    let tags = unit::tags(&module, job.options.tags)?;
    job.report(check::before_rewriting(&module, &calls, tags, job.options.strict))?;
    job.finish_stage(Stage::Check, None);

    statepoints::run(&module, &job.options, &calls)?;
    module.verify().map_err(Diagnostic::from_llvm)?;
    job.finish_stage(Stage::Rewrite, Some(&module));
    Ok(if job.options.emit == Emit::Ir { module.to_text().into_bytes() } else { module.to_bitcode() })
}

pub fn explain(job: &mut Job) -> Fallible<Vec<explain::Function>> {
    if job.options.heap == Heap::Counted {
        let remedy = "explain the module for --gc=tracing, or read the counting in --emit=llvm-ir";
        return Err(Diagnostic::new("options", "counted code has no safepoints to explain", remedy).into());
    }
    if job.options.is_plain() {
        let (cause, remedy) =
            ("only typed references have live ranges to explain", "read the slots in --emit=llvm-ir");
        return Err(Diagnostic::new("options", cause, remedy).into());
    }
    Ok(lowered(job, true, true)?.1.explanations)
}

/// The stages up to and including lowering.
fn lowered(job: &mut Job, keeps_names: bool, explains: bool) -> Fallible<(Unit, Lowered)> {
    let unit = prepared(job, keeps_names)?;
    let level = unit.options.level;
    let mut lowered = Lowered::default();
    if unit.options.heap == Heap::Counted {
        counting::run(&unit)?;
    } else {
        // Even level 0 inlines what must be inlined.
        optimize(&unit, if unit.optimizes_first() { level } else { 0 })?;
        if !unit.options.lowers_before_optimizer() {
            job.finish_stage(Stage::Optimize, Some(&unit.module));
        }
        lowered = lower::run(&unit, explains)?;
    }
    unit.pass("expand-masks").run(|| placeholders::expand_masks(&unit.module));
    unit.pass(Step::Registration).try_run(|| registration::add(&unit, lowered.flags))?;
    job.finish_stage(Stage::Lower, Some(&unit.module));
    Ok((unit, lowered))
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
    unit.pass("hooks").try_run(|| hooks::admit(&unit))?;
    if unit.options.canonicalize {
        unit.pass("fold").try_run(|| canonical::run(&unit.module))?;
        // Bitcode does not record the order of use lists, so after reading it back, that order depends only
        // on the instructions.
        unit.module = Module::parse(&unit.module.to_bitcode(), "").map_err(Diagnostic::from_llvm)?;
    }
    unit.module.forget_source_file_name();
    let keeps_variables = unit.options.level == 0 && unit.options.heap != Heap::Counted;
    promotion::run(&unit.module, &unit.options, keeps_variables)?;
    job.finish_stage(Stage::Canonicalize, Some(&unit.module));

    job.report(unit.pass("overrides").run(|| overrides::settle(&unit, check::before_lowering)))?;
    job.finish_stage(Stage::Check, None);

    if !keeps_names {
        unit.module.definitions().into_iter().for_each(canonical::forget_names);
        unit.module.discard_new_names();
    }
    prepare::run(&unit)?;
    job.finish_stage(Stage::Prepare, Some(&unit.module));
    Ok(unit)
}
