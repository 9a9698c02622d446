//! With tags, most words are immediates. A test before each retain and release spares them the call,
//! and lets the optimizer drop it where the program has looked at the tag itself.

use rootward_map::abi::symbol;

use crate::llvm::{Builder, Odds, Value, op};
use crate::transform::tags;
use crate::unit::Unit;

pub fn skip(unit: &Unit, function: Value) {
    let module = &unit.module;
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
        let may_be_reference = tags::may_be_reference(&builder, &unit.tags, builder.bits(call.operand(0)));
        builder.only_if(call, may_be_reference, Odds::Unlikely);
        builder.copy(call);
        call.erase();
    }
}
