//! The JIT.

use std::ffi::{c_char, c_void};
use std::ptr::{NonNull, null_mut};

use rootward::Loaded;

use crate::arguments::{given, os_text, text};
use crate::compile::{self, Input, Output};
use crate::options::Options;
use crate::report::{Report, reporting};

/// Runs modules in this process. They see each other's symbols, then those that the host defined, then
/// those that the process exports. Any thread may call it, and so may the code that it runs.
pub struct Jit(rootward::Jit);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_new(
    options: Option<&Options>,
    report: *mut *mut Report,
) -> Option<Box<Jit>> {
    unsafe { reporting(report, |_| rootward::Jit::new(&Options::or_default(options).compiler)) }
        .map(Jit)
        .map(Box::new)
}

/// Lets modules use a function or variable of the host by this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_define(
    jit: Option<&Jit>,
    name: *const c_char,
    address: *const c_void,
    report: *mut *mut Report,
) -> bool {
    unsafe { reporting(report, |_| given(jit, "jit")?.0.define(&text(name, "name")?, address)) }.is_some()
}

/// Lets modules use a native library, static or shared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_add_library(
    jit: Option<&Jit>,
    path: *const c_char,
    report: *mut *mut Report,
) -> bool {
    unsafe { reporting(report, |_| given(jit, "jit")?.0.add_library(os_text(path, "path")?)) }.is_some()
}

/// An object for rootward_jit_load.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_compile(
    jit: Option<&Jit>,
    input: Option<&Input>,
    report: *mut *mut Report,
) -> Option<Box<Output>> {
    unsafe { compile::produce(input, report, |input| given(jit, "jit")?.0.compile(input)) }
}

/// Links such objects, which may use each other's symbols, and runs their constructors. Returns a
/// number for rootward_jit_unload. The objects may then be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_load(
    jit: Option<&Jit>,
    objects: *const *mut Output,
    object_count: usize,
    report: *mut *mut Report,
) -> u64 {
    unsafe { reporting(report, |_| given(jit, "jit")?.0.load(compile::objects(objects, object_count)?)) }
        .map_or(0, |loaded| loaded.0)
}

/// The address of a symbol of a loaded module, or of a function of rootward.h.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_lookup(
    jit: Option<&Jit>,
    name: *const c_char,
    report: *mut *mut Report,
) -> *mut c_void {
    unsafe { reporting(report, |_| given(jit, "jit")?.0.lookup(&text(name, "name")?)) }
        .map_or(null_mut(), NonNull::as_ptr)
}

/// Runs the objects' destructors, then forgets their code, maps and global roots. None of their code
/// may be on a stack or run later. It is refused while objects loaded later use their symbols.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rootward_jit_unload(
    jit: Option<&Jit>,
    loaded: u64,
    report: *mut *mut Report,
) -> bool {
    unsafe { reporting(report, |_| given(jit, "jit")?.0.unload(Loaded(loaded))) }.is_some()
}

/// Unloads everything first.
#[unsafe(no_mangle)]
pub extern "C" fn rootward_jit_free(jit: Option<Box<Jit>>) {
    drop(jit);
}
