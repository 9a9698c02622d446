//! The calls between LLVM, `host.cpp` and Rust.

use std::ffi::{c_char, c_void};
use std::io::Write;
use std::sync::Once;

use rootward::Input;

use crate::requests::{self, Action};

/// `LLVM_PLUGIN_API_VERSION`, which `host.cpp` asserts.
const API_VERSION: u32 = 2;

/// Bytes that are borrowed for the length of a call.
#[derive(Clone, Copy)]
#[repr(C)]
struct Bytes(*const u8, usize);

impl Bytes {
    fn of(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr(), bytes.len())
    }

    /// # Safety
    /// The call that lent them has not returned.
    unsafe fn to_vec(self) -> Vec<u8> {
        // SAFETY: the caller's obligation. The host takes them from strings, whose data is never null.
        unsafe { std::slice::from_raw_parts(self.0, self.1) }.to_vec()
    }
}

/// LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
struct Description {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register_passes: unsafe extern "C" fn(),
    before_back_end: unsafe extern "C" fn(),
}

unsafe extern "C" {
    fn rootward_host_add_option(name: Bytes, help: Bytes);
    fn rootward_host_write(stream: *mut c_void, bytes: Bytes);
    // Only LLVM calls these two, so their parameters are left out.
    fn rootward_host_register_passes();
    fn rootward_host_before_back_end();
}

/// The entry point. It is here because a library that Rust links exports only Rust's functions.
#[unsafe(export_name = "llvmGetPassPluginInfo")]
extern "C" fn describe() -> Description {
    static OPTIONS: Once = Once::new();
    OPTIONS.call_once(|| {
        for (name, help) in requests::options() {
            // SAFETY: the host copies both texts.
            unsafe { rootward_host_add_option(Bytes::of(name.as_bytes()), Bytes::of(help.as_bytes())) }
        }
    });
    Description {
        api_version: API_VERSION,
        name: c"Rootward".as_ptr(),
        version: concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast(),
        register_passes: rootward_host_register_passes,
        before_back_end: rootward_host_before_back_end,
    }
}

/// Writes the result to `stream`, or prints why there is none and returns false. Each flag ends in a NUL.
///
/// # Safety
/// The bytes are readable, and `stream` is a `raw_ostream`.
#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_plugin_serve(
    action: Action,
    name: Bytes,
    bitcode: Bytes,
    flags: Bytes,
    stream: *mut c_void,
) -> bool {
    // SAFETY: the caller's obligation.
    let [name, bitcode, flags] = [name, bitcode, flags].map(|bytes| unsafe { bytes.to_vec() });
    let flags = Vec::from_iter(String::from_utf8_lossy(&flags).split_terminator('\0').map(str::to_owned));
    let result = requests::serve(action, Input::new(String::from_utf8_lossy(&name), bitcode), &flags);
    match &result {
        // SAFETY: the caller's obligation.
        Ok(bytes) => unsafe { rootward_host_write(stream, Bytes::of(bytes)) },
        Err(error) => _ = writeln!(std::io::stderr(), "{error}"),
    }
    result.is_ok()
}
