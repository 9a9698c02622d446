//! The tracing heap.

/// Every function of this heap, for a JIT.
pub fn symbols() -> Vec<(&'static str, usize)> {
    symbol_table![rootward_keep_alive]
}

#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
extern "C" fn rootward_keep_alive(_object: usize) {}
