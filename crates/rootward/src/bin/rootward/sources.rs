//! C and C++ as inputs. Clang turns them into the IR that Rootward wants: with alias tags and lifetime
//! markers, but not yet optimized.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use rootward::internal::{self, Code, Toolchain, usual_clang};
use rootward::{Diagnostic, Input, Options, Result};
use rootward_compiler::Target;

use crate::arguments::Clang;
use crate::files;

const CXX_EXTENSIONS: [&str; 5] = ["cc", "cpp", "cxx", "c++", "C"];
const INSTRUMENTING: [&str; 5] =
    ["--coverage", "-fprofile-arcs", "-fprofile-generate", "-fprofile-instr-generate", "-fsanitize-coverage"];
/// Where debug information says that Rootward's headers are. Their real folder has a new name in each run.
const HEADERS: &str = "/rootward/include";

pub fn is_cxx(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CXX_EXTENSIONS.iter().any(|known| extension == *known))
}

fn is_source(path: &Path) -> bool {
    is_cxx(path) || path.extension().is_some_and(|extension| extension == "c")
}

pub struct FrontEnd<'a> {
    pub code: &'a Code,
    pub clang: &'a Clang,
    /// Whether the code may go into a shared library.
    pub is_pic: bool,
}

impl<'a> FrontEnd<'a> {
    pub fn for_any_image(code: &'a Code, clang: &'a Clang) -> Self {
        Self { code, clang, is_pic: true }
    }

    /// The fast paths may be a source file too.
    pub fn options(&self) -> Result<Options> {
        self.code.options(|path| self.read(path))
    }

    pub fn read(&self, path: &Path) -> Result<Input> {
        self.translate(files::read(path)?)
    }

    /// The module of a source file. Any other input is returned as it is.
    pub fn translate(&self, input: Input) -> Result<Input> {
        let (name, path) = (input.name(), Path::new(input.name()));
        if !is_source(path) || internal::is_machine_code(&input) {
            return Ok(input);
        }
        let headers = internal::scratch_folder()?;
        for (name, text) in rootward_archives::HEADERS {
            internal::write_in(headers.path(), name, text)?;
        }
        let mut command = self.command(headers.path(), is_cxx(path)).map_err(|error| error.in_file(name))?;
        // Clang takes `-x.c` for an option and `@x.c` for a file of options.
        let folder = if name.starts_with(['-', '@']) { "." } else { "" };
        let ended = command.arg(Path::new(folder).join(path)).output().map_err(|cause| {
            let cause = format!("cannot run `{}`: {cause}", command.get_program().display());
            let remedy = "install clang 22 (on Debian: apt install clang-22), or name it with --clang";
            Diagnostic::new("clang", cause, remedy).in_file(name)
        })?;
        // In one piece, since several files may be compiled at once.
        _ = std::io::stderr().write_all(&ended.stderr);
        if !ended.status.success() {
            let cause = format!("clang could not compile the file ({})", ended.status);
            return Err(Diagnostic::new("clang", cause, "mend what clang names above").in_file(name).into());
        }
        Ok(Input::new(name, ended.stdout))
    }

    fn command(&self, headers: &Path, is_cxx: bool) -> Result<Command, Box<Diagnostic>> {
        let Self { code, clang, is_pic } = *self;
        let mut command = Command::new(clang.program.clone().unwrap_or_else(|| usual_clang().into()));
        command.stdin(Stdio::null()).args(["-c", "-emit-llvm", "-o", "-", "-Xclang", "-disable-llvm-passes"]);
        let target = Target::parse(code.target.as_deref().unwrap_or_default())?;
        command.arg(format!("-O{}", code.level));
        command.args(target.system().is_elf().then_some(if is_pic { "-fPIC" } else { "-fPIE" }));
        if clang.program.is_none() {
            let toolchain = Toolchain::of(target);
            toolchain.require_library(target)?;
            command.args(toolchain.header_flags());
        }
        command.args(code.debug.then_some("-g"));
        let triple =
            code.target.as_deref().map(|given| if target.is_portable() { target.triple() } else { given });
        command.args(triple.map(|triple| format!("--target={triple}")));
        // Clang writes the processor into each function, where it overrides the back end's.
        let cpu_flag = if target.triple().starts_with("x86_64") { "-march" } else { "-mcpu" };
        command.args(code.cpu.iter().map(|cpu| format!("{cpu_flag}={cpu}")));
        for feature in code.features.iter().flat_map(|list| list.split(',')).filter(|it| !it.is_empty()) {
            command.args(["-Xclang", "-target-feature", "-Xclang", feature]);
        }
        command.args(clang.include.iter().flat_map(|folder| ["-I".as_ref(), folder.as_os_str()]));
        command.args(clang.define.iter().flat_map(|definition| ["-D".as_ref(), definition.as_os_str()]));
        command.arg("-isystem").arg(headers);
        command.arg(format!("-ffile-prefix-map={}={HEADERS}", headers.display()));
        for argument in &clang.clang_arg {
            let text = argument.to_string_lossy();
            if asks_for_instrumentation(&text) {
                let cause = format!("`{text}` needs one of clang's passes, which do not know of roots");
                return Err(Diagnostic::new("clang", cause, "drop it, or give it to native code only").into());
            }
            // A standard is for the inputs of its own language.
            if text.strip_prefix("-std=").is_none_or(|standard| standard.contains("++") == is_cxx) {
                command.arg(argument);
            }
        }
        Ok(command)
    }
}

/// Only clang's front end runs, so such an argument would silently do nothing.
fn asks_for_instrumentation(argument: &str) -> bool {
    let needs_pass = |name: &str| ["address", "thread", "memory"].iter().any(|end| name.ends_with(end));
    argument.strip_prefix("-fsanitize=").is_some_and(|names| names.split(',').any(needs_pass))
        || INSTRUMENTING.iter().any(|start| argument.starts_with(start))
}
