//! What a statepoint cannot express, or LLVM's back end silently gets wrong in one.

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::statepoint::{DEOPT, LIVE, is_statepoint};
use crate::llvm::{Kind, Module, Position, Type, Value, op};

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
    let is_x86 = triple.starts_with("x86") || triple.is_empty() && cfg!(target_arch = "x86_64");
    sites.iter().filter(|&&site| !is_statepoint(site)).try_for_each(|&site| refuse_call(module, site, is_x86))
}

fn refuse_call(module: &Module, call: Value, is_x86: bool) -> Fallible {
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
    if !fits_in_registers(module, call.ty(), is_x86) {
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

/// Whether a result surely comes back in general or vector registers. Any other is returned through
/// hidden memory, for which the back end makes a second, bogus call.
fn fits_in_registers(module: &Module, result: Type, is_x86: bool) -> bool {
    let (mut words, mut vectors): (u64, u64) = if is_x86 { (3, 4) } else { (8, 8) };
    let mut pending = vec![(result, 1u64)];
    while let Some((ty, count)) = pending.pop() {
        let registers =
            |bytes| module.size_of(ty).map_or(1, |size| size.div_ceil(bytes)).saturating_mul(count);
        let (left, needed) = match ty.kind() {
            Kind::Void | Kind::Token => continue,
            Kind::Struct(fields) => {
                pending.extend((0..fields).map(|field| (ty.element(field.into()), count)));
                continue;
            }
            Kind::Array(length) => {
                pending.push((ty.element(0), count.saturating_mul(length)));
                continue;
            }
            Kind::Integer(_) | Kind::Pointer | Kind::Reference => (&mut words, registers(8)),
            // x86-64 returns only two scalars in vector registers.
            Kind::Float if is_x86 => (&mut vectors, count.saturating_mul(2)),
            Kind::Float | Kind::Vector(_) | Kind::ScalableVector => (&mut vectors, registers(16)),
            Kind::Other if ty.to_string() == "x86_fp80" => return false,
            Kind::Other => (&mut vectors, count),
        };
        let Some(rest) = left.checked_sub(needed) else { return false };
        *left = rest;
    }
    true
}
