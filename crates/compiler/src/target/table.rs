//! The targets, and the triples that name them.

use object::Architecture;

use super::{Processor, aarch64, riscv64, wasm32, x86_64};
use crate::diagnostic::{Diagnostic, Fallible};
use crate::system::{self, System};

/// A processor and a system that there is a runtime for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// x86-64 Linux with glibc.
    X86_64,
    /// AArch64 Linux with glibc.
    AArch64,
    /// x86-64 Linux with musl.
    Musl,
    /// 64-bit RISC-V Linux with glibc.
    RiscV64,
    /// WebAssembly with WASI.
    Wasm32,
    /// x86-64 Windows with MinGW.
    Windows,
    /// macOS on Apple's processors. No program has been run there.
    MacOs,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 7] =
        [Self::X86_64, Self::AArch64, Self::Musl, Self::RiscV64, Self::Wasm32, Self::Windows, Self::MacOs];

    /// The target that this code runs on.
    pub const HOST: Self = if aarch64::PROCESSOR.is_host { Self::AArch64 } else { Self::X86_64 };

    /// The section in which a Linux object for a C library other than glibc records its triple.
    pub const OTHER_LIBRARY_SECTION: &str = ".rootward.triple";

    fn row(self) -> (&'static Processor, System, &'static str) {
        match self {
            Self::X86_64 => (&x86_64::PROCESSOR, System::Glibc, "x86_64-unknown-linux-gnu"),
            Self::AArch64 => (&aarch64::PROCESSOR, System::Glibc, "aarch64-unknown-linux-gnu"),
            Self::Musl => (&x86_64::PROCESSOR, System::Musl, "x86_64-unknown-linux-musl"),
            Self::RiscV64 => (&riscv64::PROCESSOR, System::Glibc, "riscv64-unknown-linux-gnu"),
            Self::Wasm32 => (&wasm32::PROCESSOR, System::Wasi, "wasm32-unknown-wasip1"),
            Self::Windows => (&x86_64::PROCESSOR, System::MinGw, "x86_64-w64-windows-gnu"),
            Self::MacOs => (&aarch64::PROCESSOR, System::Darwin, "arm64-apple-macosx13.0.0"),
        }
    }

    pub(crate) fn processor(self) -> &'static Processor {
        self.row().0
    }

    /// Its operating system and C library.
    pub fn system(self) -> System {
        self.row().1
    }

    /// LLVM's spelling of its triple.
    pub fn triple(self) -> &'static str {
        self.row().2
    }

    /// The shortest spelling.
    pub fn name(self) -> String {
        self.triple().replace("-unknown", "").replace("macosx13.0.0", "macos")
    }

    /// Whether it has no GC maps. Its frames are then linked, and compiled code calls its runtime as C does.
    pub fn is_portable(self) -> bool {
        !matches!(self, Self::X86_64 | Self::AArch64)
    }

    /// The target of a triple, or the host if the triple is empty.
    pub fn parse(triple: &str) -> Fallible<Self> {
        let target = Self::of_code(triple)?;
        if target.system() == System::Glibc && !Self::names_glibc(triple) {
            let cause = format!("there is no runtime for {triple}, which has another C library than glibc");
            let remedy = format!(
                "build with --target {}, and with --static for a program that needs no C library installed",
                target.triple()
            );
            return Err(Diagnostic::new("target", cause, remedy).into());
        }
        Ok(target)
    }

    pub(crate) fn names_glibc(triple: &str) -> bool {
        triple.split('-').next() == Some("") || System::of(triple) == Some(System::Glibc)
    }

    /// Like [`Self::parse`], but on Linux takes any C library, since that makes no difference to the code.
    pub(crate) fn of_code(triple: &str) -> Fallible<Self> {
        let with = |system| Self::of_processor(triple)?.with_system(system);
        let is_linux = system::is_linux(triple) || Self::names_glibc(triple);
        System::of(triple).and_then(with).or_else(|| with(System::Glibc).filter(|_| is_linux)).ok_or_else(
            || {
                let remedy = format!("compile for one of {}", Self::ALL.map(Self::name).join(", "));
                Diagnostic::new("target", format!("the target {triple} is not supported"), remedy).into()
            },
        )
    }

    /// The target with the same processor and this system.
    pub(crate) fn with_system(self, system: System) -> Option<Self> {
        let is_wanted =
            |other: &Self| std::ptr::eq(other.processor(), self.processor()) && other.system() == system;
        Self::ALL.into_iter().find(is_wanted)
    }

    /// Looks only at the first part of a triple.
    pub(super) fn of_processor(triple: &str) -> Option<Self> {
        match triple.split('-').next()? {
            "" => Some(Self::HOST),
            name => Self::ALL.into_iter().find(|target| target.processor().names.contains(&name)),
        }
    }

    /// The target of an ELF file that records no triple.
    pub fn of_architecture(architecture: Architecture) -> Option<Self> {
        let is_wanted =
            |target: &Self| target.processor().architecture == architecture && target.system().is_elf();
        Self::ALL.into_iter().find(is_wanted)
    }
}
