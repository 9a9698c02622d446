//! Fits the command's process to its resource limits, and reports when memory does run out.
//!
//! These settings hold for the whole process, so the library leaves them to its host.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rootward_compiler::memory_limit;
use rootward_platform::os::allocator::{Checked, refused};

/// Under a limit, each module that compiles at the same time as others should have this much.
const BYTES_PER_JOB: usize = 1 << 30;

/// Whether the process now belongs to a program of the user's, so that it is the runtime that allocates.
static IS_HANDED_OVER: AtomicBool = AtomicBool::new(false);
/// How the process was told to handle `SIGXFSZ` when it started.
static FILE_SIZE_HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// Called first, while there is only one thread.
pub fn adapt() {
    // SAFETY: no other thread runs yet, and the handler has the type that LLVM asks for.
    unsafe {
        // Rust ignores this signal, which neither `rootward map x | head` nor a program in the JIT expects.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        // A write beyond `ulimit -f` then fails with an error, in the linker too.
        FILE_SIZE_HANDLER.store(libc::signal(libc::SIGXFSZ, libc::SIG_IGN), Relaxed);
        if memory_limit().is_some() {
            // glibc would reserve 64 MB for each thread's arena.
            libc::mallopt(libc::M_ARENA_MAX, 1);
        } else {
            // LLVM works on threads, whose arenas glibc would grow by a system call for each page.
            libc::mallopt(libc::M_TOP_PAD, 64 << 20);
        }
        install(c"_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_", Some(out_of_memory));
        install(SET_NEW_HANDLER, Some(out_of_memory));
    }
}

/// Gives a program in the JIT what it would have as an executable.
pub fn hand_over() {
    IS_HANDED_OVER.store(true, Relaxed);
    // SAFETY: both go back to what they were at the start.
    unsafe {
        libc::signal(libc::SIGXFSZ, FILE_SIZE_HANDLER.load(Relaxed));
        install(SET_NEW_HANDLER, None);
    }
}

/// How many modules may compile at once.
pub fn most_jobs() -> usize {
    memory_limit().map_or(usize::MAX, |bytes| (bytes / BYTES_PER_JOB).max(1))
}

const SET_NEW_HANDLER: &CStr = c"_ZSt15set_new_handlerPFvvE";

/// Passes a handler to a C++ function of LLVM or of its standard library, as the C API has no such call.
unsafe fn install(setter: &CStr, handler: Option<extern "C" fn() -> !>) {
    type Setter = extern "C" fn(Option<extern "C" fn() -> !>, *mut c_void);
    // SAFETY: the caller names a function that takes a handler, and perhaps its data.
    let setter = unsafe {
        std::mem::transmute::<*mut c_void, Option<Setter>>(libc::dlsym(libc::RTLD_DEFAULT, setter.as_ptr()))
    };
    setter.inspect(|setter| setter(handler, std::ptr::null_mut()));
}

/// It cannot allocate, so its message is fixed.
extern "C" fn out_of_memory() -> ! {
    const MESSAGE: &str = "error[memory]: Rootward ran out of memory\n   \
        = help: raise the limits on memory (ulimit -v, ulimit -d), or compile smaller modules\n";
    // SAFETY: the message has this length.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1)
    }
}

#[global_allocator]
static ALLOCATOR: Checked =
    Checked(|bytes| if IS_HANDED_OVER.load(Relaxed) { refused(bytes) } else { out_of_memory() });
