//! The counted heap against the tracing heap, other languages that count, and freeing by hand.

use anyhow::Result;
use object::{Object, ObjectSection, SectionKind};

use super::RUNS;
use crate::table::{ABSENT, Table, number, ratio};
use crate::workbench::Workbench;

/// Each program, with its size in a full and in a quick run. The first three have ports in `peers`.
const WORKLOADS: [(&str, u32, u32); 7] = [
    ("binary_trees", 18, 10),
    ("persistent_map", 500_000, 10_000),
    ("deep_recursion", 50, 1),
    ("gcbench", 17, 8),
    ("splay", 150_000, 1000),
    ("hash_table", 3_000_000, 50_000),
    ("calls", 40_000, 500),
];
const PORTED: usize = 3;
const SCHEME_PROGRAMS: [(&str, u32, u32); 10] = [
    ("derivatives", 17, 3),
    ("interpreter", 25, 6),
    ("orbits", 20_000, 10),
    ("primes", 1_000_000, 300),
    ("queens", 11, 5),
    ("shuffle", 100_000, 60),
    ("tail_calls", 500_000, 200),
    ("tak", 8, 3),
    ("trees", 50_000, 60),
    ("words", 100_000, 50),
];

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    bench.add_scheme()?;
    let in_c =
        |name: &str, _| bench.front_end(&format!("workloads/{name}.c"), "input.ll").map(|()| "input.ll");
    let in_scheme = |name: &str, size: u32| {
        std::fs::write(bench.path("stdin"), size.to_string())?;
        bench.run(&format!("./scheme bitcode programs/{name}.scm -o input.bc")).map(|_| "input.bc")
    };
    Ok(vec![
        against_tracing(bench, "Counting against tracing: C", &WORKLOADS, in_c)?,
        against_tracing(bench, "Counting against tracing: Scheme", &SCHEME_PROGRAMS, in_scheme)?,
        against_ports(bench)?,
        against_others(bench)?,
    ])
}

/// `front_end` makes a module of a program that is to run at some size, and gives the module's name.
fn against_tracing(
    bench: &Workbench,
    title: &'static str,
    programs: &[(&str, u32, u32)],
    front_end: impl Fn(&str, u32) -> Result<&'static str>,
) -> Result<Table> {
    const HEAPS: [&str; 2] = ["rc", "tracing"];
    let headings = ["Program", "CPU s", "Peak MB", "CPU", "Memory", "Compiling", "Code"];
    let note = "`--gc=rc`. The last four columns are ratios to the tracing heap.";
    let (mut table, mut logarithms) = (Table::new(title, note, &headings), [0.0; 4]);
    for &(name, full, quick) in programs {
        let size = bench.size(full, quick);
        let module = front_end(name, size)?;
        let compiled = bench.race(
            &HEAPS.map(|heap| format!("./rootward compile -O2 --gc={heap} {module} -o {heap}.o")),
            RUNS,
        )?;
        for heap in HEAPS {
            bench.run(&format!("./rootward build --gc={heap} {heap}.o -o {heap}"))?;
        }
        let ran = bench.race(&HEAPS.map(|heap| format!("./{heap} {size}")), RUNS)?;
        let ratios = [
            ran[0].cpu / ran[1].cpu,
            ran[0].peak_megabytes / ran[1].peak_megabytes,
            compiled[0].cpu / compiled[1].cpu,
            code_bytes(bench, "rc.o")? / code_bytes(bench, "tracing.o")?,
        ];
        logarithms.iter_mut().zip(ratios).for_each(|(sum, ratio)| *sum += ratio.ln());
        let costs = [ran[0].cpu, ran[0].peak_megabytes].map(number);
        table.row(&format!("{name} {size}"), costs.into_iter().chain(ratios.map(|it| ratio(it, 1.0))));
    }
    let means = logarithms.map(|sum| ratio((sum / programs.len() as f64).exp(), 1.0));
    table.row("geometric mean", [ABSENT; 2].map(String::from).into_iter().chain(means));
    Ok(table)
}

fn code_bytes(bench: &Workbench, object: &str) -> Result<f64> {
    let bytes = std::fs::read(bench.path(object))?;
    let file = object::File::parse(&*bytes)?;
    Ok(file.sections().filter(|it| it.kind() == SectionKind::Text).map(|it| it.size() as f64).sum())
}

fn against_ports(bench: &Workbench) -> Result<Table> {
    let note = "CPU seconds. Nim has `--mm:orc -d:danger`, and so a cycle collector. Rust has `Rc` and `-O`, and none.";
    let headings = ["Workload", "Rootward", "Nim", "Rust", "To Nim", "To Rust"];
    let mut table = Table::new("Counting against Nim and Rust", note, &headings);
    for &(name, full, quick) in &WORKLOADS[..PORTED] {
        bench.run(&format!(
            "nim compile --mm:orc -d:danger --nimcache:nimcache --out:{name}.orc --outdir:. peers/{name}.nim \
             && rustc --edition=2024 -O peers/{name}.rs -o {name}.rust"
        ))?;
        let programs = [bench.with_rootward(name, "rc")?, format!("./{name}.orc"), format!("./{name}.rust")];
        let samples = bench.race(&programs.map(|it| format!("{it} {}", bench.size(full, quick))), RUNS)?;
        let ratios = samples[1..].iter().map(|peer| ratio(samples[0].cpu, peer.cpu));
        table.row(name, samples.iter().map(|sample| number(sample.cpu)).chain(ratios));
    }
    Ok(table)
}

fn against_others(bench: &Workbench) -> Result<Table> {
    let (count, depth) = bench.size((1_000_000, 18), (10_000, 10));
    let cycles = [bench.with_rootward("cycles", "rc")?, "php -d memory_limit=-1 peers/cycles.php".to_owned()];
    let cycles = bench.race(&cycles.map(|program| format!("{program} {count}")), RUNS)?;
    let trees = [bench.with_rootward("binary_trees", "rc")?, bench.with_peer("binary_trees", "malloc")?];
    let trees = bench.race(&trees.map(|program| format!("{program} {depth}")), RUNS)?;

    let note = format!("`--gc=rc` on {count} two-node cycles, and on binary_trees {depth}.");
    let mut table = Table::new(
        "Counting against PHP and malloc",
        note,
        &["Measure", "Peer", "Rootward", "Peer's", "Ratio"],
    );
    for (name, peer, ours, theirs) in [
        ("Collecting the cycles, CPU s", "PHP", cycles[0].figure("collect")?, cycles[1].figure("collect")?),
        ("Making and collecting them, CPU s", "PHP", cycles[0].cpu, cycles[1].cpu),
        ("binary_trees, CPU s", "malloc and free", trees[0].cpu, trees[1].cpu),
        ("binary_trees, peak MB", "malloc and free", trees[0].peak_megabytes, trees[1].peak_megabytes),
    ] {
        table.row(name, [peer.to_owned(), number(ours), number(theirs), ratio(ours, theirs)]);
    }
    Ok(table)
}
