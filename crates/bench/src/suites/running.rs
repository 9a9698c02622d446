//! CPU time and peak memory of whole programs on the tracing heap.

use anyhow::Result;

use super::{RUNS, mmtk};
use crate::plot::Chart;
use crate::table::{ABSENT, Table, number, ratio};
use crate::workbench::{Sample, Workbench};

pub struct Workload {
    pub name: &'static str,
    /// Its argument in a full and in a quick run.
    pub sizes: (u32, u32),
    java: Option<&'static str>,
    pub allocates: bool,
}

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "binary_trees", sizes: (18, 10), java: Some("BinaryTrees"), allocates: true },
    Workload { name: "gcbench", sizes: (17, 8), java: Some("GcBench"), allocates: true },
    Workload { name: "splay", sizes: (150_000, 1000), java: Some("Splay"), allocates: true },
    Workload { name: "persistent_map", sizes: (500_000, 10_000), java: None, allocates: true },
    Workload { name: "hash_table", sizes: (3_000_000, 50_000), java: None, allocates: true },
    Workload { name: "deep_recursion", sizes: (50, 1), java: None, allocates: true },
    Workload { name: "calls", sizes: (40_000, 500), java: None, allocates: false },
];

/// The order of a workload's samples.
const ROOTWARD: usize = 0;
const BOEHM: usize = 1;
const ARENA: usize = 2;
const JAVA: usize = 3;

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let mut results = Vec::new();
    for workload @ Workload { name, sizes, .. } in WORKLOADS {
        let mut commands = vec![
            bench.with_rootward(name, "tracing")?,
            bench.with_peer(name, "boehm")?,
            bench.with_peer(name, "arena")?,
        ];
        commands.extend(workload.java.map(|class| bench.with_java(class)).transpose()?);
        commands.iter_mut().for_each(|command| *command += &format!(" {}", bench.size(sizes.0, sizes.1)));
        results.push((workload, bench.race(&commands, RUNS)?));
    }

    let note = "User and system seconds. Boehm and the arena, which never frees, run the same IR with their \
                allocation calls inlined. SerialGC runs Java ports, start-up and JIT included.";
    let mut time = table("Running: CPU time", note, &results, |sample| sample.cpu);
    let against_boehm = |samples: &[Sample]| {
        [ROOTWARD, JAVA, ARENA].map(|index| Some(samples.get(index)?.cpu / samples[BOEHM].cpu)).to_vec()
    };
    time.chart = Some(Chart {
        title: "Running: CPU time, with Boehm's as 1",
        series: &["Rootward", "SerialGC", "Bump arena"],
        groups: results
            .iter()
            .map(|(workload, samples)| (workload.name.to_owned(), against_boehm(samples)))
            .collect(),
    });
    let allocating = WORKLOADS.iter().filter(|workload| workload.allocates);
    Ok(vec![
        time,
        table("Running: peak memory", "Resident megabytes.", &results, |sample| sample.peak_megabytes),
        at_equal_memory(bench, &results)?,
        mmtk::compare(bench, allocating.map(|it| (it.name, bench.size(it.sizes.0, it.sizes.1))))?,
    ])
}

fn at_equal_memory(bench: &Workbench, results: &[(&Workload, Vec<Sample>)]) -> Result<Table> {
    let note = "Boehm starts with a heap as large as Rootward's peak, less what an idle program takes.";
    let headings = ["Workload", "Rootward", "Boehm", "To Boehm", "Rootward's memory", "Boehm's memory"];
    let mut table = Table::new("Running: CPU time at equal memory", note, &headings);
    let idle = results.iter().map(|(_, samples)| samples[BOEHM].peak_megabytes).fold(f64::MAX, f64::min);
    for (Workload { name, sizes, .. }, samples) in results.iter().filter(|(workload, _)| workload.allocates) {
        let (megabytes, size) =
            ((samples[ROOTWARD].peak_megabytes - idle).max(1.0), bench.size(sizes.0, sizes.1));
        let boehm = format!("env GC_INITIAL_HEAP_SIZE={megabytes:.0}M ./{name}.boehm {size}");
        let samples = bench.race(&[format!("./{name}.tracing {size}"), boehm], 3)?;
        let (ours, theirs) = (&samples[0], &samples[1]);
        let memory = [ours.peak_megabytes, theirs.peak_megabytes].map(number);
        table.row(
            name,
            [number(ours.cpu), number(theirs.cpu), ratio(ours.cpu, theirs.cpu)].into_iter().chain(memory),
        );
    }
    Ok(table)
}

fn table(
    title: &'static str,
    note: &str,
    results: &[(&Workload, Vec<Sample>)],
    cost: fn(&Sample) -> f64,
) -> Table {
    let headings =
        ["Workload", "Rootward", "Boehm", "Arena", "SerialGC", "To Boehm", "To arena", "To SerialGC"];
    let mut table = Table::new(title, note, &headings);
    let peers = [BOEHM, ARENA, JAVA];
    for (workload, samples) in results {
        let cell =
            |index, spell: &dyn Fn(f64) -> String| samples.get(index).map(cost).map_or(ABSENT.into(), spell);
        let costs = [ROOTWARD, BOEHM, ARENA, JAVA].map(|index| cell(index, &number));
        let ratios = peers.map(|index| cell(index, &|peer| ratio(cost(&samples[ROOTWARD]), peer)));
        table.row(workload.name, costs.into_iter().chain(ratios));
    }
    let means = peers.map(|peer| {
        let logarithms: Vec<_> = (results.iter().filter(|(workload, _)| workload.allocates))
            .filter_map(|(_, samples)| Some((cost(&samples[ROOTWARD]) / cost(samples.get(peer)?)).ln()))
            .collect();
        ratio((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp(), 1.0)
    });
    table.row("geometric mean without calls", [ABSENT; 4].map(String::from).into_iter().chain(means));
    table
}
