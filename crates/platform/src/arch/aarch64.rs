//! AArch64. LLVM's `preserve_most` keeps `x9` to `x15` as well as what C keeps.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;

use super::Callback;

/// The DWARF numbers of the stack, frame and base registers: `sp`, `x29` and `x19`.
pub const DWARF_REGISTERS: [u16; 3] = [31, 29, 19];
/// Those of the general registers that a call preserves.
pub const CALLEE_SAVED: [u16; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
/// Whether unwind tables may use AArch64's rules for signed return addresses.
pub const SIGNS_RETURN_ADDRESSES: bool = true;
/// The type of the ELF relocation that gives a variable's distance from the thread pointer.
pub const THREAD_OFFSET_RELOCATION: u32 = 1030;
/// The type of the ELF relocation that gives an address.
pub const ADDRESS_RELOCATION: u32 = 257;
/// Code that jumps to the address in a word: `adrp x16, target`, `ldr x17, [x16, :lo12:target]`, `br x17`, and a trap.
pub const STUB: &[u8] = b"\x10\0\0\x90\x11\x02\x40\xf9\x20\x02\x1f\xd6\0\0\0\0";
/// The offset, type and addend of each relocation of [`STUB`]: `ADR_PREL_PG_HI21` and `LDST64_ABS_LO12_NC`.
pub const STUB_RELOCATIONS: &[(u64, u32, i64)] = &[(0, 275, 0), (4, 286, 0)];
/// The size of each thunk of `watermark_thunks!`.
pub const THUNK_BYTES: usize = 20;

/// The thread pointer, which no two living threads share.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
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
                concat!("adrp {0}, :gottprel:", $name),
                concat!("ldr {0}, [{0}, :gottprel_lo12:", $name, "]"),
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
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Has the calling function keep its caller's registers in its frame, but for the two that an anchor holds.
#[inline(always)]
pub fn save_registers() {
    // SAFETY: it does nothing.
    unsafe {
        asm!(
            "", out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _, out("x25") _,
            out("x26") _, out("x27") _, out("x28") _, options(nostack)
        );
    }
}

/// Removes the signature, if any, from a saved return address.
#[inline(always)]
pub fn strip_signature(mut return_address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which changes only `x30`, and nothing on older processors.
    unsafe { asm!("hint 7", inout("x30") return_address, options(pure, nomem, nostack)) };
    return_address
}

/// Whether the processor keeps its own copy of return addresses, and would object to a changed one.
pub fn has_shadow_stack() -> bool {
    let mut absent = 1usize;
    // SAFETY: this is `chkfeat`, which clears the bit if there is a guarded control stack.
    unsafe { asm!("hint 40", inout("x16") absent, options(nomem, nostack)) };
    absent == 0
}

/// Calls an ifunc's resolver as the loader would.
///
/// # Safety
/// The address is that of a resolver.
pub unsafe fn resolve_ifunc(resolver: usize) -> usize {
    const HAS_SECOND_ARGUMENT: u64 = 1 << 62;
    // SAFETY: the caller's obligation. A resolver takes the arguments of `<sys/ifunc.h>`.
    unsafe {
        let features = [24, libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)];
        let resolver = std::mem::transmute::<usize, extern "C" fn(u64, &[u64; 3]) -> usize>(resolver);
        resolver(features[1] | HAS_SECOND_ARGUMENT, &features)
    }
}

/// Where the function of a context returns to.
///
/// # Safety
/// `makecontext` has just prepared the context.
pub(crate) unsafe fn context_return_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.regs[30] as usize
}

/// Writes the caller's return address and its stack, frame and base registers to the first argument.
#[macro_export]
macro_rules! capture_caller {
    () => {
        std::arch::naked_asm!("mov x1, sp", "stp x30, x1, [x0]", "stp x29, x19, [x0, 16]", "ret")
    };
}

/// Jumps to `$function`, and passes those four words and then the first argument.
#[macro_export]
macro_rules! pass_caller {
    ($function:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov x4, x0",
            "mov x0, x30",
            "mov x1, sp",
            "mov x2, x29",
            "mov x3, x19",
            "b {function}",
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
            "adrp x16, {target}",
            "ldr x16, [x16, :lo12:{target}]",
            "br x16",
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
            ret",
            ".cfi_endproc",
            function = sym $function,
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
                "adrp x1, :gottprel:", $name, "
                ldr x1, [x1, :gottprel_lo12:", $name, "]
                mrs x2, tpidr_el0
                add x1, x1, x2
                ldrb w2, [x1, {is_busy}]
                cbnz w2, 3f
                mov w2, 1
                strb w2, [x1, {is_busy}]
                ldr x2, [x1, {cursor}]
                ldr x3, [x1, {start}]
                cmp x2, x3
                b.eq 2f
                str x0, [x2, -8]!
                str x2, [x1, {cursor}]
                strb wzr, [x1, {is_busy}]
                ret
                2: strb wzr, [x1, {is_busy}]
                3:"
            ),
            cursor = const $cursor,
            start = const $start,
            is_busy = const $is_busy,
        )
    };
}

/// So many thunks, each of which goes on at the address in its entry of the array `$targets`.
#[macro_export]
macro_rules! watermark_thunks {
    ($targets:path, $count:expr, $personality:path) => {
        $crate::thunk_table!(
            $targets, $count, $personality,
            jump: "adrp x30, {targets} + .Lrootward_target
                   ldr x30, [x30, :lo12:{targets} + .Lrootward_target]
                   ret",
            jump_bytes: 12,
            return_column: 30
        )
    };
}

/// A landing pad. It resumes the exception in DWARF register 0, as if called from the address in register 1.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn resume_from() {
    // The hint is `bti j`.
    naked_asm!("hint 36", "mov x30, x1", "b _Unwind_Resume")
}

/// Calls `function(data)` from a frame at which every walk of the stack ends.
///
/// # Safety
/// The call is sound, and does not unwind.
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

/// Calls `function(data)` on another stack. A walk goes on from there to the caller's stack.
///
/// # Safety
/// As above, and `top` is the end of a stack that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(data: *mut c_void, function: Callback, top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc"
    )
}

/// C's `va_list`.
#[repr(C)]
pub struct VaList {
    stack: *const usize,
    general_top: *const usize,
    vector_top: *const usize,
    general_offset: i32,
    vector_offset: i32,
}

impl VaList {
    /// Takes an integer or a pointer.
    ///
    /// # Safety
    /// The frame that started the list is live, and the stack goes on for another word.
    pub unsafe fn next_word(&mut self) -> usize {
        // SAFETY: the caller's obligation. The offset is negative while saved registers are left.
        unsafe {
            if self.general_offset < 0 {
                self.general_offset += 8;
                *self.general_top.byte_offset(self.general_offset as isize - 8)
            } else {
                self.stack = self.stack.add(1);
                *self.stack.sub(1)
            }
        }
    }
}
