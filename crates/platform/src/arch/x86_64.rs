//! x86-64. LLVM's `preserve_most` keeps every general register but `r11` and the result.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;

use super::Callback;

/// The DWARF numbers of the stack, frame and base registers: `rsp`, `rbp` and `rbx`.
pub const DWARF_REGISTERS: [u16; 3] = [7, 6, 3];
/// Those of the general registers that a call preserves.
pub const CALLEE_SAVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
/// Whether unwind tables may use AArch64's rules for signed return addresses.
pub const SIGNS_RETURN_ADDRESSES: bool = false;
/// The type of the ELF relocation that gives a variable's distance from the thread pointer.
pub const THREAD_OFFSET_RELOCATION: u32 = 18;
/// The type of the ELF relocation that gives an address.
pub const ADDRESS_RELOCATION: u32 = 1;
/// Code that jumps to the address in a word: `jmp *target(%rip)`, and traps.
pub const STUB: &[u8] = b"\xff\x25\0\0\0\0\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc";
/// The offset, type and addend of each relocation of [`STUB`]: `R_X86_64_PC32`.
pub const STUB_RELOCATIONS: &[(u64, u32, i64)] = &[(2, 2, -4)];
/// The size of each thunk of `watermark_thunks!`.
pub const THUNK_BYTES: usize = 13;

/// The thread pointer, which no two living threads share.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of the thread's control block is its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// The distance from the thread pointer to a variable of `static_thread_local!`, in any thread.
#[macro_export]
macro_rules! thread_offset {
    ($name:expr) => {{
        let offset: isize;
        // SAFETY: this reads a word that the linker provides.
        unsafe {
            std::arch::asm!(
                concat!("mov {}, qword ptr [rip + ", $name, "@GOTTPOFF]"),
                out(reg) offset,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        offset
    }};
}

/// Starts to load the cache line of any address.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch takes any address.
    unsafe { asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Has the calling function keep its caller's registers in its frame, but for the two that an anchor holds.
#[inline(always)]
pub fn save_registers() {
    // SAFETY: it does nothing.
    unsafe { asm!("", out("r12") _, out("r13") _, out("r14") _, out("r15") _, options(nostack)) };
}

/// Removes the signature, if any, from a saved return address.
#[inline(always)]
pub fn strip_signature(return_address: usize) -> usize {
    return_address
}

/// Whether the processor keeps its own copy of return addresses, and would object to a changed one.
pub fn has_shadow_stack() -> bool {
    let mut pointer = 0usize;
    // SAFETY: this reads a register, and does nothing if there is no shadow stack.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
    pointer != 0
}

/// Calls an ifunc's resolver as the loader would.
///
/// # Safety
/// The address is that of a resolver.
pub unsafe fn resolve_ifunc(resolver: usize) -> usize {
    // SAFETY: the caller's obligation. A resolver takes no arguments here.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// Where the function of a context returns to.
///
/// # Safety
/// `makecontext` has just prepared the context, and its stack still exists.
pub(crate) unsafe fn context_return_address(context: &libc::ucontext_t) -> usize {
    // SAFETY: on entry to a function the stack pointer points to the return address.
    unsafe { *(context.uc_mcontext.gregs[libc::REG_RSP as usize] as *const usize) }
}

/// Writes the caller's return address and its stack, frame and base registers to the first argument.
#[macro_export]
macro_rules! capture_caller {
    () => {
        std::arch::naked_asm!(
            "mov rax, [rsp]",
            "mov [rdi], rax",
            "lea rax, [rsp + 8]",
            "mov [rdi + 8], rax",
            "mov [rdi + 16], rbp",
            "mov [rdi + 24], rbx",
            "ret",
        )
    };
}

/// Jumps to `$function`, and passes those four words and then the first argument.
#[macro_export]
macro_rules! pass_caller {
    ($function:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov r8, rdi",
            "mov rdi, [rsp]",
            "lea rsi, [rsp + 8]",
            "mov rdx, rbp",
            "mov rcx, rbx",
            "jmp {function}",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}

/// Jumps to the address in the static `$target`, and changes no register that `preserve_most` keeps.
/// The function `$hidden` is kept from other images.
#[macro_export]
macro_rules! jump_through {
    ($target:path, hiding: $hidden:path) => {
        std::arch::naked_asm!(
            ".hidden {target}, {hidden}",
            ".cfi_startproc",
            "jmp qword ptr [rip + {target}]",
            ".cfi_endproc",
            target = sym $target,
            hidden = sym $hidden,
        )
    };
}

/// Runs the code `$first`, if any, and then calls the C function `$function` for a caller that uses
/// `preserve_most`.
#[macro_export]
macro_rules! preserve_most {
    ($function:path, returns: $returns:literal $(, first: $first:expr, $($operand:tt)*)?) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            $($first,)?
            ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
            "push \\register\n .cfi_adjust_cfa_offset 8\n .cfi_rel_offset \\register, 0",
            ".endr",
            "call {function}",
            ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx",
            "pop \\register\n .cfi_adjust_cfa_offset -8\n .cfi_restore \\register",
            ".endr",
            ".if {returns}\n pop r11\n .else\n pop rax\n .endif",
            ".cfi_adjust_cfa_offset -8\n .cfi_restore rax",
            "ret",
            ".cfi_endproc",
            function = sym $function,
            returns = const $returns as u8,
            $($($operand)*)?
        )
    };
}

/// Pushes the first argument on a thread's log, which grows down from `cursor` to `start`, while the
/// byte `is_busy` is set. Those three are offsets in the thread-local variable `$name`. If the log is
/// busy or full, calls `$function` as `preserve_most!` does.
#[macro_export]
macro_rules! log_or_call {
    ($function:path, $name:expr, cursor: $cursor:expr, start: $start:expr, is_busy: $is_busy:expr) => {
        $crate::preserve_most!(
            $function,
            returns: false,
            first: concat!(
                "mov r11, qword ptr [rip + ", $name, "@GOTTPOFF]
                cmp byte ptr fs:[r11 + {is_busy}], 0
                jne 3f
                push rax
                .cfi_adjust_cfa_offset 8
                mov byte ptr fs:[r11 + {is_busy}], 1
                mov rax, fs:[r11 + {cursor}]
                cmp rax, fs:[r11 + {start}]
                je 2f
                sub rax, 8
                mov [rax], rdi
                mov fs:[r11 + {cursor}], rax
                mov byte ptr fs:[r11 + {is_busy}], 0
                pop rax
                .cfi_adjust_cfa_offset -8
                ret
                .cfi_adjust_cfa_offset 8
                2: mov byte ptr fs:[r11 + {is_busy}], 0
                pop rax
                .cfi_adjust_cfa_offset -8
                3:"
            ),
            cursor = const $cursor,
            start = const $start,
            is_busy = const $is_busy,
        )
    };
}

/// So many thunks, each of which goes on at the address in its entry of the array `$targets`.
///
/// A thunk leaves by a return, so that its target is then just below the stack pointer. Code with
/// speculative load hardening looks there to see whether the return was meant for it.
#[macro_export]
macro_rules! watermark_thunks {
    ($targets:path, $count:expr, $personality:path) => {
        $crate::thunk_table!(
            $targets, $count, $personality,
            jump: "call .Lrootward_leave_thunk",
            jump_bytes: 5,
            return_column: 16,
            shared: ".Lrootward_leave_thunk:
                     .cfi_startproc
                     .cfi_undefined rip
                     push rax
                     mov rax, [rsp + 8]
                     add rax, [rax]
                     mov rax, [rax]
                     mov [rsp + 8], rax
                     pop rax
                     ret
                     .cfi_endproc"
        )
    };
}

/// A landing pad. It resumes the exception in DWARF register 0, as if called from the address in register 1.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn resume_from() {
    naked_asm!("push rdx", "mov rdi, rax", "jmp _Unwind_Resume@PLT")
}

/// Calls `function(data)` from a frame at which every walk of the stack ends.
///
/// # Safety
/// The call is sound, and does not unwind.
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

/// Calls `function(data)` on another stack. A walk goes on from there to the caller's stack.
///
/// # Safety
/// As above, and `top` is the end of a stack that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(data: *mut c_void, function: Callback, top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset rbp, 0",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc"
    )
}

/// C's `va_list`.
#[repr(C)]
pub struct VaList {
    general_offset: u32,
    vector_offset: u32,
    stack: *const usize,
    registers: *const usize,
}

impl VaList {
    /// Takes an integer or a pointer.
    ///
    /// # Safety
    /// The frame that started the list is live, and the stack goes on for another word.
    pub unsafe fn next_word(&mut self) -> usize {
        // SAFETY: the caller's obligation. Six registers are saved.
        unsafe {
            if self.general_offset < 6 * 8 {
                self.general_offset += 8;
                *self.registers.byte_add(self.general_offset as usize - 8)
            } else {
                self.stack = self.stack.add(1);
                *self.stack.sub(1)
            }
        }
    }
}
