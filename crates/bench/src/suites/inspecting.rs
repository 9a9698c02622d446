//! What a profile, a timeline and a snapshot cost.

use anyhow::{Context, Result};

use crate::table::{Table, number, ratio};
use crate::workbench::Workbench;

const HEAPS: [&str; 2] = ["tracing", "rc"];

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    Ok(vec![recording(bench)?, snapshots(bench)?])
}

/// The differences are smaller than the noise of a clock, so this counts instructions.
fn recording(bench: &Workbench) -> Result<Table> {
    let note = "Instructions by cachegrind, as ratios to the same run with neither setting.";
    let mut table =
        Table::new("Profiles and timelines", note, &["Workload", "ROOTWARD_PROFILE", "ROOTWARD_TRACE"]);
    let workloads = [("binary_trees", 17, 6), ("persistent_map", 500_000, 100), ("deep_recursion", 50, 1)];
    for ((name, full, quick), heap) in workloads.into_iter().flat_map(|it| HEAPS.map(|heap| (it, heap))) {
        let command = format!("{} {}", bench.with_rootward(name, heap)?, bench.size(full, quick));
        let count = |setting: &str| {
            let valgrind = "valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=counts";
            bench.run(&format!("env ROOTWARD_GC_THREADS=1 {setting} {valgrind} {command}"))?;
            let counts = std::fs::read_to_string(bench.path("counts"))?;
            let total = counts.lines().find_map(|line| line.strip_prefix("summary:")?.trim().parse().ok());
            total.context("cachegrind wrote no total")
        };
        let (plain, settings): (f64, _) =
            (count("")?, [count("ROOTWARD_PROFILE=profile")?, count("ROOTWARD_TRACE=trace")?]);
        table.row(
            &format!("{name}, {heap}"),
            settings.map(|instructions| format!("{:.3}×", instructions / plain)),
        );
    }
    Ok(table)
}

fn snapshots(bench: &Workbench) -> Result<Table> {
    let objects = bench.size(20_000_000, 10_000);
    let note = format!(
        "One run with a list of {objects} objects of 56 bytes. In a tangled one, each also refers to a random earlier \
         one. Memory is the program's peak, as a ratio to that without a snapshot. Times are CPU seconds."
    );
    let headings = ["Heap", "Writing, s", "Memory", "File, MB", "rootward heap, s", "Its peak MB"];
    let mut table = Table::new("Snapshots", &note, &headings);
    for heap in HEAPS {
        for (is_tangled, shape) in ["list", "tangled"].into_iter().enumerate() {
            let command = format!("{} {objects} {is_tangled}", bench.with_rootward("large_heap", heap)?);
            let (plain, writing) = (bench.run(&command)?, bench.run(&format!("{command} snapshot"))?);
            let megabytes = bench.path("snapshot").metadata()?.len() as f64 / f64::from(1 << 20);
            let reading = bench.run("./rootward heap snapshot")?;
            let cost =
                [number(writing.figure("writing")?), ratio(writing.peak_megabytes, plain.peak_megabytes)];
            let rest = [megabytes, reading.cpu, reading.peak_megabytes].map(number);
            table.row(&format!("{shape}, {heap}"), cost.into_iter().chain(rest));
        }
    }
    Ok(table)
}
