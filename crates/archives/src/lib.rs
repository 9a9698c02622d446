//! The runtime's static libraries and C headers, embedded so that the command needs no other file.
//!
//! This crate is internal to Rootward and may change in any release.

#![forbid(unsafe_code)]

pub mod added;
mod package;

/// A static library that compiled code can link with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// `rootward.h` on the tracing heap.
    Tracing,
    /// The same for a program that never meets a module with `--references=all`.
    Typed,
    /// `rootward.h` on the counted heap.
    Counted,
    /// `rootward_roots.h`, for a collector of the user's.
    Roots,
}

/// Each C header's file name and text.
pub const HEADERS: &[(&str, &str)] =
    &[("rootward.h", rootward_runtime::HEADER), ("rootward_roots.h", rootward_roots::HEADER)];

static ARCHIVES: &[(Library, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/archives.rs"));

/// The bytes of a library for `x86_64-unknown-linux-gnu` or `aarch64-unknown-linux-gnu`.
///
/// A target is included if, when this crate was built, the Rust toolchain had its standard library,
/// or `ROOTWARD_CROSS_RUST` was the prefix of a toolchain that had it.
pub fn archive(library: Library, triple: &str) -> Option<&'static [u8]> {
    ARCHIVES
        .iter()
        .find(|&&(kind, target, _)| (kind, target) == (library, triple))
        .map(|&(_, _, bytes)| bytes)
}
