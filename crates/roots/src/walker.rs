//! The walk over one stack. Managed and foreign frames are stepped alike, by what the unwind table
//! says of their return addresses; a frame costs one probe of the cache.

use crate::cache::Cache;
use crate::site::{Kind, RootKind, Site};
use crate::{Anchor, WalkError, check, linked, watermarks};

/// Walks stacks, and remembers what it learns of each return address. Keep one for many walks.
#[derive(Debug)]
pub struct Walker {
    cache: Cache,
    /// `None` until the environment has been read.
    checked: Option<bool>,
    pub(crate) watermark_interval: usize,
}

/// A frame during [`Walker::frames`].
#[doc(hidden)]
pub struct Frame<'a> {
    site: &'a Site,
    at: &'a Anchor,
}

impl Frame<'_> {
    #[inline(always)]
    pub fn return_address(&self) -> usize {
        if self.site.is_watermark { watermarks::target(self.at.pc).unwrap_or(0) } else { self.at.pc }
    }

    pub fn for_each_root(&self, visit: &mut dyn FnMut(*mut usize, RootKind)) {
        // SAFETY: the walk is at this frame.
        unsafe { self.site.visit(*self.at, &mut |word, kind| visit(word, kind.into())) }
    }
}

impl Default for Walker {
    fn default() -> Self {
        Self::new()
    }
}

impl Walker {
    /// Allocates nothing until the first walk.
    pub const fn new() -> Self {
        Self { cache: Cache::new(), checked: None, watermark_interval: 128 }
    }

    /// Has [`crate::StackRoots`] leave a watermark every so many frames, and not every 128.
    pub fn mark_every(&mut self, frames: usize) {
        self.watermark_interval = frames.max(1);
    }

    /// From now on, every walk first compares our steps over the calling thread's stack with those of
    /// the system's unwinder, which is some fifty times slower. `ROOTWARD_CHECK_WALK=1` does the same.
    pub fn check_against_unwinder(&mut self) {
        self.checked = Some(true);
    }

    /// Visits each root of the frame `from` and of its callers once, and returns how many frames
    /// that was. The walk ends with the stack, or before the first frame whose `sp` is `end` or above.
    ///
    /// # Safety
    /// The anchor's frame still exists, on this or any other stack, and neither it nor its callers
    /// return during the walk.
    #[inline]
    pub unsafe fn walk(
        &mut self,
        from: Anchor,
        end: Option<usize>,
        mut visit: impl FnMut(*mut usize, RootKind),
    ) -> Result<usize, WalkError> {
        let end = end.unwrap_or(usize::MAX);
        if let Some(list) = from.list() {
            // SAFETY: the frames are live by the caller's word.
            let (mut next, mut frames) = (unsafe { linked::Frame::at(list) }, 0);
            while let Some(frame) = next.filter(|frame| frame.address() < end) {
                frame.visit(|word, kind| visit(word, kind.into()));
                (next, frames) = (frame.next()?, frames + 1);
            }
            return Ok(frames);
        }
        self.prepare()?;
        let (mut at, mut frames) = (from, 0);
        while at.sp < end {
            // SAFETY: the first frame is live by the caller's word, and each next one is its caller.
            unsafe {
                let site = self.cache.site(at)?;
                let mut visit = |word, kind: Kind| visit(word, kind.into());
                frames += 1;
                if site.is_plain {
                    site.visit_slots(&at, &mut visit);
                    site.step.take_plain(&mut at);
                } else {
                    site.visit(at, &mut visit);
                    if site.is_outermost {
                        break;
                    }
                    at = site.step.caller(&at);
                }
            }
        }
        Ok(frames)
    }

    /// Visits the frame `from` and its callers, while `visit` returns true. It does not stand for linked frames.
    ///
    /// # Safety
    /// As for [`Self::walk`].
    #[doc(hidden)]
    #[inline]
    pub unsafe fn frames(
        &mut self,
        from: Anchor,
        mut visit: impl FnMut(Frame) -> bool,
    ) -> Result<(), WalkError> {
        let (cache, mut at) = (self.prepare()?, from);
        while at.pc != 0 {
            // SAFETY: the first frame is live by the caller's word, and each next one is its caller.
            unsafe {
                let site = cache.site(at)?;
                if !visit(Frame { site, at: &at }) || site.is_outermost {
                    break;
                }
                if site.is_plain { site.step.take_plain(&mut at) } else { at = site.step.caller(&at) }
            }
        }
        Ok(())
    }

    pub(crate) fn prepare(&mut self) -> Result<&mut Cache, WalkError> {
        self.cache.prepare();
        let asked = || std::env::var_os("ROOTWARD_CHECK_WALK").is_some_and(|value| value == "1");
        if *self.checked.get_or_insert_with(asked) {
            check::this_stack(&mut self.cache)?;
        }
        Ok(&mut self.cache)
    }
}
