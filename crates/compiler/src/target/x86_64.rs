//! x86-64.

use object::Architecture;
use rootward_map::record::Register;

use super::{Processor, ResultRegisters, features, returns_in_registers};
use crate::diagnostic::Fallible;
use crate::ir::calls;
use crate::llvm::{Convention, Module, Position, Tail, Value};

pub(super) static PROCESSOR: Processor = Processor {
    names: &["x86_64", "amd64"],
    architecture: Architecture::X86_64,
    is_host: cfg!(target_arch = "x86_64"),
    baseline_cpu: "x86-64",
    frame_registers: [(7, Register::Stack), (6, Register::Frame), (3, Register::Base)],
    result_registers: ResultRegisters { words: 3, vectors: 4, vectors_per_float: 2 },
    unsupported_hardening: |_| None,
    admit_roots: |_| Ok(()),
    allow_safepoints,
    needs_retpoline,
    avoid_back_end_faults,
    reaches_frame_from_above,
    has_scalable_frames: |_, _| false,
    thread_state_afresh: None,
};

const LOAD_HARDENING: &str = "speculative_load_hardening";
/// With any of these features, LLVM makes each indirect call through a thunk of its own.
const RETPOLINE_FEATURES: [&str; 3] = ["+retpoline", "+lvi-cfi", "+seses"];

fn has_retpolines(function: Value, module_features: &str) -> bool {
    let features = features(function, module_features);
    RETPOLINE_FEATURES.iter().any(|name| features.contains(name))
}

fn needs_retpoline(call: Value, module_features: &str) -> bool {
    // A `nonlazybind` or `regcall` function is called indirectly too, by its address from the GOT.
    let is_direct =
        |callee: Value| !callee.has_attribute("nonlazybind") && callee.convention() != Convention::REGCALL;
    !call.called_function().is_some_and(is_direct) && has_retpolines(call.function(), module_features)
}

fn allow_safepoints(module: &Module, function: Value, module_features: &str) {
    // LLVM's load hardening stops with a fatal error at a safepoint. `seses` puts a fence before each
    // access and branch, which is slower but rules out at least the same speculation.
    if function.has_attribute(LOAD_HARDENING) {
        function.remove_attributes(Position::Function, &[LOAD_HARDENING]);
        let features = format!("{},+seses", features(function, module_features));
        let features = module.text_attribute("target-features", features.trim_start_matches(','));
        function.add_attribute(Position::Function, features);
    }
    // `setjmp` cannot be called through one of our thunks. A call through the PLT needs no retpoline.
    if has_retpolines(function, module_features) {
        let reentries = function.instructions().into_iter().filter(|&call| calls::returns_twice(call));
        for callee in reentries.filter_map(Value::called_function) {
            callee.remove_attributes(Position::Function, &["nonlazybind"]);
        }
    }
}

/// In `tailcc`, LLVM 22 does not move the stack arguments of a `musttail` call into place, but it does
/// move those of a `tail` call. So `musttail` becomes `tail`, which this convention also guarantees.
fn avoid_back_end_faults(module: &Module, function: Value) -> Fallible {
    if function.convention().guarantees_tail_calls() {
        function.remove_attributes(Position::Function, &["disable-tail-calls"]);
        // A call that cannot be a jump stays `musttail`, so that LLVM still reports it.
        let can_jump = |call: &Value| call.tail() == Tail::Must && returns_in_registers(module, call.ty());
        function.instructions().into_iter().filter(can_jump).for_each(|call| call.set_tail(Tail::May));
    }
    Ok(())
}

/// With a frame pointer, the words nearest to it have one-byte displacements.
fn reaches_frame_from_above(function: Value) -> bool {
    let pointer = function.attribute(Position::Function, "frame-pointer").map(|kind| kind.text());
    matches!(pointer.as_deref(), Some("all" | "non-leaf"))
}
