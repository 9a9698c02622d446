//! What compiled code and the runtime agree on, each defined once: the GC map of a function
//! ([`record`]), the data and calls of the inlined fast paths ([`abi`]) and tag schemes ([`Tags`]).
//!
//! The bytes described here are stored in users' objects and are kept for good. The Rust
//! interface is internal to Rootward and may change in any release.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod abi;
mod bits;
pub mod record;
mod slots;
mod tags;

pub use slots::SlotSet;
pub use tags::{TagError, Tags};
