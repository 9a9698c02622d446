//! The reference for the walker: the system's unwinder must find the same registers in every frame.

use rootward_platform::os::unwind;

use crate::anchor::strip_frame_flags;
use crate::cache::Cache;
use crate::error::Cause;
use crate::{Anchor, WalkError, watermarks};

/// Compares the two over the calling thread's stack. The cache is prepared.
pub fn this_stack(cache: &mut Cache) -> Result<(), WalkError> {
    // `ours` is the frame that our last step led to, and `system` is what the unwinder found instead.
    let (mut ours, mut system) = (None, None);
    unwind::backtrace(&mut |[pc, sp, frame, base]| {
        let found = Anchor { pc, sp, frame: strip_frame_flags(frame), base };
        if ours.is_some_and(|ours| ours != found) {
            system = Some(Box::new(found));
            return false;
        }
        ours = watermarks::target(pc).map(|pc| Anchor { pc, ..found }).or_else(|| {
            // A frame that we cannot decode is for the walk to report, if it lies within its bounds.
            // SAFETY: the unwinder has just found this frame.
            unsafe { Some(cache.site(found).ok().filter(|site| !site.is_outermost)?.step.caller(&found)) }
        });
        ours.is_some()
    });
    let Some(ours) = ours else { return Ok(()) };
    Err(WalkError { pc: ours.pc, cause: Cause::Disagreement { ours: Box::new(ours), system } })
}
