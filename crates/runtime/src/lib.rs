//! Rootward's runtime: a tracing heap and a counted heap behind the one C interface of
//! `include/rootward.h`.
//!
//! The feature `export-tracing` or `export-counted` gives one heap's functions their C names.
//! Without either, a JIT can host both. Rust code uses either through the safe types of [`native`].

#![cfg_attr(
    any(portable, feature = "typed-only"),
    allow(
        dead_code,
        unused_imports,
        unused_macros,
        reason = "much is only for shared heaps and plain modules"
    )
)]

#[macro_use]
mod report;
#[macro_use]
mod exports;
#[macro_use]
mod tracing;

mod abi;
mod api;
#[cfg(not(any(portable, feature = "typed-only")))]
mod boehm;
mod callbacks;
mod counted;
#[cfg(not(portable))]
#[doc(hidden)]
pub mod hosted;
mod limit;
pub mod native;
mod observe;
mod settings;
mod shape;
#[cfg(not(portable))]
mod sharing;
mod stack;
mod stat;
mod tagging;

pub use shape::Shape;
pub use stat::Stat;

/// The text of `rootward.h`.
pub const HEADER: &str = include_str!("../include/rootward.h");
