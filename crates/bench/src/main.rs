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

use crate::plot::Chart;
use crate::suites::Suite;
use crate::table::Table;
use crate::workbench::Workbench;

/// Measures Rootward against its peers, and prints tables in Markdown.
///
/// `compiling` and `rewriting` read real/ and bench/ from the folder that ROOTWARD_SHARED names.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything, in about an hour]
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
    /// A file in which to draw the bar charts of all suites together
    #[arg(long, value_name = "PATH")]
    plot: Option<PathBuf>,
    /// A page whose marked tables are replaced by the new ones, such as docs/performance.md. Plots go beside it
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

fn write_plot(path: &Path, picture: String) -> Result<()> {
    std::fs::write(path, picture).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("a plot is in {}", path.display());
    Ok(())
}

/// Writes the plot of one suite's tables, if they have any. Returns their bar charts.
fn draw(tables: Vec<Table>, path: &Path) -> Result<Vec<Chart>> {
    let (mut charts, mut curves) = (Vec::new(), Vec::new());
    for table in tables {
        charts.extend(table.chart);
        curves.extend(table.curves);
    }
    if !charts.is_empty() {
        write_plot(path, plot::draw(&charts))?;
    } else if !curves.is_empty() {
        write_plot(path, curves::draw(&curves))?;
    }
    Ok(charts)
}

fn run(arguments: &Arguments) -> Result<()> {
    let program = std::env::current_exe()?;
    let rootward = match &arguments.rootward {
        Some(path) => path.clone(),
        None => build_rootward(program.ancestors().nth(2).context("name the command with --rootward")?)?,
    };
    let bench = Workbench::new(&rootward, arguments)?;
    let suites = if arguments.suites.is_empty() { Suite::value_variants() } else { &arguments.suites };
    let (mut charts, mut failures) = (Vec::new(), 0);
    for suite in suites {
        match suite.measure(&bench) {
            Ok(tables) => {
                let text: String = tables.iter().map(|table| format!("{table}\n")).collect();
                write!(std::io::stdout(), "{text}")?;
                if let Some(path) = &arguments.page {
                    page::update(path, &suite.name(), &text)?;
                }
                let beside = arguments.page.as_ref().unwrap_or(&program);
                charts.extend(draw(tables, &beside.with_file_name(suite.name() + ".svg"))?);
            }
            Err(error) => {
                eprintln!("error: {}: {error:#}", suite.name());
                failures += 1;
            }
        }
    }
    if let Some(path) = &arguments.plot {
        write_plot(path, plot::draw(&charts))?;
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
