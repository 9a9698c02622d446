//! Windows, with MinGW's C library.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "each item is described in `linux`")]

pub mod limits;
pub(super) mod system_pages;
pub mod threads;

unsafe extern "C" {
    pub(super) fn _errno() -> *mut std::ffi::c_int;
}

unsafe extern "system" {
    pub(super) safe fn GetLastError() -> u32;
    pub(super) safe fn SetLastError(code: u32);
    fn FindAtomA(name: *const std::ffi::c_char) -> u16;
    fn AddAtomA(name: *const std::ffi::c_char) -> u16;
    fn GetModuleHandleExA(flags: u32, address: usize, module: &mut usize) -> i32;
}

/// Also keeps the runtime's image loaded for good, since threads that end will call it.
pub(super) fn claim_process(name: &std::ffi::CStr) -> bool {
    const PIN_BY_ADDRESS: u32 = 5;
    // SAFETY: the name ends with a zero, and the address lies in this image.
    unsafe {
        GetModuleHandleExA(PIN_BY_ADDRESS, claim_process as *const () as usize, &mut 0);
        FindAtomA(name.as_ptr()) == 0 && AddAtomA(name.as_ptr()) != 0
    }
}

pub(super) fn is_in_executable(address: usize) -> bool {
    const UNCOUNTED: u32 = 2;
    const BY_ADDRESS: u32 = 4;
    let (mut image, mut executable) = (0, 0);
    // SAFETY: each call only writes its result. With no name, it gives the executable.
    unsafe {
        GetModuleHandleExA(UNCOUNTED | BY_ADDRESS, address, &mut image) != 0
            && GetModuleHandleExA(UNCOUNTED, 0, &mut executable) != 0
            && image == executable
    }
}
