//! All that the stack walker and the heaps know of a processor ([`arch`]) and of an operating system
//! ([`os`]). Internal to Rootward: any release may change this interface.
//!
//! With glibc on x86-64 and AArch64, the runtime walks stacks and has assembly of its own. Every other target is
//! *portable*: frames are linked, compiled code calls the runtime as C does, and a process has one copy of it.

pub mod arch;
pub mod os;
