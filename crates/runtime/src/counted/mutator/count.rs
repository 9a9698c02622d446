//! The retains and releases that the program calls. Each rare path is a tail call, so the usual ones need no
//! frame. The helpers are `extern "C"` only to promise that they do not unwind.

use rootward_map::abi::counted::Kept;

use super::Mutator;
use crate::counted::heap::Glance;
use crate::counted::object::{Fields, HEADER, Object};

impl Mutator {
    /// `rootward_retain`.
    #[inline(always)]
    pub fn count_up(&mut self, word: usize) {
        match self.owned_heap().map(|heap| heap.glance(word)) {
            Some(Glance::Nothing) => {}
            Some(Glance::Object(object)) if object.try_count_up() => {}
            _ => retain_any(word, self),
        }
    }

    /// `rootward_release`.
    #[inline(always)]
    pub fn count_down(&mut self, word: usize) {
        let Some(heap) = self.owned_heap() else { return release_any(word, self) };
        match heap.glance(word) {
            Glance::Nothing => {}
            Glance::Object(object) if heap.try_count_down(object) => {}
            // SAFETY: no field is kept.
            Glance::Object(object) => unsafe { release_last(object, 0, self) },
            Glance::Unclear => release_any(word, self),
        }
    }

    /// Retains some fields of an object, and releases it.
    ///
    /// # Safety
    /// The fields can be read.
    #[inline(always)]
    pub unsafe fn release_keeping(&mut self, word: usize, kept: Kept) {
        let (start, mask) = (word.wrapping_sub(kept.tag.into()), kept.mask.into());
        // SAFETY: the caller's obligation.
        unsafe {
            match self.owned_heap().and_then(|heap| heap.at_payload(start)) {
                Some(_) => self.release_payload(start, mask),
                None => retain_and_release(word, Fields::new(start as *const usize, mask), self),
            }
        }
    }

    /// The same. If the object dies here, the fields of the mask `kept` just keep the counts that it held,
    /// and so do not become suspects.
    ///
    /// # Safety
    /// The address is the first of a cell's payload, and the fields can be read.
    #[inline(always)]
    pub unsafe fn release_payload(&mut self, payload: usize, kept: u32) {
        // SAFETY: the caller's obligation.
        unsafe {
            let object = Object::at(payload - HEADER).unwrap_unchecked();
            if kept != 0 || !self.owned_heap().is_some_and(|heap| heap.try_count_down(object)) {
                release_last(object, kept, self);
            }
        }
    }
}

/// [`Mutator::release_payload`] for an object that usually dies.
#[inline(never)]
unsafe extern "C" fn release_last(object: Object, kept: u32, mutator: &mut Mutator) {
    if object.count() == 1
        && let Some(heap) = mutator.owned_heap()
        && let Some(all) = object.plain_fields()
        && let Some(fields) = all.without(kept)
    {
        if let Err(left) = heap.try_destroy(object, fields) {
            destroy(object, left, mutator);
        }
        return;
    }
    // SAFETY: the caller's obligation.
    release_object(object, unsafe { Fields::new(object.slot(0), kept) }, mutator);
}

#[inline(never)]
extern "C" fn destroy(object: Object, fields: Fields, mutator: &mut Mutator) {
    mutator.heap().destroy_from(object, Some(fields));
    mutator.run_due();
}

#[inline(never)]
extern "C" fn release_object(object: Object, kept: Fields, mutator: &mut Mutator) {
    let heap = mutator.heap();
    for field in kept {
        heap.retain(field);
    }
    heap.release_object(object);
    mutator.run_due();
}

#[inline(never)]
extern "C" fn retain_and_release(word: usize, fields: Fields, mutator: &mut Mutator) {
    let heap = mutator.heap();
    for field in fields {
        heap.retain(field);
    }
    mutator.count_down(word);
}

#[cold]
#[inline(never)]
extern "C" fn retain_any(word: usize, mutator: &mut Mutator) {
    mutator.heap().retain(word);
}

#[cold]
#[inline(never)]
extern "C" fn release_any(word: usize, mutator: &mut Mutator) {
    mutator.heap().release(word);
    mutator.run_due();
}
