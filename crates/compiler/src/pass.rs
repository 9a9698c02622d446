//! Runs one entry of a stage's list of passes.
//!
//! ```text
//! unit.pass("exposure").when(is_tracing).run(|| exposure::run(module, calls, function));
//! unit.pass(Step::SplitAggregates).try_run(|| aggregates::split(module, function))?;
//! ```
//!
//! A pass that is named by a [`Step`] is one that a test of the verifier can switch off.
//!
//! To add a pass, work in its stage's folder: write its file, put it in the list in `mod.rs`, and add a small
//! input as `golden/NAME.ll`. `tests/golden.rs` pins what the pass does to that input, and fails without it.
//! A pass between two stages is listed in `pipeline.rs`, and has its input in `src/golden`.

use std::panic::Location;

use crate::diagnostic::Fallible;
use crate::llvm::Module;
use crate::options::{Options, PassRecord, Step};

pub enum Name {
    Plain(&'static str),
    Step(Step),
}

impl From<&'static str> for Name {
    fn from(name: &'static str) -> Self {
        Self::Plain(name)
    }
}

impl From<Step> for Name {
    fn from(step: Step) -> Self {
        Self::Step(step)
    }
}

#[must_use]
pub struct Pass<'a> {
    module: &'a Module,
    options: &'a Options,
    name: Name,
    listed_at: &'static Location<'static>,
    is_enabled: bool,
}

impl<'a> Pass<'a> {
    #[track_caller]
    pub fn new(module: &'a Module, options: &'a Options, name: impl Into<Name>) -> Self {
        let name = name.into();
        let is_enabled = !matches!(name, Name::Step(step) if options.omitted == Some(step));
        Self { module, options, name, listed_at: Location::caller(), is_enabled }
    }

    /// Skips the pass unless `condition` holds.
    pub fn when(self, condition: bool) -> Self {
        Self { is_enabled: self.is_enabled && condition, ..self }
    }

    /// A pass that is skipped gives the default value of its result.
    pub fn run<T: Default>(self, work: impl FnOnce() -> T) -> T {
        if self.is_enabled { self.observe(work) } else { T::default() }
    }

    /// Like [`Self::run`], for a pass that may refuse its input.
    pub fn try_run<T: Default>(self, work: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
        if self.is_enabled { self.observe(work) } else { Ok(T::default()) }
    }

    fn observe<T>(self, work: impl FnOnce() -> T) -> T {
        let Some(observer) = &self.options.pass_observer else { return work() };
        let (before, result, after) = (self.module.to_text(), work(), self.module.to_text());
        let name = match self.name {
            Name::Plain(name) => name.to_owned(),
            Name::Step(step) => format!("{step:?}"),
        };
        _ = observer.send(PassRecord { name, file: self.listed_at.file(), before, after });
        result
    }
}
