//! The fast paths that the tracing heap has the compiler inline: allocation, the write barrier and the poll.
//! With the user's own collector, the module gives them as [`hooks`]. The counted heap's are in [`counted`].
//!
//! This folder knows *what* they are: the fields of the thread's state, object headers, and which functions
//! of the runtime the slow paths call. The passes of `lower` and `counting` decide *where* they go, and know
//! none of that.

pub mod allocation;
pub mod barrier;
pub mod cards;
pub mod counted;
pub mod hooks;
pub mod poll;
pub mod thread_state;

/// The most allocations or barriers to inline in one block. A block with more is usually building a large
/// literal. There they are left to the runtime, as the back end's time is quadratic in such branches.
pub const MAX_PER_BLOCK: usize = 128;
