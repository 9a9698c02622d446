//! The module registers itself, and with it every global root.

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::types::Types;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{Linkage, Module, Value, op};

/// The fields of [`rootward_map::abi::Module`].
const FLAGS: u32 = 1;
const GLOBALS: u32 = 3;
const GLOBAL_COUNT: u32 = 4;
const THREAD_LOCALS: u32 = 5;
/// The fields of [`rootward_map::abi::Region`].
const START: u32 = 0;
const RUNS: u32 = 3;
const RUN_COUNT: u32 = 4;

/// Returns the module's flags.
pub fn check(module: &Module, types: &mut Types) -> Fallible<u32> {
    let unregistered = || {
        Box::new(Diagnostic::broken_rule("a module must register itself before its other constructors run"))
    };
    let descriptor = descriptor(module).ok_or_else(unregistered)?;
    let globals = globals(descriptor).ok_or_else(unregistered)?;
    let lister = descriptor.constant_lane(THREAD_LOCALS).filter(|lister| lister.is_function());
    let listed = lister
        .into_iter()
        .flat_map(Value::instructions)
        .filter(|call| call.calls("llvm.threadlocal.address"));
    let thread_locals = FxHashSet::from_iter(listed.map(|call| call.operand(0)));
    for variable in module.variables().into_iter().filter(|variable| !variable.is_read_only()) {
        let references = types.references(variable.value_type());
        let is_absent = variable.is_declaration()
            && (!variable.is_used() || variable.linkage() == Linkage::LLVMExternalWeakLinkage);
        let is_registered = match variable.is_thread_local() {
            true => thread_locals.contains(&variable),
            false => globals.get(&variable).is_some_and(|&words| words >= references),
        };
        if references > 0 && !is_absent && !is_registered && !variable.name().starts_with("llvm.") {
            return Err(Diagnostic::broken_rule(&format!(
                "the references of @{} must be registered as roots",
                variable.name()
            ))
            .into());
        }
    }
    Ok(number(descriptor, FLAGS).ok_or_else(unregistered)? as u32)
}

/// What the first constructor passes to the runtime.
fn descriptor(module: &Module) -> Option<Value> {
    let first = module.variable("llvm.global_ctors")?.initializer()?.constant_lane(0)?;
    let constructor =
        first.constant_lane(1).filter(|function| function.is_function() && number(first, 0) == Some(0))?;
    let call = constructor.instructions().into_iter().find(|call| call.calls_exactly(symbol::REGISTER))?;
    contents(call.arguments().next()?)
}

/// How many words of each variable are registered.
fn globals(descriptor: Value) -> Option<FxHashMap<Value, u64>> {
    let region = |index| {
        let region = contents(descriptor.constant_lane(GLOBALS)?)?.constant_lane(index)?;
        let (start, runs) = (region.constant_lane(START)?, contents(region.constant_lane(RUNS)?));
        // A run is an offset, a count and a stride.
        let words = (0..number(region, RUN_COUNT)? as u32)
            .map(|run| number(runs?, 3 * run + 1).map(|count| count as u32 as u64));
        Some((
            if start.is(op::AddrSpaceCast) { start.operand(0) } else { start },
            words.sum::<Option<u64>>()?,
        ))
    };
    (0..number(descriptor, GLOBAL_COUNT)? as u32).map(region).collect()
}

fn contents(variable: Value) -> Option<Value> {
    variable.is_variable().then(|| variable.initializer())?
}

fn number(record: Value, field: u32) -> Option<i64> {
    record.constant_lane(field)?.integer()
}
