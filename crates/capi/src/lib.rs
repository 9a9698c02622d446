//! The functions of `include/rootward_compiler.h`, which is generated from this crate.
//!
//! All `unsafe` here has the obligation that the header puts on the caller: a pointer is null or
//! valid, a string ends in NUL, an array is as long as its count, and nothing is used once freed.

#![allow(clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

mod arguments;
mod compile;
mod jit;
mod options;
mod report;
