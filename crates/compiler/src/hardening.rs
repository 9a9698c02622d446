//! The back end's defences that bear on safepoints, on the block of roots or on calls of the runtime.

use rootward_map::abi::symbol;

use crate::diagnostic::{Fallible, refuse};
use crate::ir::calls;
use crate::llvm::{Builder, Convention, Module, Position, Value};
use crate::options::Heap;
use crate::target::{self, Target};
use crate::unit::Unit;

const LOAD_HARDENING: &str = "speculative_load_hardening";
/// With any of these, x86-64 makes each indirect call through a thunk of LLVM's own.
const RETPOLINE_FEATURES: [&str; 3] = ["+retpoline", "+lvi-cfi", "+seses"];

/// Refuses the defences that work only if the runtime takes part in them.
pub fn admit(unit: &Unit) -> Fallible {
    let uses_runtime = |function: Value| {
        calls::handles_references(function)
            || function.instructions().into_iter().any(|call| call.calls(symbol::PREFIX))
    };
    for function in
        unit.module.emitted_functions().into_iter().filter(|_| unit.options.heap != Heap::External)
    {
        let (cause, remedy) = if function.has_attribute("split-stack") {
            (
                "the function has a split stack, whose segments the runtime would overrun",
                "compile it without -fsplit-stack; for deep recursion, give its thread or fiber a large stack",
            )
        } else if unit.target == Target::AArch64 && function.has_attribute("shadowcallstack") {
            (
                "the function keeps a shadow call stack in x18, which the runtime overwrites as glibc does",
                "compile it without -fsanitize=shadow-call-stack; -mbranch-protection also guards returns",
            )
        } else {
            continue;
        };
        if uses_runtime(function) {
            return refuse(function, cause, remedy);
        }
    }
    Ok(())
}

/// Whether a call goes through a register in code with retpolines, as a safepoint cannot.
pub fn needs_retpoline(unit: &Unit, call: Value) -> bool {
    // The address of the other functions is loaded from the GOT.
    let is_direct =
        |callee: Value| !callee.has_attribute("nonlazybind") && callee.convention() != Convention::REGCALL;
    !call.called_function().is_some_and(is_direct) && has_retpolines(unit, call.function())
}

fn has_retpolines(unit: &Unit, function: Value) -> bool {
    unit.target == Target::X86_64 && {
        let features = target::features(function, &unit.options.features);
        RETPOLINE_FEATURES.iter().any(|name| features.contains(name))
    }
}

/// Adapts a function that is about to get safepoints.
pub fn allow_safepoints(unit: &Unit, function: Value) {
    // On x86-64, load hardening stops at a safepoint with a fatal error. A fence before each access and
    // branch rules out the same speculation and more, at a higher price.
    if unit.target == Target::X86_64 && function.has_attribute(LOAD_HARDENING) {
        function.remove_attributes(Position::Function, &[LOAD_HARDENING]);
        let features = format!("{},+seses", target::features(function, &unit.options.features));
        let features = unit.module.text_attribute("target-features", features.trim_start_matches(','));
        function.add_attribute(Position::Function, features);
    }
    // `setjmp` cannot be called through a thunk, but it can through the PLT.
    if has_retpolines(unit, function) {
        let reentries = function.instructions().into_iter().filter(|&call| calls::returns_twice(call));
        for callee in reentries.filter_map(Value::called_function) {
            callee.remove_attributes(Position::Function, &["nonlazybind"]);
        }
    }
}

/// Stops the passes that move or tag an alloca whose address escapes from doing so to the block of
/// roots, which the collector reaches from a register and with no tag. Afterwards the block has one use.
pub fn keep_block_in_frame(module: &Module, block: Value) {
    let function = block.function();
    function.remove_attributes(Position::Function, &["sanitize_memtag"]);
    if function.has_attribute("safestack") {
        let address = Builder::after(module, block).hidden(block);
        block.replace_uses(address);
        address.set_operand(0, block);
        keep_on_safe_stack(module, address);
    }
}

/// Has SafeStack take a call's first argument for one that does not escape.
pub fn keep_on_safe_stack(module: &Module, call: Value) {
    if call.function().has_attribute("safestack") {
        for promise in ["captures", "readnone"] {
            call.add_attribute(Position::Parameter(0), module.attribute(promise, 0));
        }
    }
}
