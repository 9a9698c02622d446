//! Collection in which nothing moves, from the time that a module with `--references=all` is loaded.
//!
//! The nursery then stays empty, and objects are young by their [color](crate::tracing::spaces::old). Every
//! root and every field is ambiguous: the marker tests each word against the chunks' tables, and writes none.
//! Stores dirty [`cards`], and each pause reads the black objects there, for a minor collection and a marking
//! alike.

mod dirty_cards;
mod roots;

use std::sync::atomic::Ordering::Relaxed;

use rootward_map::abi::flag;

use super::{Heap, trust};
use crate::tracing::object::WORD;
use crate::tracing::policy::Survival;
use crate::tracing::roots::Scope;
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::{SERVES_PLAIN, cards, exposed_address, old};
use crate::tracing::tracer::marker::PROGRESS;

/// The marker's work for a root.
const ROOT_EFFORT: usize = 4;
/// Half of the usual limit on open files, and the share of a collection that one more finalizer is worth.
const MIN_FINALIZERS: usize = 500;
const WORK_PER_FINALIZER: usize = 2048;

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

    /// Whether so many finalizers are new that a collection should look at them, since they may hold what is
    /// scarcer than memory. A dearer collection waits for more.
    pub fn has_many_finalizers(&self) -> bool {
        let work = self.global_words / 8 + if self.has_minors() { 0 } else { self.policy.marking_work() };
        self.is_in_place()
            && !self.cycle.is_marking()
            && self.ordered.recent() >= MIN_FINALIZERS.max(work / WORK_PER_FINALIZER)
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
    /// Most of those are text.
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

    /// Shades what the dirty cards and the roots refer to, and returns the work that it was, in roots.
    pub(super) fn shade_in_place(&mut self, scope: Scope) -> usize {
        let mut marker = self.cycle.marker().expect("a marking is under way");
        dirty_cards::shade(&mut marker, &self.spaces.old)
            + self.shade_stacks(scope)
            + self.shade_variables(scope)
    }
}
