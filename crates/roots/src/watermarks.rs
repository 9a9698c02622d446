//! Stack watermarks, which prove that the frames beyond them have not run since the last walk.
//!
//! A watermark replaces a saved return address with the address of a thunk that jumps there. Every call
//! writes its return address afresh, so a watermark lasts exactly as long as the call that it was put on,
//! whether that ends by a return, an exception or `longjmp`. Thunks keep no state but their target, and
//! have unwind information, so debuggers and exceptions pass through them.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rootward_platform::arch::{FIRST_THUNK, THUNK_BYTES, has_shadow_stack};
use rootward_platform::os::threads;
use rootward_platform::os::unwind::{self, Context};

/// The number of distinct return addresses that can have a watermark. Deep stacks repeat only a few.
const THUNKS: usize = 512;
/// How many places of the hash table `TARGETS` a return address may try.
const PROBES: usize = 16;

static TARGETS: [AtomicUsize; THUNKS] = [const { AtomicUsize::new(0) }; THUNKS];

fn first_thunk() -> usize {
    thunks as *const () as usize + FIRST_THUNK
}

/// The return address that `pc` stands for, if it is a watermark.
pub fn target(pc: usize) -> Option<usize> {
    TARGETS.get(pc.wrapping_sub(first_thunk()) / THUNK_BYTES).map(|target| target.load(SeqCst))
}

/// The watermark for a return address, unless thunks have run out, the processor would object, or the frame
/// might outlast the thunks' code.
pub fn for_target(pc: usize) -> Option<usize> {
    if has_shadow_stack() || threads::may_outlast_code() {
        return None;
    }
    let claim = |&index: &usize| match TARGETS[index].compare_exchange(0, pc, SeqCst, SeqCst) {
        Ok(_) => true,
        Err(owner) => owner == pc,
    };
    let index = (pc / 4..).take(PROBES).map(|place| place % THUNKS).find(claim)?;
    Some(first_thunk() + index * THUNK_BYTES)
}

#[cfg_attr(not(portable), unsafe(naked))]
unsafe extern "C" fn thunks() {
    rootward_platform::watermark_thunks!(TARGETS, THUNKS, personality)
}

unsafe extern "C" fn personality(
    _: c_int,
    actions: c_int,
    _: u64,
    exception: usize,
    at: *mut Context,
) -> c_int {
    // SAFETY: the unwinder calls this for the frame of a thunk.
    unsafe { unwind::pass_thunk(actions, exception, at, |thunk| target(thunk).unwrap_or(0)) }
}
