//! `rootward rewrite` against the pass that it stands in for.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};

use super::RUNS;
use crate::modules::Module;
use crate::table::{ABSENT, Table, number, ratio};
use crate::workbench::Workbench;

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let note = "Bitcode in and out, with no other pass. The pass alone is in seconds by each tool's own clock, and \
                the whole process in CPU seconds.";
    let headings =
        ["Module", "Pass, s", "Stock", "Speed-up", "Process, s", "Stock", "Speed-up", "Relocates", "Stock"];
    let mut table = Table::new("Rewriting to statepoints", note, &headings);
    let mut modules = bench.real_modules()?;
    modules.push(bench.wide_module(bench.size((200, 2000), (20, 100)))?);
    for Module { name, file } in modules {
        let commands = [
            format!("./rootward rewrite --time {file} -o ours.bc"),
            bench.limited(&format!(
                "opt-22 -passes=rewrite-statepoints-for-gc -time-passes {file} -o stock.bc"
            )),
        ];
        let samples = bench.race(&commands, RUNS)?;
        let (ours, stock) = (&samples[0], &samples[1]);
        let our_pass = ours.figure("rewrite")?;
        let (stock_pass, pass_speedup, stock_relocates, bound) = if stock.stopped {
            ("stopped".to_owned(), ABSENT.to_owned(), ABSENT.to_owned(), "over ")
        } else {
            let seconds = pass_seconds(&stock.stderr).context("opt did not time its pass")?;
            (number(seconds), ratio(seconds, our_pass), relocates(bench, "stock.bc")?, "")
        };
        let cells = [
            number(our_pass),
            stock_pass,
            pass_speedup,
            number(ours.cpu),
            format!("{bound}{}", number(stock.cpu)),
            format!("{bound}{}", ratio(stock.cpu, ours.cpu)),
            relocates(bench, "ours.bc")?,
            stock_relocates,
        ];
        table.row(&name, cells);
    }
    Ok(vec![table])
}

/// The wall time, which is the last bare number on the pass's line.
fn pass_seconds(report: &str) -> Option<f64> {
    let line = report.lines().find(|line| line.ends_with("RewriteStatepointsForGC"))?;
    line.split_whitespace().rev().find_map(|word| word.parse().ok())
}

fn relocates(bench: &Workbench, bitcode: &str) -> Result<String> {
    bench.run(&format!("llvm-dis-22 {bitcode} -o rewritten.ll"))?;
    let mut count = 0;
    for line in BufReader::new(File::open(bench.path("rewritten.ll"))?).lines() {
        let line = line?;
        count += usize::from(line.starts_with(' ') && line.contains("@llvm.experimental.gc.relocate"));
    }
    Ok(count.to_string())
}
