//! The suites, a file each.

mod compiling;
mod counting;
mod inspecting;
mod instructions;
mod latency;
mod machine;
mod mmtk;
mod plain;
mod rewriting;
mod running;
mod scaling;
mod startup;
mod surviving;
mod webassembly;

use anyhow::Result;

use crate::table::Table;
use crate::workbench::Workbench;

/// How often a program is run unless `--runs` says otherwise.
const RUNS: u32 = 5;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Suite {
    /// The processor and the versions of the peers
    Machine,
    /// Workloads against Boehm, the JDK's SerialGC and a bump arena
    Running,
    /// The requests of a server, against Go, Boehm and the JDK's G1 and ZGC
    Latency,
    /// Programs whose data mostly survives, against Chez Scheme and on two cores
    Surviving,
    /// The same workloads with plain pointers and Boehm's calls, against Boehm
    Plain,
    /// The Crystal example against its build on Boehm
    Crystal,
    /// Instruction counts of calls, stack walks and minor collections
    Instructions,
    /// Instruction counts with `--roots=linked`, against GC maps
    Linked,
    /// `rootward compile` against LLVM without and with its own lowering
    Compiling,
    /// `rootward compile` against LLVM on deep types, long chains and long literals
    Scaling,
    /// `rootward rewrite` against rewrite-statepoints-for-gc
    Rewriting,
    /// The counted heap against the tracing heap, Nim, Rust, PHP and malloc
    Counting,
    /// What profiles, timelines and snapshots cost
    Inspecting,
    /// An empty program against C's
    Startup,
    /// The `running` workloads in Wasmtime, against native code
    Webassembly,
}

impl Suite {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn measure(self, bench: &Workbench) -> Result<Vec<Table>> {
        let skipped = |title| Ok(vec![Table::new(title, "Skipped: ROOTWARD_SHARED is not set.", &[])]);
        let has_modules = bench.path("shared").exists();
        match self {
            Self::Machine => machine::describe(bench),
            Self::Running => running::measure(bench),
            Self::Latency => latency::measure(bench),
            Self::Surviving => surviving::measure(bench),
            Self::Plain => plain::measure(bench),
            Self::Crystal => plain::measure_crystal(bench),
            Self::Instructions => instructions::measure(bench),
            Self::Linked => Ok(vec![instructions::linked_frames(bench)?]),
            Self::Compiling if has_modules => compiling::measure(bench),
            Self::Compiling => skipped("Compiling"),
            Self::Scaling => scaling::measure(bench),
            Self::Rewriting if has_modules => rewriting::measure(bench),
            Self::Rewriting => skipped("Rewriting"),
            Self::Counting => counting::measure(bench),
            Self::Inspecting => inspecting::measure(bench),
            Self::Startup => startup::measure(bench),
            Self::Webassembly => webassembly::measure(bench),
        }
    }
}
