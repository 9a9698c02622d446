//! Reports on heap snapshots: what holds the memory, and what has grown.
//!
//! An object *retains* what would be freed with it, which is the objects that it dominates. All steps take
//! near-linear time and no recursion, whatever the heap's shape.

mod dominators;
mod json;
mod paths;
mod progress;
mod read;
mod report;
mod snapshot;
mod text;

pub use self::paths::{Path, Step};
pub use self::progress::Progress;
pub use self::read::ReadError;
pub use self::report::{Amount, Census, Change, Growth, Heap, Object, Root, Summary, Type};
