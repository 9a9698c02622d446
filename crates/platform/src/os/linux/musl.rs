//! Lets exceptions work with Debian's `musl-gcc`, whose unwinder was built for glibc and calls one function that
//! musl lacks.

use std::ffi::{c_int, c_void};

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    unwind_table: usize,
}

/// A static executable is the only image, so it holds every address that the unwinder asks about.
#[unsafe(no_mangle)]
unsafe extern "C" fn _dl_find_object(_address: usize, found: *mut Found) -> c_int {
    unsafe extern "C" fn describe(image: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the C library describes the executable, and passes the result below.
        unsafe {
            let segments = std::slice::from_raw_parts((*image).dlpi_phdr, (*image).dlpi_phnum.into());
            let table = segments.iter().find(|segment| segment.p_type == libc::PT_GNU_EH_FRAME);
            let unwind_table = table.map_or(0, |table| ((*image).dlpi_addr + table.p_vaddr) as usize);
            found.cast::<Found>().write(Found {
                flags: 0,
                start: 0,
                end: usize::MAX,
                link_map: 0,
                unwind_table,
            });
        }
        1
    }
    // SAFETY: the unwinder passes room for the result.
    unsafe { libc::dl_iterate_phdr(Some(describe), found.cast()) };
    0
}
