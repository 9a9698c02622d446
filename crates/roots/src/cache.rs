//! The sites met so far, in an open-addressed table that is at most half full. Nothing is evicted, so
//! each return address is decoded once, unless its code is unloaded and other code takes its place.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::site::Site;
use crate::{Anchor, WalkError};

const FIRST_CAPACITY: usize = 64;
const BATCH_FRAMES: usize = 128;
/// Set in a site's `pc`, this makes lookups miss until the site has been checked against the loaded code.
const UNCHECKED: usize = 1 << (usize::BITS - 1);

static UNLOADED_MODULES: AtomicU64 = AtomicU64::new(0);

/// Makes every cache start afresh at its next walk.
pub fn code_was_unloaded() {
    UNLOADED_MODULES.fetch_add(1, Ordering::Release);
}

#[derive(Debug, Default)]
pub struct Cache {
    /// Empty until the first walk, and then a power of two.
    sites: Vec<Site>,
    used: usize,
    unloads: u64,
    /// The sites of this walk that the next one must check again.
    checked: Vec<usize>,
    /// Only its capacity is used.
    gathered: Vec<*mut usize>,
}

// SAFETY: `gathered` holds nothing between walks.
unsafe impl Send for Cache {}
// SAFETY: likewise.
unsafe impl Sync for Cache {}

impl Cache {
    pub const fn new() -> Self {
        Self { sites: Vec::new(), used: 0, unloads: 0, checked: Vec::new(), gathered: Vec::new() }
    }

    /// Must precede the lookups of each walk.
    pub fn prepare(&mut self) {
        let unloads = UNLOADED_MODULES.load(Ordering::Acquire);
        if self.sites.is_empty() || self.unloads != unloads {
            let gathered = Vec::with_capacity(BATCH_FRAMES * u64::BITS as usize);
            *self = Self { sites: empty_table(FIRST_CAPACITY), unloads, gathered, ..Self::new() };
        }
        for pc in self.checked.drain(..) {
            let index = place(&self.sites, pc);
            self.sites[index].pc |= UNCHECKED;
        }
    }

    /// The site of a frame.
    ///
    /// # Safety
    /// The cache is prepared, and `at` is a live frame or has a null return address.
    #[inline(always)]
    pub unsafe fn site(&mut self, at: Anchor) -> Result<&Site, WalkError> {
        let mut index = home(&self.sites, at.pc);
        // SAFETY: `home` and `find_or_add` give places of the table.
        unsafe {
            if self.sites.get_unchecked(index).pc != at.pc {
                index = self.find_or_add(at.pc, at.sp)?;
            }
            Ok(self.sites.get_unchecked(index))
        }
    }

    /// Steps over up to `most` frames while their sites are known and plain. Returns how many that
    /// was, and their roots. It calls nothing, so that all of the loop's state stays in registers.
    ///
    /// # Safety
    /// As for [`Self::site`].
    #[inline(never)]
    pub unsafe fn gather(&mut self, at: &mut Anchor, most: usize) -> (usize, &[*mut usize]) {
        let most = most.min(BATCH_FRAMES);
        let (sites, first, mut left) = (&self.sites[..], self.gathered.as_mut_ptr(), most);
        let mut next = first;
        // SAFETY: `home` gives a place of the table. `gathered` has room for all slots of so many
        // frames. The first frame is live by the caller's word, and each next one is its caller.
        unsafe {
            'frames: while left > 0 {
                let mut site = sites.as_ptr().add(home(sites, at.pc));
                while (*site).pc != at.pc {
                    site = site.add(1);
                    if site == sites.as_ptr_range().end || (*site).pc == 0 {
                        break 'frames;
                    }
                }
                let site = &*site;
                if !site.is_plain {
                    break;
                }
                site.visit_slots(at, &mut |root, _| {
                    next.write(root);
                    next = next.add(1);
                });
                site.step.take_plain(at);
                left -= 1;
            }
            (most - left, std::slice::from_raw_parts(first, next.offset_from_unsigned(first)))
        }
    }

    #[cold]
    unsafe fn find_or_add(&mut self, pc: usize, sp: usize) -> Result<usize, WalkError> {
        let index = place(&self.sites, pc);
        if self.sites[index].pc == pc {
            return Ok(index);
        }
        let site = &mut self.sites[index];
        let is_new = site.pc == 0;
        site.pc &= !UNCHECKED;
        // SAFETY: the frame is live, as `site` requires.
        if is_new || !unsafe { site.is_current() } {
            // SAFETY: likewise.
            *site = unsafe { Site::decode(pc, sp) }.map_err(|cause| {
                site.pc |= if is_new { 0 } else { UNCHECKED };
                WalkError { pc, cause }
            })?;
        }
        if site.may_be_unloaded() {
            self.checked.push(pc);
        }
        self.used += usize::from(is_new);
        if self.used * 2 > self.sites.len() {
            let larger = empty_table(self.sites.len() * 2);
            for site in std::mem::replace(&mut self.sites, larger).into_iter().filter(|site| site.pc != 0) {
                let index = place(&self.sites, site.pc & !UNCHECKED);
                self.sites[index] = site;
            }
        }
        Ok(place(&self.sites, pc))
    }
}

#[inline(always)]
fn home(sites: &[Site], pc: usize) -> usize {
    // The multiplier is small enough to be an immediate operand.
    pc.wrapping_mul(0x61c8_8647) >> 20 & (sites.len() - 1)
}

/// The place that holds `pc`, or the empty one where it belongs. So a null return address finds
/// an empty site, which has no roots and ends the stack.
fn place(sites: &[Site], pc: usize) -> usize {
    let mut index = home(sites, pc);
    while sites[index].pc & !UNCHECKED != pc && sites[index].pc != 0 {
        index = (index + 1) & (sites.len() - 1);
    }
    index
}

fn empty_table(capacity: usize) -> Vec<Site> {
    std::iter::repeat_with(Site::default).take(capacity).collect()
}
