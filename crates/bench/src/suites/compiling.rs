//! What precise roots cost in compile time, code and maps.

use anyhow::Result;
use object::{Object, ObjectSection, SectionKind};

use crate::builds::LLC;
use crate::modules::Module;
use crate::plot::Chart;
use crate::table::{ABSENT, Table, number, ratio};
use crate::workbench::{Sample, Workbench};

/// Fewer than in the other suites, since one round takes minutes.
const RUNS: u32 = 3;
/// The stages of `--time` that LLVM runs without us too.
const LLVM_STAGES: [&str; 4] = ["parse", "optimize", "codegen", "total"];

struct Build {
    cost: Sample,
    code_bytes: f64,
    map_bytes: f64,
    /// As the map counts them.
    safepoints: f64,
}

struct Row {
    name: String,
    plain: Build,
    ours: Build,
    /// If it was tried: the build, or the CPU seconds after which it was stopped.
    stock: Option<Result<Build, f64>>,
}

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let mut rows = Vec::new();
    for module in bench.real_modules()? {
        rows.push(compile(bench, module, true)?);
    }
    // The last two differ tenfold in calls alone, and are far beyond stock's reach.
    let shapes = bench.size([(200, 2000), (800, 8000), (800, 80_000)], [(20, 100), (40, 100), (40, 1000)]);
    for shape in shapes {
        rows.push(compile(bench, bench.wide_module(shape)?, shape == shapes[0])?);
    }
    Ok(vec![times(&rows), sizes(&rows)])
}

fn compile(bench: &Workbench, Module { name, file }: Module, with_stock: bool) -> Result<Row> {
    let mut commands = vec![
        format!("opt-22 -O2 {file} -o plain.bc && {LLC} plain.bc -o plain.o"),
        format!("./rootward compile --gc=external -O2 --time {file} -o ours.o"),
    ];
    if with_stock {
        let rewrite = bench
            .limited(&format!("opt-22 -passes=default<O2>,rewrite-statepoints-for-gc {file} -o stock.bc"));
        commands.push(format!("{rewrite} && {}", bench.limited(&format!("{LLC} stock.bc -o stock.o"))));
    }
    let samples = bench.race(&commands, RUNS)?;
    let stock = match samples.get(2) {
        None => None,
        Some(sample) if sample.stopped => Some(Err(sample.cpu)),
        Some(sample) => Some(Ok(read(bench, "stock.o", sample)?)),
    };
    Ok(Row {
        name,
        plain: read(bench, "plain.o", &samples[0])?,
        ours: read(bench, "ours.o", &samples[1])?,
        stock,
    })
}

fn read(bench: &Workbench, object: &str, cost: &Sample) -> Result<Build> {
    let bytes = std::fs::read(bench.path(object))?;
    let safepoints = rootward_inspect::map::read(&bytes)?.safepoints() as f64;
    let mut build = Build { cost: cost.clone(), code_bytes: 0.0, map_bytes: 0.0, safepoints };
    for section in object::File::parse(&*bytes)?.sections() {
        let (name, size) = (section.name()?, section.size() as f64);
        if section.kind() == SectionKind::Text {
            build.code_bytes += size;
        } else if name == ".llvm_stackmaps" {
            build.map_bytes += size;
            // The header's fourth word counts the records.
            build.safepoints +=
                section.data()?.as_chunks().0.get(3).map_or(0.0, |&it| u32::from_le_bytes(it).into());
        } else if name.contains("rootward") && section.kind() != SectionKind::Metadata {
            build.map_bytes += size;
        }
    }
    Ok(build)
}

impl Row {
    fn finished_stock(&self) -> Option<&Build> {
        self.stock.as_ref()?.as_ref().ok()
    }

    fn own_seconds(&self) -> f64 {
        self.ours
            .cost
            .figures()
            .filter(|(stage, _)| !LLVM_STAGES.contains(stage))
            .map(|(_, seconds)| seconds)
            .sum()
    }
}

fn times(rows: &[Row]) -> Table {
    let growth = ratio(rows[rows.len() - 1].own_seconds(), rows[rows.len() - 2].own_seconds());
    let note = format!(
        "`rootward compile --gc=external -O2`, and stock (rewrite-statepoints-for-gc after the optimizer), as \
         ratios to `opt -O2` and `llc -O2` with no GC. Between the last two rows the calls grow 10× and \
         Rootward's own stages {growth}."
    );
    let headings =
        ["Module", "No GC, CPU s", "Rootward", "Stock", "Own stages, s", "No GC, MB", "Rootward", "Stock"];
    let mut table = Table::new("Compiling: time and memory", note, &headings);
    let mut groups = Vec::new();
    for row in rows {
        let (plain, ours, stock) = (&row.plain.cost, &row.ours.cost, row.finished_stock().map(|it| &it.cost));
        let stock_time = match &row.stock {
            None => "not run".to_owned(),
            Some(Ok(stock)) => ratio(stock.cost.cpu, plain.cpu),
            Some(Err(seconds)) => format!("over {}", ratio(*seconds, plain.cpu)),
        };
        let cells = [
            number(plain.cpu),
            ratio(ours.cpu, plain.cpu),
            stock_time,
            number(row.own_seconds()),
            number(plain.peak_megabytes),
            ratio(ours.peak_megabytes, plain.peak_megabytes),
            stock.map_or(ABSENT.into(), |stock| ratio(stock.peak_megabytes, plain.peak_megabytes)),
        ];
        table.row(&row.name, cells);
        groups.push((
            row.name.clone(),
            vec![Some(ours.cpu / plain.cpu), stock.map(|stock| stock.cpu / plain.cpu)],
        ));
    }
    let title = "Compiling: CPU time, with no GC as 1 (no bar where stock does not finish)";
    table.chart = Some(Chart { title, series: &["Rootward", "Stock"], groups });
    table
}

fn sizes(rows: &[Row]) -> Table {
    let note = "Code includes the 8-byte marker of each mapped function. Map bytes are for each of stock's \
                safepoints, or with * for each of Rootward's, where stock gives no object.";
    let headings =
        ["Module", "No GC, code KB", "Rootward", "Stock", "Safepoints", "Rootward, map bytes", "Stock"];
    let mut table = Table::new("Compiling: code and maps", note, &headings);
    for row in rows {
        let (plain, stock) = (row.plain.code_bytes, row.finished_stock());
        let (safepoints, mark) = stock.map_or((row.ours.safepoints, "*"), |stock| (stock.safepoints, ""));
        let cells = [
            number(plain / 1024.0),
            ratio(row.ours.code_bytes, plain),
            stock.map_or(ABSENT.into(), |stock| ratio(stock.code_bytes, plain)),
            format!("{safepoints}{mark}"),
            number(row.ours.map_bytes / safepoints),
            stock.map_or(ABSENT.into(), |stock| number(stock.map_bytes / safepoints)),
        ];
        table.row(&row.name, cells);
    }
    table
}
