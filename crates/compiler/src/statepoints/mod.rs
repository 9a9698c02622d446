//! Standard `gc.statepoint` IR.

use crate::diagnostic::{Diagnostic, Fallible};
use crate::job::Job;

pub fn rewrite(_: &mut Job) -> Fallible<Vec<u8>> {
    Err(Diagnostic::unsupported("this build cannot make statepoints", "use `compile`").into())
}
