//! The counted heap against PHP's cycle collector and against freeing by hand.

use anyhow::Result;

use super::RUNS;
use crate::table::{Table, number, ratio};
use crate::workbench::Workbench;

pub fn measure(bench: &Workbench) -> Result<Vec<Table>> {
    let (count, depth) = bench.size((1_000_000, 18), (10_000, 10));
    let cycles = [bench.with_rootward("cycles", "rc")?, "php -d memory_limit=-1 peers/cycles.php".to_owned()];
    let cycles = bench.race(&cycles.map(|program| format!("{program} {count}")), RUNS)?;
    let trees = [bench.with_rootward("binary_trees", "rc")?, bench.with_peer("binary_trees", "malloc")?];
    let trees = bench.race(&trees.map(|program| format!("{program} {depth}")), RUNS)?;

    let note = format!("`--gc=rc` on {count} two-node cycles, and on binary_trees {depth}.");
    let mut table =
        Table::new("Reference counting", note, &["Measure", "Peer", "Rootward", "Peer's", "Ratio"]);
    for (name, peer, ours, theirs) in [
        ("Collecting the cycles, CPU s", "PHP", cycles[0].figure("collect")?, cycles[1].figure("collect")?),
        ("Making and collecting them, CPU s", "PHP", cycles[0].cpu, cycles[1].cpu),
        ("binary_trees, CPU s", "malloc and free", trees[0].cpu, trees[1].cpu),
        ("binary_trees, peak MB", "malloc and free", trees[0].peak_megabytes, trees[1].peak_megabytes),
    ] {
        table.row(name, [peer.to_owned(), number(ours), number(theirs), ratio(ours, theirs)]);
    }
    Ok(vec![table])
}
