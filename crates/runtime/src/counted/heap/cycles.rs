//! The cycle collector: synchronous trial deletion.
//!
//! A cycle becomes garbage only when a member loses a reference and lives on, which makes it a
//! *suspect*. A run subtracts the references among all that the suspects reach, restores those of
//! whatever is still held from outside, and frees the rest. Its cost is the size of what it reaches, so the
//! next run waits for a number of suspects in proportion to what this one found alive.

use std::time::Duration;

use super::Heap;
use crate::Stat;
use crate::counted::object::{Object, flag};
use crate::counted::weak::ephemerons::VALUE;

/// The threshold at first, and the lowest.
const MIN_THRESHOLD: usize = 10_000;
/// Each suspect pays for tracing this many living words again.
const LIVE_WORDS_PER_SUSPECT: usize = 4;
/// A few suspects may hold much memory, so a run also starts when the heap has doubled, from this size on.
const MIN_FOOTPRINT: usize = 16 << 20;

pub struct Cycles {
    pub enabled: bool,
    /// The payload of every suspect, and of some that have died since. Those are harmless: whatever
    /// cell lies there now tells by its flag whether it is a suspect.
    buffer: Vec<usize>,
    pub suspects: usize,
    threshold: usize,
    /// The least footprint since the last run.
    footprint: usize,
    pub is_running: bool,
    runs: u64,
    collected: u64,
    paused: Duration,
    longest_pause: Duration,
}

impl Cycles {
    pub const fn new() -> Self {
        Self {
            enabled: true,
            buffer: Vec::new(),
            suspects: 0,
            threshold: MIN_THRESHOLD,
            footprint: 0,
            is_running: false,
            runs: 0,
            collected: 0,
            paused: Duration::ZERO,
            longest_pause: Duration::ZERO,
        }
    }

    /// Takes a dying object out of the buffer, if it is a suspect.
    #[inline]
    pub fn remove_suspect(&mut self, object: Object) {
        if object.has(flag::SUSPECT) {
            object.clear_flag(flag::SUSPECT);
            self.suspects -= 1;
            self.buffer.pop_if(|last| *last == object.payload());
        }
    }

    pub fn stat(&self, stat: Stat) -> Option<u64> {
        Some(match stat {
            Stat::CycleEnabled => self.enabled.into(),
            Stat::CycleRuns => self.runs,
            Stat::CycleCollected => self.collected,
            Stat::CycleThreshold => self.threshold as u64,
            Stat::CycleSuspects => self.suspects as u64,
            Stat::PauseNanoseconds => self.paused.as_nanos() as u64,
            Stat::LongestPauseNanoseconds => self.longest_pause.as_nanos() as u64,
            _ => return None,
        })
    }
}

/// What a trial found.
#[derive(Default)]
pub struct Trial {
    /// How many objects it could free on the way.
    pub freed: usize,
    /// The rest of the garbage, whose references stay subtracted.
    pub garbage: Vec<Object>,
    /// The words that were traced in vain.
    pub live_words: usize,
}

impl Heap {
    #[inline(never)]
    pub fn suspect(&mut self, object: Object) {
        let Cycles { buffer, suspects, .. } = &self.cycles;
        if buffer.len() == buffer.capacity() && buffer.len() > MIN_THRESHOLD.max(2 * suspects) {
            self.drop_dead_suspects();
        }
        object.set_flag(flag::SUSPECT);
        self.cycles.buffer.push(object.payload());
        self.cycles.suspects += 1;
        if self.cycles.suspects >= self.cycles.threshold {
            self.needs_slow_path |= self.cycles.enabled;
        }
    }

    #[cold]
    fn drop_dead_suspects(&mut self) {
        let mut living = Vec::new();
        self.take_suspects(|_, object| living.push(object));
        living.into_iter().for_each(|object| self.suspect(object));
    }

    /// Empties the buffer. `visit` may free suspects that are yet to come.
    #[inline(always)]
    fn take_suspects(&mut self, mut visit: impl FnMut(&mut Self, Object)) {
        self.cycles.suspects = 0;
        for payload in std::mem::take(&mut self.cycles.buffer) {
            if let Some(object) = self.enclosing(payload).filter(|object| object.has(flag::SUSPECT)) {
                object.clear_flag(flag::SUSPECT);
                visit(self, object);
            }
        }
    }

    pub fn is_collection_due(&mut self) -> bool {
        let footprint = self.footprint();
        let cycles = &mut self.cycles;
        cycles.footprint = cycles.footprint.min(footprint);
        let has_grown = footprint / 2 > cycles.footprint.max(MIN_FOOTPRINT);
        cycles.enabled
            && (cycles.suspects >= cycles.threshold || cycles.suspects > 0 && (self.stress || has_grown))
    }

    fn footprint(&self) -> usize {
        self.cells.arena.used_bytes().saturating_add(self.external_bytes)
    }

    /// If the objects that one suspect adds to the trial are held only by one another, and none is
    /// in a table, they are freed at once, while they are still in the cache.
    pub fn try_suspects(&mut self, trial: &mut Trial) {
        let is_plain_garbage = |object: &Object| object.count() == 0 && !object.has(flag::IN_TABLE);
        let mut tried = Vec::new();
        self.take_suspects(|heap, suspect| {
            let start = tried.len();
            heap.mark_grey(suspect, &mut tried);
            if tried[start..].iter().all(is_plain_garbage) {
                trial.freed += tried.len() - start;
                for &object in &tried[start..] {
                    heap.free(object);
                }
                tried.truncate(start);
            }
        });
        trial.live_words = trial.live_words.max(self.scan_black(&tried));
        tried.retain(|object| object.has(flag::GREY));
        trial.garbage = tried;
    }

    /// Colours grey all that a suspect reaches, and subtracts the references among those objects.
    #[inline(always)]
    fn mark_grey(&mut self, suspect: Object, tried: &mut Vec<Object>) {
        let mut next = tried.len();
        if colour_grey(suspect) {
            tried.push(suspect);
        }
        while let Some(&object) = tried.get(next) {
            next += 1;
            self.for_each_child(object, |_, child| {
                child.set_count(child.count().wrapping_sub(1));
                if colour_grey(child) {
                    tried.push(child);
                }
            });
            // A key's death would take the values of its ephemerons along.
            if object.has(flag::KEY) {
                tried.extend(self.ephemerons.with_key(object).filter(|&ephemeron| colour_grey(ephemeron)));
            }
        }
    }

    /// Restores the counts of all that is still held from outside, and returns its size in words.
    fn scan_black(&mut self, tried: &[Object]) -> usize {
        let mut live_words = 0;
        let mut living = Vec::new();
        for &held in tried.iter().filter(|object| object.has(flag::GREY) && object.count() > 0) {
            living.push(held);
            while let Some(object) = living.pop() {
                if !object.has(flag::GREY) {
                    continue;
                }
                let mut restore = |_: &mut Self, child: Object| {
                    child.set_count(child.count() + 1);
                    if child.count() == 1 && child.has(flag::GREY) {
                        living.push(child);
                    }
                };
                // A value is restored by whichever of its ephemeron and its key is found alive last.
                if !self.awaits_key(object) {
                    self.for_each_child(object, &mut restore);
                }
                object.clear_flag(flag::GREY);
                if object.has(flag::KEY) {
                    self.for_each_waiting_value(object, restore);
                }
                live_words += if object.has(flag::ACYCLIC) { 1 } else { self.cells.capacity(object) + 1 };
            }
        }
        live_words
    }

    #[inline]
    fn awaits_key(&self, object: Object) -> bool {
        object.has(flag::EPHEMERON) && self.ephemerons.key_of(object).is_some_and(|key| key.has(flag::GREY))
    }

    /// Visits the values of a key's ephemerons that are known to be alive.
    #[cold]
    fn for_each_waiting_value(&mut self, key: Object, mut visit: impl FnMut(&mut Self, Object)) {
        let alive = self.ephemerons.with_key(key).filter(|ephemeron| !ephemeron.has(flag::GREY));
        for value in alive.map(|ephemeron| ephemeron.get(VALUE)).collect::<Vec<_>>() {
            if let Some(value) = self.referent(value) {
                visit(self, value);
            }
        }
    }

    /// Makes the garbage ordinary objects again, each with one more count, so that destructors can run.
    pub fn hold_garbage(&mut self, garbage: &[Object]) {
        let restore = |_: &mut Self, child: Object| child.set_count(child.count() + 1);
        for &object in garbage {
            self.for_each_child(object, restore);
            if object.has(flag::KEY) {
                self.for_each_waiting_value(object, restore);
            }
        }
        for &object in garbage {
            restore(self, object);
            object.clear_flag(flag::GREY);
        }
    }

    /// Takes that count back, and makes a suspect even of what this leaves with none.
    pub fn unhold_garbage(&mut self, garbage: &[Object]) {
        for &object in garbage {
            object.set_count(object.count() - 1);
            if !object.has(flag::SUSPECT) {
                self.suspect(object);
            }
        }
    }

    pub fn free_garbage(&mut self, garbage: &[Object]) {
        if !self.ephemerons.is_empty() {
            for &object in garbage {
                self.ephemerons.forget(object);
                while self.ephemerons.clear_one_of(object).is_some() {}
            }
        }
        garbage.iter().for_each(|&object| self.free(object));
    }

    pub fn finish_run(&mut self, freed: usize, live_words: usize, pause: Duration) {
        let footprint = self.footprint();
        let cycles = &mut self.cycles;
        cycles.is_running = false;
        cycles.runs += 1;
        cycles.collected += freed as u64;
        cycles.threshold = MIN_THRESHOLD.max(live_words / LIVE_WORDS_PER_SUSPECT);
        cycles.footprint = footprint;
        cycles.paused += pause;
        cycles.longest_pause = cycles.longest_pause.max(pause);
    }
}

/// Returns whether it was not grey before.
#[inline(always)]
fn colour_grey(object: Object) -> bool {
    let is_new = !object.has(flag::GREY);
    object.set_flag(flag::GREY);
    is_new
}
