//! The cycle collector: synchronous trial deletion.
//!
//! A cycle becomes garbage only when a member loses a reference and lives on, which makes it a
//! *suspect*. A run subtracts the references among all that the suspects reach, restores those of
//! whatever is still held from outside, and frees the rest. It costs what it reaches, so the next
//! waits for suspects in proportion to what this one found alive.

use std::time::{Duration, Instant};

use super::destructors;
use super::ephemerons::VALUE;
use super::heap::{Heap, heap};
use super::object::{Object, flag};
use crate::Stat;
use crate::settings::settings;

/// The threshold at first, and the lowest.
const MIN_THRESHOLD: usize = 10_000;
/// Each suspect pays for tracing this many living words again.
const LIVE_WORDS_PER_SUSPECT: usize = 4;
/// A few suspects may hold much memory, so a run also starts when the heap has doubled, from this size on.
const MIN_FOOTPRINT: usize = 16 << 20;
/// Destructors may give garbage new destructors without end. After so many rounds it waits for the next run.
const MAX_ROUNDS: usize = 8;

pub struct Cycles {
    pub enabled: bool,
    /// The payload of every suspect, and of some that have died since. Those are harmless: whatever
    /// cell lies there now tells by its flag whether it is a suspect.
    buffer: Vec<usize>,
    suspects: usize,
    threshold: usize,
    /// The least footprint since the last run.
    footprint: usize,
    running: bool,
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
            running: false,
            runs: 0,
            collected: 0,
            paused: Duration::ZERO,
            longest_pause: Duration::ZERO,
        }
    }

    /// Ends any suspicion of an object.
    #[inline]
    pub fn acquit(&mut self, object: Object) {
        if object.has(flag::SUSPECT) {
            object.lower(flag::SUSPECT);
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

/// Frees the garbage cycles, and returns how many objects that was. Does nothing within a run.
pub fn collect() -> usize {
    if std::mem::replace(&mut heap().cycles.running, true) {
        return 0;
    }
    let started = Instant::now();
    let suspects = heap().cycles.suspects;
    let (mut garbage, mut live_words) = heap().find_garbage(Vec::new());
    // A destructor may change anything, so once they have run the same objects are tried afresh.
    for round in 1.. {
        if !garbage.iter().any(|object| object.has(flag::DESTRUCTOR)) {
            break;
        }
        heap().reprieve(&garbage);
        garbage
            .iter()
            .filter(|object| object.has(flag::DESTRUCTOR))
            .for_each(|&object| destructors::run(object));
        if round == MAX_ROUNDS {
            garbage.drain(..).for_each(|object| heap().release_object(object));
            break;
        }
        garbage.iter().for_each(|object| object.set_count(object.count() - 1));
        let (again, words) = heap().find_garbage(garbage);
        (garbage, live_words) = (again, live_words.max(words));
    }
    heap().free_garbage(&garbage);
    let pause = started.elapsed();
    heap().finish_run(garbage.len(), live_words, pause);
    if settings().log {
        say!("cycle collection: {suspects} suspects, {} objects freed, {pause:.1?}", garbage.len());
    }
    destructors::run_due();
    garbage.len()
}

impl Heap {
    #[inline(never)]
    pub fn suspect(&mut self, object: Object) {
        let Cycles { buffer, suspects, .. } = &self.cycles;
        if buffer.len() == buffer.capacity() && buffer.len() > MIN_THRESHOLD.max(2 * suspects) {
            self.drop_dead_suspects();
        }
        object.raise(flag::SUSPECT);
        self.cycles.buffer.push(object.payload());
        self.cycles.suspects += 1;
        if self.cycles.suspects >= self.cycles.threshold {
            self.attention |= self.cycles.enabled;
        }
    }

    #[cold]
    fn drop_dead_suspects(&mut self) {
        self.take_suspects().into_iter().for_each(|object| self.suspect(object));
    }

    fn take_suspects(&mut self) -> Vec<Object> {
        self.cycles.suspects = 0;
        let buffer = std::mem::take(&mut self.cycles.buffer);
        let take = |payload| self.enclosing(payload).filter(|object| object.has(flag::SUSPECT));
        buffer.into_iter().filter_map(take).inspect(|object| object.lower(flag::SUSPECT)).collect()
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

    /// Tries the suspects and `others`. Returns the garbage, whose references stay subtracted, and the
    /// words that were traced in vain.
    fn find_garbage(&mut self, others: Vec<Object>) -> (Vec<Object>, usize) {
        let mut tried = self.take_suspects();
        tried.extend(others);
        tried.retain(|&object| put_on_trial(object));
        self.subtract_references(&mut tried);
        let live_words = self.restore_the_living(&tried);
        tried.retain(|object| object.has(flag::ON_TRIAL));
        (tried, live_words)
    }

    fn subtract_references(&mut self, tried: &mut Vec<Object>) {
        let mut next = 0;
        while let Some(&object) = tried.get(next) {
            next += 1;
            self.for_each_child(object, |_, child| {
                child.set_count(child.count().wrapping_sub(1));
                if put_on_trial(child) {
                    tried.push(child);
                }
            });
            // A key's death would take the values of its ephemerons along.
            if object.has(flag::KEY) {
                tried.extend(self.ephemerons.with_key(object).filter(|&ephemeron| put_on_trial(ephemeron)));
            }
        }
    }

    fn restore_the_living(&mut self, tried: &[Object]) -> usize {
        let mut live_words = 0;
        let mut living = Vec::new();
        for &held in tried.iter().filter(|object| object.has(flag::ON_TRIAL) && object.count() > 0) {
            living.push(held);
            while let Some(object) = living.pop() {
                if !object.has(flag::ON_TRIAL) {
                    continue;
                }
                let mut restore = |_: &mut Self, child: Object| {
                    child.set_count(child.count() + 1);
                    if child.count() == 1 && child.has(flag::ON_TRIAL) {
                        living.push(child);
                    }
                };
                // A value is restored by whichever of its ephemeron and its key is found alive last.
                if !self.awaits_key(object) {
                    self.for_each_child(object, &mut restore);
                }
                object.lower(flag::ON_TRIAL);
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
        object.has(flag::EPHEMERON)
            && self.ephemerons.key_of(object).is_some_and(|key| key.has(flag::ON_TRIAL))
    }

    /// Visits the values of a key's ephemerons that are known to be alive.
    #[cold]
    fn for_each_waiting_value(&mut self, key: Object, mut visit: impl FnMut(&mut Self, Object)) {
        let alive = self.ephemerons.with_key(key).filter(|ephemeron| !ephemeron.has(flag::ON_TRIAL));
        for value in alive.map(|ephemeron| ephemeron.get(VALUE)).collect::<Vec<_>>() {
            if let Some(value) = self.referent(value) {
                visit(self, value);
            }
        }
    }

    /// Makes the garbage ordinary objects again, each with one more count, so that destructors can run.
    fn reprieve(&mut self, garbage: &[Object]) {
        let restore = |_: &mut Self, child: Object| child.set_count(child.count() + 1);
        for &object in garbage {
            self.for_each_child(object, restore);
            if object.has(flag::KEY) {
                self.for_each_waiting_value(object, restore);
            }
        }
        for &object in garbage {
            restore(self, object);
            object.lower(flag::ON_TRIAL);
        }
    }

    fn free_garbage(&mut self, garbage: &[Object]) {
        if !self.ephemerons.is_empty() {
            for &object in garbage {
                self.ephemerons.forget(object);
                while self.ephemerons.clear_one_of(object).is_some() {}
            }
        }
        garbage.iter().for_each(|&object| self.free(object));
    }

    fn finish_run(&mut self, freed: usize, live_words: usize, pause: Duration) {
        let footprint = self.footprint();
        let cycles = &mut self.cycles;
        cycles.running = false;
        cycles.runs += 1;
        cycles.collected += freed as u64;
        cycles.threshold = MIN_THRESHOLD.max(live_words / LIVE_WORDS_PER_SUSPECT);
        cycles.footprint = footprint;
        cycles.paused += pause;
        cycles.longest_pause = cycles.longest_pause.max(pause);
    }
}

/// Returns whether it was not on trial before.
#[inline(always)]
fn put_on_trial(object: Object) -> bool {
    let is_new = !object.has(flag::ON_TRIAL);
    object.raise(flag::ON_TRIAL);
    is_new
}
