//! x86-64. A cold entry point keeps every general register but `r11` and its result.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::mem::offset_of;

use crate::tracing::api::Callback;
use crate::tracing::thread::Thread;
use crate::tracing::{abi, allocate};

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of the thread's control block is its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// The distance from the thread pointer to `rootward_abi_thread`, which is the same in all threads.
#[inline(always)]
pub fn thread_offset() -> isize {
    let offset;
    // SAFETY: this reads a word that the linker provides.
    unsafe {
        asm!(
            concat!("mov {}, qword ptr [rip + ", thread_symbol!(), "@GOTTPOFF]"),
            out(reg) offset,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    offset
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch takes any address.
    unsafe { asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Calls `{function}` with the C convention and returns. It keeps the registers that C would not,
/// and reloads `rax` with the instruction given.
macro_rules! call_keeping_registers {
    ($restore_rax:literal) => {
        concat!(
            ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n",
            "push \\register\n .cfi_adjust_cfa_offset 8\n .cfi_rel_offset \\register, 0\n .endr\n",
            "call {function}\n",
            ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx\n",
            "pop \\register\n .cfi_adjust_cfa_offset -8\n .cfi_restore \\register\n .endr\n",
            $restore_rax,
            "\n .cfi_adjust_cfa_offset -8\n .cfi_restore rax\n ret",
        )
    };
}

#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn rootward_abi_refill(bytes: usize) -> usize {
    naked_asm!(".cfi_startproc", call_keeping_registers!("pop r11"), ".cfi_endproc", function = sym allocate::refill)
}

#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C" fn rootward_abi_poll() {
    naked_asm!(".cfi_startproc", call_keeping_registers!("pop rax"), ".cfi_endproc", function = sym abi::poll)
}

/// [`Thread::log`], or else [`abi::remember`].
#[cfg_attr(feature = "export-tracing", unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C" fn rootward_abi_remember(slot: usize) {
    naked_asm!(
        ".cfi_startproc",
        concat!("mov r11, qword ptr [rip + ", thread_symbol!(), "@GOTTPOFF]"),
        "cmp byte ptr fs:[r11 + {is_logging}], 0",
        "jne 3f",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "mov byte ptr fs:[r11 + {is_logging}], 1",
        "mov rax, fs:[r11 + {cursor}]",
        "cmp rax, fs:[r11 + {start}]",
        "je 2f",
        "sub rax, 8",
        "mov [rax], rdi",
        "mov fs:[r11 + {cursor}], rax",
        "mov byte ptr fs:[r11 + {is_logging}], 0",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_adjust_cfa_offset 8",
        "2: mov byte ptr fs:[r11 + {is_logging}], 0",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "3:",
        call_keeping_registers!("pop rax"),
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
        "mov rdi, [rsp]",
        "lea rsi, [rsp + 8]",
        "mov rdx, rbp",
        "mov rcx, rbx",
        "jmp {function}",
        ".cfi_endproc",
        function = sym abi::suspend,
    )
}

/// Calls `function(data)` from a frame at which every walk of the stack ends.
#[unsafe(naked)]
pub unsafe extern "C" fn call_as_first_frame(data: *mut c_void, function: Callback) {
    naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_undefined rip",
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc"
    )
}
