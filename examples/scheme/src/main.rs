//! A small Scheme compiler on Rootward: [`reader`], [`expander`], [`codegen`], and here the calls
//! that make an executable of the module or run it.

mod codegen;
mod datum;
mod expander;
mod layout;
mod macros;
mod reader;
mod repl;
mod scopes;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use rootward::{Heap, Input, Jit, Linker, Options};

use crate::expander::Expander;
use crate::layout::Platform;

/// Enough for the passes at [`reader::MAX_DEPTH`], and for a program that runs in the JIT.
const STACK_BYTES: usize = 256 << 20;

/// A small Scheme compiler. Without a command it gives a prompt.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The heap
    #[arg(long, global = true, default_value = "tracing", value_parser = ["tracing", "rc"])]
    gc: String,
    /// How hard to optimize
    #[arg(short = 'O', global = true, default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Make an executable
    Build {
        file: PathBuf,
        /// Where to write it
        #[arg(short)]
        output: PathBuf,
        /// The system to make it for, such as wasm32-wasip1
        #[arg(long)]
        target: Option<String>,
    },
    /// Run a program in the JIT
    Run { file: PathBuf },
    /// Write the bitcode that Rootward is given
    Bitcode {
        file: PathBuf,
        /// Where to write it
        #[arg(short)]
        output: PathBuf,
    },
    /// Evaluate forms from standard input, one by one
    Repl,
}

fn translate(file: &Path, platform: Platform) -> Result<Input> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut expander = Expander::new(platform)?;
    let body = expander.whole_program(&reader::read(&file.to_string_lossy(), &text, 1)?)?;
    codegen::generate(platform, &expander.program, body, "main", None)
}

/// Loads a module from [`codegen::generate`], and gives the status of its entry.
fn execute(jit: &Jit, module: Input) -> Result<u8> {
    let name = module.name().to_owned();
    let object = jit.compile(module)?;
    // SAFETY: the module has no constructors, its entry has this type, and the JIT outlives the call.
    unsafe {
        jit.load([object])?;
        let entry: extern "C" fn() -> i32 = std::mem::transmute(jit.lookup(&name)?);
        Ok(entry() as u8)
    }
}

fn run(Arguments { command, gc, level }: Arguments) -> Result<u8> {
    let options = Options::new().level(level).heap(if gc == "rc" { Heap::Counted } else { Heap::Tracing });
    match command.unwrap_or(Command::Repl) {
        Command::Build { file, output, target } => {
            let platform = target.as_deref().map_or(Platform::HOST, Platform::of);
            let options = target.into_iter().fold(options.executable_only(true), Options::target);
            let object = rootward::compile(translate(&file, platform)?, &options)?;
            let stack = (!platform.is_linux && platform.word_bits == 64).then_some("-Wl,--stack,104857600");
            let linker = stack.into_iter().fold(Linker::new(&options).object(object), Linker::argument);
            linker.link(output)?.iter().for_each(|warning| eprintln!("{warning}"));
        }
        Command::Bitcode { file, output } => {
            std::fs::write(&output, translate(&file, Platform::HOST)?.bytes())
                .with_context(|| format!("cannot write {}", output.display()))?
        }
        Command::Run { file } => return execute(&Jit::new(&options)?, translate(&file, Platform::HOST)?),
        Command::Repl => return repl::run(&Jit::new(&options)?),
    }
    Ok(0)
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(arguments));
    let status = worker.map_err(Into::into).and_then(|worker| worker.join().unwrap_or(Ok(101)));
    status.inspect_err(report).unwrap_or(1).into()
}

fn report(error: &anyhow::Error) {
    // Rootward's messages come with their own heading.
    eprintln!("{}{error:#}", if error.is::<rootward::Error>() { "" } else { "error: " });
}
