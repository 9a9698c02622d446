//! Why a walk could not go on.

use rootward_map::record;
use rootward_platform::os::images;

use crate::Anchor;

/// A frame whose roots, or whose caller, cannot be found. Collecting anyway would lose roots, so
/// print this and stop the program. The message names the address, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("cannot find the roots of {}: {cause}", describe(*.pc))]
pub struct WalkError {
    pub(crate) pc: usize,
    pub(crate) cause: Cause,
}

fn describe(pc: usize) -> String {
    if pc == 0 {
        "a linked frame".to_owned()
    } else {
        format!("the frame that returns to {}", images::describe(pc))
    }
}

impl WalkError {
    /// The frame's return address, or zero for a linked frame.
    pub fn pc(&self) -> usize {
        self.pc
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "its function has a GC map, but this call was compiled as one that cannot collect; \
         if the callee is marked \"gc-leaf-function\", remove that; if it is the program's own version of a C library \
         function, rename it, or define all that it calls in its module; a handler that stdio calls must not allocate"
    )]
    NoSafepoint,
    #[error("{0}; compile and link the program again with one release of Rootward")]
    Record(#[from] record::Error),
    #[error(
        "it has no unwind information; compile that code with -fasynchronous-unwind-tables, \
         or give it .cfi directives (`.cfi_undefined` of the return address ends a stack)"
    )]
    NoUnwindInformation,
    #[error("its unwind information is damaged; build that code again")]
    DamagedUnwindInformation,
    #[error(
        "its unwind information needs more than the stack, frame and base registers; \
         compile that code with -fno-omit-frame-pointer"
    )]
    UnusualFrame,
    #[error(
        "its function does not say where it saved its return address, as `ghccc` code on AArch64 does not; \
         give it another calling convention, or a .cfi_offset directive"
    )]
    NoReturnAddress,
    #[error(
        "a signal handler is collecting, and the code it interrupted may hold references anywhere; \
         set a flag in the handler and do the work outside it"
    )]
    SignalHandler,
    #[error(
        "its function has ended, by a jump to native code or a switch of stacks; put the native `setjmp` between \
         rootward_enter and rootward_leave, and switch stacks with rootward_fiber_switch"
    )]
    DeadFrame,
    #[error("the system's unwinder finds {system:x?} where we find {ours:x?}; please report this bug")]
    Disagreement { ours: Box<Anchor>, system: Option<Box<Anchor>> },
}

impl From<gimli::Error> for Cause {
    /// Gimli's own messages would add several kilobytes to every program.
    fn from(_: gimli::Error) -> Self {
        Self::DamagedUnwindInformation
    }
}
