//! Keeps a function that may deoptimize from being inlined where the call has no state, for `--deopt`.
//!
//! Once inlined, `llvm.experimental.deoptimize` returns from the caller. That is right only if the handler
//! gets the caller's state too, and finishes both functions.
//!
//! - Needs: guards are lowered to that intrinsic.
//! - Ensures: the intrinsic is inlined only through calls that have a `deopt` bundle.
//!
//! ```diff
//! -define i64 @guesses(i1 %holds) {
//! +define i64 @guesses(i1 %holds) noinline {
//! ```

use crate::ir::call_graph::{self, calls_of};
use crate::ir::calls;
use crate::llvm::{Module, Value};
use crate::transform::attributes;

pub fn forbid_inlining(module: &Module) {
    let has_state = |call: &Value| calls::deopt_state(*call).is_some();
    let (functions, intrinsics) = (module.functions(), calls::deoptimize_intrinsics(module));
    let deoptimizing =
        call_graph::closure(intrinsics, |callee| calls_of(callee).filter(has_state).map(Value::function));
    for function in functions.into_iter().filter(|it| deoptimizing.contains(it) && !it.is_declaration()) {
        // The optimizer may turn any other use into a direct call.
        let is_only_callee =
            |call: &Value| has_state(call) && call.operands().filter(|&it| it == function).count() == 1;
        if calls_of(function).filter(is_only_callee).count() < function.users().count() {
            attributes::forbid_inlining(module, function);
        }
    }
}
