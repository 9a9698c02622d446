//! A run of the cycle collector, with the destructors of the garbage that it finds.

use std::time::Instant;

use super::Mutator;
use crate::counted::heap::cycles::Trial;
use crate::counted::object::flag;
use crate::observe::timeline;
use crate::settings::settings;

/// Destructors may give garbage new destructors without end. After so many rounds it waits for the next run.
const MAX_ROUNDS: usize = 8;

impl Mutator {
    /// Frees the garbage cycles, and returns how many objects that was. Does nothing within a run.
    pub fn collect_garbage_cycles(&mut self) -> usize {
        self.drain_pool();
        if self.heap().cycles.suspensions > 0 || std::mem::replace(&mut self.heap().cycles.is_running, true) {
            return 0;
        }
        let (started, suspects) = (Instant::now(), self.heap().cycles.suspects());
        let mut trial = Trial::default();
        self.heap().show_size();
        self.heap().try_suspects(&mut trial);
        // A destructor may change anything, so once they have run the same objects are tried afresh.
        for round in 1..=MAX_ROUNDS {
            if !trial.garbage.iter().any(|object| object.has(flag::DESTRUCTOR)) {
                break;
            }
            let _phase = timeline::phase("destructors");
            let garbage = std::mem::take(&mut trial.garbage);
            self.heap().hold_garbage(&garbage);
            garbage
                .iter()
                .copied()
                .filter(|object| object.has(flag::DESTRUCTOR))
                .for_each(|object| self.run_destructor(object));
            if round == MAX_ROUNDS {
                garbage.into_iter().for_each(|object| self.heap().release_object(object));
            } else {
                self.heap().unhold_garbage(&garbage);
                self.heap().try_suspects(&mut trial);
            }
        }
        self.heap().free_garbage(&trial.garbage);
        let (freed, pause) = (trial.freed + trial.garbage.len(), started.elapsed());
        self.heap().finish_run(freed, trial.live_words, pause);
        self.heap().show_size();
        let arguments = format_args!(r#""kind":"cycles","suspects":{suspects},"freed objects":{freed}"#);
        timeline::slice("pause", started, arguments);
        if settings().log {
            say!("cycle collection: {suspects} suspects, {freed} objects freed, {pause:.1?}");
        }
        self.run_due();
        freed
    }
}
