//! What a compilation made.

use std::time::Duration;

use rootward_compiler::Outcome;

use crate::{Diagnostic, Error, Input, Result, Stage};

/// The result of [`crate::compile`] or [`crate::rewrite`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The input's name.
    pub name: String,
    /// The object, assembly, text or bitcode.
    pub bytes: Vec<u8>,
    /// Findings that did not stop the compilation.
    pub warnings: Vec<Diagnostic>,
    /// How long each stage took.
    pub times: Vec<(Stage, Duration)>,
    /// The IR after each stage, with [`crate::Options::keep_stages`].
    pub stages: Vec<(Stage, String)>,
}

impl Output {
    pub(crate) fn native(Input(input): Input) -> Self {
        let (warnings, times, stages) = Default::default();
        Self { name: input.name, bytes: input.bytes, warnings, times, stages }
    }

    pub(crate) fn of(
        Input(input): Input,
        job: impl FnOnce(rootward_compiler::Input) -> Outcome<Vec<u8>>,
    ) -> Result<Self> {
        let name = input.name.clone();
        let Outcome { value, diagnostics, times, stages } = job(input);
        let (bytes, warnings) = Error::split(value, diagnostics)?;
        Ok(Self { name, bytes, warnings, times, stages })
    }
}
