//! Tests the tag before each retain and release. With tags most words are immediates, so this saves most
//! calls. The optimizer also removes the test where the program has already looked at the tag.
//!
//! - Needs: all retains and releases are in place.
//! - Ensures: a word whose tag is outside the range of reference tags causes no call.
//!
//! ```diff
//! +; only if the tag of %x may be that of a reference:
//!  call void @rootward_release(ptr addrspace(1) %x)
//! ```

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
