//! The state of a frame during a call.

use std::mem::MaybeUninit;

use rootward_map::record::Register;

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

/// No call returns to this address.
const LINKED: usize = usize::MAX;

impl Anchor {
    /// Stands for the list of linked frames that starts at this address, or for an empty one if that is zero.
    #[doc(hidden)]
    #[inline(always)]
    pub fn of_list(frames: usize) -> Self {
        Self { pc: LINKED, sp: frames, frame: 0, base: 0 }
    }

    /// The reverse of [`Self::of_list`].
    #[doc(hidden)]
    #[inline(always)]
    pub fn list(&self) -> Option<usize> {
        (cfg!(portable) || self.pc == LINKED).then_some(self.sp)
    }

    /// The frame of the function that this is written in.
    #[inline(always)]
    pub fn here() -> Self {
        let mut anchor = MaybeUninit::uninit();
        // SAFETY: `capture` fills every field. They are read one by one, since a wider load would wait for the stores.
        unsafe {
            rootward_roots_capture(anchor.as_mut_ptr());
            let word = |index| anchor.as_ptr().cast::<usize>().add(index).read_volatile();
            Self { pc: word(0), sp: word(1), frame: word(2), base: word(3) }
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
    saved & !(1u64 << 60) as usize
}

/// Writes its caller's anchor.
#[cfg_attr(feature = "export", unsafe(no_mangle))]
#[cfg_attr(not(portable), unsafe(naked))]
unsafe extern "C" fn rootward_roots_capture(_anchor: *mut Anchor) {
    rootward_platform::capture_caller!()
}
