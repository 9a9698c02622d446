//! Marks on a stack, which prove that the frames beyond them have not run.
//!
//! A mark replaces a return address with that of a thunk which jumps there. Every call writes its
//! return address afresh, so a mark lasts exactly as long as the call that it was put on, however
//! that ends: by a return, an exception or `longjmp`. Thunks keep no state but their target, and have
//! unwind information, so debuggers and exceptions pass through them.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// So many return addresses can be marked. Deep stacks repeat a few.
const THUNKS: usize = 512;
/// A return address looks for its thunk among so many.
const PROBES: usize = 16;
/// The unwinder looks up the byte before a return address, so no thunk starts its function.
const FIRST_THUNK: usize = 4;

static TARGETS: [AtomicUsize; THUNKS] = [const { AtomicUsize::new(0) }; THUNKS];

fn first_thunk() -> usize {
    thunks as *const () as usize + FIRST_THUNK
}

/// The return address that `pc` stands for, if it is a mark.
pub fn target(pc: usize) -> Option<usize> {
    TARGETS.get(pc.wrapping_sub(first_thunk()) / THUNK_BYTES).map(|target| target.load(SeqCst))
}

/// The mark for a return address, unless thunks have run out or the processor would object.
pub fn for_target(pc: usize) -> Option<usize> {
    if has_shadow_stack() {
        return None;
    }
    let claim = |&index: &usize| match TARGETS[index].compare_exchange(0, pc, SeqCst, SeqCst) {
        Ok(_) => true,
        Err(owner) => owner == pc,
    };
    let index = (pc / 4..).take(PROBES).map(|place| place % THUNKS).find(claim)?;
    Some(first_thunk() + index * THUNK_BYTES)
}

unsafe extern "C" {
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_SetIP(context: *mut c_void, pc: usize);
    fn _Unwind_SetGR(context: *mut c_void, register: c_int, value: usize);
    fn _Unwind_Resume(exception: *mut c_void) -> !;
}

/// The unwinder tells frames apart by their stack pointers, and would take a thunk for the handler
/// that follows it. So an exception lands here first, and goes on from the real return address.
unsafe extern "C" fn personality(
    _: c_int,
    actions: c_int,
    _: u64,
    exception: usize,
    context: *mut c_void,
) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const INSTALL_CONTEXT: c_int = 7;
    const CONTINUE_UNWIND: c_int = 8;
    if actions & CLEANUP_PHASE == 0 {
        return CONTINUE_UNWIND;
    }
    // SAFETY: the unwinder passes the context of a thunk's frame, and `land` expects these registers.
    unsafe {
        _Unwind_SetGR(context, 0, exception);
        _Unwind_SetGR(context, 1, target(_Unwind_GetIP(context)).unwrap_or(0));
        _Unwind_SetIP(context, land as *const () as usize);
    }
    INSTALL_CONTEXT
}

/// The body of [`thunks`]. Each thunk is `$jump`, then after `$jump_bytes` its target's distance.
/// Code that they share follows them.
macro_rules! thunk_table {
    (jump: $jump:literal, jump_bytes: $jump_bytes:literal, return_column: $column:literal $(, shared: $shared:literal)?) => {
        std::arch::naked_asm!(
            ".hidden {targets}, {personality}",
            ".cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            ".cfi_def_cfa_offset 0",
            // The return address is `*(p + *p)`, where `p` is this frame's pc plus `$jump_bytes`.
            // It is computed twice, because Valgrind warns of `DW_OP_dup`.
            concat!(".cfi_escape 0x16, ", $column, ", 7"),
            concat!(".cfi_escape 0x70 + ", $column, ", ", $jump_bytes, ", 6"),
            concat!(".cfi_escape 0x70 + ", $column, ", ", $jump_bytes, ", 0x22, 6"),
            ".zero {first}",
            ".set .Lrootward_target, 0",
            ".rept {count}",
            $jump,
            ".quad {targets} + .Lrootward_target - .",
            ".set .Lrootward_target, .Lrootward_target + 8",
            ".endr",
            ".cfi_endproc",
            $($shared,)?
            targets = sym super::TARGETS,
            personality = sym super::personality,
            first = const super::FIRST_THUNK,
            count = const super::THUNKS,
        )
    };
}

use processor::{THUNK_BYTES, has_shadow_stack, land, thunks};

#[cfg(target_arch = "x86_64")]
mod processor {
    pub const THUNK_BYTES: usize = 13;

    /// A thunk leaves by a return, so that its target is then just below the stack pointer. Code with
    /// speculative load hardening looks there to see whether the return was meant for it.
    #[unsafe(naked)]
    pub unsafe extern "C" fn thunks() {
        thunk_table!(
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
    }

    #[unsafe(naked)]
    pub unsafe extern "C" fn land() {
        std::arch::naked_asm!("push rdx", "mov rdi, rax", "jmp {}@PLT", sym super::_Unwind_Resume)
    }

    pub fn has_shadow_stack() -> bool {
        let mut pointer = 0usize;
        // SAFETY: this reads a register, and does nothing if there is no shadow stack.
        unsafe { std::arch::asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
        pointer != 0
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    pub const THUNK_BYTES: usize = 20;

    #[unsafe(naked)]
    pub unsafe extern "C" fn thunks() {
        thunk_table!(
            jump: "adrp x30, {targets} + .Lrootward_target
                   ldr x30, [x30, :lo12:{targets} + .Lrootward_target]
                   ret",
            jump_bytes: 12,
            return_column: 30
        )
    }

    #[unsafe(naked)]
    pub unsafe extern "C" fn land() {
        // The hint is `bti j`.
        std::arch::naked_asm!("hint 36", "mov x30, x1", "b {}", sym super::_Unwind_Resume)
    }

    pub fn has_shadow_stack() -> bool {
        let mut absent = 1usize;
        // SAFETY: this is `chkfeat`, which clears the bit if there is a guarded control stack.
        unsafe { std::arch::asm!("hint 40", inout("x16") absent, options(nomem, nostack)) };
        absent == 0
    }
}
