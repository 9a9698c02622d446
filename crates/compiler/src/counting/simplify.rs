//! Reduces the ways in which a function handles references to those that the ownership analysis knows, and
//! refuses the rest.
//!
//! - Needs: copies are counted.
//! - Ensures: references are written only by plain stores, none is undefined or inside an aggregate value,
//!   and each `tail` call that is left is a guaranteed one.
//!
//! ```diff
//! -%old = atomicrmw xchg ptr addrspace(1) %field, ptr addrspace(1) %new seq_cst
//! +%old = load ptr addrspace(1), ptr addrspace(1) %field
//! +store ptr addrspace(1) %new, ptr addrspace(1) %field
//! ```

use super::tail_calls;
use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::ir::calls::{self, DEOPTIMIZE, STATEPOINT};
use crate::ir::place;
use crate::llvm::{Builder, Call, EQ, Kind, Module, Tail, Type, Value, op};
use crate::transform::{aggregates, undefined};

pub fn run(module: &Module, function: Value) -> Fallible {
    let is_masked_store = |call: &Value| calls::is_masked_store(*call) && call.operand(0).is_reference();
    let is_managed = calls::handles_references(function);
    if is_managed && function.uses_funclets() {
        return refuse(
            function,
            "--gc=rc cannot count references in a function with funclets",
            "use landing pads",
        );
    }
    if is_managed {
        function.instructions().into_iter().try_for_each(check)?;
    }
    if function.instructions().iter().any(is_masked_store) {
        module.transform(function, "scalarize-masked-mem-intrin").map_err(Diagnostic::from_llvm)?;
    }
    undefined::clear(module, function)?;
    for instruction in function.instructions() {
        match instruction.opcode() {
            Some(op::AtomicRmw | op::CmpXchg) if instruction.operand(1).is_reference() => {
                expand_atomic(module, instruction);
            }
            Some(op::Call | op::Invoke) => {
                if is_managed && instruction.tail() == Tail::May && !tail_calls::is_jump(instruction) {
                    instruction.set_tail(Tail::No);
                }
                let mut call = Call::of(instruction);
                if call.take_bundle("gc-transition").is_some() {
                    call.replace(module, instruction);
                }
            }
            _ => {}
        }
    }
    aggregates::split(module, function)?;
    undefined::clear(module, function)
}

fn check(instruction: Value) -> Fallible {
    let is_scalable = |ty: Type| ty.contains(|ty| ty.kind() == Kind::ScalableVector && ty.is_reference());
    let is_uncounting =
        || instruction.calls("llvm.") || instruction.is_call() && instruction.callee().is_inline_assembly();
    let writes_vector = || {
        instruction
            .called_function()
            .is_some_and(|callee| ["store", "scatter"].iter().any(|verb| callee.name().contains(verb)))
            && !calls::is_masked_store(instruction)
            && instruction.arguments().next().is_some_and(Value::is_reference)
    };
    let (cause, remedy) = match instruction.opcode() {
        _ if is_scalable(instruction.ty()) => ("a scalable vector of references", "use a fixed-width vector"),
        _ if instruction.calls(STATEPOINT) => ("an explicit statepoint", "make it an ordinary call"),
        _ if instruction.calls(DEOPTIMIZE) => {
            ("references in a frame that may be deoptimized", "call the deoptimizer as an ordinary function")
        }
        Some(op::Invoke) if calls::returns_twice(instruction) => {
            ("references over an invoke that returns twice", "use a call, and mark it nounwind")
        }
        Some(op::Invoke | op::CallBr) if is_uncounting() && instruction.ty().holds_references() => (
            "a reference from assembly or an intrinsic that jumps",
            "have it store the reference, and load that",
        ),
        _ if is_uncounting() && instruction.ty().is_aggregate() && instruction.ty().holds_references() => {
            ("references among several results of assembly or an intrinsic", "give each its own statement")
        }
        _ if instruction.calls("llvm.") && writes_vector() => {
            ("references that this intrinsic stores", "use a store or llvm.masked.store")
        }
        _ => return Ok(()),
    };
    refuse(instruction, format!("--gc=rc cannot count {cause}"), remedy)
}

/// The counted heap has one thread, so a load and a store are as good as an atomic operation.
fn expand_atomic(module: &Module, atomic: Value) {
    let Some((address, mut new)) = place::written(atomic) else { return };
    let builder = Builder::before(module, atomic);
    let old = builder.load(new.ty(), address).volatile(atomic.is_volatile());
    let mut result = old;
    if atomic.is(op::CmpXchg) {
        let matches = builder.compare(EQ, old, atomic.operand(1));
        new = builder.select(matches, new, old);
        result = builder.insert(builder.insert(atomic.ty().zero(), old, 0), matches, 1);
    }
    builder.store(new, address).volatile(atomic.is_volatile());
    atomic.replace(result);
}
