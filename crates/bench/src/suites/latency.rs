//! How long a server's requests take, beside the collectors that are known for short pauses.

use anyhow::Result;

use crate::curves::Curves;
use crate::table::{Table, number};
use crate::workbench::Workbench;

/// The title, the live megabytes, the number of requests and the number of runs.
type Scene = (&'static str, u32, u32, u32);

const SCENES: [Scene; 3] = [
    ("Latency: 30 MB live", 30, 300_000, 3),
    ("Latency: 300 MB live", 300, 1_000_000, 3),
    ("Latency: 3 GB live", 3000, 5_000_000, 1),
];
/// MMTk's plans stop the program for each collection, and would take most of the suite's time on larger heaps.
const MMTK_SCENE: Scene = ("Latency: 30 MB live, against MMTk", 30, 300_000, 3);
/// The figures that the server prints.
const POINTS: [&str; 5] = ["50%", "99%", "99.9%", "99.99%", "longest"];

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    bench.run("go build -o server.golang peers/server.go")?;
    let (rootward, java) =
        (("Rootward", bench.with_rootward("server", "tracing")?), bench.with_java("Server")?);
    let builds = [
        rootward.clone(),
        ("Boehm", bench.with_peer("server", "boehm")?),
        ("Go", "./server.golang".to_owned()),
        ("G1", java.replace("UseSerialGC", "UseG1GC -XX:MaxRAMPercentage=60")),
        ("ZGC", java.replace("UseSerialGC", "UseZGC -XX:MaxRAMPercentage=60")),
    ];
    let mut tables =
        SCENES.iter().map(|&scene| compare(bench, scene, &builds)).collect::<Result<Vec<_>>>()?;
    let plans = Vec::from_iter([rootward].into_iter().chain(bench.with_mmtk("server")?));
    tables.push(compare(bench, MMTK_SCENE, &plans)?);
    tables[SCENES.len()].curves = None;
    Ok(tables)
}

/// `builds` has the name of each collector, and the command that runs the server on it.
fn compare(bench: &Workbench, scene: Scene, builds: &[(&'static str, String)]) -> Result<Table> {
    let (title, megabytes, requests, runs) = scene;
    let (megabytes, requests) = bench.size((megabytes, requests), (megabytes / 30, 10_000));
    let commands =
        Vec::from_iter(builds.iter().map(|(_, command)| format!("{command} {megabytes} {requests}")));
    let mut table = Table::new(
        title,
        format!("{requests} requests. Their durations are in microseconds."),
        &[&["Collector"], &POINTS[..], &["CPU seconds", "Peak MB"]].concat(),
    );
    let mut curves = Curves { title, points: &POINTS, lines: Vec::new() };
    for (&(name, _), sample) in builds.iter().zip(bench.race(&commands, runs)?) {
        let durations = POINTS.iter().map(|point| sample.figure(point)).collect::<Result<Vec<_>>>()?;
        let costs = [sample.cpu, sample.peak_megabytes].map(number);
        table.row(name, durations.iter().map(f64::to_string).chain(costs));
        curves.lines.push((name, durations));
    }
    table.curves = Some(curves);
    Ok(table)
}
