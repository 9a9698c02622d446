//! The roots of one stack for a generational collector, which need not walk old frames again.
//!
//! A walk leaves [`marks`] on a deep stack. The next one may stop at the first mark that it meets:
//! beyond that, only roots that were still young, or that callees can write to, are of interest.

use crate::site::Kind;
use crate::{Anchor, WalkError, Walker, marks};

/// What is known of one stack. A collection calls [`Self::walk`], uses the roots, and calls
/// [`Self::settle`]. No other `StackRoots` may walk the same stack.
#[derive(Debug, Default)]
pub struct StackRoots {
    /// The marked frames, from the outermost inwards.
    marked: Vec<Anchor>,
    /// Roots of skipped frames, each with the number of marked frames that lie further out.
    kept: Vec<(Root, usize)>,
    /// Roots of the frames that the last walk met, from the innermost outwards.
    fresh: Vec<Root>,
    /// The marked frames among those, each with the index of its first root.
    freshly_marked: Vec<(Anchor, usize)>,
}

/// A word's address, with its [`Kind`] in the low bits.
#[derive(Clone, Copy, Debug)]
struct Root(*mut usize);

impl Root {
    const KIND: usize = 3;

    #[inline(always)]
    fn new(word: *mut usize, kind: Kind) -> Self {
        Self(word.map_addr(|address| address | kind as usize))
    }

    #[inline(always)]
    fn word(self) -> *mut usize {
        self.0.map_addr(|address| address & !Self::KIND)
    }

    #[inline(always)]
    fn is(self, kind: Kind) -> bool {
        self.0.addr() & Self::KIND == kind as usize
    }
}

impl StackRoots {
    /// Finds the roots of the frame `from` and of its callers, and returns how many frames it walked.
    /// With `young_only`, it may leave out roots that [`Self::settle`] was told are not young.
    ///
    /// # Safety
    /// As for [`Walker::walk`]. The stack is never copied elsewhere.
    #[inline(never)]
    pub unsafe fn walk(
        &mut self,
        walker: &mut Walker,
        from: Anchor,
        young_only: bool,
    ) -> Result<usize, WalkError> {
        let interval = walker.mark_interval;
        let cache = walker.prepare()?;
        let mut fresh = std::mem::take(&mut self.fresh);
        fresh.clear();
        self.freshly_marked.clear();
        let (mut at, mut frames, mut until_mark) = (from, 0, interval);
        let skipped_marks = loop {
            // SAFETY: the first frame is live by the caller's word, and each next one is its caller.
            unsafe {
                let site = cache.site(at)?;
                if site.is_mark {
                    if young_only && let Some(index) = self.position(at) {
                        break index + 1;
                    }
                    self.freshly_marked.push((at, fresh.len()));
                    frames += interval - std::mem::replace(&mut until_mark, interval);
                }
                site.visit(&at, &mut |word, kind| fresh.push(Root::new(word, kind)));
                until_mark -= 1;
                let Some(step) = &site.step else { break 0 };
                at = step.caller(&at);
                if until_mark == 0 {
                    (frames, until_mark) = (frames + interval, interval);
                    if let Some(word) = step.return_address_word(at.sp)
                        && let Some(mark) = new_mark(at.pc)
                    {
                        word.write_volatile(mark);
                        self.freshly_marked.push((Anchor { pc: mark, ..at }, fresh.len()));
                    }
                }
            }
        };
        self.fresh = fresh;
        self.marked.truncate(skipped_marks);
        self.kept.truncate(self.kept.partition_point(|&(_, outer_marks)| outer_marks < skipped_marks));
        Ok(frames + interval - until_mark)
    }

    #[cold]
    fn position(&self, frame: Anchor) -> Option<usize> {
        self.marked.iter().rposition(|&marked| marked == frame)
    }

    #[inline]
    fn roots(&self) -> impl Iterator<Item = Root> {
        self.fresh.iter().copied().chain(self.kept.iter().map(|&(root, _)| root))
    }

    /// The roots that the last walk found.
    #[inline]
    pub fn all(&self) -> impl Iterator<Item = *mut usize> {
        self.roots().map(Root::word)
    }

    /// Those of them that are [`crate::RootKind::Pinning`].
    pub fn pinning(&self) -> impl Iterator<Item = *mut usize> {
        self.roots().filter(|root| root.is(Kind::Pinning)).map(Root::word)
    }

    /// Ends a collection. `is_young` tells the roots that the next walk must not leave out.
    #[inline]
    pub fn settle(&mut self, is_young: impl Fn(*mut usize) -> bool) {
        let matters = |root: &Root| root.is(Kind::Memory) || is_young(root.word());
        self.kept.retain(|(root, _)| matters(root));
        while let Some((frame, first)) = self.freshly_marked.pop() {
            self.kept.extend(self.fresh.drain(first..).filter(matters).map(|root| (root, self.marked.len())));
            self.marked.push(frame);
        }
        // What is left lies before the first mark, so the next walk meets it again.
        self.fresh.clear();
    }
}

#[cold]
fn new_mark(pc: usize) -> Option<usize> {
    if pc == 0 || marks::target(pc).is_some() { None } else { marks::for_target(pc) }
}
