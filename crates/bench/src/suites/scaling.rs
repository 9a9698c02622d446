//! Compile time on inputs that are long in one dimension, where anything quadratic shows.

use anyhow::Result;

use super::RUNS;
use crate::builds::LLC;
use crate::modules::Module;
use crate::table::{Table, number, ratio};
use crate::workbench::Workbench;

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let note =
        "`rootward compile`, as ratios to the CPU time of `opt` and `llc` at the same level with no GC.";
    let headings = ["Module", "No GC -O2, CPU s", "Tracing", "Counted", "No GC -O0, CPU s", "Tracing"];
    let mut table = Table::new("Compiling: long inputs", note, &headings);
    for Module { name, file } in bench.long_modules()? {
        let plain = |level| {
            format!("opt-22 {level} {file} -o plain.bc && {} plain.bc -o plain.o", LLC.replace("-O2", level))
        };
        let ours = |flags| format!("./rootward compile {flags} {file} -o ours.o");
        let commands = [plain("-O2"), ours("-O2"), ours("-O2 --gc=rc"), plain("-O0"), ours("-O0")];
        let cpu = Vec::from_iter(bench.race(&commands, RUNS)?.iter().map(|sample| sample.cpu));
        table.row(
            &name,
            [
                number(cpu[0]),
                ratio(cpu[1], cpu[0]),
                ratio(cpu[2], cpu[0]),
                number(cpu[3]),
                ratio(cpu[4], cpu[3]),
            ],
        );
    }
    Ok(vec![table])
}
