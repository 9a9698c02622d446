//! AArch64. A cold entry point keeps `x9` to `x15` as well as what C keeps.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::mem::offset_of;

use crate::tracing::api::Callback;
use crate::tracing::thread::Thread;
use crate::tracing::{abi, allocate};

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// The distance from the thread pointer to `rootward_abi_thread`, which is the same in all threads.
#[inline(always)]
pub fn thread_offset() -> isize {
    let offset;
    // SAFETY: this reads a word that the linker provides.
    unsafe {
        asm!(
            concat!("adrp {0}, :gottprel:", thread_symbol!()),
            concat!("ldr {0}, [{0}, :gottprel_lo12:", thread_symbol!(), "]"),
            out(reg) offset,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    offset
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch takes any address.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Calls `{function}` with the C convention and returns, keeping the registers that C would not.
macro_rules! call_keeping_registers {
    () => {
        "stp x29, x30, [sp, -80]!
        .cfi_def_cfa_offset 80
        .cfi_offset x29, -80
        .cfi_offset x30, -72
        mov x29, sp
        stp x9, x10, [sp, 16]
        stp x11, x12, [sp, 32]
        stp x13, x14, [sp, 48]
        str x15, [sp, 64]
        bl {function}
        ldp x9, x10, [sp, 16]
        ldp x11, x12, [sp, 32]
        ldp x13, x14, [sp, 48]
        ldr x15, [sp, 64]
        ldp x29, x30, [sp], 80
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30
        ret"
    };
}

#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn rootward_abi_refill(bytes: usize) -> usize {
    naked_asm!(".cfi_startproc", call_keeping_registers!(), ".cfi_endproc", function = sym allocate::refill)
}

#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C" fn rootward_abi_poll() {
    naked_asm!(".cfi_startproc", call_keeping_registers!(), ".cfi_endproc", function = sym abi::poll)
}

/// [`Thread::log`], or else [`abi::remember`].
#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C" fn rootward_abi_remember(slot: usize) {
    naked_asm!(
        ".cfi_startproc",
        concat!("adrp x1, :gottprel:", thread_symbol!()),
        concat!("ldr x1, [x1, :gottprel_lo12:", thread_symbol!(), "]"),
        "mrs x2, tpidr_el0",
        "add x1, x1, x2",
        "ldrb w2, [x1, {is_logging}]",
        "cbnz w2, 3f",
        "mov w2, 1",
        "strb w2, [x1, {is_logging}]",
        "ldr x2, [x1, {cursor}]",
        "ldr x3, [x1, {start}]",
        "cmp x2, x3",
        "b.eq 2f",
        "str x0, [x2, -8]!",
        "str x2, [x1, {cursor}]",
        "strb wzr, [x1, {is_logging}]",
        "ret",
        "2: strb wzr, [x1, {is_logging}]",
        "3:",
        call_keeping_registers!(),
        ".cfi_endproc",
        cursor = const offset_of!(Thread, log_cursor),
        is_logging = const offset_of!(Thread, is_logging),
        start = const offset_of!(Thread, log_start),
        function = sym abi::remember,
    )
}

/// Hands the caller's anchor to [`abi::suspend`].
#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C" fn rootward_abi_suspend() {
    naked_asm!(
        ".cfi_startproc",
        "mov x0, x30",
        "mov x1, sp",
        "mov x2, x29",
        "mov x3, x19",
        "b {function}",
        ".cfi_endproc",
        function = sym abi::suspend,
    )
}

/// Calls `function(data)` from a frame at which every walk of the stack ends.
#[unsafe(naked)]
pub unsafe extern "C" fn call_as_first_frame(data: *mut c_void, function: Callback) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_undefined x30",
        "blr x1",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_endproc"
    )
}
