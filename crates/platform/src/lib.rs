//! All that the stack walker and the heaps know of a processor ([`arch`]) and of an operating system
//! ([`os`]). Internal to Rootward: any release may change this interface.

pub mod arch;
pub mod os;
