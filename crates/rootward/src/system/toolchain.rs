//! The C tools of each target, as Debian installs them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rootward_compiler::Target;

use crate::Diagnostic;

/// What compiles C and links for one target.
pub struct Toolchain {
    /// The C compiler that links. `None` stands for clang.
    driver: Option<&'static str>,
    /// The folder of the C library's headers.
    headers: &'static str,
    /// The packages that have these.
    pub packages: &'static str,
    /// Rust's name for the target.
    pub rust: &'static str,
}

impl Toolchain {
    /// The tools of this target.
    pub fn of(target: Target) -> Self {
        let (driver, headers, packages) = match target {
            _ if target == Target::HOST => (Some("cc"), "", "gcc"),
            Target::X86_64 => (Some("x86_64-linux-gnu-gcc"), "", "gcc-x86-64-linux-gnu"),
            Target::AArch64 => (Some("aarch64-linux-gnu-gcc"), "", "gcc-aarch64-linux-gnu"),
            Target::Musl => (Some("x86_64-linux-musl-gcc"), "/usr/include/x86_64-linux-musl", "musl-tools"),
            Target::RiscV64 => (Some("riscv64-linux-gnu-gcc"), "", "g++-riscv64-linux-gnu"),
            Target::Wasm32 => {
                (None, "/usr/include/wasm32-wasi", "lld-22 wasi-libc libclang-rt-22-dev-wasm32")
            }
            Target::Windows => (Some("x86_64-w64-mingw32-gcc"), "", "g++-mingw-w64-x86-64-posix"),
            Target::MacOs => (None, "", "clang-22 lld-22"),
        };
        let rust = match target {
            Target::RiscV64 => "riscv64gc-unknown-linux-gnu",
            Target::Wasm32 => "wasm32-wasip1",
            Target::Windows => "x86_64-pc-windows-gnu",
            Target::MacOs => "aarch64-apple-darwin",
            _ => target.triple(),
        };
        Self { driver, headers, packages, rust }
    }

    /// The C compiler that runs the linker.
    pub fn driver(&self) -> OsString {
        self.driver.map_or_else(|| usual_clang().into(), OsString::from)
    }

    /// The flags by which clang finds the C library's headers, where it does not by itself.
    pub fn header_flags(&self) -> Vec<&'static str> {
        if self.headers.is_empty() { Vec::new() } else { vec!["-nostdlibinc", "-idirafter", self.headers] }
    }

    /// Refuses a C library that is not installed. Clang and the linker would only name one of its files.
    pub fn require_library(&self, target: Target) -> Result<(), Box<Diagnostic>> {
        if target == Target::MacOs
            && !std::env::var_os("SDKROOT").is_some_and(|root| Path::new(&root).is_dir())
        {
            let remedy = "copy the folder that `xcrun --show-sdk-path` prints on a Mac, and set SDKROOT to its full path";
            return Err(Diagnostic::new("linker", "SDKROOT names no SDK for macOS", remedy).into());
        }
        if self.headers.is_empty() || Path::new(self.headers).exists() {
            return Ok(());
        }
        let cause = format!("the C library for {} is not in {}", target.name(), self.headers);
        let remedy = format!(
            "install it (on Debian: apt install {}), or name other tools with --clang and --linker",
            self.packages
        );
        Err(Diagnostic::new("linker", cause, remedy).into())
    }
}

/// The clang of the LLVM that Rootward was built with, or else one on the `PATH`.
pub fn usual_clang() -> PathBuf {
    Some(Path::new(env!("LLVM_TOOLS")).join("clang"))
        .filter(|path| path.is_file())
        .unwrap_or("clang-22".into())
}
