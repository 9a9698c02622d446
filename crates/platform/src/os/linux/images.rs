//! The loaded images: the executable and its shared libraries.
//!
//! A stopped thread may hold the loader's locks, in a constructor or in a callback of `dl_iterate_phdr`.
//! So what a pause calls here takes none of them, unless it is about to end the program.

use std::ffi::{CStr, c_void};

unsafe extern "C" {
    /// The start of the image that this code is linked into.
    static __ehdr_start: libc::Elf64_Ehdr;
}

fn own_segments() -> &'static [libc::Elf64_Phdr] {
    // SAFETY: the linker defines the symbol only if the headers are loaded.
    unsafe {
        let headers = (&raw const __ehdr_start).byte_add(__ehdr_start.e_phoff as usize);
        std::slice::from_raw_parts(headers.cast(), __ehdr_start.e_phnum.into())
    }
}

/// Whether this code is in a shared library, and not in the executable.
pub fn is_in_library() -> bool {
    // SAFETY: `getauxval` takes any number.
    own_segments().as_ptr() as u64 != unsafe { libc::getauxval(libc::AT_PHDR) }
}

/// Whether an address lies in the same image as this code, and so cannot be unloaded before it.
pub fn is_in_own_image(address: usize) -> bool {
    let mut loaded = own_segments().iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    let first = loaded.clone().next().map_or(0, |segment| segment.p_vaddr);
    let bytes = loaded.next_back().map_or(0, |last| last.p_vaddr + last.p_memsz - first);
    address.wrapping_sub(&raw const __ehdr_start as usize) < bytes as usize
}

/// Describes a return address for a message: with its file, and its symbol if that is exported.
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
