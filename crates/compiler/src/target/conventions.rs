//! Replaces the calling conventions that a back end lacks.
//!
//! - Needs: every other pass has run. Only the back end takes the result, since by the IR's rules `musttail` needs
//!   `tailcc` where signatures differ.
//! - Ensures: a `musttail` call is still a jump, or is refused. A function's new convention depends only on its
//!   old one, so modules agree.
//!
//! ```diff
//! -musttail call tailcc void @next(i64 %state)
//! +musttail call fastcc void @next(i64 %state)
//! ```

use super::Target;
use crate::diagnostic::{Fallible, refuse};
use crate::llvm::{Convention, Kind, Module, Tail, Value};

/// RISC-V's `fastcc` and x86-64's `preserve_nonecc` pass so many integers in registers.
const JUMP_ARGUMENTS: usize = 12;

pub fn replace(target: Target, module: &Module) -> Fallible {
    let (for_jumps, has_others) = match target {
        Target::RiscV64 | Target::Wasm32 => (Convention::FAST, false),
        // Windows' unwind tables cannot describe a frame that moves its return address, as `tailcc` may.
        Target::Windows => (Convention::PRESERVE_NONE, true),
        _ => return Ok(()),
    };
    for function in module.functions() {
        let calls = function.instructions().into_iter().filter(|call| call.is_call());
        for holder in calls.chain([function]) {
            if holder.convention().guarantees_tail_calls() {
                if holder.tail() == Tail::Must && target != Target::Wasm32 && !fits_registers(holder) {
                    let cause = "on this target, a tail call must pass all its arguments in registers";
                    let remedy = "pass at most 12 words, or 6 scalars of any type; or drop `musttail`";
                    return refuse(holder, cause, remedy);
                }
                holder.set_convention(for_jumps);
            } else if !has_others && holder.convention().only_keeps_other_registers() {
                holder.set_convention(Convention::C);
            }
        }
    }
    Ok(())
}

fn fits_registers(call: Value) -> bool {
    let is_word =
        |it: Value| matches!(it.ty().kind(), Kind::Integer(32 | 64) | Kind::Pointer | Kind::Reference);
    let is_scalar = |it: Value| {
        is_word(it)
            || matches!(it.ty().kind(), Kind::Integer(..64))
            || matches!(it.ty().float_bits(), Some(..=64))
    };
    let most = if call.arguments().all(is_word) { JUMP_ARGUMENTS } else { super::REGISTER_ARGUMENTS };
    call.argument_count() <= most && call.arguments().all(is_scalar)
}
