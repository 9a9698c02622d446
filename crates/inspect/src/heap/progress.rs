//! How far an analysis has come, for another thread to show.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// A long loop reports after so many rounds.
const STRIDE: usize = 1 << 16;
const BAR_WIDTH: usize = 24;

/// A step of an analysis, and its usual share of the whole in percent.
#[derive(Clone)]
pub(super) struct Stage(&'static str, Range<usize>);

pub(super) const READING: Stage = Stage("reading", 0..70);
pub(super) const SEARCHING: Stage = Stage("searching", 70..80);
pub(super) const DOMINATORS: Stage = Stage("finding dominators", 80..90);
pub(super) const SUMMING: Stage = Stage("summing", 90..100);

/// The step that is under way, and the percentage of all steps that is done.
#[derive(Default)]
pub struct Progress(Mutex<(&'static str, usize)>);

impl Progress {
    pub(super) fn set(&self, Stage(name, percent): Stage, done: usize, total: usize) {
        let done = percent.start + percent.len() * done.min(total) / total.max(1);
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = (name, done);
    }

    /// The same for a loop that calls it in every round.
    #[inline]
    pub(super) fn tick(&self, stage: Stage, done: usize, total: usize) {
        if done.is_multiple_of(STRIDE) {
            self.set(stage, done, total);
        }
    }

    /// Such as `[######------] 50% reading`.
    pub fn bar(&self) -> String {
        let (name, percent) = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        format!("[{:-<BAR_WIDTH$}] {percent}% {name}", "#".repeat(percent * BAR_WIDTH / 100))
    }
}
