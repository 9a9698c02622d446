//! The roots of one stack for a generational collector, which need not walk old frames again.
//!
//! A walk leaves [`watermarks`] on a deep stack. The next walk may stop at the first one that it meets.
//! Beyond it, only the roots that were still young, or that callees can write to, need a visit.

use crate::cfi::Step;
use crate::site::Kind;
use crate::{Anchor, RootKind, WalkError, Walker, linked, watermarks};

/// What is known of one stack between collections. No other `StackRoots` may walk the same stack.
#[derive(Debug, Default)]
pub struct StackRoots {
    /// The frames that have a watermark, from the outermost inwards.
    watermarks: Vec<Anchor>,
    /// In the same order.
    kept: Vec<Kept>,
}

/// A root that is visited even if its frame is not.
#[derive(Debug)]
struct Kept {
    word: *mut usize,
    kind: Kind,
    /// How many watermarks come before it in the order of its list, or the address of its frame if that is linked.
    position: usize,
}

impl StackRoots {
    /// Forgets the stack, so that this can serve another.
    #[doc(hidden)]
    #[inline]
    pub fn clear(&mut self) {
        self.watermarks.clear();
        self.kept.clear();
    }

    /// Visits the roots of the frame `from` and of its callers, and returns how many frames it walked.
    /// `visit` returns whether it leaves the root young. With `young_only`, roots that were not left
    /// young, and cannot have changed since, may be skipped.
    ///
    /// # Safety
    /// As for [`Walker::walk`]. The stack is never copied elsewhere.
    #[inline(never)]
    pub unsafe fn visit(
        &mut self,
        walker: &mut Walker,
        from: Anchor,
        young_only: bool,
        mut visit: impl FnMut(*mut usize, RootKind) -> bool,
    ) -> Result<usize, WalkError> {
        let interval = walker.watermark_interval;
        if let Some(list) = from.list() {
            // SAFETY: the frames are live by the caller's word.
            return self.visit_linked(unsafe { linked::Frame::at(list) }, interval, young_only, &mut visit);
        }
        let cache = walker.prepare()?;
        // What this walk meets, from the innermost frame outwards.
        let mut met = Self::default();
        let (mut at, mut frames, mut until_watermark) = (from, 0, interval);
        let skipped = loop {
            // SAFETY: the first frame is live by the caller's word, and each next one is its caller.
            unsafe {
                let (plain_frames, roots) = cache.gather(&mut at, until_watermark - 1);
                until_watermark -= plain_frames;
                for &word in roots {
                    if visit(word, RootKind::Movable) {
                        met.keep(word, Kind::Slot);
                    }
                }
                let site = cache.site(at)?;
                if site.is_watermark {
                    if young_only && let Some(index) = self.watermarks.iter().rposition(|&known| known == at)
                    {
                        break index + 1;
                    }
                    met.watermarks.push(at);
                    frames += interval - std::mem::replace(&mut until_watermark, interval);
                }
                site.visit(at, &mut |word, kind| {
                    if visit(word, kind.into()) || kind != Kind::Slot {
                        met.keep(word, kind);
                    }
                });
                if site.is_outermost {
                    frames += 1;
                    break 0;
                }
                at = site.step.caller(&at);
                until_watermark -= 1;
                if until_watermark == 0 {
                    (frames, until_watermark) = (frames + interval, interval);
                    met.add_watermark(&site.step, at);
                }
            }
        };
        self.watermarks.truncate(skipped);
        self.kept.retain(|root| {
            root.position < skipped && (visit(root.word, root.kind.into()) || root.kind != Kind::Slot)
        });
        self.append(met);
        Ok(frames + interval - until_watermark)
    }

    /// A linked frame keeps its watermark in its own link. It may have run since, but its callers have not.
    #[inline(never)]
    fn visit_linked(
        &mut self,
        mut next: Option<linked::Frame>,
        interval: usize,
        young_only: bool,
        visit: &mut impl FnMut(*mut usize, RootKind) -> bool,
    ) -> Result<usize, WalkError> {
        let (mut met, mut frames, mut until_watermark) = (Vec::new(), 0, interval);
        let last_walked = loop {
            let Some(frame) = next else { break usize::MAX };
            next = frame.next()?;
            frame.visit(|word, kind| {
                if visit(word, kind.into()) || kind != Kind::Slot {
                    met.push(Kept { word, kind, position: frame.address() });
                }
            });
            (frames, until_watermark) = (frames + 1, until_watermark - 1);
            if young_only && frame.has_watermark() {
                break frame.address();
            }
            if until_watermark == 0 {
                frame.add_watermark();
                until_watermark = interval;
            }
        };
        self.kept.retain(|root| {
            root.position > last_walked && (visit(root.word, root.kind.into()) || root.kind != Kind::Slot)
        });
        self.kept.append(&mut met);
        Ok(frames)
    }

    /// Like [`Self::visit`] with `young_only`, for a stack that has not run since. It walks no frame.
    #[doc(hidden)]
    pub fn revisit(&mut self, mut visit: impl FnMut(*mut usize, RootKind) -> bool) {
        self.kept.retain(|root| visit(root.word, root.kind.into()) || root.kind != Kind::Slot);
    }

    /// Whether [`Self::revisit`] would find nothing.
    #[doc(hidden)]
    pub fn is_settled(&self) -> bool {
        self.kept.is_empty()
    }

    #[inline(never)]
    fn keep(&mut self, word: *mut usize, kind: Kind) {
        self.kept.push(Kept { word, kind, position: self.watermarks.len() });
    }

    /// # Safety
    /// `step` has just led to the live frame `caller`.
    #[cold]
    unsafe fn add_watermark(&mut self, step: &Step, caller: Anchor) {
        if caller.pc != 0
            && watermarks::target(caller.pc).is_none()
            && let Some(word) = step.return_address_word(caller.sp)
            && let Some(watermark) = watermarks::for_target(caller.pc)
        {
            // SAFETY: the word holds `caller.pc`, where the watermark leads. Its thread may be reading it.
            unsafe { word.write_volatile(watermark) };
            // The walk goes on with the plain address, and so does not meet this watermark.
            self.watermarks.push(Anchor { pc: watermark, ..caller });
        }
    }

    fn append(&mut self, met: Self) {
        self.watermarks.extend(met.watermarks.into_iter().rev());
        let all = self.watermarks.len();
        self.kept
            .extend(met.kept.into_iter().rev().map(|root| Kept { position: all - root.position, ..root }));
    }
}
