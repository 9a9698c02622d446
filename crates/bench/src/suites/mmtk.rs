//! MMTk as a peer. The same IR is compiled with `--gc=external`, and linked with the binding of `examples/mmtk`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::table::{Table, number, ratio};
use crate::workbench::{Sample, Workbench};

const PLANS: [&str; 3] = ["GenImmix", "StickyImmix", "Immix"];
const ARCHIVE: &str = "librootward_mmtk.a";
const RUNS: u32 = 3;

/// Builds the binding, and puts its archive and its fast paths in the scratch folder.
fn provide_binding(bench: &Workbench) -> Result<()> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/mmtk");
    let program = std::env::current_exe()?;
    let target = program.ancestors().nth(2).context("this program is in no target folder")?.join("mmtk");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(&source)
        .args(["build", "--quiet", "--locked", "--release", "--target-dir"])
        .arg(&target);
    ensure!(cargo.status()?.success(), "cannot build the MMTk binding");
    fs::copy(target.join("release").join(ARCHIVE), bench.path(ARCHIVE))?;
    fs::copy(source.join("fast_paths.c"), bench.path("fast_paths.c"))?;
    Ok(())
}

impl Workbench<'_> {
    /// The name of each plan, and the command that runs a workload on it.
    pub fn with_mmtk(&self, workload: &str) -> Result<[(&'static str, String); 3]> {
        if !self.path(ARCHIVE).exists() {
            provide_binding(self)?;
        }
        self.front_end(&format!("workloads/{workload}.c"), "workload.ll")?;
        self.run(&format!(
            "./rootward build -O2 --gc=external --fast-paths fast_paths.c workload.ll {ARCHIVE} -o {workload}.mmtk"
        ))?;
        Ok(PLANS.map(|plan| (plan, format!("env MMTK_PLAN={plan} ./{workload}.mmtk"))))
    }
}

/// The tracing heap beside each plan, on workloads with their arguments.
pub fn compare<'a>(bench: &Workbench, workloads: impl Iterator<Item = (&'a str, u32)>) -> Result<Table> {
    let note = "User and system seconds, and peak megabytes. The ratio is to the fastest plan of the row.";
    let headings = [&["Workload", "Rootward"], &PLANS[..], &["To MMTk"]].concat();
    let mut table = Table::new("Running: against MMTk", note, &headings);
    for (name, size) in workloads {
        let plans = bench.with_mmtk(name)?.map(|(_, command)| command);
        let commands = [bench.with_rootward(name, "tracing")?].into_iter().chain(plans);
        let samples =
            bench.race(&Vec::from_iter(commands.map(|command| format!("{command} {size}"))), RUNS)?;
        let fastest = samples[1..].iter().map(|sample| sample.cpu).fold(f64::MAX, f64::min);
        let cell = |sample: &Sample| format!("{} s, {:.0} MB", number(sample.cpu), sample.peak_megabytes);
        table.row(name, samples.iter().map(cell).chain([ratio(samples[0].cpu, fastest)]));
    }
    Ok(table)
}
