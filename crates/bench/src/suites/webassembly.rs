//! What programs cost as WebAssembly.

use anyhow::Result;

use super::RUNS;
use super::running::{WORKLOADS, Workload};
use crate::table::{ABSENT, Table, number, ratio};
use crate::workbench::Workbench;

const BUILD: &str = "./rootward build --target wasm32-wasip1";
const WASMTIME: &str = "python3 run-wasi.py";

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let note = "User and system seconds. Wasmtime's are less those of `one_object`, which starts Python and \
                compiles the runtime.";
    bench.run(&format!("{BUILD} workloads/one_object.c -o start.wasm"))?;
    let start = bench.race(&[format!("{WASMTIME} start.wasm")], RUNS)?[0].cpu;
    let mut time =
        Table::new("WebAssembly: CPU time", note, &["Workload", "Native", "Wasmtime", "To native"]);
    let mut product = 1.0;
    for Workload { name, sizes, .. } in WORKLOADS {
        bench.run(&format!("{BUILD} workloads/{name}.c -o {name}.wasm"))?;
        let commands = [bench.with_rootward(name, "tracing")?, format!("{WASMTIME} {name}.wasm")];
        let size = bench.size(sizes.0, sizes.1);
        let samples = bench.race(&commands.map(|command| format!("{command} {size}")), RUNS)?;
        let (native, wasm) = (samples[0].cpu, samples[1].cpu - start);
        time.row(name, [number(native), number(wasm), ratio(wasm, native)]);
        product *= wasm / native;
    }
    let mean = product.powf(1.0 / WORKLOADS.len() as f64);
    time.row("geometric mean", [ABSENT.into(), ABSENT.into(), ratio(mean, 1.0)]);
    time.row("the start", [ABSENT.into(), number(start), ABSENT.into()]);

    let note = "Kilobytes as `rootward build` writes them.";
    let mut size = Table::new("WebAssembly: size", note, &["Program", "Tracing", "Counted"]);
    for name in ["empty", "one_object"] {
        let kilobytes = |heap| {
            bench.run(&format!("{BUILD} --gc={heap} workloads/{name}.c -o small.wasm"))?;
            anyhow::Ok(number(bench.path("small.wasm").metadata()?.len() as f64 / 1024.0))
        };
        size.row(name, [kilobytes("tracing")?, kilobytes("rc")?]);
    }
    Ok(vec![time, size])
}
