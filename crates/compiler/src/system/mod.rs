//! All that the compiler knows of operating systems and their object formats: Linux with glibc, and ELF.
//!
//! The rest of the compiler uses only the names that are exported here.

mod elf;
mod linux;

pub use elf::{ObjectFile, constructor_section, text_section};
pub use linux::{cross_linker, cross_linker_package, has_runtime, is_supported, triple};
