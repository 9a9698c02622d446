//! What shows a user the heap, in formats that existing viewers read. Both heaps share it, and it knows neither.
//! `docs/heap-tools.md` tells how it is used.
//!
//! | Module | Job; each imports only those above it |
//! |---|---|
//! | [`numbering`], [`output`], [`symbols`] | interning, files that cannot harm the program, and the names of addresses |
//! | [`snapshot`], [`profile`], [`timeline`] | the graph of objects, sampled allocations, and the collector's phases |

mod numbering;
mod output;
pub mod profile;
pub mod snapshot;
pub mod symbols;
pub mod timeline;
