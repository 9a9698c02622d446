//! The state of a frame during a call, and all that the walker knows of each processor.

use std::mem::MaybeUninit;

use rootward_map::record::Register;

pub(crate) use target::{DWARF_REGISTERS, VENDOR, context_return_address, strip_signature};

/// A frame that is in the middle of a call: where a walk starts. It is good while that frame lasts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Anchor {
    /// The call's return address.
    pub pc: usize,
    /// `rsp` or `sp` before the call instruction.
    pub sp: usize,
    /// `rbp` or `x29`.
    pub frame: usize,
    /// `rbx` or `x19`.
    pub base: usize,
}

impl Anchor {
    /// The frame of the function that this is written in.
    #[inline(always)]
    pub fn here() -> Self {
        let mut anchor = MaybeUninit::uninit();
        // SAFETY: `capture` fills every field.
        unsafe {
            rootward_roots_capture(anchor.as_mut_ptr());
            anchor.assume_init()
        }
    }

    #[inline(always)]
    pub(crate) fn register(&self, register: Register) -> usize {
        // SAFETY: the three registers follow `pc`, in this order. An index spares the walk a branch.
        unsafe { *(&raw const *self).cast::<usize>().add(1 + register as usize) }
    }
}

const _: () = assert!(Register::Stack as u8 == 0 && Register::Frame as u8 == 1 && Register::Base as u8 == 2);

/// A function with a `swiftasync` parameter sets a high bit in its caller's frame pointer as it saves it.
#[inline(always)]
pub(crate) fn strip_frame_flags(saved: usize) -> usize {
    saved & !(1 << 60)
}

/// Writes its caller's anchor.
#[cfg_attr(feature = "export", unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn rootward_roots_capture(anchor: *mut Anchor) {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "mov rax, [rsp]",
        "mov [rdi], rax",
        "lea rax, [rsp + 8]",
        "mov [rdi + 8], rax",
        "mov [rdi + 16], rbp",
        "mov [rdi + 24], rbx",
        "ret",
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("mov x1, sp", "stp x30, x1, [x0]", "stp x29, x19, [x0, 16]", "ret");
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("Rootward walks stacks on x86-64 and AArch64 Linux only");

#[cfg(target_arch = "x86_64")]
mod target {
    use gimli::X86_64;

    /// The stack, frame and base registers.
    pub const DWARF_REGISTERS: [gimli::Register; 3] = [X86_64::RSP, X86_64::RBP, X86_64::RBX];
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;

    #[inline(always)]
    pub fn strip_signature(return_address: usize) -> usize {
        return_address
    }

    /// Where the function of a context returns to.
    ///
    /// # Safety
    /// `makecontext` has just prepared the context, and its stack still exists.
    pub unsafe fn context_return_address(context: &libc::ucontext_t) -> usize {
        // SAFETY: on entry to a function the stack pointer points to the return address.
        unsafe { *(context.uc_mcontext.gregs[libc::REG_RSP as usize] as *const usize) }
    }
}

#[cfg(target_arch = "aarch64")]
mod target {
    use gimli::AArch64;

    /// The stack, frame and base registers.
    pub const DWARF_REGISTERS: [gimli::Register; 3] = [AArch64::SP, AArch64::X29, AArch64::X19];
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

    #[inline(always)]
    pub fn strip_signature(mut return_address: usize) -> usize {
        // SAFETY: this is `xpaclri`, which changes only `x30`, and nothing on older processors.
        unsafe { std::arch::asm!("hint 7", inout("x30") return_address, options(pure, nomem, nostack)) };
        return_address
    }

    /// Where the function of a context returns to.
    ///
    /// # Safety
    /// `makecontext` has just prepared the context.
    pub unsafe fn context_return_address(context: &libc::ucontext_t) -> usize {
        context.uc_mcontext.regs[30] as usize
    }
}
