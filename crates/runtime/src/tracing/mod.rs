//! The tracing heap: a copying nursery, a mark-region old generation that can evacuate, and huge
//! objects. `docs/heap.md` tells how the parts fit.
//!
//! | Module | Job; each imports only those above it |
//! |---|---|
//! | [`object`], [`decoder`], [`list`] | the object model, the way from a word to its object, and a container |
//! | [`spaces`] | the memory of both generations, its allocators, and the remembered set |
//! | [`policy`] | when to collect, how large to be, and how much to do at a time |
//! | [`tracer`] | the minor collection and the marker, and the helper threads that share their work |
//! | [`weak`] | finalizers, disappearing links, and the clearing of ephemerons |
//! | [`threads`] | each thread's state, and the handshake that stops the world |
//! | [`roots`] | all that keeps objects alive from outside the heap |
//! | [`collector`] | the heap as a whole, its lock, the steps of a pause, and the old generation's cycle |
//! | [`mutator`] | what a program's thread does in the runtime: allocate, mark, log, suspend, stop the others |

/// The name of the thread-local [`threads::Thread`]. The host of a JIT keeps the C name free.
#[cfg(feature = "export-tracing")]
macro_rules! thread_symbol {
    () => {
        "rootward_abi_thread"
    };
}
#[cfg(not(feature = "export-tracing"))]
macro_rules! thread_symbol {
    () => {
        concat!("rootward.thread.", env!("CARGO_PKG_VERSION"))
    };
}

pub mod collector;
pub mod decoder;
mod list;
pub mod mutator;
pub mod object;
mod policy;
pub mod roots;
pub mod spaces;
pub mod threads;
mod tracer;
pub mod weak;
