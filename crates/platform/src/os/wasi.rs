//! WebAssembly with WASI: one thread, and one linear memory that only grows.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "each item is described in `linux`")]

pub mod limits {
    pub fn memory() -> usize {
        address_space()
    }

    /// The top bit of an address says that its object is exposed.
    pub fn address_space() -> usize {
        1 << 31
    }
}

pub(super) mod system_pages {
    use std::arch::wasm32;
    use std::ops::Range;

    use crate::os::PAGE;

    /// Engines back a page with memory only once it is touched.
    pub fn obtain(bytes: usize) -> Option<Range<usize>> {
        // At its first call, an older `malloc` takes all the memory that there is for its own.
        drop(std::hint::black_box(Box::new(0)));
        let pages = bytes.div_ceil(PAGE);
        if wasm32::memory_size(0) + pages > super::limits::address_space() / PAGE {
            return None;
        }
        let first = Some(wasm32::memory_grow(0, pages)).filter(|&first| first != usize::MAX)?;
        Some(first * PAGE..(first + pages) * PAGE)
    }

    #[must_use]
    pub unsafe fn commit(_range: Range<usize>) -> bool {
        true
    }

    /// Writes only the pages that are not zero yet, so that an untouched one stays so.
    pub unsafe fn decommit(range: Range<usize>) {
        // SAFETY: the range is ours, and consists of whole pages.
        let words = unsafe { std::slice::from_raw_parts_mut(range.start as *mut u64, range.len() / 8) };
        words
            .chunks_mut(PAGE / 8)
            .filter(|page| page.iter().any(|&word| word != 0))
            .for_each(|page| page.fill(0));
    }

    pub unsafe fn release(_range: Range<usize>) -> bool {
        false
    }
}

/// Rust's standard library calls this, and Debian's wasi-libc is too old to have it.
#[unsafe(no_mangle)]
pub(super) extern "C" fn __errno_location() -> *mut std::ffi::c_int {
    unsafe extern "C" {
        static mut errno: std::ffi::c_int;
    }
    &raw mut errno
}

/// The one thread never ends before its process, and no other can start.
pub mod threads {
    pub struct ExitHook;

    impl ExitHook {
        pub fn new(_hook: extern "C" fn(usize)) -> Option<Self> {
            Some(Self)
        }

        #[must_use]
        pub fn arm(&self, _argument: usize) -> bool {
            true
        }

        pub fn delete(&self) {}

        pub fn others_may_follow(&self) -> bool {
            false
        }
    }

    pub fn may_have_destructors() -> bool {
        true
    }

    pub fn stay_loaded() {}

    pub fn may_outlast_code() -> bool {
        false
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct ThreadId;

    impl ThreadId {
        pub fn current() -> Self {
            Self
        }

        pub fn number(self) -> u64 {
            1
        }

        pub fn has_ended(self) -> bool {
            false
        }
    }

    pub enum Worker {}

    impl Worker {
        pub fn start(_work: fn()) -> Option<Self> {
            None
        }

        pub fn join(self) {}
    }

    pub fn is_main_thread() -> bool {
        true
    }

    #[must_use]
    pub fn on_fork(
        _before: extern "C" fn(),
        _in_parent: extern "C" fn(),
        _in_child: extern "C" fn(),
    ) -> bool {
        true
    }
}
