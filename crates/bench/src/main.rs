//! Measures Rootward against peers that run in the same minutes on the same machine, and prints
//! Markdown. A row counts only if every build in it printed the same answer.

#![forbid(unsafe_code)]

mod builds;
mod curves;
mod modules;
mod page;
mod plot;
mod suites;
mod table;
mod workbench;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use crate::suites::Suite;
use crate::workbench::Workbench;

/// Measures Rootward against its peers, and prints tables in Markdown.
///
/// `compiling` and `rewriting` read real/ and bench/ from the folder that ROOTWARD_SHARED names.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything, in about 45 minutes]
    suites: Vec<Suite>,
    /// The command to measure [default: this checkout's, built in release mode]
    #[arg(long, value_name = "PATH")]
    rootward: Option<PathBuf>,
    /// Interleaved runs to take the median of [default: 5, and 3 for `compiling`]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Tiny sizes and one run: shows that the benchmarks work, and little else
    #[arg(long)]
    quick: bool,
    /// CPU seconds after which a process of stock LLVM's is stopped
    #[arg(long, value_name = "SECONDS", default_value_t = 45)]
    stock_limit: u32,
    /// Where to draw the CPU times; latency.svg goes beside it [default: benchmarks.svg beside this program]
    #[arg(long, value_name = "PATH")]
    plot: Option<PathBuf>,
    /// A page whose marked tables are replaced by the new ones, such as docs/performance.md
    #[arg(long, value_name = "PATH")]
    page: Option<PathBuf>,
}

fn build_rootward(target: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "build",
        "--release",
        "-p",
        "rootward",
        "-p",
        "scheme",
        "--target-dir",
    ]);
    ensure!(cargo.arg(target).status()?.success(), "cannot build the command; name one with --rootward");
    Ok(target.join("release/rootward"))
}

fn run(arguments: &Arguments) -> Result<()> {
    let program = std::env::current_exe()?;
    let rootward = match &arguments.rootward {
        Some(path) => path.clone(),
        None => build_rootward(program.ancestors().nth(2).context("name the command with --rootward")?)?,
    };
    let bench = Workbench::new(&rootward, arguments)?;
    let suites = if arguments.suites.is_empty() { Suite::value_variants() } else { &arguments.suites };
    let (mut charts, mut curves, mut failures) = (Vec::new(), Vec::new(), 0);
    for suite in suites {
        match suite.measure(&bench) {
            Ok(tables) => {
                let text: String = tables.iter().map(|table| format!("{table}\n")).collect();
                write!(std::io::stdout(), "{text}")?;
                if let Some(path) = &arguments.page {
                    page::update(path, &suite.name(), &text)?;
                }
                for table in tables {
                    charts.extend(table.chart);
                    curves.extend(table.curves);
                }
            }
            Err(error) => {
                eprintln!("error: {}: {error:#}", suite.name());
                failures += 1;
            }
        }
    }
    let path = arguments.plot.clone().unwrap_or_else(|| program.with_file_name("benchmarks.svg"));
    let bars = (!charts.is_empty()).then(|| (path.clone(), plot::draw(&charts)));
    let lines = (!curves.is_empty()).then(|| (path.with_file_name("latency.svg"), curves::draw(&curves)));
    for (path, picture) in bars.into_iter().chain(lines) {
        std::fs::write(&path, picture).with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("a plot is in {}", path.display());
    }
    ensure!(failures == 0, "{failures} of {} suites failed", suites.len());
    Ok(())
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
