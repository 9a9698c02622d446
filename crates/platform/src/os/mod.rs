//! The operating system, with its C library and its unwinder.
//!
//! To add one, write a module with the `limits` and `threads` of `linux` and with the `system_pages` that `pages.rs`
//! needs. List it below, and name its `errno` in `process`. `portable` has the rest.

pub mod allocator;

#[cfg(any(target_os = "macos", windows))]
mod destructors;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(not(target_os = "linux"))]
#[path = "pages.rs"]
pub mod memory;
#[cfg(portable)]
mod portable;
pub mod process;
#[cfg(unix)]
pub mod signals;
#[cfg(target_os = "wasi")]
mod wasi;
#[cfg(windows)]
mod windows;

/// See `memory::PAGE`.
#[cfg(not(target_os = "linux"))]
const PAGE: usize = 64 << 10;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
#[cfg(portable)]
pub use portable::*;
#[cfg(target_os = "wasi")]
pub use wasi::*;
#[cfg(windows)]
pub use windows::*;
