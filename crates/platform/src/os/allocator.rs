//! Rust's allocator, for a process that should end with a message, and not abort, when memory runs out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

use super::process;

/// The system's allocator. If that fails, the function is called with the size, and must not allocate.
pub struct Checked(pub fn(usize) -> !);

/// Ends a program to which the system gives no more memory. This allocates nothing.
#[cold]
pub fn refused(bytes: usize) -> ! {
    let mut line = [0; 128];
    let mut rest = &mut line[..];
    _ = writeln!(
        rest,
        "rootward: out of memory: the system refuses {bytes} more bytes (see ulimit -v and -d)"
    );
    let spare = rest.len();
    process::write_error(str::from_utf8(&line[..line.len() - spare]).unwrap_or_default());
    process::exit_at_once(1)
}

impl Checked {
    #[inline]
    fn check(&self, memory: *mut u8, bytes: usize) -> *mut u8 {
        if memory.is_null() { self.0(bytes) } else { memory }
    }
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "each call has the obligations of the method")]
// SAFETY: every call goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Checked {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.check(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.check(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.check(unsafe { System.realloc(memory, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}
