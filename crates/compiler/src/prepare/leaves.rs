//! With `--threads`, keeps the optimizer from inlining leaf code into code that polls. The thread could
//! otherwise stop in the middle of it, say with the lock of the program's own `malloc` held.
//!
//! - Needs: no placeholder yet, since the analyses do not see through one.
//! - Ensures: where leaf code starts, it is inlined only if it has no loop and no call that could become a
//!   safepoint. The program's own allocator is never inlined.
//!
//! ```diff
//! -define ptr @malloc(i64 %bytes) {
//! +define ptr @malloc(i64 %bytes) noinline {
//! ```

use rustc_hash::FxHashSet;

use crate::ir::calls::Calls;
use crate::ir::leaves::{definition_called_by, entry_points, is_marked};
use crate::ir::{library, timeline};
use crate::llvm::Module;
use crate::transform::attributes;

pub fn forbid_inlining(module: &Module, calls: &Calls) {
    let functions = module.emitted_functions();
    let entry_points = entry_points(&functions);
    let mut marked_calls = Vec::from_iter(functions.iter().flat_map(|function| function.instructions()));
    marked_calls.retain(|&call| call.is_call() && is_marked(call));

    let mut fragile =
        FxHashSet::from_iter(marked_calls.iter().filter_map(|&call| definition_called_by(call)));
    fragile.extend(&entry_points);
    fragile.retain(|&function| {
        library::is_allocator(function)
            || function.instructions().into_iter().any(|call| calls.may_collect(call))
            || !timeline::loop_headers(function).is_empty()
    });

    for function in functions.into_iter().filter(|it| entry_points.contains(it) && fragile.contains(it)) {
        attributes::forbid_inlining(module, function);
    }
    marked_calls.retain(|&call| definition_called_by(call).is_some_and(|callee| fragile.contains(&callee)));
    marked_calls.into_iter().for_each(|call| attributes::forbid_inlining(module, call));
}
