//! Writing snapshots and the profile. Neither frees an object that has a destructor.

use std::path::Path;

use rootward_platform::os::process::keeping_errno;

use super::Mutator;
use crate::counted::object::{HEADER, Object, WORD, flag};
use crate::counted::weak::ephemerons::KEY;
use crate::observe::snapshot::{self, Description, Graph, Reference, Roots};
use crate::observe::symbols::Symbols;
use crate::observe::{profile, timeline};

fn object_at(payload: usize) -> Object {
    // SAFETY: a snapshot asks only about the objects that it has been given.
    unsafe { Object::at(payload - HEADER).unwrap_unchecked() }
}

/// The program's namer retains and releases between these calls, so they borrow the heap anew.
impl Graph for Mutator {
    fn describe(&mut self, payload: usize) -> Description {
        let object = object_at(payload);
        let words = self.heap().cells.capacity(object);
        Description { bytes: HEADER + words * WORD, words, is_ephemeron: object.has(flag::EPHEMERON) }
    }

    fn for_each_field(&mut self, payload: usize, visit: &mut dyn FnMut(usize, Option<Reference>)) {
        let (object, heap) = (object_at(payload), self.heap());
        let capacity = heap.cells.capacity(object);
        let visit: &mut dyn FnMut(usize) = &mut |index| {
            let word = object.get(index);
            let target = heap.referent(word).filter(|target| target.is_allocated());
            visit(index, target.map(|target| Reference { object: target.payload(), word: Some(word) }));
        };
        if object.has(flag::EPHEMERON) {
            visit(KEY);
        }
        object.for_each_reference(capacity, 0..usize::MAX, visit);
    }
}

impl Mutator {
    /// Returns whether it has been written.
    pub fn snapshot(&mut self, path: &Path) -> bool {
        keeping_errno(|| {
            let (_phase, mut symbols) = (timeline::phase("snapshot"), Symbols::new());
            let (mut roots, tagging) = (Roots::new(&mut symbols), self.heap().tags);
            self.heap().add_roots_to(&mut roots);
            snapshot::write(path, self, roots, tagging)
        })
    }

    /// Writes the profile, and the heap's last size, as the program ends.
    pub fn finish_records(&mut self) {
        if profile::is_due() {
            let _phase = timeline::phase("profile");
            self.heap().write_profile();
        }
        if timeline::is_on() {
            self.heap().show_size();
        }
    }
}
