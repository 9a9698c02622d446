//! Adds safepoint polls, and the transitions between managed and foreign code, for `--threads`.
//!
//! A thread is either *running*, so that a collection waits for it to poll, or *suspended*, so that it
//! must not touch references. A signature with a reference in it says that the thread is running on both
//! sides of the call. Any other call that leaves the module suspends the thread, and any other function
//! that foreign code can reach *enters*: it makes the thread a running one until it returns.
//!
//! Needs: no unreachable block, and the marks of [`leaves::run`]. Roots have not been placed yet, since
//! every call added here is a safepoint.
//!
//! Ensures: outside leaf code, every loop and every cycle of calls has a poll, and a thread is suspended
//! while it is in foreign code.
//!
//! ```llvm
//! define void @wait() {              define void @wait() {
//!                                      ; if may_run == 0: return through a thunk that enters and calls @wait
//! loop:                              loop:
//!                                      ; if may_run == 0: call @rootward_abi_poll()
//!   call i32 @usleep(i32 1)            call i32 @rootward.thunk(i32 1)   ; suspends, calls @usleep, resumes
//!   br label %loop                     br label %loop
//! ```

pub mod allocator;
mod entries;
mod foreign_calls;
pub mod leaves;
pub mod markers;
mod tail_calls;

use rootward_map::abi::symbol;
use rustc_hash::FxHashMap;

use self::foreign_calls::ForeignCalls;
use super::thunks::Thunks;
use crate::diagnostic::Fallible;
use crate::fast_paths::poll;
use crate::ir::calls::{self, Calls};
use crate::ir::contents::{Model, Words};
use crate::ir::timeline;
use crate::llvm::{Block, Tail, Value};
use crate::unit::Unit;

pub fn run(unit: &Unit, model: &Model, functions: &[Value], thunks: &mut Thunks) -> Fallible {
    let module = &unit.module;
    let calls = Calls::declared(module, true);
    let position: FxHashMap<Value, usize> = functions.iter().copied().zip(0..).collect();
    let plans = functions.iter().filter(|&&function| !leaves::is_leaf(function));
    let plans = Vec::from_iter(plans.map(|&function| Plan::new(&calls, function)));
    let foreign = ForeignCalls::new(module, &calls, &plans);
    let is_plain = unit.options.is_plain();
    for plan @ Plan { function, outgoing, loop_headers } in &plans {
        let function = *function;
        let words = Words::new(&model.of(function), super::form(unit));
        // A struct that comes back as integers is in no root until the caller has stored it.
        let suspends = |&call: &Value| foreign.contains(call) && !words.is_returned_by(module, call);
        let suspending =
            Vec::from_iter(outgoing.iter().copied().filter(|call| !is_jump(*call)).filter(suspends));
        let jumps = tail_calls::find(&foreign, &words, function);
        // Every cycle of calls contains one whose callee does not come earlier in the module.
        let may_recur = outgoing.iter().any(|call| {
            !call.calls(symbol::PREFIX)
                && position.get(&call.callee()).is_none_or(|&callee| callee >= position[&function])
        });
        let has_jump = plan.has_jump();
        let must_run = is_plain
            || !outgoing.is_empty()
            || !loop_headers.is_empty()
            || calls::handles_references(function);
        let may_be_suspended = !calls::passes_references(function)
            && (foreign.jumps_out(function) || is_reachable_from_outside(function));
        if may_be_suspended
            && (has_jump || foreign.may_be_replaced(function) || calls::handles_references(function))
        {
            markers::request(module, function);
        }

        loop_headers.iter().for_each(|header| poll::insert(unit, header.first_point()));
        foreign.suspend_during(&suspending, is_plain, thunks);
        let enters = must_run && may_be_suspended;
        let enters_in_place = foreign.jumps_out(function) || function.value_type().is_variadic();
        let mut entry = None;
        match () {
            () if enters && enters_in_place => entry = Some(entries::InPlace::enter(unit, function)),
            () if enters => entries::enter_through_thunk(unit, function, has_jump, thunks),
            () if may_recur => poll::insert(unit, function.entry().first_point()),
            () => {}
        }
        jumps.into_iter().for_each(|jump| jump.lower(module, entry.as_ref(), thunks));
        entry.into_iter().try_for_each(|entry| entry.leave_at_exits(module, &calls))?;
    }
    Ok(())
}

/// What is known of a function before any function is changed.
struct Plan {
    function: Value,
    /// The calls that may collect.
    outgoing: Vec<Value>,
    loop_headers: Vec<Block>,
}

impl Plan {
    fn new(calls: &Calls, function: Value) -> Self {
        let mut outgoing = function.instructions();
        outgoing.retain(|&call| calls.may_collect(call) && !call.calls("llvm."));
        Self { function, outgoing, loop_headers: timeline::loop_headers(function) }
    }

    fn has_jump(&self) -> bool {
        self.outgoing.iter().any(|&call| is_jump(call))
    }
}

fn is_jump(call: Value) -> bool {
    call.tail() == Tail::Must
}

fn is_reachable_from_outside(function: Value) -> bool {
    // A variadic jump cannot be made an ordinary call, so it may pass a suspended thread on.
    let is_plain_call = |user: Value| {
        user.is_call()
            && user.arguments().all(|argument| argument != function)
            && !(is_jump(user) && user.call_type().is_variadic())
    };
    !function.is_local() || !function.users().all(is_plain_call)
}
