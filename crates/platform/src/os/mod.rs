//! The operating system, with its C library and its unwinder. To add one, write a folder with the same
//! modules as `linux`, and list it below.

#[cfg(not(target_os = "linux"))]
compile_error!("Rootward's runtime does not know this operating system");

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub use linux::*;
