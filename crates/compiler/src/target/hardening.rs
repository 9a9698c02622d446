//! Hardening features that affect roots or calls of the runtime on every processor.

use rootward_map::abi::symbol;

use super::Target;
use crate::diagnostic::{Fallible, refuse};
use crate::ir::calls;
use crate::llvm::{Builder, Module, Position, Value};

/// Refuses the hardening features that work only if the runtime takes part in them.
pub fn admit(module: &Module, target: Target) -> Fallible {
    let uses_runtime = |function: Value| {
        calls::handles_references(function)
            || function.instructions().into_iter().any(|call| call.calls(symbol::PREFIX))
    };
    for function in module.emitted_functions() {
        let split_stack = function.has_attribute("split-stack").then_some((
            "the function has a split stack, whose segments the runtime would overrun",
            "compile it without -fsplit-stack; for deep recursion, give its thread or fiber a large stack",
        ));
        if let Some((cause, remedy)) = split_stack.or((target.processor().unsupported_hardening)(function))
            && uses_runtime(function)
        {
            return refuse(function, cause, remedy);
        }
    }
    Ok(())
}

/// Keeps SafeStack from moving the block of roots, and stack tagging from tagging it. The collector finds
/// the block from a register, and accesses it without a tag.
pub fn keep_block_in_frame(module: &Module, block: Value) {
    let function = block.function();
    function.remove_attributes(Position::Function, &["sanitize_memtag"]);
    if function.has_attribute("safestack") {
        let address = Builder::after(module, block).opaque_copy(block);
        block.replace_uses(address);
        address.set_operand(0, block);
        keep_on_safe_stack(module, address);
    }
}

/// Tells SafeStack that a call's first argument does not escape.
pub fn keep_on_safe_stack(module: &Module, call: Value) {
    if call.function().has_attribute("safestack") {
        for name in ["captures", "readnone"] {
            call.add_attribute(Position::Parameter(0), module.attribute(name, 0));
        }
    }
}
