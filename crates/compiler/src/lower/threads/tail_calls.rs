//! Suspends the thread when a `musttail` call reaches foreign code, and keeps the stack bounded.
//!
//! Whoever called a chain of tail calls expects the thread back in the state that it had.
//!
//! - If that state is *running*, a jump to managed code stays a jump. A jump to any other code becomes an
//!   ordinary call, during which the thread is suspended. The rest of the chain is then in the next case.
//! - If it is *suspended*, each function of the chain enters in place, and leaves again before it jumps.
//!
//! So a chain takes at most one more frame and one thunk, however often it passes through foreign code.
//!
//! ```llvm
//! musttail call void %next()      ; if the function has entered: leave, and jump
//!                                 ; else if %next has a marker: jump
//!                                 ; else: call @rootward.thunk(ptr %next), and return
//! ```

use super::entries::{self, InPlace};
use super::foreign_calls::{self, ForeignCalls};
use super::{is_jump, markers};
use crate::ir::calls;
use crate::ir::contents::Words;
use crate::llvm::{Builder, Module, Odds, Tail, Value, op};
use crate::lower::thunks::Thunks;

pub struct Jump {
    call: Value,
    is_foreign: bool,
    /// Whether the callee and the arguments are safe with the thread suspended.
    may_leave_first: bool,
}

/// The jumps of a function that may have to become ordinary calls. A variadic one cannot.
pub fn find(foreign: &ForeignCalls, words: &Words, function: Value) -> Vec<Jump> {
    let jump = |call: Value| {
        let is_foreign = foreign.contains(call);
        // An integer argument may be a reference, which only a frame that stays can pin.
        let may_hide_reference = |index| words.is_passed_by(call, index) || words.may_be_coerced(call, index);
        let may_leave_first = (is_foreign || foreign.jumps_out(call.callee()))
            && !calls::passes_references(call)
            && !(0..call.argument_count()).any(may_hide_reference);
        Jump { call, is_foreign, may_leave_first }
    };
    let is_candidate =
        |&call: &Value| is_jump(call) && !call.call_type().is_variadic() && !call.calls("llvm.");
    function.instructions().into_iter().filter(is_candidate).map(jump).collect()
}

impl Jump {
    /// The `entry` will later add the code that leaves, before the jump and before each return.
    pub fn lower(self, module: &Module, entry: Option<&InPlace>, thunks: &mut Thunks) {
        if let Some(entry) = entry.filter(|_| !self.may_leave_first) {
            let call = self.make_ordinary_if(module, entry.has_entered);
            if self.is_foreign {
                foreign_calls::suspend_unless_managed(module, call, thunks);
            }
        }
        if self.is_foreign {
            let builder = Builder::before(module, self.call);
            let is_managed = markers::is_managed(&builder, self.call.callee());
            let may_jump =
                entry.map_or(is_managed, |entry| builder.binary(op::Or, is_managed, entry.has_entered));
            let must_call = builder.binary(op::Xor, may_jump, module.int(1).constant(1));
            foreign_calls::suspend(self.make_ordinary_if(module, must_call), thunks);
        }
    }

    /// Adds a path that makes an ordinary call and returns its result. Returns that call.
    fn make_ordinary_if(&self, module: &Module, condition: Value) -> Value {
        let builder = Builder::before(module, self.call);
        builder.only_if(self.call, condition, Odds::Unlikely);
        let call = builder.copy(self.call);
        call.set_tail(Tail::No);
        entries::return_result(&builder, call);
        call
    }
}
