//! Analyses that several stages share. They answer questions about IR, and never change it.

pub mod accesses;
pub mod addresses;
pub mod boehm;
pub mod call_graph;
pub mod calls;
pub mod contents;
pub mod graph;
pub mod layout;
pub mod leaves;
pub mod library;
pub mod place;
pub mod statepoint;
pub mod timeline;
