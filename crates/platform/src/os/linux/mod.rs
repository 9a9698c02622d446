//! Linux, with glibc and ELF.

pub mod allocator;
pub mod images;
pub mod limits;
pub mod loader;
pub mod longjmp;
pub mod memory;
pub mod process;
pub mod signals;
pub mod threads;
pub mod unwind;
