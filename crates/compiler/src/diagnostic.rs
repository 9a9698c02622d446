//! What is wrong with an input, where, and what to do about it.

use std::fmt;

use crate::llvm::Value;

/// An instruction is cut off after this many characters.
const MAX_QUOTE: usize = 300;

/// Whether a diagnostic stops the compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
    /// It does not, even with `--strict`: the program is right, but slower than it could be.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// A place in the front end's source, from debug info.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLocation {
    /// The source file.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1, or 0 if it is not known.
    pub column: u32,
}

/// One finding. Its `Display` form is what the command prints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it stops the compilation.
    pub severity: Severity,
    /// The kind of finding, such as `untyped-memory`.
    pub code: &'static str,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
    /// The input, or nothing if the finding is about no single one.
    pub file: String,
    /// The function, if the finding is in one.
    pub function: Option<String>,
    /// The instruction, as LLVM prints it.
    pub instruction: Option<String>,
    /// Where the front end says that instruction came from.
    pub source: Option<SourceLocation>,
}

impl Diagnostic {
    #[doc(hidden)]
    pub fn new(code: &'static str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (cause, remedy, file) = (cause.into(), remedy.into(), String::new());
        Self {
            severity: Severity::Error,
            code,
            cause,
            remedy,
            file,
            function: None,
            instruction: None,
            source: None,
        }
    }

    #[doc(hidden)]
    pub fn in_file(self, file: &str) -> Self {
        Self { file: file.to_owned(), ..self }
    }

    pub(crate) fn unsupported(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new("unsupported", cause, remedy)
    }

    /// For a check of our own output that has failed.
    pub(crate) fn broken_rule(rule: &str) -> Self {
        let cause = format!("no output was written, as the compiled code breaks a rule: {rule}");
        Self::new(
            "verifier",
            cause,
            "this is a bug in Rootward: please report it, with the input and the options",
        )
    }

    /// For a message of LLVM's own, about input that it had accepted.
    pub(crate) fn from_llvm(message: String) -> Self {
        let remedy =
            "see whether `opt` and `llc` 22 accept the module; if they do, report this as a bug in Rootward";
        Self::new("llvm", format!("LLVM cannot compile the module: {}", message.trim_end()), remedy)
    }

    /// Places the finding at a function or an instruction.
    pub(crate) fn at(self, place: Value) -> Self {
        if !place.is_instruction() {
            return self.near(place);
        }
        let mut text = place.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((cut, _)) = text.char_indices().nth(MAX_QUOTE) {
            text.replace_range(cut.., " ...");
        }
        Self { instruction: Some(text), ..self.near(place) }
    }

    /// The same without quoting the instruction, which is slow in a large function.
    pub(crate) fn near(self, place: Value) -> Self {
        let function = if place.is_instruction() || place.is_argument() { place.function() } else { place };
        let source = place.is_instruction().then(|| place.source_location()).flatten();
        Self {
            function: function.is_function().then(|| function.name().into_owned()),
            source: source.map(|(file, line, column)| SourceLocation { file, line, column }),
            ..self
        }
    }
}

/// Shows control characters in users' text instead of sending them to the terminal.
struct Visible<'a>(&'a str);

impl fmt::Display for Visible<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '\n' => out.write_str("\n   | "),
            _ if character.is_control() => write!(out, "{}", character.escape_default()),
            _ => write!(out, "{character}"),
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}[{}]: {}", self.severity, self.code, Visible(&self.cause))?;
        if !self.file.is_empty() {
            write!(out, "\n  --> {}", Visible(&self.file))?;
        }
        if let Some(function) = &self.function {
            write!(out, ", in @{}", Visible(function))?;
        }
        if let Some(SourceLocation { file, line, column }) = &self.source {
            write!(out, ", from {}:{line}:{column}", Visible(file))?;
        }
        if let Some(instruction) = &self.instruction {
            write!(out, "\n   |\n   | {}\n   |", Visible(instruction))?;
        }
        write!(out, "\n   = help: {}", Visible(&self.remedy))
    }
}

/// What a stage gives. The error is boxed because it is large and rare.
pub(crate) type Fallible<T = ()> = Result<T, Box<Diagnostic>>;

/// Refuses a construct at a function or an instruction.
pub(crate) fn refuse<T>(place: Value, cause: impl Into<String>, remedy: impl Into<String>) -> Fallible<T> {
    Err(Diagnostic::unsupported(cause, remedy).at(place).into())
}
