//! The walk over one stack. Managed and foreign frames are stepped alike, by what the unwind table
//! says of their return addresses; a frame costs one probe of the cache.

use crate::cache::Cache;
use crate::site::{Kind, RootKind};
use crate::{Anchor, WalkError, check, linked};

/// Walks stacks, and remembers what it learns of each return address. Keep one for many walks.
#[derive(Debug)]
pub struct Walker {
    cache: Cache,
    /// `None` until the environment has been read.
    checked: Option<bool>,
    pub(crate) watermark_interval: usize,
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

    pub(crate) fn prepare(&mut self) -> Result<&mut Cache, WalkError> {
        self.cache.prepare();
        let asked = || std::env::var_os("ROOTWARD_CHECK_WALK").is_some_and(|value| value == "1");
        if *self.checked.get_or_insert_with(asked) {
            check::this_stack(&mut self.cache)?;
        }
        Ok(&mut self.cache)
    }
}
