//! AArch64.

use llvm_sys::target;
use object::{Architecture, elf};
use rootward_map::abi::symbol;
use rootward_map::record::Register;

use super::{DirectCall, MachineCode, Processor, ResultRegisters, features};
use crate::diagnostic::{Fallible, refuse};
use crate::llvm::{Builder, Convention, Module, Position, Tail, Value};

pub(super) static PROCESSOR: Processor = Processor {
    names: &["aarch64", "arm64"],
    architecture: Architecture::Aarch64,
    is_host: cfg!(target_arch = "aarch64"),
    back_end: &[
        target::LLVMInitializeAArch64TargetInfo,
        target::LLVMInitializeAArch64Target,
        target::LLVMInitializeAArch64TargetMC,
        target::LLVMInitializeAArch64AsmPrinter,
        target::LLVMInitializeAArch64AsmParser,
    ],
    machine_code: MachineCode { ends_in_call, direct_call },
    baseline_cpu: "generic",
    baseline_features: "",
    frame_registers: [(31, Register::Stack), (29, Register::Frame), (19, Register::Base)],
    result_registers: ResultRegisters { words: 8, vectors: 8, vectors_per_float: 1 },
    unsupported_hardening,
    admit_roots,
    allow_safepoints: |_, _, _| {},
    needs_retpoline: |_, _| false,
    avoid_back_end_faults,
    reaches_frame_from_above: |_| false,
    has_scalable_frames,
    thread_state_afresh: Some(thread_state_afresh),
};

fn unsupported_hardening(function: Value) -> Option<(&'static str, &'static str)> {
    function.has_attribute("shadowcallstack").then_some((
        "the function keeps a shadow call stack in x18, which the runtime overwrites as glibc does",
        "compile it without -fsanitize=shadow-call-stack; -mbranch-protection also guards returns",
    ))
}

/// The back end gives a `ghccc` function no prologue.
fn admit_roots(function: Value) -> Fallible {
    if function.convention() == Convention::GHC {
        let cause =
            "the function holds references over a call, and on AArch64 `ghccc` code has no frame for them";
        return refuse(function, cause, "use `tailcc` or `preserve_nonecc`");
    }
    Ok(())
}

fn avoid_back_end_faults(module: &Module, function: Value) -> Fallible {
    let is_copied = |index| function.attribute(Position::Parameter(index), "byval").is_some();
    for call in function.instructions().into_iter().filter(|call| call.is_call()) {
        if call.tail() == Tail::Must && (0..function.parameters().len()).any(is_copied) {
            return refuse(
                call,
                "on AArch64, LLVM makes no tail call from a function with a `byval` parameter",
                "pass the fields as values, or pass a plain pointer as clang does; or drop `musttail`",
            );
        }
        avoid_fast_isel(module, call);
    }
    Ok(())
}

/// FastISel passes arguments as C does, whatever the call's convention. It leaves a call with an `inreg`
/// argument to SelectionDAG, which ignores that attribute on AArch64.
fn avoid_fast_isel(module: &Module, call: Value) {
    let is_like_c = [Convention::C, Convention::FAST, Convention::PRESERVE_MOST].contains(&call.convention());
    if is_like_c || call.tail() == Tail::Must || call.callee().is_inline_assembly() {
        return;
    }
    // LLVM does not allow `inreg` together with any of these.
    let is_plain = |&index: &usize| {
        ["byval", "byref", "sret", "nest"]
            .iter()
            .all(|name| call.attribute(Position::Parameter(index), name).is_none())
    };
    if let Some(index) = (0..call.argument_count()).find(is_plain) {
        call.add_attribute(Position::Parameter(index), module.attribute("inreg", 0));
    }
}

fn has_scalable_frames(function: Value, module_features: &str) -> bool {
    ["+sve", "+sme"].iter().any(|name| features(function, module_features).contains(name))
}

/// LLVM keeps `tpidr_el0` in a register over calls, so this reads it with inline assembly.
fn thread_state_afresh(builder: &Builder, known_offset: Option<Value>) -> Value {
    let (module, name) = (builder.module, symbol::THREAD);
    let offset = known_offset.unwrap_or_else(|| {
        let text = format!("adrp $0, :gottprel:{name}\nldr $0, [$0, :gottprel_lo12:{name}]");
        builder.assembly(module.word(), &text, "=r", &[])
    });
    builder.advance(builder.assembly(module.pointer(), "mrs $0, tpidr_el0", "=r", &[]), offset)
}

/// Darwin finds a thread-local variable by calling a function of its descriptor, which keeps most registers.
pub(super) fn darwin_thread_state_afresh(builder: &Builder, _: Option<Value>) -> Value {
    let name = symbol::THREAD;
    let text =
        format!("adrp x0, _{name}@TLVPPAGE\nldr x0, [x0, _{name}@TLVPPAGEOFF]\nldr x16, [x0]\nblr x16");
    builder.assembly(builder.module.pointer(), &text, "={x0},~{x9},~{x16},~{x17},~{lr},~{cc}", &[])
}

/// Looks for `bl`, or for `blr` with or without pointer authentication.
fn ends_in_call(code: &[u8]) -> bool {
    let last = code.last_chunk().map_or(0, |&last| u32::from_le_bytes(last));
    last >> 26 == 0b10_0101 || last & 0xfeff_f000 == 0xd63f_0000
}

fn direct_call(kind: elf::RelocationType, _: &[u8]) -> Option<DirectCall> {
    (kind == elf::R_AARCH64_CALL26).then_some(DirectCall { bytes_to_return: 4, addend_bias: 0 })
}
