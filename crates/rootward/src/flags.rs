//! The flags that the command and the plugin share. The doc comments here are the text of `--help`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{Heap, Input, Options, References, Result, Roots, Stage, Tags};

#[derive(Args)]
#[command(next_help_heading = "Code")]
pub struct Code {
    /// How hard to optimize
    #[arg(short = 'O', value_name = "0-3", default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    pub level: u8,
    /// The heap: a moving collector, reference counts, or a collector of your own
    #[arg(long, value_name = "HEAP", default_value = "tracing", value_parser = one_of(&HEAPS, |heap| heap.name().into()))]
    pub gc: Heap,
    /// Which values may be references: those typed `ptr addrspace(1)`, or all, as for Boehm's collector
    #[arg(long, value_name = "WHICH", default_value = "typed", value_parser = one_of(&REFERENCES, |it| it.name().into()))]
    pub references: References,
    /// Let several threads share the heap
    #[arg(long)]
    threads: bool,
    /// How frames are found: by GC maps, or by a list that they link into [default: maps, if the target has them]
    #[arg(long, value_name = "HOW", value_parser = one_of(&[Roots::Maps, Roots::Linked], |roots| roots.name().into()))]
    roots: Option<Roots>,
    #[command(flatten)]
    rules: Rules,
    /// x86_64-linux-gnu, aarch64-linux-gnu, x86_64-linux-musl, riscv64-linux-gnu, wasm32-wasip1,
    /// x86_64-w64-windows-gnu or arm64-apple-macos [default: the module's, or else this computer]
    #[arg(long, alias = "mtriple", value_name = "TRIPLE")]
    pub target: Option<String>,
    /// The processor, or `native`; also -mcpu= and -march=
    #[arg(long, aliases = ["mcpu", "march"], value_name = "NAME")]
    pub cpu: Option<String>,
    /// Processor features, such as +avx2,-fma; also -mattr=
    #[arg(long, alias = "mattr", value_name = "LIST", allow_hyphen_values = true)]
    pub features: Vec<String>,
    /// Give C and C++ debug information; that of a module is always kept
    #[arg(short = 'g')]
    pub debug: bool,
    /// Lower roots before LLVM's optimizer runs, and not after it
    #[arg(long)]
    lower_first: bool,
    /// With --gc=external: a module with the collector's inline allocation, barriers and poll
    #[arg(long, value_name = "FILE")]
    fast_paths: Option<PathBuf>,
    /// Keep the values of `deopt` bundles in the map
    #[arg(long)]
    deopt: bool,
    #[arg(long, hide = true)]
    no_canonicalize: bool,
}

#[derive(Args)]
pub struct Rules {
    /// Which words are references: none, low:1,3 or nan:0x7ffd [default: the module's @rootward_tags]
    #[arg(long, value_name = "SCHEME")]
    tags: Option<Tags>,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct Reports {
    /// Print each stage's seconds on standard error
    #[arg(long)]
    pub time: bool,
    /// Print the IR after a stage on standard error; may be repeated
    #[arg(long, value_name = "STAGE", value_parser = one_of(&IR_STAGES, Stage::name))]
    pub print_after: Vec<Stage>,
    /// Write the IR after every stage to this folder
    #[arg(long, value_name = "DIR")]
    pub dump: Option<PathBuf>,
}

pub const HEAPS: [Heap; 3] = [Heap::Tracing, Heap::Counted, Heap::External];
const REFERENCES: [References; 2] = [References::Typed, References::All];
const IR_STAGES: [Stage; 7] = [
    Stage::Parse,
    Stage::Canonicalize,
    Stage::Check,
    Stage::Prepare,
    Stage::Optimize,
    Stage::Lower,
    Stage::Rewrite,
];

fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> String,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&choice| name(choice)))
        .map(move |given| *all.iter().find(|&&choice| name(choice) == given).expect("it is a possible value"))
}

impl Code {
    /// `read` gives the module of a file.
    pub fn options(&self, read: impl Fn(&Path) -> Result<Input>) -> Result<Options> {
        let fast_paths = self.fast_paths.as_deref().map(read).transpose()?;
        let options = (self.rules.options().level(self.level).heap(self.gc).threads(self.threads))
            .references(self.references)
            .cpu(self.cpu.clone().unwrap_or_default())
            .features(self.features.join(","))
            .lower_first(self.lower_first)
            .deopt(self.deopt)
            .canonicalize(!self.no_canonicalize);
        let options = fast_paths.into_iter().fold(options, Options::fast_paths);
        let options = self.roots.into_iter().fold(options, Options::roots);
        Ok(self.target.iter().fold(options, Options::target))
    }
}

impl Rules {
    pub fn options(&self) -> Options {
        self.tags.into_iter().fold(Options::new().strict(self.strict), Options::tags)
    }
}
