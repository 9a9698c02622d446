//! The safepoint poll, at which a thread stops if another thread wants to collect.

use std::mem::offset_of;

use rootward_map::abi::{Thread, hook, symbol};

use super::hooks;
use super::thread_state::{self, State};
use crate::llvm::{Builder, EQ, Odds, Value};
use crate::unit::Unit;

pub fn is_poll(call: Value) -> bool {
    call.calls_exactly(symbol::POLL) || call.calls_exactly(symbol::WAIT)
}

/// Builds the test of whether the thread must call the runtime before it goes on.
pub fn must_stop(unit: &Unit, builder: &Builder) -> Value {
    if let Some(hook) = hooks::find(unit, hook::POLL) {
        return hooks::call(builder, hook, &[]);
    }
    let may_run = State::new(unit, builder).load(unit.module.word(), offset_of!(Thread, may_run));
    builder.compare(EQ, may_run.volatile(true), unit.module.usize(0))
}

/// Inserts a poll before `at`.
pub fn insert(unit: &Unit, at: Value) {
    let builder = Builder::before(&unit.module, at);
    builder.only_if(at, must_stop(unit, &builder), Odds::Rare);
    match hooks::find(unit, hook::POLL) {
        Some(_) => builder.call_named(symbol::WAIT, unit.module.void(), &[]),
        None => thread_state::call_cold(unit, &builder, symbol::POLL, unit.module.void(), &[]),
    };
}
