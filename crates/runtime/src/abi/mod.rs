//! The slow paths of the code that the compiler adds. [`rootward_map::abi`] is their contract, and also
//! describes the fast paths, which the compiler inlines.

pub mod allocator;
pub mod counted;
#[cfg(not(any(portable, feature = "typed-only")))]
pub mod plain;
pub mod tracing;

/// A second copy of a portable runtime would have a heap of its own, and not see the roots of the first.
#[cfg(portable)]
fn claim_process(heap: &std::ffi::CStr) {
    static IS_ONLY: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    if !IS_ONLY.get_or_init(|| rootward_platform::os::images::claim_process(heap)) {
        give_up!(
            "the process has two copies of the runtime; give the runtime's DLL as an input when you build the program"
        );
    }
}
