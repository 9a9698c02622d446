//! The heap for native Rust code, with no way to hold a stale reference.
//!
//! A [`Gc`] borrows its [`Scope`], and whatever can collect takes the scope mutably, so the borrow
//! checker ends every `Gc` before objects move. A [`Handle`] or a [`Pinned`] lasts longer.
//!
//! ```
//! use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
//! use rootward_runtime::native::{Field, Heap};
//!
//! rootward_runtime::record! {
//!     struct Node { next: Field<Node>, value: AtomicI64 }
//! }
//!
//! Heap::hosted().scope(|scope| {
//!     let (first, second) = (scope.alloc::<Node>(), scope.alloc::<Node>());
//!     second.get(scope).value.store(7, Relaxed);
//!     first.get(scope).next.set(scope, Some(second.get(scope)));
//!     drop(second);
//!     scope.collect();
//!     assert_eq!(first.get(scope).next.get(scope).unwrap().value.load(Relaxed), 7);
//! });
//! ```
//!
//! Keeping a `Gc` over a collection does not compile:
//!
//! ```compile_fail,E0502
//! # use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
//! rootward_runtime::native::Heap::hosted().scope(|scope| {
//!     let number = scope.alloc::<AtomicI64>().get(scope);
//!     scope.collect();
//!     number.load(Relaxed);
//! });
//! ```

mod calls;
mod layout;
mod objects;
mod references;
mod scope;

pub use layout::{Array, Ephemeron, Field, Layout, Weak};
pub use references::{Gc, Handle, Pinned};
pub use scope::{Heap, Scope};
