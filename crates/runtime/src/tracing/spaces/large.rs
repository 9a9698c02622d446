//! Large objects that count as young, although they lie in the old generation and never move.
//!
//! The barrier sees a reference to one only while it logs every reference. That is slower, so there are
//! such objects only while the program allocates many large ones. A minor collection frees those that it
//! does not reach, and the others are old from then on.

use std::sync::atomic::Ordering::Relaxed;

use super::directory::Area;
use super::old::{self, Old};
use crate::tracing::object::{Object, flag};

#[derive(Default)]
pub struct Large {
    objects: Vec<Object>,
    pub bytes: usize,
    /// Barriers have stopped logging for them, so the next pause must promote them all.
    pub is_given_up: bool,
}

/// The young large object that holds `probe`, which may be any address.
#[inline]
pub fn find(probe: usize) -> Option<Object> {
    match Area::of(probe)? {
        Area::Chunk(chunk) if !chunk.block(probe).has_young.load(Relaxed) => None,
        _ => old::find(probe).filter(|object| object.header().is_young_large()),
    }
}

fn flag_blocks(object: Object, has_young: bool) {
    if let Some(Area::Chunk(chunk)) = Area::of(object.address()) {
        chunk.for_blocks(object.range(), |block, _| block.has_young.store(has_young, Relaxed));
    }
}

impl Large {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn add(&mut self, object: Object) {
        object.set_flag(flag::YOUNG_LARGE);
        flag_blocks(object, true);
        self.objects.push(object);
        self.bytes += object.bytes();
    }

    /// Forgets them all, and leaves their flags to the caller.
    pub fn take(&mut self) -> Vec<Object> {
        self.objects.iter().for_each(|&object| flag_blocks(object, false));
        std::mem::take(self).objects
    }

    /// Frees those that still have their flag.
    ///
    /// # Safety
    /// A minor collection has cleared the flag of each that it reached, and has dropped the others' slots.
    pub unsafe fn sweep(&mut self, old: &mut Old) {
        let mut dead = self.take();
        dead.retain(|object| object.header().is_young_large());
        if !dead.is_empty() {
            dead.sort_unstable();
            // SAFETY: the caller's obligation.
            unsafe { old.free_at_once(&dead) };
        }
    }
}
