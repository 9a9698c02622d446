//! Any processor, with no assembly except on Windows.
//!
//! Stable Rust cannot give a thread-local variable a C name. So compiled modules define the thread's state, in
//! the way that LLVM knows for each target, and a function that finds it.

use std::ffi::c_void;

use super::Callback;

/// No stack is walked, so this and the next two only let the walker compile.
pub const DWARF_REGISTERS: [u16; 3] = [0; 3];
/// See [`DWARF_REGISTERS`].
pub const SIGNS_RETURN_ADDRESSES: bool = false;
/// See [`DWARF_REGISTERS`].
pub const THUNK_BYTES: usize = 1;

/// An address that no two living threads share: that of the thread's state.
#[inline(always)]
pub fn thread_pointer() -> usize {
    unsafe extern "C" {
        safe fn rootward_abi_thread_state() -> usize;
    }
    rootward_abi_thread_state()
}

/// A DLL cannot export a thread-local variable, so the runtime's has a function for it that keeps all registers.
#[cfg(windows)]
#[macro_export]
macro_rules! static_thread_local {
    ($name:expr, $bytes:expr) => {
        std::arch::global_asm!(
            ".section .tls$, \"dw\"",
            ".balign 16",
            ".globl rootward_abi_thread, rootward_abi_thread_state",
            "rootward_abi_thread: .zero {size}",
            ".text",
            ".def rootward_abi_thread_state; .scl 2; .type 32; .endef",
            "rootward_abi_thread_state:",
            "movl _tls_index(%rip), %eax",
            "shlq $3, %rax",
            "addq %gs:0x58, %rax",
            "movq (%rax), %rax",
            "leaq rootward_abi_thread@SECREL32(%rax), %rax",
            "retq",
            size = const $bytes,
            options(att_syntax),
        );
    };
}

/// Compiled modules define the variable.
#[cfg(not(windows))]
#[macro_export]
macro_rules! static_thread_local {
    ($name:expr, $bytes:expr) => {};
}

/// The distance from the thread pointer to the thread's state.
#[macro_export]
macro_rules! thread_offset {
    ($name:expr) => {
        0
    };
}

/// Anchors are lists of frames here.
#[macro_export]
macro_rules! capture_caller {
    () => {
        unreachable!("no stack is walked")
    };
}

/// Watermarks are bits of links here.
#[macro_export]
macro_rules! watermark_thunks {
    ($targets:path, $count:expr, $personality:path) => {
        _ = $personality
    };
}

/// Does nothing, since stable Rust has no portable prefetch.
#[inline(always)]
pub fn prefetch(_address: usize) {}

/// See [`DWARF_REGISTERS`].
pub fn strip_signature(return_address: usize) -> usize {
    return_address
}

/// No return address is ever changed.
pub fn has_shadow_stack() -> bool {
    true
}

/// Calls `function(data)`.
///
/// # Safety
/// The call is sound, and does not unwind.
pub unsafe fn call_as_first_frame(data: *mut c_void, function: Callback) {
    // SAFETY: the caller's obligation.
    unsafe { function(data) }
}

/// Calls `function(data)` on the caller's own stack.
///
/// # Safety
/// As above.
pub unsafe fn call_on_stack(data: *mut c_void, function: Callback, _top: usize) {
    // SAFETY: the caller's obligation.
    unsafe { function(data) }
}
