//! The `rootward` command: it reads files and arguments, calls the library and prints.

mod arguments;
mod build;
mod files;
mod heap;
mod inspect;
mod limits;
mod progress;
mod run;
mod sources;

use std::io::Write;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::CommandFactory;
use rootward::Result;

fn main() -> ExitCode {
    limits::adapt();
    execute(Arguments::read().command).unwrap_or_else(|error| {
        // Unlike `eprintln!`, this does not panic if the message goes to a full disk too.
        let _ = writeln!(std::io::stderr(), "{error}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Build(arguments) => build::build(&arguments)?,
        Command::Compile(arguments) => build::compile(&arguments)?,
        Command::Run(arguments) => match run::run(&arguments)? {},
        Command::Rewrite(arguments) => build::rewrite(&arguments)?,
        Command::Check(arguments) => return inspect::check(&arguments),
        Command::Diff(arguments) => return inspect::diff(&arguments),
        Command::Map(arguments) => inspect::map(&arguments)?,
        Command::Explain(arguments) => inspect::explain(&arguments)?,
        Command::Heap(arguments) => heap::heap(&arguments)?,
        Command::Runtime(arguments) => build::runtime(&arguments)?,
        Command::AddTarget { triples } => {
            triples.iter().try_for_each(|it| rootward::internal::add_target(it))?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rootward", &mut script);
            files::print(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
