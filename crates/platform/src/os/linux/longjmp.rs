//! Learning that a `longjmp` is leaving a frame.
//!
//! `longjmp` does not unwind, but glibc keeps a list of cleanup buffers for each thread. Before it jumps,
//! it calls the routine of each listed buffer that lies in the frames that it skips, innermost first.
//! `pthread_exit` may call the routine too, before that frame's landing pad.

use std::ptr::null_mut;

/// Gets the [`Cleanup`] that is being skipped. All frames are still intact.
pub type Routine = unsafe extern "C" fn(*mut Cleanup);

/// glibc's `_pthread_cleanup_buffer`. It must lie on the stack, and stay there while it is listed.
#[repr(C)]
pub struct Cleanup {
    routine: Option<Routine>,
    argument: *mut Cleanup,
    /// For the owner's use. The C library keeps a cancellation type here in its own buffers only.
    pub data: usize,
    outer: *mut Cleanup,
}

unsafe extern "C" {
    fn _pthread_cleanup_push(buffer: *mut Cleanup, routine: Option<Routine>, argument: *mut Cleanup);
    fn _pthread_cleanup_pop(buffer: *mut Cleanup, execute: std::ffi::c_int);
}

impl Cleanup {
    /// One that has not been pushed.
    pub const UNUSED: Self = Self { routine: None, argument: null_mut(), data: 0, outer: null_mut() };

    /// Whether it has ever been listed.
    pub fn is_used(&self) -> bool {
        self.routine.is_some()
    }

    /// Lists the buffer as the thread's innermost.
    ///
    /// # Safety
    /// It is popped, or skipped by a `longjmp`, before its frame ends.
    #[inline]
    pub unsafe fn push(this: *mut Self, routine: Routine) {
        // SAFETY: the caller's obligation.
        unsafe { _pthread_cleanup_push(this, Some(routine), this) }
    }

    /// From the routine of `this`, lists `next` just outside it. The jump then either skips `next`
    /// too, or leaves it as the innermost buffer.
    ///
    /// # Safety
    /// As for [`Self::push`], and no listed buffer lies between the two.
    pub unsafe fn insert_outside(this: *mut Self, next: *mut Self, routine: Routine) {
        // SAFETY: the caller's obligation. glibc's `longjmp` reads `outer` after the routine has returned.
        unsafe {
            next.write(Self { routine: Some(routine), argument: next, data: 0, outer: (*this).outer });
            (*this).outer = next;
        }
    }

    /// Takes the buffer, and any within it, off the list.
    ///
    /// # Safety
    /// It was listed on the running stack.
    #[inline]
    pub unsafe fn pop(this: *mut Self) {
        // SAFETY: the caller's obligation.
        unsafe { _pthread_cleanup_pop(this, 0) }
    }
}

/// Calls `switch`, which runs other stacks on this thread, and hides this stack's buffers from them.
/// It may return on another thread.
#[inline]
pub fn with_empty_list(switch: impl FnOnce()) {
    let (mut saved, mut empty) = (Cleanup::UNUSED, Cleanup::UNUSED);
    // SAFETY: a pop makes the buffer's `outer` the whole list, so neither buffer stays on it.
    unsafe {
        _pthread_cleanup_push(&mut saved, None, null_mut());
        Cleanup::pop(&mut empty);
        switch();
        Cleanup::pop(&mut saved);
    }
}
