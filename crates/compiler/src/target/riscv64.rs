//! 64-bit RISC-V.

use llvm_sys::target;
use object::Architecture;
use rootward_map::abi::symbol;

use super::{Processor, ResultRegisters};
use crate::llvm::{Builder, Value};

pub(super) static PROCESSOR: Processor = Processor {
    names: &["riscv64", "riscv64gc"],
    architecture: Architecture::Riscv64,
    back_end: &[
        target::LLVMInitializeRISCVTargetInfo,
        target::LLVMInitializeRISCVTarget,
        target::LLVMInitializeRISCVTargetMC,
        target::LLVMInitializeRISCVAsmPrinter,
        target::LLVMInitializeRISCVAsmParser,
    ],
    baseline_cpu: "generic-rv64",
    baseline_features: "+m,+a,+f,+d,+c",
    result_registers: ResultRegisters { words: 2, vectors: 2, vectors_per_float: 1 },
    thread_state_afresh: Some(thread_state_afresh),
    ..Processor::PORTABLE
};

fn thread_state_afresh(builder: &Builder, _: Option<Value>) -> Value {
    let text = format!("la.tls.ie $0, {}\nadd $0, $0, tp", symbol::THREAD);
    builder.assembly(builder.module.pointer(), &text, "=r", &[])
}
