//! The types of the functions that a program gives to the runtime.

use std::ffi::{c_char, c_void};

pub use rootward_platform::arch::Callback;

/// `rootward_finalizer`.
pub type Finalizer = unsafe extern "C" fn(object: usize, data: *mut c_void);
/// `rootward_tracer`.
pub type Tracer = unsafe extern "C" fn(object: usize, first_word: usize) -> u64;
/// `rootward_oom_hook`.
pub type OomHook = unsafe extern "C-unwind" fn(bytes: usize, data: *mut c_void);
/// `rootward_type_namer`.
pub type TypeNamer = unsafe extern "C" fn(object: usize, data: *mut c_void) -> *const c_char;
