//! Runs LLVM where its fatal errors cannot end the process.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::sync::{Once, mpsc};

/// LLVM recurses over its input. Only the pages that it touches cost memory.
const STACK_BYTES: usize = 512 << 20;

type Report = Box<dyn FnOnce(String)>;

thread_local! {
    static ON_FATAL: RefCell<Option<Report>> = const { RefCell::new(None) };
}

/// Runs `job` on a thread of its own, and gives LLVM's message if that meets a fatal error.
///
/// LLVM exits once its handler returns, and cannot be unwound. So the handler parks the thread for
/// good, and what the job held is leaked. It holds nothing of the caller's.
pub fn isolated<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| unsafe {
        llvm_sys::error_handling::LLVMInstallFatalErrorHandler(Some(on_fatal_error))
    });
    let (result, outcome) = mpsc::channel();
    let failure = result.clone();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        ON_FATAL.set(Some(Box::new(move |reason| drop(failure.send(Err(reason))))));
        drop(result.send(Ok(job())));
    });
    thread.map_err(|error| format!("cannot start a thread: {error}"))?;
    outcome.recv().unwrap_or_else(|_| Err("Rootward failed an internal check".to_owned()))
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    let Some(report) = ON_FATAL.take() else {
        // The host's own use of LLVM, which goes on to fail as it would without a handler.
        return eprintln!("LLVM ERROR: {reason}");
    };
    report(reason);
    loop {
        std::thread::park();
    }
}
