//! Programs for Boehm's collector, on that and with `--references=all`.

use anyhow::Result;

use super::RUNS;
use super::running::WORKLOADS;
use crate::table::{ABSENT, Table, number, ratio};
use crate::workbench::{Sample, Workbench};

const HEADINGS: [&str; 7] =
    ["Program", "Rootward", "Boehm", "To Boehm", "Rootward's MB", "Boehm's MB", "To Boehm"];
const NOTE: &str = "User and system seconds, and peak resident memory.";

/// The scenes of the Crystal example, each with its size in a full run.
const SCENES: [(&str, u32); 10] = [
    ("strings", 200_000),
    ("hashes", 2_000_000),
    ("identity", 500_000),
    ("json", 10_000),
    ("regex", 60_000),
    ("big", 500_000),
    ("closures", 1_000_000),
    ("exceptions", 50_000),
    ("channels", 100_000),
    ("server", 30_000),
];

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let mut rows = Vec::new();
    for workload in WORKLOADS.iter().filter(|workload| workload.allocates) {
        let size = bench.size(workload.sizes.0, workload.sizes.1);
        let commands = build(bench, workload.name)?.map(|program| format!("{program} {size}"));
        rows.push((workload.name, bench.race(&commands, RUNS)?));
    }
    let arguments = bench.size("300 200000", "10 10000");
    let servers = build(bench, "server")?.map(|program| format!("{program} {arguments}"));
    Ok(vec![
        costs("Plain pointers: C", &rows),
        latency("Plain pointers: the server with 300 MB live", bench, &servers)?,
    ])
}

pub fn measure_crystal(bench: &Workbench) -> Result<Vec<Table>> {
    bench.add_example("crystal")?;
    bench.run("env ROOTWARD=./rootward crystal/build crystal/scenes/main.cr scenes.plain")?;
    bench.run("crystal build --release --no-debug crystal/scenes/main.cr -o scenes.boehm")?;
    let both = |arguments: &str| ["plain", "boehm"].map(|build| format!("./scenes.{build} {arguments}"));
    let mut rows = Vec::new();
    for (scene, size) in SCENES {
        rows.push((scene, bench.race(&both(&format!("{scene} {}", bench.size(size, size / 100))), RUNS)?));
    }
    let servers = both(bench.size("server 150000 300", "server 1000 10"));
    Ok(vec![costs("Crystal", &rows), latency("Crystal: the HTTP server with 300 MB live", bench, &servers)?])
}

/// One module, whose pointers are plain and whose allocations are Boehm's calls, for Rootward and for Boehm.
fn build(bench: &Workbench, workload: &str) -> Result<[String; 2]> {
    bench.front_end(&format!("workloads/{workload}.c -DPLAIN"), "plain.ll")?;
    bench.run(&format!("./rootward build -O2 --references=all plain.ll -o {workload}.plain"))?;
    bench.run(&format!("clang-22 -O2 plain.ll -lgc -o {workload}.boehm"))?;
    Ok(["plain", "boehm"].map(|build| format!("./{workload}.{build}")))
}

fn costs(title: &'static str, rows: &[(&str, Vec<Sample>)]) -> Table {
    const COSTS: [fn(&Sample) -> f64; 2] = [|sample| sample.cpu, |sample| sample.peak_megabytes];
    let mut table = Table::new(title, NOTE, &HEADINGS);
    for (name, samples) in rows {
        let cells = COSTS.map(|cost| (cost(&samples[0]), cost(&samples[1])));
        table.row(
            name,
            cells.into_iter().flat_map(|(ours, theirs)| [number(ours), number(theirs), ratio(ours, theirs)]),
        );
    }
    let means = COSTS.map(|cost| {
        let logarithms = rows.iter().map(|(_, samples)| (cost(&samples[0]) / cost(&samples[1])).ln());
        [
            ABSENT.to_owned(),
            ABSENT.to_owned(),
            ratio((logarithms.sum::<f64>() / rows.len() as f64).exp(), 1.0),
        ]
    });
    table.row("geometric mean", means.concat());
    table
}

fn latency(title: &'static str, bench: &Workbench, commands: &[String; 2]) -> Result<Table> {
    let headings = ["Collector", "Longest request, ms", "To Boehm", "CPU seconds", "Peak MB"];
    let (mut table, samples) =
        (Table::new(title, "The program times each request itself.", &headings), bench.race(commands, 3)?);
    for (name, sample) in ["Rootward", "Boehm"].into_iter().zip(&samples) {
        let longest = sample.figure("longest")?;
        let share = ratio(longest, samples[1].figure("longest")?);
        table.row(name, [number(longest / 1000.0), share, number(sample.cpu), number(sample.peak_megabytes)]);
    }
    Ok(table)
}
