//! What the runtime adds to a program that does nothing.

use anyhow::Result;

use crate::table::{Table, number};
use crate::workbench::Workbench;

/// A start takes under a millisecond, so it needs far more runs than a workload.
const STARTS: u32 = 301;

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    bench.run("clang-22 -O2 workloads/empty.c -o empty")?;
    let programs = [
        ("Empty, in C", "./empty".to_owned()),
        ("Empty, tracing", bench.with_rootward("empty", "tracing")?),
        ("One object, tracing", bench.with_rootward("one_object", "tracing")?),
        ("One object, rc", bench.with_rootward("one_object", "rc")?),
    ];
    let commands = programs.each_ref().map(|(_, program)| program.clone());
    bench.run(&format!("strip {}", commands.join(" ")))?;
    let samples = bench.race(&commands, STARTS)?;

    let headings = ["Program", "Stripped KB", "Start to exit, ms", "More than C, ms"];
    let mut table = Table::new("Start-up", "Wall time, from spawning the process to its end.", &headings);
    for ((name, program), sample) in programs.iter().zip(&samples) {
        let kilobytes = bench.path(program).metadata()?.len() as f64 / 1024.0;
        let times =
            [sample.wall, sample.wall - samples[0].wall].map(|seconds| format!("{:.2}", seconds * 1000.0));
        table.row(name, [number(kilobytes)].into_iter().chain(times));
    }
    Ok(vec![table])
}
