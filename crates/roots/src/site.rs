//! All that a walk needs to know of one return address, decoded once from the unwind table and the
//! GC map.

use rootward_map::abi::{DynamicRoots, Run};
use rootward_map::record::{self, HEADER_BYTES, Location, MARKER_BYTES, Record};
use rootward_platform::os::memory::SMALLEST_PAGE as PAGE;
use rootward_platform::os::{images, unwind};

use crate::cfi::{self, Step};
use crate::error::Cause;
use crate::{Anchor, fde, visit_region, watermarks};

/// What a collector may do with a root's object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    /// Move it, and update the root.
    Movable,
    /// Leave it in place: a callee has its address where no map reaches. Only modules with
    /// [`crate::flag::PINNING_FRAMES`] have such roots.
    Pinning,
}

/// How a frame holds a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Only the frame's own code writes it.
    Slot,
    /// Its object must stay in place. Others may write it through a pointer.
    Pinning,
    /// Others may write it through a pointer.
    Memory,
}

impl From<Kind> for RootKind {
    #[inline(always)]
    fn from(kind: Kind) -> Self {
        if kind == Kind::Pinning { Self::Pinning } else { Self::Movable }
    }
}

/// The usual frame is described within one cache line.
#[derive(Debug)]
#[repr(align(64))]
pub struct Site {
    /// Zero in an empty place of the cache.
    pub pc: usize,
    pub step: Step,
    /// The frame has no caller, and `step` means nothing.
    pub is_outermost: bool,
    /// Neither outermost nor a watermark, with a plain step and no roots but `slots`.
    pub is_plain: bool,
    /// The return address is a watermark, and all other fields describe its target.
    pub is_watermark: bool,
    /// Zero if the code cannot be unloaded without the cache being told. See [`Self::is_current`].
    fingerprint: u32,
    location: Location,
    /// Bit `i` is set if slot `i` is live and does not pin.
    slots: u64,
    rest: Option<Box<Rest>>,
}

impl Default for Site {
    fn default() -> Self {
        let (step, location) = Default::default();
        Self {
            pc: 0,
            step,
            is_outermost: true,
            is_plain: false,
            is_watermark: false,
            fingerprint: 0,
            location,
            slots: 0,
            rest: None,
        }
    }
}

const _: () = assert!(size_of::<Site>() == 64);

/// The roots that few frames have.
#[derive(Debug, Default, PartialEq)]
struct Rest {
    pinning_slots: Vec<u32>,
    far_slots: Vec<u32>,
    memory: Vec<Run>,
    dynamic_list: Option<u32>,
}

impl Site {
    /// # Safety
    /// A live frame has this return address and stack pointer.
    pub unsafe fn decode(pc: usize, sp: usize) -> Result<Self, Cause> {
        let mut site = Self { pc, is_watermark: watermarks::target(pc).is_some(), ..Self::default() };
        let pc = watermarks::target(pc).unwrap_or(pc);
        if unwind::is_context_exit(pc) {
            return Ok(site);
        }
        // SAFETY: code with a live frame is loaded.
        let unwind = match unsafe { cfi::find(pc) } {
            Err(Cause::NoUnwindInformation) if unwind::is_first_frame(sp) => return Ok(site),
            unwind => unwind?,
        };
        (site.step, site.is_outermost) = (unwind.step.unwrap_or_default(), unwind.step.is_none());
        site.is_plain = !site.is_watermark && !site.is_outermost && site.step.is_plain();
        // SAFETY: as above.
        let Some(record) = (unsafe { find_record(unwind.entry)? }) else {
            if !images::is_in_own_image(pc) {
                // SAFETY: as above.
                site.fingerprint = unsafe { fde::fingerprint(pc - 1) };
            }
            return Ok(site);
        };
        let safepoint = record.find((pc - unwind.entry) as u32)?.ok_or(Cause::NoSafepoint)?;
        let frame = record.frame;
        let mut rest = Rest { memory: frame.memory, dynamic_list: frame.dynamic_list, ..Rest::default() };
        for slot in safepoint.live.iter() {
            match slot {
                _ if slot < frame.pinning_slots => rest.pinning_slots.push(slot),
                ..u64::BITS => site.slots |= 1 << slot,
                _ => rest.far_slots.push(slot),
            }
        }
        site.location = safepoint.location;
        site.rest = (rest != Rest::default()).then(|| Box::new(rest));
        site.is_plain &= site.rest.is_none();
        Ok(site)
    }

    /// Whether its code may be unloaded unannounced. A module with GC maps unregisters itself first.
    pub fn may_be_unloaded(&self) -> bool {
        self.fingerprint != 0
    }

    /// Whether the code at such a site is still what was decoded. Asking the loader whether anything has
    /// been unloaded would be simpler, but takes a lock that a stopped thread may hold.
    ///
    /// # Safety
    /// A live frame has this return address.
    pub unsafe fn is_current(&self) -> bool {
        // SAFETY: code with a live frame is loaded.
        self.fingerprint == unsafe { fde::fingerprint(watermarks::target(self.pc).unwrap_or(self.pc) - 1) }
    }

    #[inline(always)]
    fn frame(&self, at: &Anchor) -> *mut usize {
        (at.register(self.location.register) as *mut usize)
            .wrapping_byte_offset(self.location.offset as isize)
    }

    /// Visits all the roots of a plain site.
    #[inline(always)]
    pub fn visit_slots(&self, at: &Anchor, visit: &mut impl FnMut(*mut usize, Kind)) {
        let mut slots = self.slots;
        if slots != 0 {
            let frame = self.frame(at);
            while slots != 0 {
                visit(frame.wrapping_add(slots.trailing_zeros() as usize), Kind::Slot);
                slots &= slots - 1;
            }
        }
    }

    /// # Safety
    /// `at` is a live frame at this site.
    #[inline(never)]
    pub unsafe fn visit(&self, at: Anchor, mut visit: &mut dyn FnMut(*mut usize, Kind)) {
        self.visit_slots(&at, &mut visit);
        if let Some(rest) = &self.rest {
            // SAFETY: the caller's obligation.
            unsafe { rest.visit(self.frame(&at), visit) }
        }
    }
}

impl Rest {
    /// # Safety
    /// `frame` is the root block of a live frame at this site.
    unsafe fn visit(&self, frame: *mut usize, visit: &mut dyn FnMut(*mut usize, Kind)) {
        let word = |index: usize| frame.wrapping_add(index);
        self.pinning_slots.iter().for_each(|&slot| visit(word(slot as usize), Kind::Pinning));
        self.far_slots.iter().for_each(|&slot| visit(word(slot as usize), Kind::Slot));
        // SAFETY: the caller's obligation.
        unsafe { visit_memory(frame, &self.memory, self.dynamic_list, visit) }
    }
}

/// Visits the roots that a frame has at every safepoint.
///
/// # Safety
/// `block` is the root block of a live frame with this layout.
pub unsafe fn visit_memory(
    block: *mut usize,
    memory: &[Run],
    dynamic_list: Option<u32>,
    visit: &mut dyn FnMut(*mut usize, Kind),
) {
    let word = |index: usize| block.wrapping_add(index);
    memory.iter().flat_map(|run| run.words()).for_each(|index| visit(word(index), Kind::Memory));
    if let Some(list) = dynamic_list {
        // SAFETY: compiled code keeps this list to the allocations that its frame has now.
        unsafe {
            let mut next = *word(list as usize).cast::<*const DynamicRoots>();
            while let Some(DynamicRoots { next: earlier, region }) = next.as_ref() {
                if region.is_ambiguous() {
                    (0..region.words()).for_each(|index| visit(region.start.add(index), Kind::Pinning));
                } else {
                    visit_region(region, |slot| visit(slot, Kind::Memory));
                }
                next = *earlier;
            }
        }
    }
}

/// The GC map of the function that starts at `entry`, if it has one.
///
/// # Safety
/// The function stays loaded while the result is used.
pub unsafe fn find_record<'a>(entry: usize) -> Result<Option<Record<'a>>, record::Error> {
    let marker = entry - MARKER_BYTES;
    if entry % PAGE < MARKER_BYTES && !unwind::is_readable(marker) {
        return Ok(None);
    }
    // SAFETY: the bytes are on the function's page, or on one that was just found readable.
    let Some(distance) = record::read_marker(unsafe { *(marker as *const _) }) else { return Ok(None) };
    let start = entry.wrapping_add_signed(distance as isize);
    let bytes = |length: usize| {
        let readable =
            (start / PAGE..=(start + length - 1) / PAGE).all(|page| unwind::is_readable(page * PAGE));
        // SAFETY: every page was just found readable.
        let bytes = readable.then(|| unsafe { std::slice::from_raw_parts(start as *const u8, length) });
        bytes.ok_or(record::Error::Damaged)
    };
    let header = bytes(HEADER_BYTES)?.first_chunk().ok_or(record::Error::Damaged)?;
    Record::parse(bytes(record::record_size(*header)?)?).map(Some)
}
