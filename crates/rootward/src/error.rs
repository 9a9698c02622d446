//! Why a call failed.

use std::path::Path;
use std::{fmt, io};

use crate::Diagnostic;

/// What the library's calls give.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// At least one error, with any warnings that came before it. It displays as the command prints it.
#[derive(Clone)]
pub struct Error(Vec<Diagnostic>);

impl Error {
    /// Each finding, with its place, cause and remedy.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    #[doc(hidden)]
    pub fn cannot_read(path: &Path, cause: io::Error) -> Self {
        let remedy = "give the path of a file that exists and that you may read";
        Self::io(format!("cannot read the file: {cause}"), remedy, path)
    }

    #[doc(hidden)]
    pub fn cannot_write(path: &Path, cause: io::Error) -> Self {
        let remedy = match cause.kind() {
            io::ErrorKind::FileTooLarge => "raise the limit on a file's size (ulimit -f)",
            _ => "see that its folder exists, that you may write there, and that the disk has room",
        };
        Self::io(format!("cannot write the file: {cause}"), remedy, path)
    }

    fn io(cause: String, remedy: &str, path: &Path) -> Self {
        Diagnostic::new("io", cause, remedy).in_file(&path.to_string_lossy()).into()
    }

    pub(crate) fn in_file(self, file: &str) -> Self {
        Self(self.0.into_iter().map(|finding| finding.in_file(file)).collect())
    }

    /// If there is a value, the findings are its warnings. Otherwise they make up the error.
    pub(crate) fn split<T>(value: Option<T>, findings: Vec<Diagnostic>) -> Result<(T, Vec<Diagnostic>)> {
        match value {
            Some(value) => Ok((value, findings)),
            None => Err(Self(findings)),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// As `Display`, since this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Error {}
