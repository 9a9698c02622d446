//! Collection in which nothing moves, from the time that a module with `--references=all` is loaded.
//!
//! The nursery then stays empty, and objects are young by their [color](crate::tracing::spaces::old). Every
//! root and every field is ambiguous: the marker tests each word against the chunks' tables, and writes none.
//! Stores dirty [`cards`], and each pause reads the black objects there, for a minor collection and a marking
//! alike.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::{flag, native_call_mark};
use rootward_platform::os::loader;
use rootward_roots::RootKind;

use super::{Heap, trust};
use crate::tracing::object::{Object, Slot, WORD, ones};
use crate::tracing::policy::Survival;
use crate::tracing::roots::Scope;
use crate::tracing::spaces::cards::{self, CARD};
use crate::tracing::spaces::chunk::Piece;
use crate::tracing::spaces::directory::{self, Area};
use crate::tracing::spaces::old::{self, referent};
use crate::tracing::spaces::{SERVES_PLAIN, exposed_address};
use crate::tracing::threads::Private;
use crate::tracing::tracer::marker::PROGRESS;

/// The marker's work for a root.
const ROOT_EFFORT: usize = 4;

impl Heap {
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.spaces.old.is_sticky()
    }

    /// Whether plain modules are libraries of a program that has neither maps nor barriers.
    pub fn has_native_main(&self) -> bool {
        SERVES_PLAIN
            && self.roots.registry.flags() & (flag::ALL_REFERENCES | flag::MAIN) == flag::ALL_REFERENCES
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

    /// Takes what a barrier has logged: the stores of typed modules, and the addresses that native code is given.
    /// Most of those are text, or lie outside the heap.
    pub(super) fn accept_words_in_place(&mut self, words: &[usize]) {
        let mut last_exposed = 0;
        for &word in words {
            let Some(address) = exposed_address(word) else {
                Area::of(word).into_iter().for_each(|_| cards::dirty(word..word + WORD));
                continue;
            };
            match Area::of(address.wrapping_sub(WORD)) {
                None => {}
                Some(Area::Chunk(chunk)) if chunk.cell_at(address - WORD).1 => {}
                Some(_) if std::mem::replace(&mut last_exposed, address) == address => {}
                Some(_) => self.accept_exposed(address),
            }
        }
    }

    /// The frames of a native `main`, with all that it has called. Which stack that is may have changed by a switch.
    fn native_stacks(&self) -> Vec<Range<usize>> {
        // SAFETY: the world is stopped.
        let threads = self
            .roots
            .threads
            .iter()
            .filter(|_| self.has_native_main())
            .map(|thread| unsafe { &*thread.private() });
        let mut parts = Vec::new();
        for Private { native_stack, stack, .. } in threads {
            let mut anchors = [&stack.suspension.anchor].into_iter().chain(self.roots.stacks.fiber_anchors());
            if let Some(anchor) = anchors.find(|anchor| native_stack.contains(&anchor.sp)) {
                let registers = std::ptr::from_ref(anchor).addr();
                parts.extend([anchor.sp..native_stack.end, registers..registers + size_of_val(anchor)]);
            }
        }
        parts
    }

    /// The objects that only native code may be keeping alive, for a check or a snapshot.
    pub(super) fn native_roots(&self) -> Vec<Object> {
        let mut objects = Vec::new();
        visit_statics(&self.roots.excluded, &mut |words| objects.extend(referents(words)));
        objects.extend(self.native_stacks().into_iter().flat_map(referents));
        objects
    }

    /// Shades what the dirty cards and the roots refer to, and returns how many frames and words that was.
    pub(super) fn shade_in_place(&mut self, scope: Scope) -> usize {
        let mut exposed = Vec::from_iter(self.native_stacks().into_iter().flat_map(referents));
        let mut marker = self.cycle.marker().expect("a marking is under way");
        let dirty = cards::take_dirty(self.spaces.old.ranges());
        let (mut last, mut words) = ((0, None), Vec::new());
        // No object is marked until all cards have been looked at, or it would be scanned twice.
        let mut cards = Vec::new();
        for (first, set) in dirty {
            let dirty = ones(set).map(|index| first + index * CARD);
            match Area::of(first) {
                Some(Area::Chunk(chunk)) if chunk.is_segregated() && !chunk.has_references(first) => {}
                Some(Area::Chunk(chunk)) if chunk.is_segregated() => {
                    cards
                        .extend(dirty.map(|card| (card, chunk.black_words(card))).filter(|card| card.1 != 0));
                }
                _ => cards.extend(
                    dirty
                        .map(|card| (card, black_words(card, &mut last, &mut words)))
                        .filter(|card| card.1 != 0),
                ),
            }
        }
        // SAFETY: cards are whole pages' parts, and these hold objects.
        let card_words = unsafe { marker.shade_cards(&cards) } + cards.len() * 4;

        // The frames of native code have no map. The caller of such code marks a word of its frame, and all
        // that lies between that and the top of the stack is read.
        let frames_before = self.roots.stacks.scanned_frames;
        let mut read_to = 0..0;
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
        // Native code may go on writing what it holds, or what is pinned for it.
        for object in exposed.into_iter().chain(self.roots.young_pins()) {
            marker.reach(object);
            self.spaces.expose(object);
        }
        self.roots.age_pins(&self.spaces);
        self.ordered.shade(&mut marker);
        let (excluded, mut statics) = (self.roots.excluded.clone(), Vec::new());
        visit_statics(&excluded, &mut |memory| {
            // SAFETY: the image stays loaded during the visit.
            unsafe { marker.shade_memory(memory.clone()) };
            statics.push(memory);
        });
        for (&start, &end) in &self.roots.untyped {
            // SAFETY: the program keeps such memory until it has removed it.
            unsafe { marker.shade_memory(start..end) };
        }
        // A JIT's modules lie in no image.
        let is_read =
            |global: Range<usize>| statics.iter().any(|it| it.start <= global.start && global.end <= it.end);
        self.global_words = self.roots.visit_outside_stacks_but(scope, &is_read, &mut |root, _| {
            words.extend((!excluded.iter().any(|range| range.contains(&root.address()))).then(|| root.get()));
            false
        });
        let read =
            statics.iter().map(Range::len).chain(self.roots.untyped.iter().map(|(start, end)| end - start));
        self.global_words += read.sum::<usize>() / WORD;
        marker.shade_words(&words);
        card_words + self.global_words / 16 + self.roots.stacks.scanned_frames - frames_before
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
