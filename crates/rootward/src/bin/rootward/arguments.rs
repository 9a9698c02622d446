//! The command line. The doc comments here are the text of `--help`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use rootward::Emit;
use rootward::internal::{Code, Reports, Rules};

const AFTER_HELP: &str = "\
Inputs are LLVM 22 IR, as text or bitcode, in which a reference is a `ptr addrspace(1)`,
or C and C++ that include rootward.h.
`-` stands for standard input or output.

Examples:
  rootward build list.ll -o list
  ROOTWARD_STRESS=1 rootward run list.ll -- 1000
  rootward explain list.ll --html -o list.html

Exit status: 0 on success, 1 on a refusal or a mismatch, 2 on wrong usage.";

/// Precise garbage collection for languages that compile through LLVM
#[derive(Parser)]
#[command(name = "rootward", version, after_help = AFTER_HELP, args_override_self = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile each input and link them with the runtime
    Build(Build),
    /// Compile one input to an object with its GC map
    Compile(Compile),
    /// Run a program in a JIT, and exit with its status
    Run(Run),
    /// Make standard statepoints, in place of `opt -passes=rewrite-statepoints-for-gc`
    Rewrite(Rewrite),
    /// Report what would lose a root
    Check(Check),
    /// See whether two spellings of a module give the same object
    Diff(Diff),
    /// Show the GC map of an object, an executable or a shared library
    Map(Map),
    /// Show what is live at each call, and why it is or is not a safepoint
    Explain(Explain),
    /// Show what holds the memory in a heap snapshot, or what grew between two
    Heap(Snapshots),
    /// Write the runtime's C headers and static libraries to a folder
    Runtime(Runtime),
    /// Build the runtime for a further target, such as wasm32-wasip1, with Cargo
    AddTarget {
        #[arg(required = true, value_name = "TRIPLE")]
        triples: Vec<String>,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Build {
    /// Modules (.ll, .bc), C and C++, objects (.o) and libraries (.a, .so)
    #[arg(required = true, value_name = "IN")]
    pub inputs: Vec<PathBuf>,
    /// The executable or library to write
    #[arg(short, long, value_name = "FILE", default_value = "a.out")]
    pub output: PathBuf,
    /// How many inputs to compile at once [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub code: Code,
    #[command(flatten)]
    pub clang: Clang,
    #[command(flatten)]
    pub reports: Reports,
    #[command(flatten)]
    pub libraries: Libraries,
    /// Make a shared library
    #[arg(long, help_heading = "Linking")]
    pub shared: bool,
    /// Make an executable that needs no shared library
    #[arg(long = "static", conflicts_with = "shared", help_heading = "Linking")]
    pub is_static: bool,
    /// The linker for the C compiler to run, such as lld
    #[arg(long, value_name = "NAME", help_heading = "Linking")]
    pub fuse_ld: Option<String>,
    /// The C compiler that links [default: cc, or the target's cross gcc]
    #[arg(long, value_name = "PROGRAM", help_heading = "Linking")]
    pub linker: Option<OsString>,
    /// Pass an argument to that compiler; -Wl,... needs no such prefix
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = "Linking")]
    pub link_arg: Vec<OsString>,
    /// Where each input, `-l` and `--link-arg` stood, in that order. Linkers go by position.
    #[arg(skip)]
    pub positions: Vec<usize>,
}

#[derive(Args)]
pub struct Compile {
    /// The module
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// The file to write [default: the input's name with .o, .s, .lowered.ll or .lowered.bc]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// What to write; only an object has a GC map
    #[arg(long, value_enum, default_value_t, value_name = "FORM")]
    pub emit: Form,
    /// The same as --emit=asm
    #[arg(short = 'S')]
    pub assembly: bool,
    #[arg(short = 'c', hide = true)]
    _compile_only: bool,
    #[command(flatten)]
    pub code: Code,
    #[command(flatten)]
    pub clang: Clang,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Run {
    /// Modules (.ll, .bc), C and C++, native objects (.o) and shared libraries (.so)
    #[arg(required = true, value_name = "IN")]
    pub inputs: Vec<PathBuf>,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
    #[command(flatten)]
    pub code: Code,
    #[command(flatten)]
    pub clang: Clang,
    #[command(flatten)]
    pub reports: Reports,
    #[command(flatten)]
    pub libraries: Libraries,
    /// Where each input and `-l` stood, in that order.
    #[arg(skip)]
    pub positions: Vec<usize>,
}

#[derive(Args)]
pub struct Rewrite {
    /// The module
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,
    /// Write text, not bitcode
    #[arg(short = 'S')]
    pub text: bool,
    #[command(flatten)]
    pub rules: Rules,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Check {
    /// The modules
    #[arg(required = true, value_name = "IN")]
    pub inputs: Vec<PathBuf>,
    /// Text on standard error, or a JSON array on standard output
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Report what `rewrite` would lose, and not what `build` would
    #[arg(long)]
    pub rewrite: bool,
    #[command(flatten)]
    pub code: Code,
    #[command(flatten)]
    pub clang: Clang,
}

#[derive(Args)]
pub struct Diff {
    /// The module
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// Another module [default: IN, rebuilt through LLVM's folding builder]
    pub other: Option<PathBuf>,
    /// Keep both sides' objects, and their IR after each stage, in this folder
    #[arg(long, value_name = "DIR")]
    pub dump: Option<PathBuf>,
    #[command(flatten)]
    pub code: Code,
    #[command(flatten)]
    pub clang: Clang,
}

#[derive(Args)]
pub struct Map {
    /// An object, an executable or a shared library
    pub file: PathBuf,
    /// List every safepoint of every function
    #[arg(long)]
    pub all: bool,
    /// JSON always has every safepoint
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// The same as --format=json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
}

#[derive(Args)]
pub struct Explain {
    /// The module
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// Show only this function; may be repeated
    #[arg(short, long, value_name = "NAME")]
    pub function: Vec<String>,
    /// Write a page with live ranges drawn beside the code, as -o NAME.html also does
    #[arg(long)]
    pub html: bool,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,
    #[command(flatten)]
    pub code: Code,
    #[command(flatten)]
    pub clang: Clang,
}

#[derive(Args)]
pub struct Snapshots {
    /// A file of ROOTWARD_SNAPSHOT or rootward_write_snapshot
    pub file: PathBuf,
    /// A later snapshot, to show what has grown since FILE
    pub later: Option<PathBuf>,
    /// How many rows each list has
    #[arg(long, value_name = "N", default_value = "5")]
    pub top: NonZeroUsize,
    /// JSON always has every root and every type
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// The same as --format=json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
}

#[derive(Args)]
pub struct Runtime {
    /// Gets the folders include and lib
    #[arg(value_name = "DIR")]
    pub prefix: PathBuf,
    /// The target of the libraries [default: this computer]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "C and C++")]
pub struct Clang {
    /// Look for headers in a folder
    #[arg(short = 'I', value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub define: Vec<OsString>,
    /// Pass an argument to clang; -std=... and -W... need no such prefix
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub clang_arg: Vec<OsString>,
    /// The clang to run [default: that of Rootward's LLVM]
    #[arg(long = "clang", value_name = "PROGRAM")]
    pub program: Option<OsString>,
}

#[derive(Args)]
#[command(next_help_heading = "Linking")]
pub struct Libraries {
    /// Link with a library
    #[arg(short = 'l', value_name = "NAME")]
    pub names: Vec<OsString>,
    /// Look for libraries in a folder
    #[arg(short = 'L', value_name = "DIR")]
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Form {
    #[default]
    Obj,
    Asm,
    LlvmIr,
    LlvmBc,
}

impl Arguments {
    /// Reads the process's arguments, or exits with status 2.
    pub fn read() -> Self {
        let mut given = std::env::args_os();
        let ours: Vec<_> = given.by_ref().take_while(|argument| argument != "--").collect();
        let mut passed_on = false;
        let ours = ours.into_iter().filter_map(|argument| {
            let is_value =
                std::mem::replace(&mut passed_on, argument == "--link-arg" || argument == "--clang-arg");
            if is_value { Some(argument) } else { respell(argument) }
        });
        let matches = Self::command().get_matches_from(ours.chain(["--".into()]).chain(given));
        let mut parsed = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let positions = |ids: &[&str]| {
            let (_, matches) = matches.subcommand().expect("a subcommand is required");
            ids.iter().filter_map(|id| matches.indices_of(id)).flatten().collect()
        };
        match &mut parsed.command {
            Command::Build(build) => build.positions = positions(&["inputs", "names", "link_arg"]),
            Command::Run(run) => run.positions = positions(&["inputs", "names"]),
            _ => {}
        }
        parsed
    }
}

/// Our spelling of an argument of clang or llc, or nothing if it asks for what we do anyway.
fn respell(argument: OsString) -> Option<OsString> {
    let Some(text) = argument.to_str() else { return Some(argument) };
    let respelled = match text.split_once('=').map_or(text, |(name, _)| name) {
        "-fPIC" | "-fpic" | "-fPIE" | "-fpie" | "-pie" | "-pthread" => return None,
        "-shared" | "-static" | "-fuse-ld" | "-target" | "-mtriple" | "-mcpu" | "-march" | "-mattr"
        | "-print-after" | "-help" | "-version" => format!("-{text}"),
        "-filetype" | "--filetype" => text.replacen("-filetype", "--emit", 1).replace("---", "--"),
        "-Os" | "-Oz" => "-O2".to_owned(),
        "-Og" => "-O1".to_owned(),
        "-g1" | "-g2" | "-g3" | "-ggdb" | "-gdwarf-4" | "-gdwarf-5" => "-g".to_owned(),
        "-emit-llvm" => "--emit=llvm-ir".to_owned(),
        "-std" => format!("--clang-arg={text}"),
        _ if text.starts_with("-Wl,") || text == "-rdynamic" => format!("--link-arg={text}"),
        _ if text.starts_with("-W") => format!("--clang-arg={text}"),
        _ => return Some(argument),
    };
    Some(respelled.into())
}

impl Compile {
    /// What to emit, and the usual extension of such a file.
    pub fn form(&self) -> (Emit, &'static str) {
        match self.emit {
            Form::Obj if !self.assembly => (Emit::Object, "o"),
            Form::Obj | Form::Asm => (Emit::Assembly, "s"),
            Form::LlvmIr => (Emit::Ir, "lowered.ll"),
            Form::LlvmBc => (Emit::Bitcode, "lowered.bc"),
        }
    }
}
