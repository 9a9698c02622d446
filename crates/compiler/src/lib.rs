//! Compiles LLVM IR with references to objects with GC maps. Internal to Rootward: any release may change
//! this interface.
//!
//! Modules come in and go out as bytes, and each job has an LLVM context and a thread of its own. Imports go
//! only down this table, and no stage imports another.
//!
//! | Layer | Modules |
//! |---|---|
//! | the order of the stages | `pipeline` |
//! | the stages, each a list of passes (see `pass`) | `check`, `prepare`, `lower`, `counting`, `statepoints`, `registration`, `verify`, `object`, `jit` |
//! | what the heap has inlined | `fast_paths` |
//! | shared transformations | `transform` |
//! | processors | `target` |
//! | shared analyses | `ir` |
//! | LLVM, and operating systems | `llvm`, `system` |

#![deny(unsafe_code)]

mod check;
mod counting;
mod diagnostic;
mod fast_paths;
mod ir;
pub mod jit;
mod job;
mod llvm;
mod lower;
mod maps;
mod object;
mod options;
mod pass;
mod pipeline;
mod prepare;
mod registration;
mod statepoints;
mod system;
mod target;
mod transform;
mod unit;
mod verify;

pub use diagnostic::{Diagnostic, Severity, SourceLocation};
pub use job::{Input, Outcome};
pub use llvm::{bitcode_of, memory_limit};
pub use options::{Destination, Emit, Heap, Options, PassRecord, References, Roots, Stage, Step};
pub use system::System;
pub use target::Target;

use job::Job;

/// Compiles a module to what [`Options::emit`] asks for.
pub fn compile(input: Input, options: &Options) -> Outcome<Vec<u8>> {
    Job::run(input, options, pipeline::compile)
}

/// Reports what would lose a root.
pub fn check(input: Input, options: &Options) -> Outcome<()> {
    Job::run(input, options, pipeline::check_only)
}

/// Makes standard statepoints. The result is text for [`Emit::Ir`], and otherwise bitcode.
pub fn rewrite(input: Input, options: &Options) -> Outcome<Vec<u8>> {
    Job::run(input, options, pipeline::rewrite)
}

/// The bitcode of a module made anew through LLVM's folding builder.
pub fn rebuild(input: Input) -> Outcome<Vec<u8>> {
    Job::run(input, &Options::default(), pipeline::rebuild)
}

/// The safepoints, live references and slots of each function.
pub fn explain(input: Input, options: &Options) -> Outcome<Vec<rootward_inspect::explain::Function>> {
    Job::run(input, options, pipeline::explain)
}
