//! x86-64.

use llvm_sys::target;
use object::{Architecture, elf};
use rootward_map::abi::symbol;
use rootward_map::record::Register;

use super::{DirectCall, MachineCode, Processor, ResultRegisters, features, returns_in_registers};
use crate::diagnostic::Fallible;
use crate::ir::calls;
use crate::llvm::{Builder, Convention, Module, Position, Tail, Value};

pub(super) static PROCESSOR: Processor = Processor {
    names: &["x86_64", "amd64"],
    architecture: Architecture::X86_64,
    is_host: cfg!(target_arch = "x86_64"),
    back_end: &[
        target::LLVMInitializeX86TargetInfo,
        target::LLVMInitializeX86Target,
        target::LLVMInitializeX86TargetMC,
        target::LLVMInitializeX86AsmPrinter,
        target::LLVMInitializeX86AsmParser,
    ],
    machine_code: MachineCode { ends_in_call, direct_call },
    baseline_cpu: "x86-64",
    baseline_features: "",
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
    // On Windows, `conventions` replaces `tailcc`.
    if function.convention().guarantees_tail_calls() && !module.triple().contains("windows") {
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

/// The thread's block has an array with the thread-local storage of each image.
pub(super) fn windows_thread_state_afresh(builder: &Builder, _: Option<Value>) -> Value {
    let text = format!(
        "movl _tls_index(%rip), ${{0:k}}\nshlq $$3, $0\naddq %gs:0x58, $0\nmovq ($0), $0\nleaq {}@SECREL32($0), $0",
        symbol::THREAD
    );
    builder.assembly(builder.module.pointer(), &text, "=r,~{flags}", &[])
}

/// The runtime's function changes no other register, so this need not count as a call.
pub(crate) fn windows_imported_thread_state(builder: &Builder) -> Value {
    builder.assembly(
        builder.module.pointer(),
        &format!("callq {}", symbol::THREAD_STATE),
        "={rax},~{flags}",
        &[],
    )
}

fn ends_in_call(code: &[u8]) -> bool {
    let last = |count| code.len().checked_sub(count).map(|start| &code[start..]);
    // `call` with a displacement, or with a ModRM byte and the bytes that this asks for.
    let is_indirect = |length| match last(length) {
        Some(&[0xff, modrm, ref rest @ ..]) if modrm >> 3 & 7 == 2 => {
            let (mode, has_sib) = (modrm >> 6, modrm >> 6 != 3 && modrm & 7 == 4);
            let base = if has_sib { rest.first().map_or(0, |sib| sib & 7) } else { modrm & 7 };
            let displacement = match mode {
                1 => 1,
                2 => 4,
                0 if base == 5 => 4,
                _ => 0,
            };
            rest.len() == usize::from(has_sib) + displacement
        }
        _ => false,
    };
    last(5).is_some_and(|call| call[0] == 0xe8) || (2..=7).any(is_indirect)
}

/// The displacement is the call's last four bytes, and counts from the call's end.
fn direct_call(kind: elf::RelocationType, before: &[u8]) -> Option<DirectCall> {
    let is_call = match kind {
        elf::R_X86_64_PLT32 => before.ends_with(&[0xe8]),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX => before.ends_with(&[0xff, 0x15]),
        _ => false,
    };
    is_call.then_some(DirectCall { bytes_to_return: 4, addend_bias: 4 })
}
