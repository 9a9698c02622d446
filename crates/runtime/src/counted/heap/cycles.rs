//! The cycle collector: synchronous trial deletion.
//!
//! A cycle becomes garbage only when a member loses a reference and lives on, which makes it a
//! *suspect*. A run subtracts the references among all that the suspects reach, restores those of
//! whatever is still held from outside, and frees the rest. Its cost is the size of what it reaches, so the
//! next run waits for a number of suspects in proportion to what this one found alive.

use std::time::Duration;

use rootward_platform::arch::prefetch;

use super::{Glance, Heap};
use crate::Stat;
use crate::counted::object::{HEADER, Object, flag};
use crate::counted::weak::ephemerons::VALUE;
use crate::observe::timeline;

/// The threshold at first, and the lowest.
const MIN_THRESHOLD: usize = 10_000;
/// Each suspect pays for tracing this many living words again.
const LIVE_WORDS_PER_SUSPECT: usize = 4;
/// A few suspects may hold much memory, so a run also starts when the heap has doubled, from this size on.
const MIN_FOOTPRINT: usize = 16 << 20;
/// How many suspects ahead a run starts to load their headers.
const PREFETCH_DISTANCE: usize = 12;

pub struct Cycles {
    enabled: bool,
    /// How many more times all collection has been disabled than enabled.
    pub suspensions: usize,
    /// The payload of every suspect, and of some that have died since. Those are harmless: whatever
    /// cell lies there now tells by its flag whether it is a suspect.
    buffer: Vec<usize>,
    /// How many entries of the buffer have died.
    dead: usize,
    /// The buffer can grow to this length with no new memory, and without making a run due.
    easy_length: usize,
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
            suspensions: 0,
            buffer: Vec::new(),
            dead: 0,
            easy_length: 0,
            threshold: MIN_THRESHOLD,
            footprint: 0,
            is_running: false,
            runs: 0,
            collected: 0,
            paused: Duration::ZERO,
            longest_pause: Duration::ZERO,
        }
    }

    /// Sets whether a run starts by itself.
    pub fn enable(&mut self, enabled: bool) {
        (self.enabled, self.easy_length) = (enabled, 0);
    }

    pub fn suspects(&self) -> usize {
        self.buffer.len() - self.dead
    }

    /// Makes an object a suspect if that needs no call, and returns whether it did.
    #[inline(always)]
    pub fn try_suspect(&mut self, object: Object) -> bool {
        let is_easy = self.buffer.len() < self.easy_length;
        if is_easy {
            // SAFETY: `easy_length` never exceeds the capacity.
            unsafe { std::hint::assert_unchecked(self.buffer.len() < self.buffer.capacity()) };
            self.buffer.push(object.payload());
            object.set_flag(flag::SUSPECT);
        }
        is_easy
    }

    /// Takes an object that is being freed out of the buffer, if it is a suspect.
    #[inline(always)]
    pub fn remove_suspect(&mut self, object: Object) {
        if object.has(flag::SUSPECT) {
            object.clear_flag(flag::SUSPECT);
            match self.buffer.split_last() {
                Some((&last, rest)) if last == object.payload() => self.buffer.truncate(rest.len()),
                _ => self.dead += 1,
            }
        }
    }

    fn take_buffer(&mut self) -> Vec<usize> {
        (self.dead, self.easy_length) = (0, 0);
        std::mem::take(&mut self.buffer)
    }

    pub fn stat(&self, stat: Stat) -> Option<u64> {
        Some(match stat {
            Stat::CycleEnabled => self.enabled.into(),
            Stat::CycleRuns => self.runs,
            Stat::CycleCollected => self.collected,
            Stat::CycleThreshold => self.threshold as u64,
            Stat::CycleSuspects => self.suspects() as u64,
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
        let buffer = &self.cycles.buffer;
        if buffer.len() == buffer.capacity() && buffer.len() > MIN_THRESHOLD.max(2 * self.cycles.suspects()) {
            self.drop_dead_suspects();
        }
        object.set_flag(flag::SUSPECT);
        let cycles = &mut self.cycles;
        cycles.buffer.push(object.payload());
        cycles.easy_length = cycles.buffer.capacity();
        if cycles.suspects() < cycles.threshold {
            cycles.easy_length = cycles.easy_length.min(cycles.dead + cycles.threshold - 1);
        } else if cycles.enabled {
            self.cells.close();
            cycles.easy_length = 0;
        }
    }

    #[cold]
    fn drop_dead_suspects(&mut self) {
        let mut buffer = self.cycles.take_buffer();
        buffer.retain(
            #[inline(always)]
            |&payload| self.acquit(payload).is_some(),
        );
        for &payload in &buffer {
            self.at_payload(payload).into_iter().for_each(|object| object.set_flag(flag::SUSPECT));
        }
        self.cycles.buffer = buffer;
    }

    /// Clears the flag of the suspect at an entry of the buffer. So a second entry for it finds none.
    #[inline(always)]
    fn acquit(&self, payload: usize) -> Option<Object> {
        let suspect = self.at_payload(payload).filter(|object| object.has(flag::SUSPECT))?;
        suspect.clear_flag(flag::SUSPECT);
        Some(suspect)
    }

    /// Empties the buffer. `visit` may free suspects that are yet to come.
    #[inline(always)]
    fn take_suspects(&mut self, mut visit: impl FnMut(&mut Self, Object)) {
        let buffer = self.cycles.take_buffer();
        for (index, &payload) in buffer.iter().enumerate() {
            buffer.get(index + PREFETCH_DISTANCE).into_iter().for_each(|&later| prefetch(later - HEADER));
            if let Some(object) = self.acquit(payload) {
                visit(self, object);
            }
        }
    }

    /// What a variable refers to is alive, and will be a suspect again when that reference goes. It is often
    /// a table from which most of the heap is reached. The search takes at most a word for each suspect.
    fn acquit_what_variables_hold(&mut self) {
        for word in self.roots.read_variables(self.cycles.suspects()) {
            self.referent(word).into_iter().for_each(|object| object.clear_flag(flag::SUSPECT));
        }
    }

    pub fn is_collection_due(&mut self) -> bool {
        let footprint = self.footprint();
        let cycles = &mut self.cycles;
        cycles.footprint = cycles.footprint.min(footprint);
        let has_grown = footprint / 2 > cycles.footprint.max(MIN_FOOTPRINT);
        cycles.enabled
            && cycles.suspensions == 0
            && (cycles.suspects() >= cycles.threshold || cycles.suspects() > 0 && (self.stress || has_grown))
    }

    fn footprint(&self) -> usize {
        self.cells.arena.used_bytes().saturating_add(self.external_bytes)
    }

    /// If the objects that one suspect adds to the trial are held only by one another, and none is
    /// in a table, they are freed at once, while they are still in the cache.
    pub fn try_suspects(&mut self, trial: &mut Trial) {
        let _phase = timeline::phase("trial deletion");
        let is_plain_garbage = |object: &Object| object.count() == 0 && !object.has(flag::IN_TABLE);
        let mut tried = Vec::new();
        self.acquit_what_variables_hold();
        self.take_suspects(|heap, suspect| {
            if heap.is_dead_end(suspect) {
                return;
            }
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

    /// Whether an object is held, and refers to nothing that could lead back to it. If it is garbage all the
    /// same, it hangs from a cycle, whose trial will reach it.
    #[inline(always)]
    fn is_dead_end(&self, object: Object) -> bool {
        let Some(fields) = object.plain_fields().filter(|_| object.count() > 0) else { return false };
        for word in fields {
            match self.glance(word) {
                Glance::Nothing => {}
                Glance::Object(child) if child.has(flag::ACYCLIC) => {}
                _ => return false,
            }
        }
        true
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
            self.for_each_child(
                object,
                #[inline(always)]
                |_, child| {
                    child.set_count(child.count().wrapping_sub(1));
                    if colour_grey(child) {
                        tried.push(child);
                    }
                },
            );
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
                // A value is restored by whichever of its ephemeron and its key is found alive last.
                if !self.awaits_key(object) {
                    self.for_each_child(
                        object,
                        #[inline(always)]
                        |_, child| restore(child, &mut living),
                    );
                }
                object.clear_flag(flag::GREY);
                if object.has(flag::KEY) {
                    self.for_each_waiting_value(object, |_, value| restore(value, &mut living));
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
        let _phase = timeline::phase("freeing");
        if !self.ephemerons.is_empty() {
            for &object in garbage {
                self.ephemerons.forget(object);
                while self.ephemerons.clear_one_of(object).is_some() {}
            }
        }
        for &object in garbage {
            self.samples.forget(object);
            self.free(object);
        }
    }

    pub fn finish_run(&mut self, freed: usize, live_words: usize, pause: Duration) {
        let footprint = self.footprint();
        let cycles = &mut self.cycles;
        cycles.is_running = false;
        cycles.runs += 1;
        cycles.collected += freed as u64;
        cycles.threshold = MIN_THRESHOLD.max(live_words / LIVE_WORDS_PER_SUSPECT);
        cycles.easy_length = 0;
        cycles.footprint = footprint;
        cycles.paused += pause;
        cycles.longest_pause = cycles.longest_pause.max(pause);
    }
}

/// Gives back a count that a living object holds, and lists the child if that shows it to be alive.
#[inline(always)]
fn restore(child: Object, living: &mut Vec<Object>) {
    child.set_count(child.count() + 1);
    if child.count() == 1 && child.has(flag::GREY) {
        living.push(child);
    }
}

/// Returns whether it was not grey before.
#[inline(always)]
fn colour_grey(object: Object) -> bool {
    let is_new = !object.has(flag::GREY);
    object.set_flag(flag::GREY);
    is_new
}
