//! Questions about IR, and small edits of it, that several stages share.

pub mod accesses;
pub mod addresses;
pub mod calls;
pub mod contents;
pub mod edges;
pub mod graph;
pub mod layout;
pub mod library;
pub mod place;
pub mod regions;
pub mod rooted;
pub mod statepoint;
pub mod timeline;
