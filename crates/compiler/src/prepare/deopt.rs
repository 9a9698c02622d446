//! Refuses deoptimization state that a map cannot describe, for `--deopt`.
//!
//! - Needs: tail calls are not yet secured, and raw addresses not yet turned back into references.
//! - Ensures: each value of a `deopt` bundle is a reference, or a number that no collection outdates. Its
//!   call keeps the caller's frame.
//!
//! ```diff
//! -tail call void @work() [ "deopt"(i32 %state) ]
//! +call void @work() [ "deopt"(i32 %state) ]
//! ```

use crate::diagnostic::{Fallible, refuse};
use crate::ir::addresses::Addresses;
use crate::ir::calls;
use crate::llvm::{Kind, Module, Tail, Value};
use crate::transform::edges;

/// The back end counts the locations of a safepoint in 16 bits, and needs a few for itself.
const MAX_VALUES: usize = 65_000;

pub fn run(module: &Module, function: Value) -> Fallible {
    edges::remove_unreachable(module, function)?;
    let addresses = Addresses::new(module, function, |_| false);
    let is_scalar = |value: &Value| {
        matches!(value.ty().kind(), Kind::Reference | Kind::Pointer | Kind::Integer(..=64))
            || matches!(value.ty().float_bits(), Some(..=64))
    };
    for call in function.instructions() {
        let Some(state) = calls::deopt_state(call) else { continue };
        let (cause, remedy) = match call.tail() {
            Tail::Must => {
                ("a tail call leaves no frame to keep its `deopt` state", "drop the bundle, or `musttail`")
            }
            _ if !state.iter().all(is_scalar) => {
                ("a value of this `deopt` bundle is wider than a word", "list its fields or lanes one by one")
            }
            _ if state.iter().any(|&value| !value.is_reference() && addresses.contains(value)) => (
                "this `deopt` bundle has an object's address as a number, which no collection would update",
                "list the `ptr addrspace(1)` instead",
            ),
            _ if state.len() > MAX_VALUES => {
                ("this `deopt` bundle has too many values", "keep some in an object")
            }
            Tail::May => {
                call.set_tail(Tail::No);
                continue;
            }
            Tail::No => continue,
        };
        return refuse(call, cause, remedy);
    }
    Ok(())
}
