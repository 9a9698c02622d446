//! What the walker asks of the C library and the kernel. None of it is on the path of a cached frame.

use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;

use crate::anchor::context_return_address;

/// The smallest page size of any target.
pub const PAGE: usize = 4096;

/// How many shared libraries have been unloaded so far.
pub fn unloaded_libraries() -> u64 {
    unsafe extern "C" fn first(library: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and our own argument.
        unsafe { *count.cast() = (*library).dlpi_subs };
        1
    }
    let mut count = 0u64;
    // SAFETY: the callback writes one `u64`.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

/// Whether the byte can be read. A futex wait that ends at once has the kernel try it.
pub fn is_readable(address: usize) -> bool {
    let no_time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    let unlikely_value = 0x5a5a_a5a5;
    // SAFETY: the call writes nothing but `errno`, which the program gets back as it was.
    unsafe {
        let errno = libc::__errno_location();
        let before = errno.replace(0);
        libc::syscall(libc::SYS_futex, address & !3, wait, unlikely_value, &no_time);
        errno.replace(before) != libc::EFAULT
    }
}

/// Whether `pc` is what the first function of a `makecontext` stack returns to. No call precedes
/// that address, so the unwind table says nothing of it, or something about another function.
pub fn is_context_exit(pc: usize) -> bool {
    extern "C" fn never_run() {}
    static EXIT: LazyLock<usize> = LazyLock::new(|| {
        let mut stack = [0u128; 16];
        // SAFETY: the context is never run, and `makecontext` writes only a few words of its stack.
        unsafe {
            let mut context: libc::ucontext_t = std::mem::zeroed();
            context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
            context.uc_stack.ss_size = size_of_val(&stack);
            libc::makecontext(&mut context, never_run, 0);
            context_return_address(&context)
        }
    });
    pc == *EXIT
}

/// Whether a frame is the process's very first. The loader's, which runs the constructors of shared
/// libraries, has no unwind information.
pub fn is_first_frame(sp: usize) -> bool {
    unsafe extern "C" {
        static __libc_stack_end: usize;
    }
    // SAFETY: it is set before any of our code runs.
    sp.abs_diff(unsafe { __libc_stack_end }) <= 16
}

/// A code address as a person can look it up: with its symbol if that is exported, and its file.
pub fn describe(pc: usize) -> String {
    // SAFETY: `dladdr` takes any address, and gives C strings or nulls.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(pc.wrapping_sub(1) as *const c_void, &mut found) == 0 || found.dli_fname.is_null() {
            return format!("{pc:#x}");
        }
        let file = CStr::from_ptr(found.dli_fname).to_string_lossy();
        let offset = pc - found.dli_fbase as usize;
        if found.dli_sname.is_null() {
            return format!("{pc:#x} ({file}+{offset:#x})");
        }
        format!("{pc:#x} (in {}, {file}+{offset:#x})", CStr::from_ptr(found.dli_sname).to_string_lossy())
    }
}
