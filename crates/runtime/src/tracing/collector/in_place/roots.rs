//! The roots of a heap in which nothing moves. Besides those that maps and modules list, they are all words of the
//! frames and the variables of native code.

use std::ops::Range;

use rootward_map::abi::native_call_mark;
use rootward_platform::os::loader;
use rootward_roots::RootKind;

use crate::tracing::collector::Heap;
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::old::referent;
use crate::tracing::spaces::{directory, exposed_address};
use crate::tracing::threads::Private;

/// So many words of variables, few of which are addresses, cost as much as a root.
const WORDS_PER_ROOT: usize = 16;

impl Heap {
    /// Shades what stacks and pins hold, and returns how many frames that was.
    pub(super) fn shade_stacks(&mut self, scope: Scope) -> usize {
        let (mut exposed, mut words) = (self.held_under_native_main(), Vec::new());
        // The frames of native code have no map. The caller of such code marks a word of its frame, and all
        // that lies between that and the top of the stack is read.
        let (frames_before, mut read_to) = (self.roots.stacks.scanned_frames, 0..0);
        self.roots.stacks.visit_anchored(&self.roots.threads, scope, |anchor, root, kind| {
            let word = root.get();
            if kind == RootKind::Movable && word == native_call_mark(root.address()) {
                if read_to.start != anchor.sp {
                    read_to = anchor.sp..anchor.sp;
                    exposed.extend([anchor.frame, anchor.base].into_iter().filter_map(referent));
                }
                exposed.extend(referents(read_to.end..root.address()));
                read_to.end = read_to.end.max(root.address());
            } else if kind == RootKind::Pinning
                && let Some(address) = exposed_address(word)
            {
                exposed.extend(referent(address));
            } else {
                words.push(word);
            }
            false
        });
        let mut marker = self.cycle.marker().expect("a marking is under way");
        marker.shade_words(&words);
        // Native code may go on writing what it holds, or what is pinned for it.
        for object in exposed.into_iter().chain(self.roots.young_pins()) {
            marker.reach(object);
            self.spaces.expose(object);
        }
        self.roots.age_pins(&self.spaces);
        self.roots.stacks.scanned_frames - frames_before
    }

    /// Shades the other roots, and returns the work that it was.
    pub(super) fn shade_variables(&mut self, scope: Scope) -> usize {
        let mut marker = self.cycle.marker().expect("a marking is under way");
        self.ordered.shade(&mut marker);
        let (excluded, mut read, mut words) = (self.roots.excluded.clone(), Vec::new(), Vec::new());
        visit_statics(&excluded, &mut |memory| {
            // SAFETY: the image stays loaded during the visit.
            unsafe { marker.shade_memory(memory.clone()) };
            read.push(memory);
        });
        // The globals of modules are among those, unless a JIT has loaded them.
        let is_read =
            |global: Range<usize>| read.iter().any(|it| it.start <= global.start && global.end <= it.end);
        let others = self.roots.visit_outside_stacks_but(scope, &is_read, &mut |root, _| {
            words.extend((!excluded.iter().any(|range| range.contains(&root.address()))).then(|| root.get()));
            false
        });
        marker.shade_words(&words);
        let mut bytes: usize = read.iter().map(Range::len).sum();
        for (&start, &end) in &self.roots.untyped {
            // SAFETY: the program keeps such memory until it has removed it.
            unsafe { marker.shade_memory(start..end) };
            bytes += end - start;
        }
        self.global_words = others + bytes / WORD;
        others + bytes / WORD / WORDS_PER_ROOT
    }

    /// What any word of the threads' own stacks leads to, if `main` is native code.
    fn held_under_native_main(&self) -> Vec<Object> {
        let mut objects = Vec::new();
        for thread in self.roots.threads.iter().filter(|_| self.has_native_main()) {
            // SAFETY: the world is stopped.
            let Private { native_stack, stack, .. } = unsafe { thread.private() };
            // The thread may have switched to a fiber.
            let mut anchors = [stack.suspension.anchor].into_iter().chain(self.roots.stacks.fiber_anchors());
            if let Some(anchor) = anchors.find(|anchor| native_stack.contains(&anchor.sp)) {
                objects.extend([anchor.frame, anchor.base].into_iter().filter_map(referent));
                objects.extend(referents(anchor.sp..native_stack.end));
            }
        }
        objects
    }

    /// The objects that only native code may be keeping alive, for a check or a snapshot.
    pub fn native_roots(&self) -> Vec<Object> {
        let mut objects = self.held_under_native_main();
        visit_statics(&self.roots.excluded, &mut |words| objects.extend(referents(words)));
        objects
    }
}

/// The variables of all images, but for those that the program has excluded. Native code keeps objects there, as
/// `strtok` does.
fn visit_statics(excluded: &[Range<usize>], visit: &mut dyn FnMut(Range<usize>)) {
    let mut gaps = [excluded, &[directory::memory(), usize::MAX..usize::MAX]].concat();
    gaps.sort_unstable_by_key(|gap| gap.start);
    loader::visit_variables(&mut |mut rest| {
        for gap in &gaps {
            let words = rest.start.next_multiple_of(WORD)..gap.start.min(rest.end) / WORD * WORD;
            if !words.is_empty() {
                visit(words);
            }
            rest.start = rest.start.max(gap.end.min(rest.end));
        }
    });
}

/// The objects of the words of a stopped stack, or of variables.
fn referents(words: Range<usize>) -> impl Iterator<Item = Object> {
    // SAFETY: such memory can be read.
    words.step_by(WORD).filter_map(|at| referent(unsafe { Slot::at(at) }.get()))
}
