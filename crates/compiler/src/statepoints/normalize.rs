//! x

use super::wrapping::set_live;
use crate::ir::statepoint;
use crate::llvm::{Builder, Module, Value, op};
use crate::transform::edges;

/// IR from the days of typed pointers has these between its offsets, where they would end a chain
/// that can be computed again.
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
