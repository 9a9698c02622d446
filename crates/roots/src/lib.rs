//! Finds the roots of code compiled by Rootward, for any collector.
//!
//! A [`Walker`] visits the roots of a stack, and a [`Registry`] those of globals. A root is the
//! address of a word, which a moving collector overwrites. Compiled code recomputes its derived
//! pointers from those words, so there are no (base, derived) pairs to handle.
//!
//! ```
//! use rootward_roots::{Anchor, Walker};
//!
//! let mut roots = Vec::new();
//! // SAFETY: the anchor's frame is this one, which outlives the walk.
//! let frames = unsafe { Walker::new().walk(Anchor::here(), None, |slot, _| roots.push(slot)) }?;
//! assert!(frames > 0 && roots.is_empty()); // No compiled code called us.
//! # Ok::<(), rootward_roots::WalkError>(())
//! ```
//!
//! The feature `export` adds the C interface of `include/rootward_roots.h`.

mod anchor;
#[cfg(feature = "export")]
mod c_api;
mod cache;
mod cfi;
mod check;
mod deopt;
mod error;
mod fde;
mod linked;
mod registry;
mod site;
mod stack;
mod variables;
mod walker;
mod watermarks;

pub use anchor::Anchor;
pub use deopt::DeoptValue;
pub use error::WalkError;
pub use registry::{Heap, Mismatch, Registry, ThreadLocals};
pub use rootward_map::Tags;
pub use rootward_map::abi::{Module, Region, Run, flag};
pub use site::RootKind;
pub use stack::StackRoots;
pub use variables::visit_region;
pub use walker::Walker;

/// The text of `rootward_roots.h`.
pub const HEADER: &str = include_str!("../include/rootward_roots.h");
