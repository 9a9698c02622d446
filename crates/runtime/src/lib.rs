//! Rootward's runtime: a [`tracing`] heap and a [`counted`] heap behind the one C interface of
//! `include/rootward.h`.
//!
//! The feature `export-tracing` or `export-counted` gives one heap's functions their C names.
//! Without either, a JIT can host both, and finds their functions with `symbols()`.
//! Rust code uses either through the safe types of [`native`].

/// Functions as `(C name, address)`.
macro_rules! symbol_table {
    ($($function:ident),* $(,)?) => {
        vec![$((stringify!($function), $function as *const () as usize)),*]
    };
}

/// Defines C functions, which get their C names with a feature, and `symbols()`, which lists them.
macro_rules! exports {
    (
        feature = $feature:literal;
        $(pub $($qualifier:ident)+ $convention:literal fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*
    ) => {
        $(
            #[cfg_attr(feature = $feature, unsafe(no_mangle))]
            pub $($qualifier)+ $convention fn $name $parameters $(-> $result)? $body
        )*

        pub(super) fn symbols() -> Vec<(&'static str, usize)> {
            symbol_table![$($name),*]
        }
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
