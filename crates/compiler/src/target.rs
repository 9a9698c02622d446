//! All that the compiler knows of particular processors and systems. The object format is in `object`.

use rootward_map::record::Register;

use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::llvm::{Convention, Kind, Module, Position, Tail, Type, Value};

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

    /// The section in which an object for another C library than glibc names its triple.
    pub const OTHER_LIBRARY_SECTION: &str = ".rootward.triple";

    /// The target of a triple that there is a runtime for, or the host if the triple is empty.
    pub fn parse(triple: &str) -> Fallible<Self> {
        let target = Self::of_code(triple)?;
        if !has_glibc(triple) {
            let cause = format!("there is no runtime for {triple}: Rootward links programs with glibc only");
            let remedy = format!(
                "build with --target {}, and with --static for a program that needs no C library installed",
                target.triple()
            );
            return Err(Diagnostic::new("target", cause, remedy).into());
        }
        Ok(target)
    }

    /// The same for a triple with any C library, which makes no difference to the code.
    pub(crate) fn of_code(triple: &str) -> Fallible<Self> {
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

    /// Whether the back end gives a function a prologue, and so a frame of its own.
    pub(crate) fn gives_frame(self, function: Value) -> bool {
        self != Self::AArch64 || function.convention() != Convention::GHC
    }

    /// Refuses the calls that the back end cannot make, and spells others so that it gets them right.
    pub(crate) fn avoid_back_end_faults(self, module: &Module) -> Fallible {
        for function in module.emitted_functions() {
            if self == Self::X86_64 && function.convention().guarantees_tail_calls() {
                move_stack_arguments(module, function);
            }
            for call in function.instructions().into_iter().filter(|call| call.is_call()) {
                self.admit(call)?;
                if self == Self::AArch64 {
                    avoid_fast_selection(module, call);
                }
            }
        }
        Ok(())
    }

    fn admit(self, call: Value) -> Fallible {
        let function = call.function();
        let is_copied = |index| function.attribute(Position::Parameter(index), "byval").is_some();
        if call.convention() == Convention::ANY_REGISTER && call.argument_count() > 0 {
            refuse(call, "`anyregcc` gives arguments a place only in a patchpoint", "use `preserve_allcc`")
        } else if self == Self::AArch64
            && call.tail() == Tail::Must
            && (0..function.parameters().len()).any(is_copied)
        {
            refuse(
                call,
                "on AArch64, LLVM makes no tail call from a function with a `byval` parameter",
                "pass the fields as values, or pass a plain pointer as clang does; or drop `musttail`",
            )
        } else {
            Ok(())
        }
    }

    /// Whether the highest words of a function's frame take the shortest instructions to reach.
    pub(crate) fn reaches_frame_from_above(self, function: Value) -> bool {
        let pointer = function.attribute(Position::Function, "frame-pointer").map(|kind| kind.text());
        self == Self::X86_64 && matches!(pointer.as_deref(), Some("all" | "non-leaf"))
    }

    /// Whether a function's frame size may depend on the vector length, which only a frame pointer
    /// lets the stack walker step over.
    pub(crate) fn has_scalable_frames(self, function: Value, given: &str) -> bool {
        self == Self::AArch64 && ["+sve", "+sme"].iter().any(|name| features(function, given).contains(name))
    }
}

/// For x86-64, LLVM 22 leaves the stack arguments of a `musttail` call in `tailcc` as they were, but
/// moves those of a `tail` call.
fn move_stack_arguments(module: &Module, function: Value) {
    function.remove_attributes(Position::Function, &["disable-tail-calls"]);
    // If it cannot jump, it must still say so.
    let can_jump = |call: &Value| call.tail() == Tail::Must && returns_in_registers(module, call.ty());
    function.instructions().into_iter().filter(can_jump).for_each(|call| call.set_tail(Tail::May));
}

/// For AArch64, the instruction selector of unoptimized code passes arguments as C does, whatever the
/// convention. It leaves a call with `inreg` to the other selector, where that means nothing.
fn avoid_fast_selection(module: &Module, call: Value) {
    let is_like_c = [Convention::C, Convention::FAST, Convention::PRESERVE_MOST].contains(&call.convention());
    if is_like_c || call.tail() == Tail::Must || call.callee().is_inline_assembly() {
        return;
    }
    // No argument may have two of these.
    let is_plain = |&index: &usize| {
        ["byval", "byref", "sret", "nest"]
            .iter()
            .all(|name| call.attribute(Position::Parameter(index), name).is_none())
    };
    if let Some(index) = (0..call.argument_count()).find(is_plain) {
        call.add_attribute(Position::Parameter(index), module.attribute("inreg", 0));
    }
}

/// Whether a triple names glibc, or no C library: what follows `linux` is the environment.
pub(crate) fn has_glibc(triple: &str) -> bool {
    let environment = triple.split('-').skip_while(|&part| part != "linux").nth(1).unwrap_or_default();
    environment.starts_with("gnu") || ["", "unknown", "elf"].contains(&environment)
}

/// A function's own processor features, which replace those that are given for the whole module.
pub(crate) fn features(function: Value, given: &str) -> String {
    function
        .attribute(Position::Function, "target-features")
        .map_or_else(|| given.to_owned(), |own| own.text())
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
