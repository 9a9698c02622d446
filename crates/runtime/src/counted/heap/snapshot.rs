//! The roots of the counted heap, for a snapshot.
//!
//! Frames and pins hold counts, and nothing lists them. So the references from objects, variables and handles are
//! subtracted, as in a trial deletion, and an object that has counts left is a root. Each of those counts is put
//! down to the outermost frame that has a word which points into the object, in its registers or on its stack.

use std::ops::Range;

use rootward_platform::os::memory::SMALLEST_PAGE;
use rootward_platform::os::unwind;

use super::Heap;
use crate::counted::object::{Object, WORD};
use crate::observe::snapshot::{Frame, Reference, Roots};

/// Whether an object has counts left. They may wrap below zero, if a listed word has outlived its frame.
fn is_held(object: Object) -> bool {
    object.count().cast_signed() > 0
}

fn add_count(object: Object, change: i32) {
    object.set_count(object.count().wrapping_add_signed(change));
}

impl Heap {
    pub fn add_roots_to(&mut self, roots: &mut Roots) {
        let (mentions, stack) = self.scan_stack(roots);
        let mut explained = Vec::new();
        let mut slots = Vec::new();
        self.roots.find(&(0..usize::MAX), &mut |slot| slots.push(slot));
        for slot in slots.into_iter().filter(|slot| !stack.contains(slot)) {
            // SAFETY: it is a listed root.
            let word = unsafe { (slot as *const usize).read() };
            if let Some(object) = self.referent(word).filter(|object| object.is_allocated()) {
                let reference = Reference { object: object.payload(), word: Some(word) };
                if !roots.add_in_variable(slot, reference) {
                    roots.add("a global or root range", reference);
                }
                explained.push(object);
            }
        }
        for word in Vec::from_iter(self.roots.handles.words()) {
            if let Some(object) = self.referent(word) {
                roots.add("a handle", Reference { object: object.payload(), word: Some(word) });
                explained.push(object);
            }
        }
        explained.iter().for_each(|&object| add_count(object, -1));
        self.add_inner_counts(-1);

        let untagged = |object: Object| Reference { object: object.payload(), word: None };
        for (frame, object) in mentions.into_iter().rev().filter(|&(_, object)| is_held(object)) {
            roots.add_in_frame(frame, untagged(object));
            add_count(object, -1);
            explained.push(object);
        }
        for object in self.cells.objects().filter(|&object| is_held(object)) {
            roots.add("a pin or another count", untagged(object));
        }
        self.add_inner_counts(1);
        explained.into_iter().for_each(|object| add_count(object, 1));
    }

    /// Changes the counts by so much for each reference from an object.
    fn add_inner_counts(&mut self, change: i32) {
        for object in self.cells.objects() {
            self.for_each_child(object, |_, child| add_count(child, change));
        }
    }

    /// The objects that words of the program's frames point into, from the innermost frame outwards, and the
    /// addresses of those frames.
    fn scan_stack(&mut self, roots: &mut Roots) -> (Vec<(Frame, Object)>, Range<usize>) {
        let (mut mentions, mut frame, mut stack) = (Vec::new(), Frame::above("thread", 1), 0..0);
        unwind::saved_registers(&mut |pc, sp, registers| {
            let mut mention =
                |frame: Frame, word| mentions.extend(self.find(word).map(|object| (frame, object)));
            // The words up to this frame are its callee's, unless that runs on another stack.
            let is_whole = || (stack.end..sp).step_by(SMALLEST_PAGE).skip(1).all(unwind::is_readable);
            if frame.is_in_runtime() {
                stack.start = sp;
            } else if is_whole() {
                // SAFETY: the words lie in a live frame.
                (stack.end..sp)
                    .step_by(WORD)
                    .for_each(|at| mention(frame, unsafe { (at as *const usize).read_volatile() }));
            }
            stack.end = sp;
            frame.step(pc, roots.symbols);
            registers.iter().filter(|_| !frame.is_in_runtime()).for_each(|&word| mention(frame, word));
        });
        (mentions, stack)
    }
}
