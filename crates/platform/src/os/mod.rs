//! The operating system, with its C library and its unwinder.
//!
//! To add one, write a folder with the modules `limits`, `memory`, `process`, `signals` and `threads` of `linux`,
//! and list it below. `portable` has the others.

pub mod allocator;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "wasi", windows))]
#[path = "pages.rs"]
pub mod memory;
#[cfg(portable)]
mod portable;
#[cfg(target_os = "wasi")]
mod wasi;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(portable)]
pub use portable::*;
#[cfg(target_os = "wasi")]
pub use wasi::*;
#[cfg(windows)]
pub use windows::*;
