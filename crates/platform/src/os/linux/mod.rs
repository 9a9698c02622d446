//! Linux, with glibc or musl, and ELF.

#[cfg(not(portable))]
pub mod buffers;
#[cfg(not(portable))]
pub mod images;
pub mod limits;
#[cfg(not(portable))]
pub mod loader;
#[cfg(target_env = "gnu")]
pub mod longjmp;
pub mod memory;
#[cfg(target_env = "musl")]
mod musl;
pub mod output;
pub mod symbols;
pub mod threads;
#[cfg(not(portable))]
pub mod unwind;
