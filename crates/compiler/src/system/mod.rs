//! All that code generation knows of operating systems and their object formats: Linux with glibc, and ELF.
//!
//! The rest of the compiler uses only the names that are exported here. The exception is `verify/object.rs`,
//! which reads the finished ELF file with code of its own, so that it shares no mistake with the writer.

mod elf;
mod linux;

pub use elf::{ObjectFile, constructor_section, text_section};
pub use linux::{C_LIBRARY, cross_linker, cross_linker_package, has_runtime, is_supported, triple};
