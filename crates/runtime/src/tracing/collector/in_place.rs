//! Collection in which nothing moves, from the time that a module with `--references=all` is loaded.
//!
//! The nursery then stays empty, and objects are young by their [color](crate::tracing::spaces::old). Every
//! root and every field is ambiguous: the marker tests each word against the chunks' tables, and writes none.
//! Stores dirty [`cards`], and each pause reads the black objects there, for a minor collection and a marking
//! alike.

use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::native_call_mark;
use rootward_platform::os::loader;
use rootward_roots::RootKind;

use super::{Heap, trust};
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::policy::Survival;
use crate::tracing::roots::Scope;
use crate::tracing::spaces::cards::{self, CARD};
use crate::tracing::spaces::chunk::Piece;
use crate::tracing::spaces::directory::{self, Area};
use crate::tracing::spaces::exposed_address;
use crate::tracing::spaces::old::{self, referent};
use crate::tracing::tracer::marker::PROGRESS;

/// The marker's work for a root.
const ROOT_EFFORT: usize = 4;

impl Heap {
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.spaces.old.is_sticky()
    }

    /// Makes all objects old where they lie, and keeps them there for good. The world is stopped.
    pub(super) fn stop_moving(&mut self) {
        self.gather_from_threads();
        self.cancel_cycle();
        self.sweep(usize::MAX);
        self.retire_allocators();
        self.spaces.promote_large();
        self.promote_all();
        self.finalizers.age_all();
        self.spaces.remembered.remove(usize::MAX, drop);
        self.spaces.old.make_sticky();
        (self.is_pretenuring, self.has_young_large) = (true, false);
        self.set_barrier(false);
    }

    /// Whether young objects will be collected before the next marking.
    pub(super) fn has_minors(&self) -> bool {
        trust::has_cards() && !self.policy.skips_minors()
    }

    /// A minor collection, unless a marking does its work.
    pub(super) fn collect_young_in_place(&mut self, full_follows: bool) {
        if full_follows || self.cycle.is_marking() || !self.has_minors() {
            return;
        }
        let freed = Vec::from_iter(self.freed.extract_if(.., |&mut object| old::is_white(object)));
        PROGRESS.store(0, Relaxed);
        let (bytes, roots) = self.mark_young(&freed);
        // SAFETY: they have just been marked, in a pause.
        unsafe { self.spaces.old.sweep_young() };
        self.samples.after_marking(&self.spaces);
        self.spaces.exposed.retain(|object| old::find(object.address()).is_some());
        if self.taken_bytes >= self.nursery_bytes {
            let survival = Survival { bytes, work: bytes + roots * WORD, threads: self.running_threads };
            let effort = PROGRESS.load(Relaxed) + roots * ROOT_EFFORT;
            self.policy.after_sticky_minor(survival, effort, self.spaces.old.used_bytes());
        }
    }

    /// The words of all images' variables that may lead to the heap, and how many were read. Native code keeps
    /// objects there, as `strtok` does.
    pub(super) fn static_roots(&self) -> (Vec<usize>, usize) {
        let own = std::ptr::from_ref(self) as usize;
        let (own, hull) = (own..own + size_of::<Self>(), directory::hull());
        let is_root = |at: &usize| !self.roots.excluded.iter().chain([&own]).any(|range| range.contains(at));
        let (mut roots, mut words) = (Vec::new(), 0);
        loader::visit_variables(&mut |range| {
            words += range.len() / WORD;
            for at in (range.start.next_multiple_of(WORD)..range.end / WORD * WORD).step_by(WORD) {
                // SAFETY: the image stays loaded during the visit.
                let word = unsafe { Slot::at(at) }.get();
                if word.wrapping_sub(hull.start) < hull.len() && is_root(&at) {
                    roots.push(word);
                }
            }
        });
        (roots, words)
    }

    /// Shades what the dirty cards and the roots refer to, and returns how many frames and words that was.
    pub(super) fn shade_in_place(&mut self, scope: Scope) -> usize {
        let (static_roots, static_words) = self.static_roots();
        let mut marker = self.cycle.marker().expect("a marking is under way");
        let dirty = cards::take_dirty(self.spaces.old.ranges());
        let (mut last, mut words) = ((0, None), static_roots);
        // No object is marked until all cards have been looked at, or it would be scanned twice.
        let cards = dirty.iter().map(|&card| (card, black_words(card, &mut last, &mut words)));
        let cards = Vec::from_iter(cards.filter(|card| card.1 != 0));
        // SAFETY: cards are whole pages' parts, and these hold objects.
        let card_words = unsafe { marker.shade_cards(&cards) } + cards.len() * 4;

        // The frames of native code have no map. The caller of such code marks a word of its frame, and all
        // that lies between that and the top of the stack is read.
        let (mut exposed, frames_before) = (Vec::new(), self.roots.stacks.scanned_frames);
        let mut read_to = 0..0;
        self.roots.stacks.visit_anchored(&self.roots.threads, scope, |anchor, root, kind| {
            let word = root.get();
            if kind == RootKind::Movable && word == native_call_mark(root.address()) {
                if read_to.start != anchor.sp {
                    read_to = anchor.sp..anchor.sp;
                    exposed.extend([anchor.frame, anchor.base].into_iter().filter_map(referent));
                }
                // SAFETY: these are words of a stack that is stopped.
                let words =
                    (read_to.end..root.address()).step_by(WORD).map(|at| unsafe { Slot::at(at) }.get());
                exposed.extend(words.filter_map(referent));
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
        // Native code may go on writing what it holds, or what is pinned for it.
        for object in exposed.into_iter().chain(self.roots.young_pins()) {
            marker.reach(object);
            self.spaces.expose(object);
        }
        self.roots.age_pins(&self.spaces);
        self.ordered.shade(&mut marker);
        let excluded = self.roots.excluded.clone();
        self.global_words = self.roots.visit_outside_stacks(scope, &mut |root, _| {
            if !excluded.iter().any(|range| range.contains(&root.address())) {
                marker.visit_root(root.get());
            }
            false
        });
        self.global_words += self.roots.visit_untyped(|word| marker.visit_root(word));
        self.global_words += static_words;
        marker.shade_words(&words);
        card_words + self.global_words / 16 + self.roots.stacks.scanned_frames - frames_before
    }
}

/// The words of a card that black arrays of references have. The references of other black objects there go to
/// `others`. `last` is the card before it, with the black object in which that started, since the start of a large
/// one is far to seek. Most dirty cards have only young objects, which lie outside the cache by now and are not read.
fn black_words(card: usize, last: &mut (usize, Option<Object>), others: &mut Vec<usize>) -> u32 {
    let mut words = 0;
    let mut add = |object: Object| {
        let header = object.header();
        if header.is_references() {
            let below = |address: usize| (1u64 << ((address.clamp(card, card + CARD) - card) / WORD)) - 1;
            words |= (below(object.slot(header.words()).address()) ^ below(object.payload())) as u32;
        } else if !header.is_ephemeron() {
            let index = |address: usize| address.saturating_sub(object.payload()) / WORD;
            object.for_each_slot(index(card)..index(card + CARD), |slot| others.push(slot.get()));
        }
    };
    match Area::of(card) {
        Some(Area::Chunk(chunk)) if chunk.is_segregated() => return chunk.black_words(card),
        Some(Area::Huge(huge)) if !old::is_white(huge.object()) => add(huge.object()),
        Some(Area::Chunk(chunk)) if chunk.usable().contains(&card) => {
            let is_same_piece =
                (chunk.usable().start..card).contains(&last.0) && chunk.is_one_piece(last.0..card + WORD);
            let first = if is_same_piece {
                last.1
            } else {
                let (start, piece) = chunk.piece(card);
                // SAFETY: the tables say that an object starts there.
                (piece == Piece::Black).then(|| unsafe { Object::at(start) })
            };
            *last = (card, first);
            first.filter(|object| object.address() < card).into_iter().for_each(&mut add);
            chunk.black_objects_in(card..card + CARD).for_each(add);
        }
        _ => {}
    }
    words
}
