//! The roots of one stack for a generational collector, which need not walk old frames again.
//!
//! A walk leaves [`marks`] on a deep stack. The next one may stop at the first mark that it meets:
//! beyond that, only roots that were still young, or that callees can write to, are of interest.

use crate::cfi::Step;
use crate::site::Kind;
use crate::{Anchor, RootKind, WalkError, Walker, marks};

/// What is known of one stack between collections. No other `StackRoots` may walk the same stack.
#[derive(Debug, Default)]
pub struct StackRoots {
    /// The marked frames, from the outermost inwards.
    marked: Vec<Anchor>,
    /// In the same order.
    kept: Vec<Kept>,
}

/// A root that is visited even if its frame is not.
#[derive(Debug)]
struct Kept {
    word: *mut usize,
    kind: Kind,
    /// How many marks come before it in the order of its list.
    marks: usize,
}

impl StackRoots {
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
        let interval = walker.mark_interval;
        let cache = walker.prepare()?;
        // What this walk meets, from the innermost frame outwards.
        let mut met = Self::default();
        let (mut at, mut frames, mut until_mark) = (from, 0, interval);
        let skipped_marks = loop {
            // SAFETY: the first frame is live by the caller's word, and each next one is its caller.
            unsafe {
                let (plain_frames, roots) = cache.gather(&mut at, until_mark - 1);
                until_mark -= plain_frames;
                for &word in roots {
                    if visit(word, RootKind::Movable) {
                        met.keep(word, Kind::Slot);
                    }
                }
                let site = cache.site(at)?;
                if site.is_mark {
                    if young_only && let Some(index) = self.marked.iter().rposition(|&marked| marked == at) {
                        break index + 1;
                    }
                    met.marked.push(at);
                    frames += interval - std::mem::replace(&mut until_mark, interval);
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
                until_mark -= 1;
                if until_mark == 0 {
                    (frames, until_mark) = (frames + interval, interval);
                    met.mark(&site.step, at);
                }
            }
        };
        self.marked.truncate(skipped_marks);
        self.kept.retain(|root| {
            root.marks < skipped_marks && (visit(root.word, root.kind.into()) || root.kind != Kind::Slot)
        });
        self.append(met);
        Ok(frames + interval - until_mark)
    }

    #[inline(never)]
    fn keep(&mut self, word: *mut usize, kind: Kind) {
        // What lies before the first mark will be walked again.
        if !self.marked.is_empty() {
            self.kept.push(Kept { word, kind, marks: self.marked.len() });
        }
    }

    /// # Safety
    /// `step` has just led to the live frame `caller`.
    #[cold]
    unsafe fn mark(&mut self, step: &Step, caller: Anchor) {
        if caller.pc != 0
            && marks::target(caller.pc).is_none()
            && let Some(word) = step.return_address_word(caller.sp)
            && let Some(mark) = marks::for_target(caller.pc)
        {
            // SAFETY: the word holds `caller.pc`, where the mark leads. Its thread may be reading it.
            unsafe { word.write_volatile(mark) };
            // The walk goes on with the plain address, and so does not meet this mark.
            self.marked.push(Anchor { pc: mark, ..caller });
        }
    }

    fn append(&mut self, met: Self) {
        self.marked.extend(met.marked.into_iter().rev());
        let all = self.marked.len();
        self.kept.extend(met.kept.into_iter().rev().map(|root| Kept { marks: all - root.marks, ..root }));
    }
}
