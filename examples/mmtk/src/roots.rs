//! Rootward's root finder, as `rootward_roots.h` declares it.

use std::ffi::{c_uint, c_void};

pub const PINNING: c_uint = 1;
pub const INTERIOR: c_uint = 2;
pub const BARRIER_AFTER_WRITES: c_uint = 8;

/// A frame in the middle of a call.
pub type Anchor = [usize; 4];

type Visitor = extern "C" fn(root: usize, flags: c_uint, roots: &mut Roots);

unsafe extern "C" {
    pub safe fn rootward_roots_flags() -> c_uint;
    pub safe fn rootward_roots_address(word: usize) -> usize;
    pub safe fn rootward_roots_capture(anchor: &mut Anchor);
}

#[allow(improper_ctypes, reason = "the library only hands the pointer back")]
unsafe extern "C" {
    fn rootward_roots_visit_stack(from: &Anchor, end: *const c_void, visit: Visitor, roots: &mut Roots);
    safe fn rootward_roots_visit_globals(visit: Visitor, roots: &mut Roots);
    safe fn rootward_roots_visit_thread_locals(visit: Visitor, roots: &mut Roots);
}

/// The addresses of some roots.
#[derive(Default)]
pub struct Roots {
    pub movable: Vec<usize>,
    pub pinning: Vec<usize>,
}

extern "C" fn add(root: usize, flags: c_uint, roots: &mut Roots) {
    if flags & PINNING == 0 { roots.movable.push(root) } else { roots.pinning.push(root) }
}

impl Roots {
    /// # Safety
    /// The anchor's frame exists, and its thread does not return from it meanwhile.
    pub unsafe fn of_stack(from: &Anchor) -> Self {
        let mut roots = Self::default();
        // SAFETY: the caller's obligation.
        unsafe { rootward_roots_visit_stack(from, std::ptr::null(), add, &mut roots) };
        roots
    }

    pub fn of_globals() -> Self {
        let mut roots = Self::default();
        rootward_roots_visit_globals(add, &mut roots);
        roots
    }

    pub fn of_own_thread_locals() -> Self {
        let mut roots = Self::default();
        rootward_roots_visit_thread_locals(add, &mut roots);
        roots
    }
}
