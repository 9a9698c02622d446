//! The reference for the walker: the system's unwinder must find the same registers in every frame.

use std::ffi::{c_int, c_void};

use crate::anchor::{DWARF_REGISTERS, strip_frame_flags};
use crate::cache::Cache;
use crate::error::Cause;
use crate::{Anchor, WalkError, marks};

const CONTINUE: c_int = 0;
const STOP: c_int = 4;

type Trace = unsafe extern "C" fn(context: *mut c_void, data: *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(trace: Trace, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
}

struct Comparison<'a> {
    cache: &'a mut Cache,
    /// What our last step led to.
    ours: Option<Anchor>,
    /// What the unwinder found instead.
    system: Option<Anchor>,
}

/// Compares the two over the calling thread's stack. The cache is prepared.
pub fn this_stack(cache: &mut Cache) -> Result<(), WalkError> {
    let mut comparison = Comparison { cache, ours: None, system: None };
    // SAFETY: `compare` gets the argument that it expects.
    unsafe { _Unwind_Backtrace(compare, (&raw mut comparison).cast()) };
    let Some(ours) = comparison.ours else { return Ok(()) };
    let cause = Cause::Disagreement { ours: Box::new(ours), system: comparison.system.map(Box::new) };
    Err(WalkError { pc: ours.pc, cause })
}

unsafe extern "C" fn compare(context: *mut c_void, comparison: *mut c_void) -> c_int {
    // SAFETY: the unwinder passes our argument, and the context of a live frame.
    unsafe {
        let comparison = &mut *comparison.cast::<Comparison>();
        let [_, frame, base] = DWARF_REGISTERS.map(|register| c_int::from(register.0));
        let system = Anchor {
            pc: _Unwind_GetIP(context),
            sp: _Unwind_GetCFA(context),
            frame: strip_frame_flags(_Unwind_GetGR(context, frame)),
            base: _Unwind_GetGR(context, base),
        };
        if comparison.ours.is_some_and(|ours| ours != system) {
            comparison.system = Some(system);
            return STOP;
        }
        if let Some(pc) = marks::target(system.pc) {
            comparison.ours = Some(Anchor { pc, ..system });
            return CONTINUE;
        }
        // A frame that we cannot decode is for the walk to report, if it lies within its bounds.
        let site = comparison.cache.site(system).ok().filter(|site| !site.is_outermost);
        comparison.ours = site.map(|site| site.step.caller(&system));
        if comparison.ours.is_some() { CONTINUE } else { STOP }
    }
}
