//! Rootward's runtime: a [`tracing`] heap and a [`counted`] heap behind the one C interface of
//! `include/rootward.h`.
//!
//! The feature `export-tracing` or `export-counted` gives one heap's functions their C names.
//! Without either, a JIT can host both, and finds their functions with `symbols()`.
//! Rust code uses either through the safe types of [`native`].

/// A heap's functions as `(C name, address)`. Each is named as in C, and marked
/// `#[cfg_attr(feature = "export-...", unsafe(no_mangle))]`.
macro_rules! symbol_table {
    ($($function:ident),* $(,)?) => {
        vec![$((stringify!($function), $function as *const () as usize)),*]
    };
}

#[macro_use]
mod report;

#[doc(hidden)]
pub mod counted;
mod limit;
pub mod native;
mod settings;
mod shape;
mod stat;
#[doc(hidden)]
pub mod tracing;

pub use shape::Shape;
pub use stat::Stat;

/// The text of `rootward.h`.
pub const HEADER: &str = include_str!("../include/rootward.h");
