//! Makes the thread a running one in a function that foreign code may call, and restores its state afterwards.

use rootward_map::abi::symbol;

use super::is_jump;
use crate::diagnostic::Fallible;
use crate::fast_paths::poll;
use crate::ir::calls::{self, Calls};
use crate::llvm::{Block, Builder, Call, Kind, Module, Odds, Position, Value, op};
use crate::lower::thunks::{Purpose, Thunks};
use crate::transform::landing_pads;
use crate::unit::Unit;

/// The function calls itself again inside a thunk, so its returns and exceptions need no change.
pub fn enter_through_thunk(unit: &Unit, function: Value, has_jump: bool, thunks: &mut Thunks) {
    let module = &unit.module;
    let at = function.entry().first_point();
    let builder = Builder::before(module, at);
    builder.only_if(at, poll::must_stop(unit, &builder), Odds::Rare);
    if has_jump {
        // A running thread only waits here. If it called the thunk, a loop of tail calls would grow the
        // stack at every collection.
        let (state, was_suspended) = call_enter(&builder, function);
        builder.call_named(symbol::LEAVE, module.void(), &[state]);
        builder.only_if(builder.block().terminator(), was_suspended, Odds::Usual);
    }
    let parameters = function.parameters();
    let again = builder.emit(&Call::new(function.value_type(), function, &parameters));
    again.set_convention(function.convention());
    for position in (0..parameters.len()).map(Position::Parameter).chain([Position::Result]) {
        again.copy_attributes(function, position, position);
    }
    return_result(&builder, again);
    thunks.wrap(again, Purpose::Enter);
}

/// Ends the builder's block by returning the result of `call`, in place of the block's jump.
pub fn return_result(builder: &Builder, call: Value) {
    let jump = builder.block().terminator();
    builder.ret(Some(call).filter(|call| call.ty().kind() != Kind::Void));
    jump.erase();
}

/// Returns the memory of the saved state, and whether the thread was suspended.
fn call_enter(builder: &Builder, function: Value) -> (Value, Value) {
    let module = builder.module;
    let state = Builder::at_entry(module, function).alloca(module.word().array(symbol::ENTRY_WORDS));
    (state, builder.call_named(symbol::ENTER, module.int(1), &[state]))
}

/// An entry with no thunk, for a function that is variadic or that must leave no frame behind.
pub struct InPlace {
    state: Value,
    /// Whether the thread was suspended, as the function's caller then expects it to be again.
    pub has_entered: Value,
}

impl InPlace {
    pub fn enter(unit: &Unit, function: Value) -> Self {
        let (module, at) = (&unit.module, function.entry().first_point());
        let builder = Builder::before(module, at);
        let fast_path = builder.only_if(at, poll::must_stop(unit, &builder), Odds::Rare);
        let (state, was_suspended) = call_enter(&builder, function);
        let has_entered = Builder::phi_at_top(module, at.block(), module.int(1));
        has_entered.add_incoming(module.int(1).zero(), fast_path);
        has_entered.add_incoming(was_suspended, builder.block());
        Self { state, has_entered }
    }

    /// Restores the state before each return and tail call, and when an exception leaves the function.
    pub fn leave_at_exits(self, module: &Module, calls: &Calls) -> Fallible {
        let function = self.state.function();
        if !function.has_attribute("nounwind") {
            add_cleanup(module, calls, function)?;
        }
        let ends = function.blocks().into_iter().map(Block::terminator);
        for end in Vec::from_iter(
            ends.filter(|end| end.is(op::Ret) || end.unwinds_to_caller() && !end.is(op::CatchSwitch)),
        ) {
            let at = end.previous().filter(|&call| is_jump(call)).unwrap_or(end);
            let builder = Builder::before(module, at);
            builder.only_if(at, self.has_entered, Odds::Unlikely);
            builder.call_named(symbol::LEAVE, module.void(), &[self.state]);
        }
        Ok(())
    }
}

/// Makes every exception leave the function through a `resume`.
fn add_cleanup(module: &Module, calls: &Calls, function: Value) -> Fallible {
    landing_pads::stop_at_every_pad(module, function);
    let may_unwind = |&call: &Value| {
        call.is(op::Call)
            && calls.may_collect(call)
            && !(call.has_attribute("nounwind") || is_jump(call) || calls::returns_twice(call))
            && !(call.calls("llvm.") || poll::is_poll(call) || call.calls_exactly(symbol::ENTER))
    };
    let unwinding = Vec::from_iter(function.instructions().into_iter().filter(may_unwind));
    landing_pads::add_cleanup(module, function, unwinding).map(drop)
}
