//! One request to the compiler: its input, and what its stages report.

use std::time::{Duration, Instant};

use crate::diagnostic::{Diagnostic, Fallible, Severity};
use crate::llvm::{self, Module};
use crate::options::{Options, Stage};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Messages from LLVM's parser and verifier are cut to this size, as they may quote whole functions.
const MAX_MESSAGE_LINES: usize = 8;
const MAX_MESSAGE_WIDTH: usize = 240;

/// A module, as text or bitcode.
#[derive(Clone, Debug)]
pub struct Input {
    /// What messages call it.
    pub name: String,
    /// Its contents.
    pub bytes: Vec<u8>,
}

/// The result of a job, with its findings and reports.
#[derive(Debug)]
pub struct Outcome<T> {
    /// The result, unless there was an error.
    pub value: Option<T>,
    /// Errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// How long each stage took.
    pub times: Vec<(Stage, Duration)>,
    /// The IR after each stage, with [`Options::keep_stages`].
    pub stages: Vec<(Stage, String)>,
}

pub(crate) struct Job {
    pub options: Options,
    input: Input,
    diagnostics: Vec<Diagnostic>,
    times: Vec<(Stage, Duration)>,
    stages: Vec<(Stage, String)>,
    stage_start: Instant,
}

impl Job {
    pub fn run<T: Send + 'static>(
        input: Input,
        options: &Options,
        work: fn(&mut Job) -> Fallible<T>,
    ) -> Outcome<T> {
        let (name, options) = (input.name.clone(), options.clone());
        let outcome = llvm::isolated(move || {
            let (diagnostics, times, stages) = Default::default();
            let mut job = Job { options, input, diagnostics, times, stages, stage_start: Instant::now() };
            let value = work(&mut job).map_err(|error| job.diagnostics.push(*error)).ok();
            Outcome { value, diagnostics: job.diagnostics, times: job.times, stages: job.stages }
        });
        let outcome = outcome.unwrap_or_else(|failure| {
            let diagnostics = vec![match failure {
                llvm::Failure::Fatal(message) => Diagnostic::from_llvm(message),
                llvm::Failure::NoThread(cause) => Diagnostic::new(
                    "memory",
                    format!("the system has no room for the compiler's thread: {cause}"),
                    "raise the limits on memory and on threads (ulimit -v, ulimit -d, ulimit -u)",
                ),
            }];
            Outcome { value: None, diagnostics, times: Vec::new(), stages: Vec::new() }
        });
        let diagnostics =
            outcome.diagnostics.into_iter().map(|diagnostic| diagnostic.in_file(&name)).collect();
        Outcome { diagnostics, ..outcome }
    }

    /// Reads and verifies the input.
    pub fn parse(&mut self) -> Fallible<Module> {
        let invalid = |cause: String, remedy: &str| Box::new(Diagnostic::new("input", cause, remedy));
        let bytes = self.input.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.input.bytes);
        if bytes.trim_ascii().is_empty() {
            return Err(invalid(
                "the input is empty".to_owned(),
                "see whether the step that writes it has failed",
            ));
        }
        let module = Module::parse(bytes, &self.input.name).map_err(|message| {
            let remedy = "give LLVM IR as UTF-8 text, or whole bitcode, from LLVM 22 or earlier";
            invalid(format!("cannot read the module: {}", shorten(&message)), remedy)
        })?;
        module.verify().map_err(|message| {
            let cause = format!("the module is not valid LLVM IR: {}", shorten(&message));
            let error = Diagnostic::new(
                "input",
                cause,
                "run LLVM's verifier in the front end, and mend what it reports",
            );
            module
                .definitions()
                .into_iter()
                .find(|function| !function.is_valid())
                .into_iter()
                .fold(error, Diagnostic::at)
        })?;
        self.finish_stage(Stage::Parse, Some(&module));
        Ok(module)
    }

    /// Charges the time since the last stage to this one, and keeps its IR if that was asked for.
    pub fn finish_stage(&mut self, stage: Stage, module: Option<&Module>) {
        self.times.push((stage, self.stage_start.elapsed()));
        self.stages
            .extend(module.filter(|_| self.options.keep_stages).map(|module| (stage, module.to_text())));
        self.stage_start = Instant::now();
    }

    /// Runs a stage in the middle of another, and does not charge the time to that other. The times of
    /// several calls for one stage are added up.
    pub fn interpose<T>(&mut self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let (result, time) = (work(), start.elapsed());
        let earlier =
            self.times.extract_if(.., |(known, _)| *known == stage).map(|(_, time)| time).sum::<Duration>();
        self.times.push((stage, earlier + time));
        self.stage_start += time;
        result
    }

    pub fn forget_findings(&mut self) {
        self.diagnostics.clear();
    }

    /// Adds findings, and fails if one is an error.
    pub fn report(&mut self, mut findings: Vec<Diagnostic>) -> Fallible {
        findings.sort_by_key(|finding| finding.severity == Severity::Error);
        let failure = findings.pop_if(|finding| finding.severity == Severity::Error);
        self.diagnostics.extend(findings);
        failure.map_or(Ok(()), |error| Err(error.into()))
    }
}

fn shorten(message: &str) -> String {
    let lines = message.trim_end().lines().take(MAX_MESSAGE_LINES);
    lines.map(|line| line.chars().take(MAX_MESSAGE_WIDTH).collect()).collect::<Vec<String>>().join("\n")
}
