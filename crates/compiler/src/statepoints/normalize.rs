//! Three small passes that put a function into the form that [`super::relocation`] needs.
//!
//! - Needs: every block is reachable.
//! - Ensures: the function has no relocate and no no-op cast of a reference, and each invoke has edges of
//!   its own.
//!
//! ```diff
//! -%moved = call ptr addrspace(1) @llvm.experimental.gc.relocate(token %token, i32 0, i32 0)   ; of %a
//! -%same = bitcast ptr addrspace(1) %moved to ptr addrspace(1)
//! -ret ptr addrspace(1) %same
//! +ret ptr addrspace(1) %a
//! ```

use super::wrapping::set_live;
use crate::ir::statepoint;
use crate::llvm::{Builder, Module, Value, op};
use crate::transform::edges;

/// IR that was written for typed pointers has these casts between its offsets. Each would end a chain that
/// could otherwise be rematerialized.
pub fn remove_no_op_casts(function: Value) {
    let is_no_op =
        |cast: &Value| cast.is(op::BitCast) && cast.is_reference() && cast.ty() == cast.operand(0).ty();
    for cast in function.instructions().into_iter().filter(is_no_op) {
        cast.replace_uses(cast.operand(0));
        cast.erase();
    }
}

/// Takes out the relocates of a function that has both statepoints and plain calls, so that one
/// analysis covers them all. A derived pointer stays tied to the base that its relocate named.
pub fn undo_relocation(module: &Module, function: Value) {
    for point in statepoint::all(function) {
        let live = statepoint::live(point.call);
        let builder = Builder::before(module, point.call);
        for relocate in point.relocates.into_iter().flatten() {
            let (base, derived) = statepoint::pair(relocate, &live);
            relocate.replace_uses(match base == derived {
                true => base,
                false => builder.advance(base, builder.distance(derived, base)),
            });
            relocate.erase();
        }
        set_live(module, point.call, statepoint::listed_memory(point.call));
    }
}

/// Gives each invoke among `sites` its own normal destination and landing pad, where its relocates can go.
pub fn isolate_edges(module: &Module, function: Value, sites: &[Value]) {
    let invokes = Vec::from_iter(sites.iter().copied().filter(|site| site.is(op::Invoke)));
    edges::isolate_returns(module, &invokes);
    edges::isolate_pads(module, &invokes);
    edges::isolate_reference_edges(module, function);
}
