//! Tells the runtime of the calls of [indirect writers](rootward_map::abi::indirect).
//!
//! ```diff
//!  %bytes = call i64 @readv(i32 %file, ptr %vectors, i32 %count)
//! +call void @rootward_abi_wrote_indirectly(i64 0, i64 %bytes, i64 %vectors, i64 %count, i64 0)
//! ```

use rootward_map::abi::indirect::{Reach, WRITERS};
use rootward_map::abi::symbol;

use super::is_pointer;
use crate::ir::calls::Calls;
use crate::ir::library;
use crate::llvm::{Builder, Kind, Module, Tail, Value};
use crate::lower::threads::markers;

/// The largest `va_list` of any target with plain modules.
const VA_LIST_WORDS: u64 = 4;

/// Reports a call, if it is of such a function, and returns whether it is. The return of an `invoke` is isolated.
pub fn report_call(module: &Module, call: Value) -> bool {
    let Some((reach, mut operands)) = operands(call) else { return false };
    call.set_tail(Tail::No);
    if matches!(reach, Reach::Scan | Reach::WideScan) {
        let copy = Builder::at_entry(module, call.function()).alloca(module.word().array(VA_LIST_WORDS));
        let list = std::mem::replace(&mut operands[1], copy);
        Builder::before(module, call).call(module.intrinsic("llvm.va_copy", &[copy.ty()]), &[copy, list]);
    }
    let builder = Builder::after(module, call);
    let result = match call.ty().kind() {
        Kind::Integer(..64) => builder.sign_extend(call, module.word()),
        Kind::Integer(64) => call,
        _ => module.i64(0),
    };
    // Another module of the program may have a function of this name, whose arguments mean something else.
    let is_managed = markers::is_managed(&builder, call.callee());
    operands[0] = builder.select(is_managed, operands[0].ty().zero(), operands[0]);
    report(&builder, reach, builder.select(is_managed, module.i64(u64::MAX), result), &operands);
    true
}

/// Has a function report each call of it, if it replaces `operator new` and may allocate from the heap.
pub fn report_allocator(module: &Module, calls: &Calls, function: Value) {
    let name = function.name();
    let is_operator = ["_Znwm", "_Znam"].iter().filter_map(|start| name.strip_prefix(start)).any(|rest| {
        rest.is_empty() || rest.starts_with("RKSt9nothrow_t") || rest.starts_with("St11align_val_t")
    });
    let may_allocate =
        |call: Value| calls.may_collect(call) && call.called_function().and_then(library::behavior).is_none();
    if is_operator && function.instructions().into_iter().any(may_allocate) {
        let builder = Builder::before(module, function.entry().first_point());
        report(&builder, Reach::Allocator, module.i64(0), &[]);
    }
}

fn operands(call: Value) -> Option<(Reach, Vec<Value>)> {
    let callee = call.called_function()?;
    let name = callee.name();
    let &(_, reach, positions) = WRITERS.iter().find(|row| row.0.split(' ').any(|known| known == name))?;
    let is_word = |value: &Value| is_pointer(*value) || matches!(value.ty().kind(), Kind::Integer(_));
    let operands = positions.iter().map_while(|&position| call.arguments().nth(position).filter(is_word));
    let operands = Vec::from_iter(operands);
    let fits = match reach {
        Reach::SystemCall => !operands.is_empty(),
        _ if operands.len() < positions.len() => false,
        Reach::Scan | Reach::WideScan => operands[1].ty().kind() == Kind::Pointer,
        _ => true,
    };
    fits.then_some((reach, operands))
}

fn report(builder: &Builder, reach: Reach, result: Value, operands: &[Value]) {
    let module = builder.module;
    let operand = |index| operands.get(index).map_or(module.i64(0), |&operand| builder.bits(operand));
    let arguments = [module.i64(reach as u64), result, operand(0), operand(1), operand(2)];
    module.mark(builder.call_named(symbol::WROTE_INDIRECTLY, module.void(), &arguments), &["nounwind"]);
}
