//! What the figures were measured on.

use anyhow::Result;

use crate::table::Table;
use crate::workbench::Workbench;

pub fn describe(bench: &Workbench) -> Result<Vec<Table>> {
    let processors = bench.run("lscpu")?.stdout;
    let model = processors.lines().find_map(|line| line.strip_prefix("Model name:")).unwrap_or("unnamed");
    let mut note = format!("- {}, {} cores", model.trim(), std::thread::available_parallelism()?);
    for (label, command) in [
        ("", "./rootward --version"),
        ("", "clang-22 --version"),
        ("Boehm ", "pkg-config --modversion bdw-gc"),
        ("", "java --version"),
        ("", "go version"),
        ("", "php --version"),
    ] {
        note += &format!("\n- {label}{}", bench.run(command)?.stdout.lines().next().unwrap_or_default());
    }
    Ok(vec![Table::new("Machine and versions", note, &[])])
}
