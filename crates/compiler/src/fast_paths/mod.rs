//! The code that a heap has the compiler inline.

pub mod poll;
pub mod thread_state;
