//! Native objects and libraries. Those that would run wrongly in the JIT are refused.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rootward_map::abi::symbol;

use crate::{Diagnostic, Heap, Result};

const GIVE_MODULES: &str = "give the JIT the modules that it was made from, or link the program with `build`";

/// Checks an object or a static library by the names in its string tables.
pub fn check_object(bytes: &[u8]) -> Result<()> {
    let has = |name: &str| bytes.windows(name.len()).any(|window| window == name.as_bytes());
    let (cause, remedy) = if has(symbol::REGISTER) {
        ("the JIT cannot load what Rootward compiled for an executable", GIVE_MODULES)
    } else if [".init_array", ".fini_array", ".tdata", ".tbss"].into_iter().any(has) {
        let cause = "the JIT cannot load native objects with constructors or thread-local variables";
        (cause, "give it as LLVM IR or as a shared library, or link the program with `build`")
    } else {
        return Ok(());
    };
    Err(Diagnostic::new("jit", cause, remedy).into())
}

/// Adds a shared library's symbols to those of the process.
///
/// # Safety
/// The library's constructors run.
pub unsafe fn open_library(path: &Path, heap: Heap) -> Result<()> {
    let [path, register] = [path.as_os_str().as_bytes(), symbol::REGISTER.as_bytes()]
        .map(|text| CString::new(text).unwrap_or_else(|_| c"?".into()));
    // SAFETY: the caller's obligation. `dlerror` gives a C string after a failure.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            let cause =
                format!("cannot load the library: {}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            return Err(
                Diagnostic::new("jit", cause, "install the library, or name its folder with -L").into()
            );
        }
        if heap != Heap::External && !libc::dlsym(library, register.as_ptr()).is_null() {
            let cause = "the library has a heap of its own, which would not see the JIT's roots";
            return Err(Diagnostic::new("jit", cause, GIVE_MODULES).into());
        }
        libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
    }
    Ok(())
}
