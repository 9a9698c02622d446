//! macOS. This compiles and links, but has never been run.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "each item is described in `linux`")]

pub mod limits {
    pub fn memory() -> usize {
        // SAFETY: `sysconf` has no preconditions.
        let bytes = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
        usize::try_from(bytes).unwrap_or(usize::MAX)
    }

    pub fn address_space() -> usize {
        usize::MAX
    }
}

pub(super) mod system_pages {
    use std::ffi::c_int;
    use std::ops::Range;

    use crate::os::PAGE;

    /// Memory that takes up space only once it is touched.
    unsafe fn map(range: Range<usize>, flags: c_int) -> Option<Range<usize>> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON | flags);
        // SAFETY: the caller owns what this replaces.
        let start = unsafe { libc::mmap(range.start as *mut _, range.len(), access, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| start as usize..start as usize + range.len())
    }

    pub fn obtain(bytes: usize) -> Option<Range<usize>> {
        // SAFETY: a fresh mapping replaces nothing.
        let range = unsafe { map(0..bytes.checked_next_multiple_of(PAGE)? + PAGE, 0) }?;
        Some(range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE)
    }

    #[must_use]
    pub unsafe fn commit(_range: Range<usize>) -> bool {
        true
    }

    pub unsafe fn decommit(range: Range<usize>) {
        // SAFETY: the caller's obligation.
        unsafe {
            if !release(range.clone()) {
                (range.start as *mut u8).write_bytes(0, range.len());
            }
        }
    }

    /// `madvise` may keep the contents here, so fresh pages take the place of the old ones.
    pub unsafe fn release(range: Range<usize>) -> bool {
        let whole = range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE;
        // SAFETY: the caller's obligation. The range is rounded inwards.
        whole.is_empty() || unsafe { map(whole, libc::MAP_FIXED) }.is_some()
    }
}

pub mod threads {
    pub use crate::os::destructors::*;

    /// The number of a thread's port.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct ThreadId(libc::mach_port_t);

    unsafe extern "C" {
        safe fn pthread_from_mach_thread_np(port: libc::mach_port_t) -> usize;
    }

    impl ThreadId {
        pub fn current() -> Self {
            // SAFETY: the calling thread exists.
            Self(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) })
        }

        pub fn number(self) -> u64 {
            self.0.into()
        }

        pub fn has_ended(self) -> bool {
            pthread_from_mach_thread_np(self.0) == 0
        }
    }

    pub fn is_main_thread() -> bool {
        // SAFETY: this has no preconditions.
        unsafe { libc::pthread_main_np() != 0 }
    }

    #[must_use]
    pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) -> bool {
        // SAFETY: the handlers' code lasts.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) == 0 }
    }
}
