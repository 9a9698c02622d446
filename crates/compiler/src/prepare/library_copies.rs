//! Turns the C library's copies and fills into LLVM's intrinsics, so that later passes need to know only one
//! form.
//!
//! - Needs: `inline_fortified` has run.
//! - Ensures: no direct call of `memcpy` or its relatives is left. A fortified call keeps its bounds check.
//!
//! ```diff
//! -call ptr @__memcpy_chk(ptr %to, ptr %from, i64 %n, i64 %size)
//! +%overflows = icmp ugt i64 %n, %size
//! +br i1 %overflows, label %fail, label %copy            ; %fail calls @__chk_fail
//! +copy:
//! +call void @llvm.memcpy(ptr %to, ptr %from, i64 %n, i1 false)
//! ```

use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::ir::calls::{Calls, GcEffect, LEAF};
use crate::llvm::{Builder, Kind, Odds, Position, Tail, UGT, Value, op};
use crate::options::Heap;
use crate::unit::Unit;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Copy,
    /// A copy whose result points just past the copied bytes, as with `mempcpy`.
    Append,
    Move,
    Fill,
}

/// A call's operation and operands.
struct Parts {
    operation: Operation,
    to: Value,
    /// A pointer, or the byte of a fill.
    from: Value,
    bytes: Value,
    /// What a fortified call knows of the destination's size.
    object_size: Option<Value>,
}

/// With `_FORTIFY_SOURCE`, `memcpy` is a function of the module that calls `__memcpy_chk`. It is inlined
/// here, because only its callers know what kind of memory is copied.
pub fn inline_fortified(unit: &Unit) -> Fallible {
    let is_fortified =
        |function: &Value| function.name().starts_with("__") && function.name().ends_with("_chk");
    if unit.module.functions().iter().any(is_fortified) {
        unit.machine.optimize(&unit.module, "always-inline").map_err(Diagnostic::from_llvm)?;
    }
    Ok(())
}

pub fn run(unit: &Unit, calls: &Calls, function: Value) -> Fallible {
    let module = &unit.module;
    for call in function.instructions().into_iter().filter(|at| at.is(op::Call) && at.tail() != Tail::Must) {
        let Some(Parts { operation, to, from, bytes, object_size }) = parts(unit, calls, call)? else {
            continue;
        };
        let builder = Builder::before(module, call);
        let bytes = builder.bits(bytes);
        if let Some(object_size) = object_size {
            builder.only_if(call, builder.compare(UGT, bytes, builder.bits(object_size)), Odds::Rare);
            let rejoin = builder.block().terminator();
            let fail = builder.call_named("__chk_fail", module.void(), &[]);
            module.mark(fail, &["nounwind", "noreturn"]);
            fail.add_attribute(Position::Function, module.text_attribute(LEAF, ""));
            builder.unreachable();
            rejoin.erase();
            builder.go_before(call);
        }
        let (name, from, overloads) = match operation {
            Operation::Fill => {
                ("llvm.memset", builder.convert(from, module.int(8)), vec![to.ty(), module.word()])
            }
            Operation::Move => ("llvm.memmove", from, vec![to.ty(), from.ty(), module.word()]),
            Operation::Copy | Operation::Append => {
                ("llvm.memcpy", from, vec![to.ty(), from.ty(), module.word()])
            }
        };
        builder.call(module.intrinsic(name, &overloads), &[to, from, bytes, module.int(1).zero()]);
        if call.is_used() {
            let result = if operation == Operation::Append { builder.advance(to, bytes) } else { to };
            call.replace_uses(builder.convert(result, call.ty()));
        }
        call.erase();
    }
    Ok(())
}

fn parts(unit: &Unit, calls: &Calls, call: Value) -> Fallible<Option<Parts>> {
    use Operation::*;
    let Some(callee) = call.called_function().filter(|callee| callee.is_declaration()) else {
        return Ok(None);
    };
    let (name, arguments) = (callee.name(), Vec::from_iter(call.arguments()));
    let fortified = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk"));
    let (object_size, arguments) = match (fortified, &arguments[..]) {
        (Some(_), [arguments @ .., object_size]) => (Some(*object_size), arguments),
        (_, arguments) => (None, arguments),
    };
    // An element-wise atomic copy calls a function that only an external runtime provides, so on our heaps
    // it becomes a plain copy.
    let is_atomic = |prefix| unit.options.heap != Heap::External && name.starts_with(prefix);
    let is_library = || calls.effect(call) == GcEffect::Library;
    let (operation, to, from, bytes) = match (fortified.unwrap_or(&name), arguments) {
        _ if (is_atomic("llvm.memcpy.element.") || is_atomic("llvm.memmove.element."))
            && unit.options.threads =>
        {
            let cause = "the runtime has no element-wise atomic copy";
            return refuse(call, cause, "copy with a loop of atomic loads and stores");
        }
        (_, &[to, from, bytes, _]) if is_atomic("llvm.memcpy.element.") => (Copy, to, from, bytes),
        (_, &[to, from, bytes, _]) if is_atomic("llvm.memmove.element.") => (Move, to, from, bytes),
        ("memcpy", &[to, from, bytes]) => (Copy, to, from, bytes),
        ("mempcpy" | "__mempcpy", &[to, from, bytes]) => (Append, to, from, bytes),
        ("memmove", &[to, from, bytes]) => (Move, to, from, bytes),
        ("bcopy", &[from, to, bytes]) if is_library() => (Move, to, from, bytes),
        ("memset", &[to, byte, bytes]) if object_size.is_some() => (Fill, to, byte, bytes),
        ("bzero", &[to, bytes]) if is_library() => (Fill, to, unit.module.i32(0), bytes),
        _ => return Ok(None),
    };
    let is_pointer = |value: Value| matches!(value.ty().kind(), Kind::Pointer | Kind::Reference);
    let is_integer = |value: Value| matches!(value.ty().kind(), Kind::Integer(_));
    let is_well_formed = is_pointer(to)
        && if operation == Fill { is_integer(from) } else { is_pointer(from) }
        && is_integer(bytes)
        && object_size.is_none_or(is_integer)
        && (!call.is_used() || is_pointer(call));
    Ok(is_well_formed.then_some(Parts { operation, to, from, bytes, object_size }))
}
