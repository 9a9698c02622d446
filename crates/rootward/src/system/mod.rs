//! All that this crate knows of operating systems, object files and linkers. The rest of the library reaches
//! the operating system through this folder, or through Rust's standard library. Settings that hold for a
//! whole process are the command's own, in its `limits.rs`.

pub mod archive;
pub mod dll;
pub mod driver;
pub mod files;
pub mod libraries;
pub mod loader;
pub mod object;
pub mod process;
pub mod runtime;
pub mod toolchain;
