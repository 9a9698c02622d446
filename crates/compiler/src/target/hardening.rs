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
