//! Finds the calls that may reach foreign code, and suspends the thread during them.
//!
//! Where the callee is probably managed, the call tests for its [marker](super::markers) first:
//!
//! ```llvm
//!   br i1 %is_managed, label %direct, label %foreign
//! direct:
//!   call void @weak()
//! foreign:
//!   call void @rootward.thunk()        ; suspends, calls @weak, resumes
//! ```

use rootward_map::abi::symbol;
use rustc_hash::FxHashSet;

use super::{Plan, is_jump, leaves, markers};
use crate::ir::call_graph::{calls_of, closure};
use crate::ir::calls::{self, Calls, GcEffect, INTERPOSABLE};
use crate::llvm::{Block, Builder, Kind, Linkage, Module, Odds, Position, Type, Value, op};
use crate::lower::thunks::{Purpose, Thunks};
use crate::transform::edges;

pub struct ForeignCalls<'a> {
    module: &'a Module,
    calls: &'a Calls,
    /// The definitions in whose place the linker may put native code that blocks.
    replaceable: FxHashSet<Value>,
    /// The functions that may reach foreign code by tail calls alone.
    jumping_out: FxHashSet<Value>,
    /// The types of those functions.
    jumping_types: FxHashSet<Type>,
}

impl<'a> ForeignCalls<'a> {
    pub fn new(module: &'a Module, calls: &'a Calls, plans: &[Plan]) -> Self {
        let (replaceable, jumping_out, jumping_types) = Default::default();
        let mut this = Self { module, calls, replaceable, jumping_out, jumping_types };
        // A native copy of an inline function does what ours does. It matters only if that may wait, and it
        // cannot exist if that needs a GC map.
        let is_inline = |function: Value| {
            matches!(function.linkage(), Linkage::LLVMLinkOnceODRLinkage | Linkage::LLVMWeakODRLinkage)
                && !function.has_attribute(INTERPOSABLE)
        };
        let may_be_native = |function: Value| {
            let needs_map = || is_inline(function) && calls::handles_references(function);
            !(function.is_exact_definition() || leaves::is_leaf(function) || needs_map())
        };
        let may_wait = |plan: &&Plan| {
            !is_inline(plan.function)
                || !plan.loop_headers.is_empty()
                || plan.outgoing.iter().any(|&call| this.contains(call))
        };
        let candidates =
            FxHashSet::from_iter(plans.iter().map(|plan| plan.function).filter(|&it| may_be_native(it)));
        let waiting = plans.iter().filter(|plan| candidates.contains(&plan.function)).filter(may_wait);
        this.replaceable = closure(waiting.map(|plan| plan.function), |function| {
            calls_of(function).map(Value::function).filter(|caller| candidates.contains(caller))
        });

        let jumps = plans.iter().flat_map(|plan| &plan.outgoing).filter(|&&call| is_jump(call));
        let jumping_out = jumps.filter(|&&jump| this.contains(jump)).map(|jump| jump.function());
        this.jumping_out = closure(jumping_out, |function| {
            calls_of(function)
                .filter(|&call| is_jump(call) && !calls::passes_references(call))
                .map(Value::function)
        });
        this.jumping_types = this.jumping_out.iter().map(|function| function.value_type()).collect();
        this
    }

    /// Whether a call may reach foreign code that must not hold up a collection.
    pub fn contains(&self, call: Value) -> bool {
        let is_ours = |callee: Value| {
            // Variadic arguments cannot be passed on to a thunk, so such a callee leaves that to us.
            let leaves_it_to_us = callee.value_type().is_variadic() && self.jumps_out(callee);
            !(callee.is_declaration()
                || callee.linkage() == Linkage::LLVMAvailableExternallyLinkage
                || self.replaceable.contains(&callee)
                || leaves_it_to_us)
        };
        self.calls.effect(call) == GcEffect::Unknown
            // Another thread's collection must not read an array that is being permuted.
            && !call.function().has_attribute(calls::SORTS)
            && !call.called_function().is_some_and(is_ours)
            && !calls::passes_references(call)
    }

    pub fn may_be_replaced(&self, function: Value) -> bool {
        self.replaceable.contains(&function)
    }

    pub fn jumps_out(&self, function: Value) -> bool {
        self.jumping_out.contains(&function)
    }

    /// `foreign` are calls of one function, and none is a jump. In a plain module, no signature tells managed
    /// callees from others.
    pub fn suspend_during(&self, foreign: &[Value], is_plain: bool, thunks: &mut Thunks) {
        let module = self.module;
        edges::isolate_returns(
            module,
            &Vec::from_iter(foreign.iter().copied().filter(|call| call.is(op::Invoke))),
        );
        for &call in foreign {
            // A chain of tail calls is much faster if it starts with the thread running.
            let may_start_chain =
                !call.callee().is_function() && self.jumping_types.contains(&call.call_type());
            if calls::returns_twice(call) {
                // It cannot be in a thunk, and a `longjmp` to it comes from foreign code.
                Builder::after(module, call).call_named(symbol::RESUME, module.void(), &[]);
            } else if (self.may_be_replaced(call.callee()) || may_start_chain)
                && !call.call_type().is_variadic()
                || is_plain
            {
                suspend_unless_managed(module, call, thunks);
            } else {
                suspend(call, thunks);
            }
        }
    }
}

pub fn suspend(call: Value, thunks: &mut Thunks) {
    // `pthread_exit` and cancellation unwind even through `nounwind` calls. The thunk must see that, and
    // resume the thread before it loses the frames that a collector may be walking.
    for holder in [call].into_iter().chain(call.called_function()) {
        holder.remove_attributes(Position::Function, &["nounwind"]);
    }
    thunks.wrap(call, Purpose::Suspend);
}

/// An invoke has a normal edge of its own.
pub fn suspend_unless_managed(module: &Module, call: Value, thunks: &mut Thunks) {
    let (builder, join) = (Builder::before(module, call), call.first_point_of_use().block());
    let is_managed = markers::is_managed(&builder, call.callee());
    if call.is(op::Call) {
        Builder::at_end(module, Block::split_before(module, call.first_point_of_use())).jump(join);
    }
    let (head, foreign) = (Block::split_before(module, call), join.add_before());
    builder.go_to(head);
    builder.branch(is_managed, Odds::Usual, call.block(), foreign);
    builder.go_to(foreign);
    let copy = builder.copy(call);
    if call.ty().kind() != Kind::Void {
        let result = Builder::phi_at_top(module, join, call.ty());
        call.replace_uses(result);
        [call, copy].into_iter().for_each(|each| result.add_incoming(each, each.block()));
    }
    if call.is(op::Call) {
        builder.jump(join);
    } else {
        for phi in call.successor(1).phis() {
            let value = phi.incoming().find(|&(_, from)| from == call.block());
            phi.add_incoming(value.expect("a phi has every edge").0, foreign);
        }
        edges::isolate_returns(module, &[call, copy]);
    }
    suspend(copy, thunks);
}
