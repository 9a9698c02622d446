//! Finds what would lose a root.

use crate::diagnostic::{Diagnostic, Fallible};
use crate::job::Job;
use crate::unit::Unit;

pub fn before_lowering(_: &Unit) -> Vec<Diagnostic> {
    Vec::new()
}

pub fn whole_module(_: &mut Job) -> Fallible {
    Err(Diagnostic::unsupported("this build cannot check modules", "use `compile`").into())
}
