//! Instruction counts by callgrind. Each is a difference between runs, so set-up cancels out.

use anyhow::{Context, Result, ensure};

use super::RUNS;
use crate::table::{ABSENT, Table, number};
use crate::workbench::{Sample, Workbench};

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let pauses = bench.with_rootward("pauses", "tracing")?;
    Ok(vec![calls(bench)?, stack_walk(bench, &pauses)?, minor_pauses(bench, &pauses)?])
}

fn count(bench: &Workbench, command: &str) -> Result<(f64, Sample)> {
    let sample =
        bench.run(&format!("valgrind --tool=callgrind --callgrind-out-file=callgrind.out {command}"))?;
    let total = sample.stderr.lines().find_map(|line| line.split_once("Collected :")?.1.trim().parse().ok());
    Ok((total.context("callgrind printed no total")?, sample))
}

fn calls(bench: &Workbench) -> Result<Table> {
    let builds = [
        ("No GC", bench.with_peer("calls", "arena")?),
        ("Stock statepoints", bench.with_stock("calls")?),
        ("Rootward", bench.with_rootward("calls", "tracing")?),
    ];
    let rounds = bench.size(500, 10);
    bench.race(&builds.each_ref().map(|(_, program)| format!("{program} {rounds}")), 1)?;
    let note = "The `calls` workload: one evaluation makes 2,047 indirect calls and allocates nothing.";
    let mut table =
        Table::new("Code that does not allocate", note, &["Build", "Instructions an evaluation", "To no GC"]);
    let mut plain = None;
    for (name, program) in builds {
        let total = |rounds| anyhow::Ok(count(bench, &format!("{program} {rounds}"))?.0);
        let each = (total(2 * rounds)? - total(rounds)?) / f64::from(rounds);
        table.row(name, [number(each), format!("{:.3}×", each / *plain.get_or_insert(each))]);
    }
    Ok(table)
}

pub fn linked_frames(bench: &Workbench) -> Result<Table> {
    let note = "Millions of instructions in whole runs of the `running` workloads at these sizes.";
    let mut table = Table::new("Linked frames", note, &["Workload", "Maps", "Linked", "Linked to maps"]);
    let mut ratios = Vec::new();
    for (name, size) in [
        ("binary_trees", bench.size(14, 6)),
        ("gcbench", bench.size(12, 4)),
        ("splay", bench.size(5000, 100)),
        ("persistent_map", bench.size(50_000, 1000)),
        ("hash_table", bench.size(200_000, 1000)),
        ("deep_recursion", 1),
        ("calls", bench.size(2000, 10)),
    ] {
        let total = |roots| {
            bench.run(&format!("./rootward build --roots={roots} workloads/{name}.c -o {name}.{roots}"))?;
            anyhow::Ok(count(bench, &format!("./{name}.{roots} {size}"))?.0 / 1e6)
        };
        let (maps, linked) = (total("maps")?, total("linked")?);
        table
            .row(&format!("{name} {size}"), [number(maps), number(linked), format!("{:.3}×", linked / maps)]);
        ratios.push(linked / maps);
    }
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    table.row("geometric mean", [ABSENT.into(), ABSENT.into(), format!("{mean:.3}×")]);
    Ok(table)
}

fn stack_walk(bench: &Workbench, pauses: &str) -> Result<Table> {
    let (frames, collections) = bench.size((20_000, 10), (1000, 2));
    let collecting = |depth: i32| {
        let total =
            |collections| anyhow::Ok(count(bench, &format!("{pauses} 1 16 {depth} {collections}"))?.0);
        anyhow::Ok((total(collections)? - total(0)?) / f64::from(collections))
    };
    let note =
        format!("What one more frame adds to a full collection, from {frames} to {} frames.", 2 * frames);
    let mut table = Table::new("Stack walk", &note, &["Each frame holds", "Instructions a frame"]);
    for (name, depth) in [("No root", -frames), ("One root, which is traced too", frames)] {
        table.row(name, [number((collecting(2 * depth)? - collecting(depth)?) / f64::from(frames))]);
    }
    Ok(table)
}

fn minor_pauses(bench: &Workbench, pauses: &str) -> Result<Table> {
    let (objects, scale) = bench.size((4_000_000, 100), (1_500_000, 1));
    let scenes = [
        ("Empty heap".to_owned(), (1, 16, 0)),
        (format!("{} old objects", 5000 * scale), (5000 * scale, 16, 0)),
        (format!("Array of {} references", 40_000 * scale), (1, 40_000 * scale, 0)),
        (format!("Stack of {} frames", 1000 * scale), (1, 16, 1000 * scale)),
    ];
    let note = format!(
        "The same short-lived objects are allocated in each scene. Instructions are those of the second {objects} \
         objects, allocation included; pauses are timed without callgrind, over ten times as many."
    );
    let headings =
        ["Scene", "Minor collections", "Instructions", "More a collection than when empty", "µs a pause"];
    let mut table = Table::new("Minor pauses", note, &headings);
    let mut when_empty = None;
    for (name, (old, length, depth)) in scenes {
        let command = |objects: u32| format!("{pauses} {old} {length} {depth} 0 {objects}");
        let ((before, shorter), (after, longer)) =
            (count(bench, &command(objects))?, count(bench, &command(2 * objects))?);
        let (instructions, minors) = (after - before, longer.figure("minors")? - shorter.figure("minors")?);
        ensure!(minors > 0.0, "{objects} objects caused no minor collection");
        let extra = (instructions - *when_empty.get_or_insert(instructions)) / minors;
        let timed = bench.race(&[command(10 * objects)], RUNS)?.remove(0);
        let pause = timed.figure("pauses")? / timed.figure("minors")? / 1000.0;
        table.row(&name, [minors.to_string(), number(instructions), format!("{extra:.0}"), number(pause)]);
    }
    Ok(table)
}
