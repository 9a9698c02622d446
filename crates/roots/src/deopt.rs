//! Reads the deoptimization state of a frame. This is rare, so the map is decoded anew each time.

use rootward_map::record::{Location, Number, StateValue};

use crate::error::Cause;
use crate::{Anchor, WalkError, Walker, cfi, site, watermarks};

/// A value of a `deopt` bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DeoptValue {
    /// The value, extended with zeros. A reference is good until the next collection.
    pub bits: u64,
    /// Whether it follows an object. A reference that the compiler knew to be constant does not.
    pub is_root: bool,
}

impl Walker {
    /// Finds the first frame, from `from` outwards, that is in a call whose `deopt` bundle was kept. Gives
    /// the bundle's values and moves `from` to that frame's caller, or gives `None` at the end of the stack.
    ///
    /// # Safety
    /// As for [`Self::walk`], and no collection runs meanwhile.
    pub unsafe fn next_deopt_state(
        &mut self,
        from: &mut Anchor,
    ) -> Result<Option<Vec<DeoptValue>>, WalkError> {
        let cache = self.prepare()?;
        loop {
            let at = *from;
            // SAFETY: the first frame is live by the caller's word, and each next one is its caller.
            unsafe {
                let site = cache.site(at)?;
                if site.is_outermost {
                    return Ok(None);
                }
                *from = site.step.caller(&at);
                if let Some(state) = read(&at).map_err(|cause| WalkError { pc: at.pc, cause })? {
                    return Ok(Some(state));
                }
            }
        }
    }
}

/// # Safety
/// `at` is a live frame.
unsafe fn read(at: &Anchor) -> Result<Option<Vec<DeoptValue>>, Cause> {
    let pc = watermarks::target(at.pc).unwrap_or(at.pc);
    let address = |place: Location| {
        at.register(place.register).wrapping_add_signed(place.offset as isize) as *const u64
    };
    // SAFETY: code with a live frame is loaded, and its map names only words of that frame.
    unsafe {
        let entry = cfi::find(pc)?.entry;
        let Some(record) = site::find_record(entry)? else { return Ok(None) };
        let safepoint = record.find((pc - entry) as u32)?.ok_or(Cause::NoSafepoint)?;
        let value = |StateValue { root, number }| {
            let number = match number {
                Number::Constant(number) => number as u64,
                Number::Stored(place) => address(place).read(),
                Number::Address(place) => address(place) as u64,
            };
            let base = root.map_or(0, |word| address(safepoint.location).add(word as usize).read());
            DeoptValue { bits: base.wrapping_add(number), is_root: root.is_some() }
        };
        Ok(safepoint.state.map(|values| values.into_iter().map(value).collect()))
    }
}
