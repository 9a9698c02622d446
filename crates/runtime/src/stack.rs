//! A stack of the runtime's own, since its caller may be a fiber with very little.

use std::ffi::c_void;
use std::ops::Range;

use rootward_platform::arch;
use rootward_platform::os::memory::{self, PAGE};

/// A pause needs about a tenth of this.
const BYTES: usize = 4 * PAGE;

pub struct Stack(Range<usize>);

impl Stack {
    pub fn new() -> Self {
        // The page below the stack is not committed, so an overflow faults.
        let stack = memory::reserve(PAGE + BYTES, PAGE)
            // SAFETY: the range has just been reserved.
            .filter(|stack| unsafe { memory::commit(stack.end - BYTES..stack.end) });
        Self(stack.unwrap_or_else(|| give_up!("out of memory: cannot map a stack for the collector")))
    }

    pub fn run(&mut self, mut work: &mut dyn FnMut()) {
        unsafe extern "C-unwind" fn start(work: *mut c_void) {
            // SAFETY: this is the argument below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        // SAFETY: the borrow keeps others off the stack. A panic cannot leave the runtime.
        unsafe { arch::call_on_stack((&raw mut work).cast(), start, self.0.end) };
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: `new` reserved the range, and nothing runs on it.
        unsafe { memory::unmap(self.0.clone()) };
    }
}
