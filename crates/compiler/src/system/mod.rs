//! All that code generation knows of operating systems and their object formats.
//!
//! The rest of the compiler uses only the names that are exported here. The exception is `verify/object.rs`,
//! which reads the finished ELF file with code of its own, so that it shares no mistake with the writer.

mod elf;

pub use elf::{ObjectFile, constructor_section, text_section};

/// An operating system with a C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// Linux with glibc.
    Glibc,
    /// Linux with musl.
    Musl,
    /// WASI's first preview.
    Wasi,
    /// Windows with MinGW.
    MinGw,
    /// macOS.
    Darwin,
}

impl System {
    /// The system of a triple. One that names Linux and no C library means glibc.
    pub(crate) fn of(triple: &str) -> Option<Self> {
        let has = |names: &[&str]| triple.split('-').skip(1).any(|part| names.contains(&part));
        let library = triple.split('-').skip_while(|&part| part != "linux").nth(1).unwrap_or_default();
        match () {
            () if is_linux(triple) && ["", "unknown", "elf"].contains(&library) => Some(Self::Glibc),
            () if is_linux(triple) && library.starts_with("gnu") => Some(Self::Glibc),
            () if is_linux(triple) && library == "musl" => Some(Self::Musl),
            () if has(&["wasi", "wasip1"]) && !has(&["threads"]) => Some(Self::Wasi),
            () if has(&["mingw32"]) || has(&["windows"]) && has(&["gnu"]) => Some(Self::MinGw),
            () if triple.contains("-apple-macos") || triple.contains("-apple-darwin") => Some(Self::Darwin),
            () => None,
        }
    }

    /// Whether its objects are ELF files.
    pub fn is_elf(self) -> bool {
        matches!(self, Self::Glibc | Self::Musl)
    }
}

/// Whether a triple names 64-bit Linux, with any C library.
pub fn is_linux(triple: &str) -> bool {
    triple.split('-').any(|part| part == "linux") && !triple.ends_with("32")
}
