//! Finds which calls may free an object. Across a call that cannot, a caller may use a loaded reference
//! without retaining it. So code that only reads a structure changes no count.

use rootward_map::abi::symbol;
use rustc_hash::FxHashSet;

use super::tail_calls;
use crate::ir::call_graph;
use crate::ir::calls::{self, Calls, GcEffect};
use crate::llvm::{Module, Position, Value, op};
use crate::transform::attributes;

/// The runtime's calls that free nothing, without their prefix.
const READERS: [&str; 12] = [
    "size",
    "retain",
    "keep_alive",
    "load",
    "handle_new",
    "handle_get",
    "pin",
    "weak_get",
    "ephemeron_key",
    "ephemeron_value",
    "identity_hash",
    "stat",
];

pub struct Effects {
    /// Intrinsics and the C library, which know nothing of counts.
    foreign: FxHashSet<Value>,
    /// The other functions that free nothing.
    non_freeing: FxHashSet<Value>,
}

impl Effects {
    /// Takes time linear in the module.
    pub fn new(module: &Module) -> Self {
        let (declared, functions) = (Calls::declared(module, false), module.functions());
        let is_foreign = |function: &Value| {
            function.is_declaration()
                && matches!(declared.of_function(*function), GcEffect::Intrinsic | GcEffect::Library)
        };
        let may_be_non_freeing = |function: &Value| match function.name().strip_prefix(symbol::PREFIX) {
            Some(name) if function.is_declaration() => READERS.contains(&name),
            // An interposed function could free an object that its caller has not retained, and nothing
            // would notice.
            _ => function.is_exact_definition() && !function.has_attribute(calls::INTERPOSABLE),
        };
        let mut effects = Self {
            foreign: functions.iter().copied().filter(is_foreign).collect(),
            non_freeing: functions.iter().copied().filter(may_be_non_freeing).collect(),
        };
        let frees_itself = |function: Value| {
            let frees = |instruction: Value| {
                instruction.is(op::Store) && instruction.operand(0).is_reference()
                    || instruction.is_call() && effects.may_free(instruction)
                    || tail_calls::needs_buffer(instruction)
            };
            tail_calls::owns_arguments(function) && calls::passes_references(function)
                || function.instructions().into_iter().any(frees)
        };
        let defined = effects.non_freeing.iter().filter(|function| !function.is_declaration());
        let own = defined.map(|&function| (function, frees_itself(function))).collect();
        let frees = call_graph::propagate_to_callers(own, |_| true);
        effects.non_freeing.retain(|function| frees.get(function) != Some(&true));
        effects
    }

    /// Whether the callee neither counts nor unwinds. The result of such a call is not owned.
    pub fn is_foreign(&self, call: Value) -> bool {
        call.callee().is_inline_assembly()
            || self.foreign.contains(&call.callee()) && !calls::is_not_library(call)
    }

    pub fn may_free(&self, call: Value) -> bool {
        !self.is_foreign(call) && !self.non_freeing.contains(&call.callee())
    }

    /// Strips the attributes that counting makes false: any function may now change counts and run
    /// destructors.
    pub fn strip_attributes(&self, module: &Module) {
        for function in module.functions().into_iter().filter(|function| !self.foreign.contains(function)) {
            attributes::strip_from_signature(function, true);
            attributes::strip_from_body(function, |call| !self.is_foreign(call));
            if !self.non_freeing.contains(&function) && !function.name().starts_with("llvm.") {
                function.remove_attributes(Position::Function, &["norecurse", "nocallback"]);
            }
        }
    }
}

/// The optimizer was told that a retain writes only memory that the module cannot reach, and has inferred the
/// like of its callers. That is false once a fast path reads counts.
pub fn forget_hidden_counts(module: &Module) {
    for function in module.definitions() {
        let may_count = |at: &Value| at.is_call() && !at.calls("llvm.") && !at.callee().is_inline_assembly();
        for it in function.instructions().into_iter().filter(may_count).chain([function]) {
            it.remove_attributes(Position::Function, &["memory"]);
        }
    }
}
