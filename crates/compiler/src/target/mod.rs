//! All that the compiler knows of processors. Operating systems and object formats are in [`crate::system`].
//!
//! To add a processor, write a file that fills in a [`Processor`], and give it a row in [`table`].
//! No pass tests which processor it compiles for.

mod aarch64;
pub mod conventions;
pub mod hardening;
mod riscv64;
mod table;
pub mod wasm32;
mod x86_64;

use object::Architecture;
use object::elf::RelocationType;
use rootward_map::record::Register;

pub use self::table::Target;
pub(crate) use self::x86_64::windows_imported_thread_state;
use crate::diagnostic::{Fallible, refuse};
use crate::llvm::{self, BackEnd, Builder, Convention, Kind, Module, Position, Type, Value};
use crate::system::System;

/// Every processor passes at least this many integer arguments in registers.
pub const REGISTER_ARGUMENTS: usize = 6;

/// The facts about one processor, and the workarounds for its back end in LLVM.
///
/// A `&str` parameter is the module's processor features, to be passed to [`features`].
pub(crate) struct Processor {
    /// The spellings of the first part of its triples, the usual one first.
    names: &'static [&'static str],
    architecture: Architecture,
    is_host: bool,
    back_end: &'static BackEnd,
    pub machine_code: MachineCode,
    /// What code is compiled for without `--cpu`.
    pub baseline_cpu: &'static str,
    pub baseline_features: &'static str,
    /// The DWARF numbers of the registers from which the back end addresses a frame.
    frame_registers: [(u16, Register); 3],
    result_registers: ResultRegisters,
    /// The cause and the remedy, if a function is hardened in a way that calls of the runtime would break.
    unsupported_hardening: fn(Value) -> Option<(&'static str, &'static str)>,
    /// Refuses a function that has roots, if the back end would give it no frame to keep them in.
    pub admit_roots: fn(Value) -> Fallible,
    /// Adapts a function that is about to get safepoints.
    pub allow_safepoints: fn(&Module, Value, &str),
    /// Whether the back end would make a call through a retpoline, which it cannot do for a safepoint.
    needs_retpoline: fn(Value, &str) -> bool,
    /// Rewrites or refuses the calls in a function that the back end would miscompile.
    avoid_back_end_faults: fn(&Module, Value) -> Fallible,
    /// Whether the highest words of a function's frame take the shortest instructions to reach.
    pub reaches_frame_from_above: fn(Value) -> bool,
    /// Whether a function's frame size may depend on the vector length. The stack walker then needs a
    /// frame pointer to step over it.
    pub has_scalable_frames: fn(Value, &str) -> bool,
    /// Computes the address of the thread's state so that LLVM cannot reuse it after a call, given its offset
    /// from the thread pointer if that is known. `None` if LLVM never reuses such an address.
    pub thread_state_afresh: Option<fn(&Builder, Option<Value>) -> Value>,
}

/// How the verifier recognizes calls in a finished object.
pub(crate) struct MachineCode {
    /// Whether the last instruction of this code is a call.
    pub ends_in_call: fn(&[u8]) -> bool,
    /// The direct call that a relocation belongs to, if any, given the code up to the relocated bytes.
    pub direct_call: fn(RelocationType, &[u8]) -> Option<DirectCall>,
}

pub(crate) struct DirectCall {
    /// From the relocated bytes to the return address.
    pub bytes_to_return: usize,
    /// What the relocation's addend lacks of the callee's offset.
    pub addend_bias: u64,
}

/// How many registers of each class can hold a function's result.
#[derive(Clone, Copy)]
struct ResultRegisters {
    words: u64,
    vectors: u64,
    /// How many of `vectors` a scalar float counts for. It is 2 if only half of them may hold scalars.
    vectors_per_float: u64,
}

impl Processor {
    /// The base for a processor that has only linked frames, and so no use for what describes its maps.
    const PORTABLE: Self = Self {
        names: &[],
        architecture: Architecture::Unknown,
        is_host: false,
        back_end: &[],
        machine_code: MachineCode { ends_in_call: |_| false, direct_call: |_, _| None },
        baseline_cpu: "generic",
        baseline_features: "",
        frame_registers: [(u16::MAX, Register::Stack); 3],
        result_registers: ResultRegisters { words: 1, vectors: 1, vectors_per_float: 1 },
        unsupported_hardening: |_| None,
        admit_roots: |_| Ok(()),
        allow_safepoints: |_, _, _| {},
        needs_retpoline: |_, _| false,
        avoid_back_end_faults: |_, _| Ok(()),
        reaches_frame_from_above: |_| false,
        has_scalable_frames: |_, _| false,
        thread_state_afresh: None,
    };
}

impl Target {
    /// See [`Processor::thread_state_afresh`].
    pub(crate) fn thread_state_afresh(self) -> Option<fn(&Builder, Option<Value>) -> Value> {
        match self.system() {
            System::MinGw => Some(x86_64::windows_thread_state_afresh),
            System::Darwin => Some(aarch64::darwin_thread_state_afresh),
            _ => self.processor().thread_state_afresh,
        }
    }

    /// Whether each module defines the thread's state, since the runtime has no assembly to do so.
    pub(crate) fn defines_thread_state(self) -> bool {
        self.is_portable() && self != Self::Windows
    }

    /// The register with this DWARF number, if frames are addressed from it.
    pub(crate) fn register(self, number: u16) -> Option<Register> {
        self.processor().frame_registers.iter().find(|known| known.0 == number).map(|known| known.1)
    }

    pub(crate) fn needs_retpoline(self, call: Value, module_features: &str) -> bool {
        (self.processor().needs_retpoline)(call, module_features)
    }

    /// Refuses the calls that the back end cannot make, and rewrites those that it would miscompile.
    pub(crate) fn avoid_back_end_faults(self, module: &Module) -> Fallible {
        let uses_any_register = |call: &Value| {
            call.is_call() && call.convention() == Convention::ANY_REGISTER && call.argument_count() > 0
        };
        for function in module.emitted_functions() {
            if let Some(call) = function.instructions().into_iter().find(uses_any_register) {
                let cause = "`anyregcc` gives arguments a place only in a patchpoint";
                return refuse(call, cause, "use `preserve_allcc`");
            }
            (self.processor().avoid_back_end_faults)(module, function)?;
        }
        Ok(())
    }
}

/// Must be called before a target machine or a JIT is made.
pub(crate) fn initialize_back_ends() {
    llvm::initialize_back_ends(Target::ALL.into_iter().map(|target| target.processor().back_end));
}

/// A function's processor features: its own if it has any, and otherwise those of the module.
fn features(function: Value, module_features: &str) -> String {
    function
        .attribute(Position::Function, "target-features")
        .map_or_else(|| module_features.to_owned(), |own| own.text())
}

/// Whether a vector's lanes have a width that the hardware supports. If not, each may take a register.
pub(crate) fn has_machine_lanes(vector: Type) -> bool {
    match vector.element(0).kind() {
        Kind::Integer(bits) => matches!(bits, 1 | 8 | 16 | 32 | 64),
        _ => true,
    }
}

/// Whether a result is certain to come back in registers, and not through a hidden `sret` argument.
pub(crate) fn returns_in_registers(module: &Module, result: Type) -> bool {
    let triple = module.triple();
    // `rewrite` also takes modules for other processors, which are assumed to have as many as AArch64.
    let target = Target::of_processor(&triple).unwrap_or(Target::AArch64);
    let ResultRegisters { mut words, mut vectors, vectors_per_float } = target.processor().result_registers;
    let mut pending = vec![(result, 1u64)];
    while let Some((ty, count)) = pending.pop() {
        let registers =
            |bytes| module.size_of(ty).map_or(1, |size| size.div_ceil(bytes)).saturating_mul(count);
        let (left, needed) = match ty.kind() {
            Kind::Void | Kind::Token => continue,
            Kind::Struct(fields) => {
                pending.extend((0..fields).map(|field| (ty.element(field.into()), count)));
                continue;
            }
            Kind::Array(length) => {
                pending.push((ty.element(0), count.saturating_mul(length)));
                continue;
            }
            Kind::Integer(_) | Kind::Pointer | Kind::Reference => (&mut words, registers(8)),
            Kind::Vector(lanes) if !has_machine_lanes(ty) => {
                (&mut words, registers(8).max(count.saturating_mul(lanes.into())))
            }
            Kind::Float => (&mut vectors, count.saturating_mul(vectors_per_float)),
            Kind::Vector(_) | Kind::ScalableVector => (&mut vectors, registers(16)),
            Kind::Other => (&mut vectors, count),
        };
        let Some(rest) = left.checked_sub(needed) else { return false };
        *left = rest;
    }
    true
}
