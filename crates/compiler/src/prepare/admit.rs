//! Refuses what no lowering can handle, and removes what only other GC back ends understand.
//!
//! - Needs: valid IR.
//! - Ensures: the function has no `gc` strategy, statepoint or token landing pad, and its calls
//!   have only the bundles that the back end acts on, and with `--deopt` their state.
//!
//! ```diff
//! -define void @f(i32 %state) gc "statepoint-example" {
//! -  call void @work() [ "deopt"(i32 %state) ]
//! +define void @f(i32 %state) {
//! +  call void @work()
//! ```

use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::ir::calls::{DEOPTIMIZE, OFFSET_OF, STATEPOINT};
use crate::llvm::{Builder, Call, Kind, Module, Value, op};
use crate::target::Target;
use crate::transform::landing_pads;
use crate::transform::rooted::base_of;
use crate::unit::Unit;

/// The operand bundles that the back end acts on.
const MACHINE_BUNDLES: [&str; 2] = ["kcfi", "ptrauth"];
/// These intrinsics write `.llvm_stackmaps`, which Rootward removes from the object.
const STACK_MAP_INTRINSICS: [&str; 2] = ["llvm.experimental.stackmap", "llvm.experimental.patchpoint"];
const GUARD: &str = "llvm.experimental.guard";

pub fn run(unit: &Unit, function: Value) -> Fallible {
    let module = &unit.module;
    if !function.has_statepoint_strategy() && function.has_strategy() {
        let remedy = "drop the `gc` attribute, and keep references as `ptr addrspace(1)`";
        return refuse(
            function,
            "the function has a GC strategy that Rootward does not stand in for",
            remedy,
        );
    }
    function.clear_strategy();
    if unit.options.deopt && function.instructions().iter().any(|call| call.calls(GUARD)) {
        module.transform(function, "lower-guard-intrinsic").map_err(Diagnostic::from_llvm)?;
    }
    let instructions = function.instructions();
    for &instruction in &instructions {
        refuse_unsupported(unit, instruction)?;
    }
    for instruction in instructions {
        if instruction.is(op::LandingPad) && instruction.ty().kind() == Kind::Token {
            make_ordinary_pad(module, instruction);
        } else if instruction.calls(OFFSET_OF) {
            let (builder, pointer) = (Builder::before(module, instruction), instruction.operand(0));
            instruction.replace(builder.distance(pointer, base_of(&builder, pointer)));
        } else if instruction.is_call() && !instruction.is(op::CallBr) && !instruction.calls("llvm.") {
            drop_bundles(unit, instruction);
        }
    }
    Ok(())
}

fn refuse_unsupported(unit: &Unit, instruction: Value) -> Fallible {
    let is_token = |value: Value| value.ty().kind() == Kind::Token;
    let (cause, remedy) = match instruction.opcode() {
        Some(op::CatchSwitch | op::CleanupPad)
            if unit.target != Target::Windows || !instruction.function().uses_funclets() =>
        {
            ("funclets need Windows, and `__CxxFrameHandler3` or `__C_specific_handler`", "use landing pads")
        }
        Some(op::Resume)
            if is_token(instruction.operand(0)) && !instruction.operand(0).is(op::LandingPad) =>
        {
            ("this token holds no exception to resume", "resume the `{ ptr, i32 }` that a landing pad gives")
        }
        Some(op::LandingPad) if is_token(instruction) && instruction.users().any(|user| user.is_call()) => {
            ("the token of a landing pad is passed on", "give the landing pad the type `{ ptr, i32 }`")
        }
        Some(op::CallBr) if instruction.ty().holds_references() => {
            ("an `asm goto` has a reference as an output", "have it write the reference to a variable")
        }
        _ if instruction.calls(STATEPOINT) => (
            "the module already has statepoints",
            "give Rootward the IR from before rewrite-statepoints-for-gc",
        ),
        _ if STACK_MAP_INTRINSICS.iter().any(|name| instruction.calls(name)) => {
            ("this intrinsic needs LLVM's own stack maps", "use `rootward rewrite`, or remove the call")
        }
        _ if !unit.options.deopt && [DEOPTIMIZE, GUARD].iter().any(|name| instruction.calls(name)) => {
            ("this intrinsic needs deoptimization state", "compile with --deopt, or use `rootward rewrite`")
        }
        _ => return Ok(()),
    };
    refuse(instruction, cause, remedy)
}

/// Gives a `token` landing pad the usual type. The token was only there for `gc.relocate`, and the inliner
/// cannot mix the two types.
fn make_ordinary_pad(module: &Module, pad: Value) {
    let ty = landing_pads::exception_type(module);
    let ordinary = Builder::before(module, pad).landing_pad(ty, Some(pad));
    pad.users().collect::<Vec<_>>().into_iter().for_each(|resume| resume.set_operand(0, ordinary));
    pad.erase();
}

fn drop_bundles(unit: &Unit, call: Value) {
    let is_kept = |tag: &str| MACHINE_BUNDLES.contains(&tag) || unit.options.deopt && tag == "deopt";
    let bundles = call.bundles();
    let kept = Vec::from_iter(bundles.iter().filter(|bundle| is_kept(&bundle.tag)).cloned());
    if kept.len() < bundles.len() {
        Call { bundles: kept, ..Call::of(call) }.replace(&unit.module, call);
    }
}
