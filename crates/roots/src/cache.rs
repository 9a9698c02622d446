//! The sites met so far, in an open-addressed table that is at most half full. Nothing is evicted,
//! so each return address is decoded once, until code is unloaded and its addresses may be reused.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::site::Site;
use crate::{Anchor, WalkError, process};

const FIRST_CAPACITY: usize = 64;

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
}

impl Cache {
    pub const fn new() -> Self {
        Self { sites: Vec::new(), used: 0, unloads: 0 }
    }

    /// Must precede the lookups of each walk.
    pub fn prepare(&mut self) {
        let unloads = process::unloaded_libraries() + UNLOADED_MODULES.load(Ordering::Acquire);
        if self.sites.is_empty() || self.unloads != unloads {
            *self = Self { sites: empty_table(FIRST_CAPACITY), used: 0, unloads };
        }
    }

    /// The site of a frame.
    ///
    /// # Safety
    /// The cache is prepared, and `at` is a live frame or has a null return address.
    #[inline(always)]
    pub unsafe fn site(&mut self, at: Anchor) -> Result<&Site, WalkError> {
        let mut index = self.home(at.pc);
        // SAFETY: `home` and `find_or_add` give places of the table.
        unsafe {
            if self.sites.get_unchecked(index).pc != at.pc {
                index = self.find_or_add(at.pc, at.sp)?;
            }
            Ok(self.sites.get_unchecked(index))
        }
    }

    #[inline(always)]
    fn home(&self, pc: usize) -> usize {
        pc.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 & (self.sites.len() - 1)
    }

    /// The place that holds `pc`, or the empty one where it belongs. So a null return address finds
    /// an empty site, which has no roots and ends the stack.
    fn place(&self, pc: usize) -> usize {
        let mut index = self.home(pc);
        while ![0, pc].contains(&self.sites[index].pc) {
            index = (index + 1) & (self.sites.len() - 1);
        }
        index
    }

    #[cold]
    unsafe fn find_or_add(&mut self, pc: usize, sp: usize) -> Result<usize, WalkError> {
        let index = self.place(pc);
        if self.sites[index].pc == pc {
            return Ok(index);
        }
        // SAFETY: the frame is live, as `site` requires.
        self.sites[index] = unsafe { Site::decode(pc, sp) }.map_err(|cause| WalkError { pc, cause })?;
        self.used += 1;
        if self.used * 2 > self.sites.len() {
            let larger = empty_table(self.sites.len() * 2);
            for site in std::mem::replace(&mut self.sites, larger).into_iter().filter(|site| site.pc != 0) {
                let index = self.place(site.pc);
                self.sites[index] = site;
            }
        }
        Ok(self.place(pc))
    }
}

fn empty_table(capacity: usize) -> Vec<Site> {
    std::iter::repeat_with(Site::default).take(capacity).collect()
}
