//! Decides which findings are shown, and which of those are errors.

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Severity};
use crate::llvm::Value;

/// These limits apply to each diagnostic code. Findings beyond them are only counted.
const MAX_SHOWN: usize = 100;
const MAX_SHOWN_IN_FUNCTION: usize = 3;
const MAX_WARNINGS: usize = 5;
/// Printing an instruction takes time in proportion to its function and the module's globals.
const MAX_QUOTED: usize = 20;

/// The command that the findings are for, which decides how severe they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// A compilation for one of our heaps.
    Build,
    /// A compilation for a collector whose rules only its author knows.
    OwnCollector,
    Rewrite,
    /// `warns` is for a module that is meant for the user's own collector.
    Check {
        warns: bool,
        for_rewrite: bool,
    },
}

/// How certain it is that a root is lost.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Loss {
    Certain,
    /// The word may be a number.
    Possible,
    /// The word may be a number, and our own heaps keep it as an ambiguous root anyway.
    WithoutAmbiguousRoots,
    /// `compile` keeps this root, and `rewrite` does not.
    InStackMaps,
    /// A lowering has already lost it, whatever the collector.
    Done,
}

/// A kind of finding. docs/diagnostics.md lists the codes.
pub struct Rule {
    pub code: &'static str,
    pub remedy: &'static str,
}

struct Tally {
    found: usize,
    shown: usize,
    /// The index in `diagnostics` of the last finding shown.
    last_shown: usize,
}

pub struct Findings {
    audience: Audience,
    strict: bool,
    diagnostics: Vec<Diagnostic>,
    tallies: FxHashMap<(&'static str, bool), Tally>,
    in_function: FxHashMap<(&'static str, bool, Value), usize>,
}

impl Findings {
    pub fn new(audience: Audience, strict: bool) -> Self {
        let (diagnostics, tallies, in_function) = Default::default();
        Self { audience, strict, diagnostics, tallies, in_function }
    }

    /// Reports a finding at an instruction, a function or a variable.
    pub fn add(&mut self, rule: &Rule, loss: Loss, place: Value, cause: impl FnOnce() -> String) {
        let is_error = match (loss, self.audience) {
            (Loss::InStackMaps, Audience::Build | Audience::OwnCollector) => return,
            (Loss::InStackMaps, Audience::Check { for_rewrite: false, .. }) => return,
            (
                Loss::WithoutAmbiguousRoots,
                Audience::Build | Audience::Check { warns: false, for_rewrite: false },
            ) => return,
            (Loss::Certain, Audience::Build | Audience::Check { warns: false, .. }) => true,
            (Loss::Done, Audience::Check { .. }) => true,
            _ => self.strict,
        };
        let limit = match self.audience {
            _ if is_error => MAX_SHOWN,
            Audience::Rewrite | Audience::OwnCollector => 1,
            Audience::Build | Audience::Check { .. } => MAX_WARNINGS,
        };
        let owner = if place.is_instruction() { place.function() } else { place };
        let tally =
            self.tallies.entry((rule.code, is_error)).or_insert(Tally { found: 0, shown: 0, last_shown: 0 });
        let in_function = self.in_function.entry((rule.code, is_error, owner)).or_default();
        tally.found += 1;
        *in_function += 1;
        if tally.shown < limit && *in_function <= MAX_SHOWN_IN_FUNCTION {
            (tally.shown, tally.last_shown) = (tally.shown + 1, self.diagnostics.len());
            let severity = if is_error { Severity::Error } else { Severity::Warning };
            let diagnostic = Diagnostic { severity, ..Diagnostic::new(rule.code, cause(), rule.remedy) };
            self.diagnostics.push(if tally.shown <= MAX_QUOTED {
                diagnostic.at(place)
            } else {
                diagnostic.near(place)
            });
        }
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        for tally in self.tallies.values().filter(|tally| tally.found > tally.shown) {
            self.diagnostics[tally.last_shown].cause +=
                &format!(" (and {} more like it)", tally.found - tally.shown);
        }
        self.diagnostics
    }
}

/// What a message calls a value: its name, or `otherwise` if it has none.
pub fn name_or(value: Value, otherwise: &str) -> String {
    match value.name() {
        name if name.is_empty() => otherwise.to_owned(),
        name if value.is_constant() => format!("@{name}"),
        name => format!("%{name}"),
    }
}
