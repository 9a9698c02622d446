//! All that the compiler knows of particular processors and systems. The object format is in `object`.

use rootward_map::record::Register;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{Kind, Module, Position, Tail, Type, Value};

/// A supported target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// x86-64 Linux.
    X86_64,
    /// AArch64 Linux.
    AArch64,
}

impl Target {
    /// The target that this code runs on.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::AArch64 } else { Self::X86_64 };

    /// The target of a triple, or the host if the triple is empty.
    pub fn parse(triple: &str) -> Fallible<Self> {
        let is_linux = triple.split('-').any(|part| part == "linux") && !triple.ends_with("32");
        match triple.split('-').next() {
            Some("") => Ok(Self::HOST),
            Some("x86_64" | "amd64") if is_linux => Ok(Self::X86_64),
            Some("aarch64" | "arm64") if is_linux => Ok(Self::AArch64),
            _ => {
                let remedy = format!("compile for {} or {}", Self::X86_64.triple(), Self::AArch64.triple());
                Err(Diagnostic::new("target", format!("the target {triple} is not supported"), remedy).into())
            }
        }
    }

    /// The usual spelling of its triple.
    pub fn triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-unknown-linux-gnu",
            Self::AArch64 => "aarch64-unknown-linux-gnu",
        }
    }

    /// The C compiler that links for it.
    pub fn linker(self) -> &'static str {
        match self {
            _ if self == Self::HOST => "cc",
            Self::X86_64 => "x86_64-linux-gnu-gcc",
            Self::AArch64 => "aarch64-linux-gnu-gcc",
        }
    }

    pub(crate) fn baseline_cpu(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::AArch64 => "generic",
        }
    }

    /// The register with this DWARF number, if frames are addressed from it.
    pub(crate) fn register(self, number: u16) -> Option<Register> {
        match (self, number) {
            (Self::X86_64, 7) | (Self::AArch64, 31) => Some(Register::Stack),
            (Self::X86_64, 6) | (Self::AArch64, 29) => Some(Register::Frame),
            (Self::X86_64, 3) | (Self::AArch64, 19) => Some(Register::Base),
            _ => None,
        }
    }

    /// Spells calls so that the back end gets them right. For x86-64, LLVM 22 leaves the stack
    /// arguments of a `musttail` call in `tailcc` as they were, but moves those of a `tail` call.
    pub(crate) fn avoid_back_end_faults(self, module: &Module) {
        let functions = module.definitions().into_iter().filter(|_| self == Self::X86_64);
        for function in functions.filter(|function| function.convention().guarantees_tail_calls()) {
            function.remove_attributes(Position::Function, &["disable-tail-calls"]);
            // If it cannot jump, it must still say so.
            let can_jump =
                |call: &Value| call.tail() == Tail::Must && returns_in_registers(module, call.ty());
            let jumps = function.instructions().into_iter().filter(can_jump);
            jumps.for_each(|call| call.set_tail(Tail::May));
        }
    }

    /// Whether the highest words of a function's frame take the shortest instructions to reach.
    pub(crate) fn reaches_frame_from_above(self, function: Value) -> bool {
        let pointer = function.attribute(Position::Function, "frame-pointer").map(|kind| kind.text());
        self == Self::X86_64 && matches!(pointer.as_deref(), Some("all" | "non-leaf"))
    }

    /// Whether a function's frame size may depend on the vector length, which only a frame pointer
    /// lets the stack walker step over.
    pub(crate) fn has_scalable_frames(self, function: Value, features: &str) -> bool {
        let own = function.attribute(Position::Function, "target-features").map(|features| features.text());
        self == Self::AArch64
            && ["+sve", "+sme"].iter().any(|name| own.as_deref().unwrap_or(features).contains(name))
    }
}

/// Whether a vector's lanes have a width that registers have. Others may each take a register.
pub(crate) fn has_machine_lanes(vector: Type) -> bool {
    match vector.element(0).kind() {
        Kind::Integer(bits) => matches!(bits, 1 | 8 | 16 | 32 | 64),
        _ => true,
    }
}

/// Whether a result surely comes back in registers, and not through memory that the back end adds.
pub(crate) fn returns_in_registers(module: &Module, result: Type) -> bool {
    let triple = module.triple();
    let is_x86 = triple.starts_with("x86") || triple.is_empty() && Target::HOST == Target::X86_64;
    let (mut words, mut vectors): (u64, u64) = if is_x86 { (3, 4) } else { (8, 8) };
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
            // x86-64 returns only two scalars in vector registers.
            Kind::Float if is_x86 => (&mut vectors, count.saturating_mul(2)),
            Kind::Float | Kind::Vector(_) | Kind::ScalableVector => (&mut vectors, registers(16)),
            Kind::Other => (&mut vectors, count),
        };
        let Some(rest) = left.checked_sub(needed) else { return false };
        *left = rest;
    }
    true
}
