//! Precise garbage collection for languages that compile through LLVM.
//!
//! Give it ordinary LLVM 22 IR in which a reference is a `ptr addrspace(1)`. [`compile`] makes an
//! object with its GC map, a [`Linker`] joins objects with the runtime, and a [`Jit`] runs modules in
//! this process.
//!
//! ```
//! use rootward::{Input, Linker, Options};
//!
//! let program = r#"
//!     declare ptr addrspace(1) @rootward_alloc_bytes(i64)
//!     declare void @rootward_collect()
//!     define i32 @main() {
//!       %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 4)
//!       store i32 42, ptr addrspace(1) %box
//!       call void @rootward_collect()
//!       %status = load i32, ptr addrspace(1) %box
//!       ret i32 %status
//!     }"#;
//! let options = Options::new().level(2);
//! let object = rootward::compile(Input::new("answer.ll", program), &options)?;
//!
//! let folder = tempfile::tempdir()?;
//! let executable = folder.path().join("answer");
//! Linker::new(&options).object(object).link(&executable)?;
//! assert_eq!(std::process::Command::new(executable).status()?.code(), Some(42));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Errors are values: no call exits, prints or unwinds because of its input. Each works on a copy of
//! the module in a context of its own, so any number of threads may compile at once.

mod error;
#[cfg(feature = "command")]
#[allow(missing_docs, reason = "a struct's comment would be in `--help`")]
mod flags;
mod input;
mod jit;
mod link;
mod options;
mod output;
#[cfg(feature = "command")]
mod reports;
mod system;

pub use error::{Error, Result};
pub use input::Input;
pub use jit::{Jit, Loaded};
pub use link::Linker;
pub use options::Options;
pub use output::Output;
pub use rootward_compiler::{Diagnostic, Emit, Heap, References, Roots, Severity, SourceLocation, Stage};
pub use rootward_map::Tags;

/// Compiles a module to an object with its GC map, or to what [`Options::emit`] asks for.
pub fn compile(input: Input, options: &Options) -> Result<Output> {
    Output::of(input, |input| rootward_compiler::compile(input, &options.0))
}

/// Looks for what would lose a root, and gives the warnings if there is no error.
pub fn check(input: Input, options: &Options) -> Result<Vec<Diagnostic>> {
    let outcome = rootward_compiler::check(input.0, &options.0);
    Error::split(outcome.value, outcome.diagnostics).map(|((), warnings)| warnings)
}

/// Makes standard `gc.statepoint` IR, as `opt -passes=rewrite-statepoints-for-gc` does. The result
/// is bitcode, or text with [`Emit::Ir`].
pub fn rewrite(input: Input, options: &Options) -> Result<Output> {
    Output::of(input, |input| rootward_compiler::rewrite(input, &options.0))
}

/// What only the `rootward` command and the plugin need. Any release may change it.
#[doc(hidden)]
pub mod internal {
    use std::borrow::Cow;

    use rootward_compiler::Target;
    use rootward_inspect::explain::Function;

    #[cfg(feature = "command")]
    pub use crate::flags::{Code, HEAPS, Reports, Rules};
    #[cfg(feature = "command")]
    pub use crate::reports::{dump_stages, warn};
    pub use crate::system::dll::is_needed_by as needs_runtime_dll;
    pub use crate::system::files::{are_same, scratch_folder, write, write_in, write_to};
    pub use crate::system::libraries::find as find_library;
    pub use crate::system::loader::process_symbol;
    pub use crate::system::process::Arguments;
    pub use crate::system::toolchain::{Toolchain, usual_clang};
    use crate::system::{archive, object};
    use crate::{Diagnostic, Error, Heap, Input, Jit, Options, Output, Result};

    /// Whether an input is for the linker, and not a module.
    pub fn is_machine_code(input: &Input) -> bool {
        object::is_binary(input.bytes()) || is_library(input)
    }

    pub fn is_library(input: &Input) -> bool {
        object::is_shared_library(input.bytes()) || archive::is_archive(input.bytes())
    }

    pub fn set_arguments(jit: &mut Jit, arguments: Arguments) {
        jit.arguments = arguments;
    }

    pub fn target(triple: &str) -> Result<Target> {
        Ok(Target::parse(triple).map_err(|refusal| *refusal)?)
    }

    pub fn runtime(heap: Heap, triple: &str) -> Result<Cow<'static, [u8]>> {
        crate::link::runtime(heap, target(triple)?)
    }

    pub fn add_target(triple: &str) -> Result<()> {
        crate::link::add_target(target(triple)?)
    }

    pub fn for_shared_library(mut options: Options, shared: bool) -> Options {
        options.0.shared_library = shared;
        options.executable_only(!shared)
    }

    pub fn rebuild(input: Input) -> Result<Input> {
        Output::of(input, rootward_compiler::rebuild).map(|output| Input::new(output.name, output.bytes))
    }

    pub fn explain(input: Input, options: &Options) -> Result<(Vec<Function>, Vec<Diagnostic>)> {
        let outcome = rootward_compiler::explain(input.0, &options.0);
        Error::split(outcome.value, outcome.diagnostics)
    }
}
