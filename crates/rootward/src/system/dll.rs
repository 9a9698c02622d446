//! The runtime as a DLL. On Windows, images share a heap by all importing it from there.

use crate::Heap;

/// The linker's script by which the DLL exports the runtime's calls, and nothing of Rust's.
pub const EXPORTS: &str = "{ global: rootward_*; local: rootward_abi_thread; *; };";

pub fn name(heap: Heap) -> String {
    format!("rootward_{}.dll", heap.name())
}

/// Whether a file is the runtime's DLL, or one that imports it.
pub fn is_needed_by(bytes: &[u8]) -> bool {
    let has = |name: String| bytes.windows(name.len()).any(|part| part == name.as_bytes());
    bytes.starts_with(b"MZ") && [Heap::Tracing, Heap::Counted].map(name).into_iter().any(has)
}
