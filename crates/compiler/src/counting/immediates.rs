//! With tags, most words are immediates. A test before each retain and release spares them the call,
//! and lets the optimizer drop it where the program has looked at the tag itself.

use rootward_map::abi::symbol;

use crate::llvm::{Builder, Odds, ULT, Value, op};
use crate::unit::Unit;

pub fn skip(unit: &Unit, function: Value) {
    if !unit.tags.is_declared() || unit.options.level == 0 {
        return;
    }
    let module = &unit.module;
    // Any immediate's tag between these two is the runtime's to notice.
    let lowest = unit.tags.reference_tags().min().unwrap_or(0);
    let highest = unit.tags.reference_tags().max().unwrap_or(0);
    let counts = |call: &Value| {
        call.is(op::Call)
            && (call.calls_exactly(symbol::RETAIN) || call.calls_exactly(symbol::RELEASE))
            && call.argument_count() == 1
            && call.operand(0).ty() == module.reference()
            && !call.is_used()
            && !super::tail_calls::is_jump(*call)
    };
    for call in function.instructions().into_iter().filter(counts) {
        let builder = Builder::before(module, call);
        let tag = builder.binary(op::And, builder.bits(call.operand(0)), module.i64(unit.tags.mask()));
        let distance = builder.binary(op::Sub, tag, module.i64(lowest));
        builder.only_if(
            call,
            builder.compare(ULT, distance, module.i64(highest - lowest + 1)),
            Odds::Unlikely,
        );
        builder.copy(call);
        call.erase();
    }
}
