//! What the C library does for a program as it starts and ends.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use rootward_platform::arch::call_as_first_frame;

unsafe extern "C-unwind" {
    fn __cxa_atexit(handler: usize, argument: *mut u8, handle: *mut u8) -> c_int;
    fn __cxa_finalize(handle: *mut u8);
    fn at_quick_exit(handler: extern "C" fn()) -> c_int;
}

unsafe extern "C" {
    static environ: *mut *mut c_char;
}

/// Functions of the C library that ORC would replace, or that only its static part defines.
pub fn static_functions() -> [(&'static str, usize); 4] {
    [
        ("__cxa_atexit", __cxa_atexit as *const () as usize),
        ("atexit", libc::atexit as *const () as usize),
        ("at_quick_exit", at_quick_exit as *const () as usize),
        ("pthread_atfork", libc::pthread_atfork as *const () as usize),
    ]
}

/// The `argc` and `argv` of a program. They last for good, since the program may keep them.
#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    count: c_int,
    vector: *mut *mut c_char,
}

// SAFETY: only the program reads or writes through the pointer.
unsafe impl Send for Arguments {}
// SAFETY: likewise.
unsafe impl Sync for Arguments {}

impl Arguments {
    /// The first word is the name of the program.
    pub fn new(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let words = words
            .into_iter()
            .map(|word| CString::new(word.as_ref().as_bytes()).unwrap_or_default().into_raw());
        let vector = Vec::from_iter(words.chain([std::ptr::null_mut()])).leak();
        Self { count: vector.len() as c_int - 1, vector: vector.as_mut_ptr() }
    }

    /// What the dynamic loader gives the constructors of a library.
    pub fn of_this_process() -> Self {
        static ARGUMENTS: OnceLock<Arguments> = OnceLock::new();
        *ARGUMENTS.get_or_init(|| Self::new(std::env::args_os()))
    }

    /// Calls `main`, and exits with its result. As in an executable, no exception and no `pthread_exit` finds
    /// a frame beyond it. Rust's own frames would abort the process.
    ///
    /// # Safety
    /// The function may run now.
    pub unsafe fn start(self, main: usize) -> ! {
        unsafe extern "C-unwind" fn run(data: *mut c_void) {
            // SAFETY: this is the pair below.
            unsafe {
                let (arguments, main) = *data.cast::<(Arguments, usize)>();
                libc::exit(arguments.pass_to(main))
            }
        }
        // SAFETY: the caller's obligation.
        unsafe { call_as_first_frame(std::ptr::from_mut(&mut (self, main)).cast(), run) };
        unreachable!("the process has exited")
    }

    /// Calls `main` or a constructor with these arguments and the environment.
    ///
    /// # Safety
    /// The function may run now, and its result has this type.
    pub unsafe fn pass_to<T>(self, function: usize) -> T {
        type Function<T> = extern "C-unwind" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> T;
        // SAFETY: the caller's obligation.
        unsafe { std::mem::transmute::<usize, Function<T>>(function)(self.count, self.vector, environ) }
    }
}

/// Has a function called at exit, or earlier by [`run_exit_handlers`]. The last one added runs first.
///
/// # Safety
/// The function may run then.
pub unsafe fn add_exit_handler(function: usize, handle: *mut u8) {
    // SAFETY: the caller's obligation.
    unsafe { __cxa_atexit(function, std::ptr::null_mut(), handle) };
}

/// # Safety
/// The handlers that were added with this `__dso_handle` may run now.
pub unsafe fn run_exit_handlers(handle: *mut u8) {
    // SAFETY: the caller's obligation.
    unsafe { __cxa_finalize(handle) }
}
