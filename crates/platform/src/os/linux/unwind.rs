//! The system's unwinder, its tables, and the frames at which a stack ends.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

pub use super::memory::is_readable;
use crate::arch::{self, DWARF_REGISTERS, context_return_address};

/// The addresses that the entries of an unwind table may be relative to.
#[derive(Default)]
#[repr(C)]
pub struct Bases {
    /// For `DW_EH_PE_textrel`.
    pub text: usize,
    /// For `DW_EH_PE_datarel`.
    pub data: usize,
    pub(super) function: usize,
}

/// The unwinder's state in one frame.
pub type Context = c_void;

unsafe extern "C" {
    fn _Unwind_Find_FDE(pc: usize, bases: *mut Bases) -> *const u8;
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut Context, *mut c_void) -> c_int, data: *mut c_void);
    fn _Unwind_GetIP(context: *mut Context) -> usize;
    fn _Unwind_GetCFA(context: *mut Context) -> usize;
    fn _Unwind_GetGR(context: *mut Context, register: c_int) -> usize;
    fn _Unwind_SetIP(context: *mut Context, pc: usize);
    fn _Unwind_SetGR(context: *mut Context, register: c_int, value: usize);
}

/// The start of the frame description entry (FDE) that covers an instruction, in an image or a JIT's
/// code. From glibc 2.35 and libgcc 12 on, this takes none of the loader's locks.
pub fn find_fde(pc: usize) -> Option<(*const u8, Bases)> {
    let mut bases = Bases::default();
    // SAFETY: any address may be looked up.
    let start = unsafe { _Unwind_Find_FDE(pc, &mut bases) };
    (!start.is_null()).then_some((start, bases))
}

/// Visits the calling thread's frames outwards, while `visit` returns true. It gets the return address
/// and the stack, frame and base registers of each.
pub fn backtrace(visit: &mut dyn FnMut([usize; 4]) -> bool) {
    // SAFETY: the context is that of a live frame.
    for_each_context(&mut |context| unsafe {
        let [frame, base] = [1, 2].map(|index| _Unwind_GetGR(context, DWARF_REGISTERS[index].into()));
        visit([_Unwind_GetIP(context), _Unwind_GetCFA(context), frame, base])
    });
}

/// Visits the return address, the stack pointer and the callee-saved registers of each of those frames.
pub fn saved_registers(visit: &mut dyn FnMut(usize, usize, &[usize])) {
    // SAFETY: the context is that of a live frame.
    for_each_context(&mut |context| unsafe {
        let registers = arch::CALLEE_SAVED.map(|register| _Unwind_GetGR(context, register.into()));
        visit(_Unwind_GetIP(context), _Unwind_GetCFA(context), &registers);
        true
    });
}

fn for_each_context(mut visit: &mut dyn FnMut(*mut Context) -> bool) {
    unsafe extern "C" fn frame(context: *mut Context, visit: *mut c_void) -> c_int {
        const CONTINUE: c_int = 0;
        const STOP: c_int = 4;
        // SAFETY: the unwinder passes our argument.
        let visit = unsafe { &mut *visit.cast::<&mut dyn FnMut(*mut Context) -> bool>() };
        if visit(context) { CONTINUE } else { STOP }
    }
    // SAFETY: `frame` gets the argument that it expects.
    unsafe { _Unwind_Backtrace(frame, (&raw mut visit).cast()) };
}

/// The work of the personality routine of `watermark_thunks!`. `target` gives a thunk's return address.
///
/// The unwinder tells frames apart by their stack pointers. A thunk has no frame, so the unwinder would
/// take it for a handler in the frame beyond. The exception therefore lands in a pad of ours, which resumes
/// it from the real return address.
///
/// # Safety
/// The other arguments are those that the unwinder gave to the personality routine.
pub unsafe fn pass_thunk(
    actions: c_int,
    exception: usize,
    context: *mut Context,
    target: impl FnOnce(usize) -> usize,
) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const INSTALL_CONTEXT: c_int = 7;
    const CONTINUE_UNWIND: c_int = 8;
    if actions & CLEANUP_PHASE == 0 {
        return CONTINUE_UNWIND;
    }
    // SAFETY: the caller's obligation, and the pad expects these registers.
    unsafe {
        _Unwind_SetGR(context, 0, exception);
        _Unwind_SetGR(context, 1, target(_Unwind_GetIP(context)));
        _Unwind_SetIP(context, arch::resume_from as *const () as usize);
    }
    INSTALL_CONTEXT
}

/// Whether `pc` is what the first function of a `makecontext` stack returns to. No call precedes
/// that address, so the unwind table says nothing of it, or something about another function.
pub fn is_context_exit(pc: usize) -> bool {
    extern "C" fn never_run() {}
    static EXIT: LazyLock<usize> = LazyLock::new(|| {
        let mut stack = [0u128; 16];
        // SAFETY: the context is never run, and `makecontext` writes only a few words of its stack.
        unsafe {
            let mut context: libc::ucontext_t = std::mem::zeroed();
            context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
            context.uc_stack.ss_size = size_of_val(&stack);
            libc::makecontext(&mut context, never_run, 0);
            context_return_address(&context)
        }
    });
    pc == *EXIT
}

/// Whether a frame is the process's very first. The loader's, which runs the constructors of shared
/// libraries, has no unwind information.
pub fn is_first_frame(sp: usize) -> bool {
    unsafe extern "C" {
        static __libc_stack_end: usize;
    }
    // SAFETY: it is set before any of our code runs.
    sp.abs_diff(unsafe { __libc_stack_end }) <= 16
}
