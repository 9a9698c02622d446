//! The tracing heap as a snapshot sees it, right after a full collection and with the world still stopped.

use std::path::Path;

use rootward_roots::{Anchor, RootKind};

use super::Heap;
use crate::observe::snapshot::{self, Description, Frame, Graph, Reference, Roots};
use crate::observe::symbols::Symbols;
use crate::tracing::object::{HEADER, Object, WORD};
use crate::tracing::roots::Scope;
use crate::tracing::spaces::{Spaces, exposed_address, old};
use crate::tracing::threads::Thread;

fn object_at(payload: usize) -> Object {
    // SAFETY: a snapshot asks only about the objects that it has been given.
    unsafe { Object::at(payload - HEADER) }
}

fn precise(spaces: &Spaces, word: usize) -> Option<Reference> {
    // Where nothing moves, every word is ambiguous.
    let object = if spaces.old.is_sticky() { old::referent(word) } else { spaces.referent(word) };
    object.map(|object| Reference { object: object.payload(), word: Some(word) })
}

fn ambiguous(spaces: &mut Spaces, word: usize) -> Option<Reference> {
    let object = spaces.find(exposed_address(word).unwrap_or(word))?;
    Some(Reference { object: object.payload(), word: None })
}

impl Graph for Spaces {
    fn describe(&mut self, payload: usize) -> Description {
        let header = object_at(payload).header();
        Description { bytes: header.bytes(), words: header.words(), is_ephemeron: header.is_ephemeron() }
    }

    fn for_each_field(&mut self, payload: usize, visit: &mut dyn FnMut(usize, Option<Reference>)) {
        let object = object_at(payload);
        object.for_all_slots(&mut |slot| visit((slot.address() - payload) / WORD, precise(self, slot.get())));
    }
}

impl Heap {
    /// Returns whether it has been written.
    pub fn write_snapshot(&mut self, path: &Path, symbols: &mut Symbols) -> bool {
        let (mut roots, tagging) = (Roots::new(symbols), self.spaces.decoder.tags);
        self.add_roots_outside_stacks(&mut roots);
        for (number, thread) in (1..).zip(self.roots.threads.clone()) {
            // SAFETY: the world is stopped.
            let anchor = unsafe { thread.private() }.stack.suspension.anchor;
            self.add_stack(&mut roots, anchor, Frame::above("thread", number));
        }
        for (number, anchor) in (1..).zip(Vec::from_iter(self.roots.stacks.fiber_anchors())) {
            self.add_stack(&mut roots, anchor, Frame::above("fiber", number));
        }
        for object in self.roots.all_pins() {
            let holder = if self.roots.is_pinned(object) { "a pin" } else { "an uncollectable object" };
            roots.add(holder, Reference { object: object.payload(), word: None });
        }
        for object in self.roots.ambiguous(&mut self.spaces, Scope::All, drop) {
            roots.add_otherwise("a word that may be a reference", object.payload());
        }
        if self.is_in_place() {
            self.native_roots()
                .into_iter()
                .for_each(|it| roots.add_otherwise("a variable of native code", it.payload()));
        }
        self.finalizers.objects().for_each(|it| roots.add_otherwise("a finalizer that is due", it.payload()));
        snapshot::write(path, &mut self.spaces, roots, tagging)
    }

    fn add_roots_outside_stacks(&mut self, roots: &mut Roots) {
        // Only the calling thread's variables have symbols. Those of another lie as far from its `Thread`.
        let position = |thread: &Thread| std::ptr::from_ref(thread) as usize;
        let shifts = self
            .roots
            .threads
            .iter()
            .map(|thread| position(Thread::current()).wrapping_sub(position(thread)));
        let shifts = Vec::from_iter(shifts);
        self.roots.visit_outside_stacks(Scope::All, &mut |slot, kind| {
            if let Some(reference) = precise(&self.spaces, slot.get()) {
                let shifts = if kind == "a thread-local" { &shifts[..] } else { &[0] };
                if !shifts
                    .iter()
                    .any(|&shift| roots.add_in_variable(slot.address().wrapping_add(shift), reference))
                {
                    roots.add(kind, reference);
                }
            }
            self.spaces.is_young(slot.get())
        });
    }

    fn add_stack(&mut self, roots: &mut Roots, anchor: Anchor, mut position: Frame) {
        let (spaces, walker) = (&mut self.spaces, &mut self.roots.stacks.walker);
        let mut add = |roots: &mut Roots, position, root: *mut usize, kind| {
            // SAFETY: the world is stopped, so the roots of a stack can be read.
            let word = unsafe { root.read() };
            let reference = match kind {
                RootKind::Movable => precise(spaces, word),
                RootKind::Pinning => ambiguous(spaces, word),
            };
            reference.into_iter().for_each(|reference| roots.add_in_frame(position, reference));
        };
        // SAFETY: the world is stopped, so the stack is as its anchor says.
        let walk = unsafe {
            if anchor.list().is_some() {
                walker.walk(anchor, None, |root, kind| add(roots, position, root, kind)).map(drop)
            } else {
                walker.frames(anchor, |frame| {
                    position.step(frame.return_address(), roots.symbols);
                    frame.for_each_root(&mut |root, kind| add(roots, position, root, kind));
                    true
                })
            }
        };
        walk.unwrap_or_else(|error| fatal!("{error}"));
    }
}
