//! Windows, with MinGW's C library.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "each item is described in `linux`")]

pub mod limits;
pub mod process;
pub(super) mod system_pages;
pub mod threads;
