//! What every portable target does without: an unwinder that finds frames, copies of the runtime that find one another, and a
//! C library that tells of a `longjmp`. Each module answers as a system would that has nothing to report.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "each item is described in `linux`")]

pub mod images {
    pub fn is_in_library() -> bool {
        false
    }

    pub fn is_in_own_image(_address: usize) -> bool {
        true
    }

    /// Whether no other copy of the runtime in this process has claimed this name. Only Windows has libraries.
    pub fn claim_process(_name: &std::ffi::CStr) -> bool {
        #[cfg(windows)]
        return crate::os::windows::claim_process(_name);
        #[cfg(not(windows))]
        true
    }

    pub fn describe(pc: usize) -> String {
        format!("{pc:#x}")
    }
}

pub mod loader {
    use std::ops::Range;

    // Only plain modules need these, and the compiler refuses those for portable targets.
    pub fn optional_definition(_: &std::ffi::CStr) -> usize {
        unreachable!("no module is plain")
    }

    pub fn own_stack() -> Option<Range<usize>> {
        unreachable!("no module is plain")
    }

    pub fn visit_variables(_: &mut dyn FnMut(Range<usize>)) {
        unreachable!("no module is plain")
    }

    pub fn system_code() -> Vec<Range<usize>> {
        unreachable!("no module is plain")
    }

    #[macro_export]
    macro_rules! at_unload {
        ($function:path) => {};
    }

    pub fn is_unloading() -> bool {
        false
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub mod longjmp {
    pub type Routine = unsafe extern "C" fn(*mut Cleanup);

    #[repr(C)]
    pub struct Cleanup {
        is_used: bool,
        pub data: usize,
    }

    impl Cleanup {
        pub const UNUSED: Self = Self { is_used: false, data: 0 };

        pub fn is_used(&self) -> bool {
            self.is_used
        }

        pub unsafe fn push(this: *mut Self, _: Routine) {
            // SAFETY: the caller passes a buffer of its frame.
            unsafe { (*this).is_used = true }
        }

        pub unsafe fn insert_outside(_this: *mut Self, _next: *mut Self, _: Routine) {}

        pub unsafe fn pop(_this: *mut Self) {}
    }

    pub fn with_empty_list(switch: impl FnOnce()) {
        switch();
    }
}

#[cfg(not(target_os = "linux"))]
pub mod output {
    use std::fs::{File, OpenOptions};
    use std::io::{self, Write};
    use std::path::{Path, PathBuf};

    pub fn path_of(name: &std::ffi::CStr) -> PathBuf {
        name.to_string_lossy().into_owned().into()
    }

    pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        options.open(path)
    }

    pub fn write(mut file: &File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)
    }
}

#[cfg(not(target_os = "linux"))]
pub mod symbols {
    use std::ops::Range;

    pub struct LoadedFile {
        pub path: std::path::PathBuf,
        pub range: Range<usize>,
        pub code: Range<usize>,
        pub code_offset: u64,
        pub bias: usize,
        pub thread_locals: Range<usize>,
    }

    impl LoadedFile {
        pub fn for_each_symbol(&self, _visit: &mut dyn FnMut(Range<usize>, &[u8])) {}
    }

    pub fn loaded_files() -> Vec<LoadedFile> {
        Vec::new()
    }
}

/// A system with no asynchronous signals has none to hold back.
#[cfg(not(unix))]
pub mod signals {
    pub struct HeldSignals;

    pub fn hold() -> HeldSignals {
        HeldSignals
    }
}

pub mod unwind {
    use std::ffi::{c_int, c_void};

    pub struct Bases {
        pub text: usize,
        pub data: usize,
    }

    pub type Context = c_void;

    pub fn find_fde(_pc: usize) -> Option<(*const u8, Bases)> {
        None
    }

    pub fn backtrace(_visit: &mut dyn FnMut([usize; 4]) -> bool) {}

    pub fn saved_registers(_visit: &mut dyn FnMut(usize, usize, &[usize])) {}

    pub unsafe fn pass_thunk(_: c_int, _: usize, _: *mut Context, _: impl FnOnce(usize) -> usize) -> c_int {
        unreachable!("there are no thunks")
    }

    pub fn is_context_exit(_pc: usize) -> bool {
        false
    }

    pub fn is_first_frame(_sp: usize) -> bool {
        false
    }

    pub fn is_readable(_address: usize) -> bool {
        false
    }
}
