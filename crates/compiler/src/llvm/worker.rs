//! Runs LLVM where its fatal errors cannot end the process.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::io;
use std::sync::{Arc, Mutex, Once, mpsc};

/// LLVM recurses over its input, so it gets a large stack. Only the pages that it touches cost memory.
const LARGEST_STACK: usize = 512 << 20;
/// What LLVM's own tools usually have.
const SMALLEST_STACK: usize = 8 << 20;
/// Limits on memory count a stack in full, so under one it takes no more than this share.
const SHARE_OF_LIMIT: usize = 32;

/// Why a job gave no result.
pub enum Failure {
    /// The system refused a thread.
    NoThread(io::Error),
    /// LLVM met a fatal error, or the job panicked.
    Fatal(String),
}

type Report = Box<dyn FnOnce(String)>;

thread_local! {
    static ON_FATAL: RefCell<Option<Report>> = const { RefCell::new(None) };
}

/// Runs `job` on a thread of its own, and returns even if LLVM meets a fatal error there.
///
/// LLVM ends the process when its error handler returns, and its frames cannot be unwound. So our handler
/// parks the thread for good, which leaks the job's memory. That is safe because a job borrows nothing.
pub fn isolated<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| unsafe {
        llvm_sys::error_handling::LLVMInstallFatalErrorHandler(Some(on_fatal_error))
    });
    let (result, outcome) = mpsc::channel();
    // A thread that fails to start drops its closure, so the job waits where the next attempt finds it.
    let waiting = Arc::new(Mutex::new(Some((job, result))));
    let mut stack = memory_limit()
        .map_or(usize::MAX, |limit| limit / SHARE_OF_LIMIT)
        .clamp(SMALLEST_STACK, LARGEST_STACK);
    let thread = loop {
        let waiting = Arc::clone(&waiting);
        let started = std::thread::Builder::new().stack_size(stack).spawn(move || {
            let (job, result) =
                waiting.lock().ok().and_then(|mut job| job.take()).expect("only one thread starts");
            let failure = result.clone();
            ON_FATAL.set(Some(Box::new(move |reason| drop(failure.send(Err(reason))))));
            drop(result.send(Ok(job())));
        });
        match started {
            Ok(thread) => break thread,
            Err(error) if stack == SMALLEST_STACK => return Err(Failure::NoThread(error)),
            Err(_) => stack = (stack / 4).max(SMALLEST_STACK),
        }
    };
    let outcome = outcome.recv().unwrap_or_else(|_| Err("Rootward failed an internal check".to_owned()));
    if outcome.is_ok() && stack < LARGEST_STACK {
        // Memory is short, so this stack must be free before the next job asks for one.
        drop(thread.join());
    }
    outcome.map_err(Failure::Fatal)
}

/// The lower of the process's limits on address space and on data, in bytes, if it has either.
pub fn memory_limit() -> Option<usize> {
    let limit = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
    };
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().filter_map(limit).min()
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    let Some(report) = ON_FATAL.take() else {
        // This thread is not ours, so the error is the host's. LLVM now exits, as it would with no handler.
        return eprintln!("LLVM ERROR: {reason}");
    };
    report(reason);
    loop {
        std::thread::park();
    }
}
