//! The counted heap: objects never move, are freed when their count reaches zero, and garbage cycles
//! are found by trial deletion. It serves one thread. `docs/counting.md` tells how the parts fit.
//!
//! | Module | Job; each imports only those above it |
//! |---|---|
//! | [`object`] | the object model |
//! | [`space`] | the allocator |
//! | [`roots`] | the memory outside the heap whose words own counts |
//! | [`weak`] | the tables of ephemerons and destructors |
//! | [`heap`] | counting, freeing and the cycle collector; it never runs the program's code |
//! | [`mutator`] | the owning thread's access to the heap, and all that may run a destructor or a hook |

pub mod heap;
pub mod mutator;
pub mod object;
pub mod roots;
mod space;
pub mod weak;
