//! Refuses what a statepoint cannot express, and what LLVM's back end silently miscompiles in one.

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::statepoint::{DEOPT, LIVE, is_statepoint};
use crate::llvm::{Kind, Module, Position, Type, Value, op};
use crate::target;

pub const TRANSITION: &str = "gc-transition";

/// A refusal of something that `compile` can do.
pub fn inexpressible(place: Value, what: &str, otherwise: &str) -> Box<Diagnostic> {
    let remedy = format!("use `rootward compile --gc=external`, which needs no statepoints, or {otherwise}");
    Box::new(
        Diagnostic::new("inexpressible", format!("a statepoint cannot express {what}"), remedy).at(place),
    )
}

pub fn refuse_inexpressible(module: &Module, function: Value, sites: &[Value]) -> Fallible {
    let triple = module.triple();
    if triple.starts_with("wasm") {
        let remedy = "target x86-64 or AArch64, with `rootward rewrite` or `rootward compile`";
        return Err(Diagnostic::new("target", "LLVM has no statepoints for WebAssembly", remedy)
            .at(function)
            .into());
    }
    for block in function.blocks() {
        let (first, last) = (block.first_point(), block.terminator());
        if matches!(first.opcode(), Some(op::CatchSwitch | op::CatchPad | op::CleanupPad)) {
            let remedy = "unwind through landing pads; with `rootward compile` they may have any type";
            return Err(Diagnostic::new(
                "inexpressible",
                "a statepoint cannot unwind to a funclet, or be in one",
                remedy,
            )
            .at(first)
            .into());
        }
        if last.is(op::CallBr) && last.ty().holds_references() {
            return Err(inexpressible(last, "a reference that `callbr` defines", "return it through memory"));
        }
    }
    sites.iter().filter(|&&site| !is_statepoint(site)).try_for_each(|&site| refuse_call(module, site))
}

fn refuse_call(module: &Module, call: Value) -> Fallible {
    let refuse = |what: &str, otherwise| Err(inexpressible(call, what, otherwise));
    if let Some(bundle) =
        call.bundles().iter().find(|bundle| ![DEOPT, TRANSITION, LIVE].contains(&&*bundle.tag))
    {
        return refuse(&format!("a call with a \"{}\" bundle", bundle.tag), "drop the bundle");
    }
    let is_swift_error = |(index, argument): (usize, Value)| {
        argument.ty().kind() == Kind::Pointer
            && call.attribute(Position::Parameter(index), "swifterror").is_some()
    };
    if call.arguments().enumerate().any(is_swift_error) {
        return refuse("a `swifterror` argument", "pass the error through ordinary memory");
    }
    // For a result in hidden memory or on the x87 stack, the back end makes a second, bogus call.
    let is_x87 = |ty: Type| ty.kind() == Kind::Other && ty.to_string() == "x86_fp80";
    if !target::returns_in_registers(module, call.ty()) || call.ty().contains(is_x87) {
        return refuse(&format!("a result of type {}", call.ty()), "return it through an `sret` argument");
    }
    if call.call_type().is_variadic() && call.is_used() {
        return refuse(
            "the result of a variadic call",
            "mark the callee \"gc-leaf-function\" if it never collects",
        );
    }
    Ok(())
}
