//! Places reference counting.

use crate::diagnostic::{Diagnostic, Fallible};
use crate::unit::Unit;

pub fn run(_: &Unit) -> Fallible {
    Err(Diagnostic::unsupported("this build cannot count references", "use --gc=tracing").into())
}
