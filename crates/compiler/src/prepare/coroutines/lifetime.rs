//! Inserts placeholders where a coroutine's frame starts and stops being a root.
//!
//! The frame stops being a root where its memory is freed, and where control leaves the coroutine other than
//! by a suspension. A finished coroutine may still be destroyed, and its promise object may still be read.
//! So at a final suspension or an exception, the frame stays a root if either of those needs a reference.

use rootward_map::abi::symbol;
use rustc_hash::FxHashSet;

use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::ir::place::Place;
use crate::ir::{calls, library};
use crate::llvm::{Builder, EQ, Module, NE, Odds, Opcode, Position, Tail, Value, op};
use crate::transform::landing_pads;

/// Placeholders that take a frame and the coroutine's number. They are replaced once splitting has given the
/// frame a type.
pub const BEGIN: &str = "rootward.coroutine.begin";
pub const END: &str = "rootward.coroutine.end";

/// The results of `llvm.coro.suspend`.
const SUSPENDED: i64 = -1;
const RESUMED: i64 = 0;
const DESTROYED: i64 = 1;

struct Coroutine<'m> {
    module: &'m Module,
    function: Value,
    number: u64,
    /// The call of `llvm.coro.begin`.
    handle: Value,
    /// A variable that holds the frame while this activation is responsible for unregistering it, and
    /// otherwise null.
    running: Value,
}

pub fn delimit(module: &Module, function: Value, number: u64) -> Fallible {
    let instructions = function.instructions();
    if let Some(&id) = instructions.iter().find(|call| call.calls("llvm.coro.id.")) {
        let remedy = "use llvm.coro.id, or keep the references in handles";
        return refuse(id, "only switched-resume coroutines may hold references", remedy);
    }
    let Some(&handle) = instructions.iter().find(|call| call.calls("llvm.coro.begin")) else { return Ok(()) };
    let running = Builder::at_entry(module, function).alloca(module.pointer());
    let coroutine = Coroutine { module, function, number, handle, running };
    let suspensions = Vec::from_iter(instructions.iter().copied().filter(|&at| is_suspension(at)));
    let releases = Vec::from_iter(instructions.iter().copied().filter(|&at| coroutine.is_released_by(at)));
    coroutine.refuse_orphaned_promise(&suspensions)?;

    let has_variables = (0..function.parameters().len())
        .filter_map(|index| function.attribute(Position::Parameter(index), "byval"))
        .any(|copied| copied.ty().holds_references())
        || instructions.iter().any(|at| at.is(op::Alloca) && at.allocated_type().holds_references());
    let is_idle_from = |starts: Vec<Value>| {
        let uses_reference = |at: Value| at.operands().any(|operand| operand.ty().holds_references());
        !has_variables && !reaches(starts, ends_normally, uses_reference)
    };
    let is_idle_when_destroyed =
        is_idle_from(suspensions.iter().map(|&at| goes_on_at(at, DESTROYED)).collect());
    // After `llvm.coro.save`, another thread may destroy the coroutine, so the frame must end before it.
    let saves = suspensions.iter().filter(|at| !at.operand(1).is_zero());
    let saves = saves.map(|&at| Some(at.operand(0)).filter(|save| save.is_instruction()).unwrap_or(at));
    let idle_saves = Vec::from_iter(saves.filter(|&save| is_idle_from(vec![save])));

    coroutine.begin();
    suspensions.iter().for_each(|&suspension| coroutine.track(suspension));
    releases.iter().chain(&idle_saves).for_each(|&at| coroutine.end_before(at));
    if releases.is_empty() && !function.has_attribute("nounwind") {
        coroutine.intercept_exceptions(&instructions);
    }
    for at in function.instructions() {
        if ends_normally(at) {
            // The ramp function goes on from here, and may read the frame until it returns.
            coroutine.end_if_running(at, Some(false));
        } else if at.is(op::Ret) && at.previous().is_none_or(|call| call.tail() != Tail::Must) {
            coroutine.end_if_running(at, None);
        } else if at.is(op::Resume) {
            // An exception in the ramp function always ends the frame, since nobody has a handle to destroy
            // it with.
            coroutine.end_if_running(at, (!is_idle_when_destroyed).then_some(true));
        }
    }
    Ok(module.transform(function, "mem2reg").map_err(Diagnostic::from_llvm)?)
}

impl Coroutine<'_> {
    fn is_released_by(&self, call: Value) -> bool {
        let is_frame = |memory| {
            let place = Place::of(self.module, memory);
            place.offset == Some(0) && [self.handle, self.handle.operand(1)].contains(&place.root)
        };
        let deallocates = || call.calls_exactly("free") || call.calls_exactly("munmap") || call.calls("_Zd");
        call.calls("llvm.coro.free") || deallocates() && call.arguments().next().is_some_and(is_frame)
    }

    /// Refuses a coroutine that can end with references in its promise object and without being freed.
    /// Nothing would tell when the promise is last read, or when its memory is reused.
    fn refuse_orphaned_promise(&self, suspensions: &[Value]) -> Fallible {
        let promise = Place::of(self.module, self.handle.operand(0).operand(1));
        let resumptions = suspensions.iter().filter(|at| at.operand(1).is_zero());
        let starts = resumptions.map(|&at| goes_on_at(at, RESUMED)).filter(|&at| !is_suspension(at));
        let stops = |at| is_suspension(at) || self.is_released_by(at);
        if promise.declared_type().is_some_and(|ty| ty.holds_references())
            && reaches(starts.collect(), stops, ends_normally)
        {
            let cause =
                "this coroutine's promise holds references, and it may end without being destroyed or freed";
            let remedy = "end it in a final suspension and destroy it, or call llvm.coro.free before it ends";
            return refuse(self.handle, cause, remedy);
        }
        Ok(())
    }

    fn placeholder(&self, builder: &Builder, name: &str, frame: Value) {
        let call = builder.call_named(name, self.module.void(), &[frame, self.module.usize(self.number)]);
        self.module.mark(call, &["nounwind"]);
    }

    fn null(&self) -> Value {
        self.module.pointer().zero()
    }

    fn begin(&self) {
        let module = self.module;
        Builder::after(module, self.running).store(self.null(), self.running);
        let (builder, memory) = (Builder::before(module, self.handle), self.handle.operand(1));
        let size = builder.call(module.intrinsic("llvm.coro.size", &[module.word()]), &[]);
        builder.clear(
            memory,
            builder.select(builder.compare(NE, memory, memory.ty().zero()), size, module.usize(0)),
        );
        let builder = Builder::after(module, self.handle);
        self.placeholder(&builder, BEGIN, self.handle);
        builder.store(self.handle, self.running);
    }

    fn track(&self, suspension: Value) {
        let builder = Builder::after(self.module, suspension);
        let is_suspended = builder.compare(EQ, suspension, suspension.ty().constant(SUSPENDED as u8 as u64));
        builder.store(builder.select(is_suspended, self.null(), self.handle), self.running);
    }

    fn end_before(&self, at: Value) {
        let builder = Builder::before(self.module, at);
        let frame = if at.calls("llvm.coro.free") {
            at.operand(1)
        } else {
            builder.load(self.module.pointer(), self.running)
        };
        self.placeholder(&builder, END, frame);
        builder.store(self.null(), self.running);
    }

    /// Ends the frame before `at` if it is running. `Some(true)` does so only in the ramp function, and
    /// `Some(false)` only outside it.
    fn end_if_running(&self, at: Value, in_ramp: Option<bool>) {
        let (module, builder) = (self.module, Builder::before(self.module, at));
        let frame = builder.load(module.pointer(), self.running);
        let mut ends = builder.compare(NE, frame, self.null());
        if let Some(wanted) = in_ramp {
            let is_in_ramp = builder.call(module.intrinsic("llvm.coro.is_in_ramp", &[]), &[]);
            let is_wanted = builder.compare(EQ, is_in_ramp, module.int(1).constant(wanted.into()));
            ends = builder.binary(op::And, ends, is_wanted);
        }
        builder.only_if(at, ends, Odds::Unlikely);
        self.placeholder(&builder, END, frame);
    }

    /// Makes every exception leave the coroutine through a `resume`, before which the frame can be ended.
    fn intercept_exceptions(&self, instructions: &[Value]) {
        let module = self.module;
        let may_unwind = |call: &&Value| {
            call.is(op::Call)
                && call.tail() != Tail::Must
                && !call.has_attribute("nounwind")
                && !call.callee().is_inline_assembly()
                && !call.calls("llvm.")
                && !call.calls(symbol::PREFIX)
                && !calls::returns_twice(**call)
                && call
                    .called_function()
                    .and_then(library::behavior)
                    .is_none_or(|it| it == library::Behavior::CallsBack)
        };
        landing_pads::stop_at_every_pad(module, self.function);
        let throwing = Vec::from_iter(instructions.iter().filter(may_unwind));
        let ty = landing_pads::pad_type(module, self.function);
        // A landing pad of type `token` has no exception that could be resumed.
        if !throwing.is_empty() && ty != module.token() {
            self.function.ensure_personality(module);
            let builder = Builder::at_end(module, self.function.add_block());
            builder.resume(builder.landing_pad(ty, None));
            throwing.into_iter().for_each(|&call| landing_pads::redirect(module, call, builder.block()));
        }
    }
}

fn is_suspension(instruction: Value) -> bool {
    instruction.calls_exactly("llvm.coro.suspend")
}

fn ends_normally(instruction: Value) -> bool {
    instruction.calls_exactly("llvm.coro.end") && instruction.operand(1).is_zero()
}

/// Where control goes when a suspension gives this result. Without a `switch`, that is the suspension itself.
fn goes_on_at(suspension: Value, result: i64) -> Value {
    let switch =
        suspension.next().filter(|next| next.is(Opcode::LLVMSwitch) && next.operand(0) == suspension);
    switch.and_then(|switch| switch.successor_for(result).instructions().next()).unwrap_or(suspension)
}

/// Whether a path from one of `starts` meets an instruction that is `wanted` before one that `stops` it.
fn reaches(mut starts: Vec<Value>, stops: impl Fn(Value) -> bool, wanted: impl Fn(Value) -> bool) -> bool {
    let mut seen = FxHashSet::default();
    while let Some(start) = starts.pop() {
        for at in std::iter::successors(Some(start), |at| at.next()).take_while(|&at| !stops(at)) {
            if wanted(at) {
                return true;
            }
            if at.is_terminator() {
                let unseen = at.successors().filter(|&block| seen.insert(block));
                starts.extend(unseen.filter_map(|block| block.instructions().next()));
            }
        }
    }
    false
}
