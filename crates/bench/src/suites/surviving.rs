//! Programs in which most of what is allocated survives, which is the hard case for a generational collector.

use anyhow::Result;

use super::RUNS;
use crate::table::{Table, number, ratio};
use crate::workbench::Workbench;

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    Ok(vec![scheme(bench)?, two_threads(bench)?])
}

fn scheme(bench: &Workbench) -> Result<Table> {
    bench.add_scheme()?;
    let note = "CPU seconds and resident megabytes. Chez compiles each program as it starts.";
    let headings = ["Program", "Rootward", "Chez", "To Chez", "Rootward's memory", "Chez's memory"];
    let mut table = Table::new("Surviving data: Scheme", note, &headings);
    for name in ["permutations", "rewriting", "tries"] {
        bench.run(&format!("./scheme build workloads/{name}.scm -o {name}"))?;
        let chez = format!("chezscheme --optimize-level 2 --script workloads/{name}.scm");
        let samples = bench.race(&[format!("./{name}"), chez], 3)?;
        let (ours, theirs) = (&samples[0], &samples[1]);
        let memory = [ours.peak_megabytes, theirs.peak_megabytes].map(number);
        table.row(
            name,
            [number(ours.cpu), number(theirs.cpu), ratio(ours.cpu, theirs.cpu)].into_iter().chain(memory),
        );
    }
    Ok(table)
}

fn two_threads(bench: &Workbench) -> Result<Table> {
    bench.run("./rootward build -O2 --threads workloads/two_threads.c -o two_threads.tracing")?;
    let size = bench.size(300_000, 1000);
    let commands = ["0", "0,1"].map(|cores| format!("taskset -c {cores} ./two_threads.tracing {size}"));
    let samples = bench.race(&commands, RUNS)?;
    let (one, two) = (samples[0].wall, samples[1].wall);
    let headings = ["Program", "One core", "Two cores", "Speed-up"];
    let mut table = Table::new("Surviving data: two threads", "Seconds on the clock.", &headings);
    table.row("two_threads", [number(one), number(two), ratio(one, two)]);
    Ok(table)
}
