//! The tracing heap: a copying nursery, a mark-region old generation that can evacuate, and huge
//! objects. `docs/heap.md` tells how the parts fit.

#![allow(
    clippy::missing_safety_doc,
    missing_docs,
    reason = "rootward.h and the ABI document the C functions"
)]

mod abi;
mod allocate;
pub mod api;
mod arch;
mod area;
mod bitmap;
mod chunk;
mod collect;
mod errno;
mod exposed;
mod finalizers;
mod full;
mod handles;
mod heap;
mod minor;
mod nursery;
mod object;
mod old;
mod pages;
mod policy;
mod prefetch;
mod remembered;
mod roots;
mod runs;
mod signals;
mod spaces;
mod thread;
mod trace;
mod verify;
mod words;
mod world;

pub use arch::thread_offset;

/// Every function of this heap, for a JIT.
pub fn symbols() -> Vec<(&'static str, usize)> {
    use arch::{rootward_abi_poll, rootward_abi_refill, rootward_abi_remember, rootward_abi_suspend};
    // Keys are destroyed in order, and a thread must leave before a JIT's thread-local roots are freed.
    std::sync::LazyLock::force(&world::EXIT_KEY);
    let stubs =
        symbol_table![rootward_abi_poll, rootward_abi_refill, rootward_abi_remember, rootward_abi_suspend];
    [stubs, abi::symbols(), api::symbols()].concat()
}
