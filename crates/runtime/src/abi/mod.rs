//! The slow paths of the code that the compiler adds. [`rootward_map::abi`] is their contract, and also
//! describes the fast paths, which the compiler inlines.

pub mod allocator;
pub mod counted;
pub mod tracing;
