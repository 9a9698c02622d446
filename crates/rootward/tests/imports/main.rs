//! In every crate of the workspace, imports form no cycle among files and go only to lower layers.

mod graph;
mod rules;

use std::fs;
use std::path::{Path, PathBuf};

/// The layers of each crate, from the bottom up, by the crate's root file.
///
/// A layer lists modules, each of which stands for its descendants too unless they are listed themselves.
/// A module may import those of lower layers, and its own ancestors and descendants. It may not import
/// another module of its own layer. `*` stands for all unlisted modules, which may import one another.
const LAYERS: &[(&str, &[&str])] = &[
    (
        "crates/compiler/src/lib.rs",
        &[
            "llvm maps options system",
            "diagnostic",
            "ir job pass",
            "target",
            "unit",
            "transform",
            "fast_paths",
            "check prepare lower counting statepoints registration verify object jit",
            "pipeline",
        ],
    ),
    ("crates/archives/src/lib.rs", &["package", "added"]),
    ("crates/map/src/lib.rs", &["bits slots tags", "abi", "record"]),
    ("crates/platform/src/lib.rs", &["arch", "os"]),
    (
        "crates/roots/src/lib.rs",
        &[
            "anchor fde variables watermarks",
            "error",
            "cfi",
            "site",
            "cache linked",
            "check registry",
            "walker",
            "deopt stack",
            "c_api",
        ],
    ),
    (
        "crates/runtime/src/lib.rs",
        &[
            "callbacks exports report settings stat tagging",
            "limit stack",
            "shape",
            "observe observe::numbering observe::output observe::symbols",
            "observe::profile observe::snapshot observe::timeline",
            "tracing tracing::list tracing::object counted counted::object",
            "tracing::decoder counted::roots counted::space counted::weak",
            "tracing::spaces counted::heap",
            "tracing::policy tracing::tracer counted::mutator",
            "tracing::threads",
            "tracing::roots tracing::weak",
            "tracing::collector",
            "tracing::mutator",
            "abi api",
            "boehm",
            "sharing",
            "hosted native",
        ],
    ),
    ("crates/analysis/src/lib.rs", &["graph", "dominators set", "*", "roots", "ownership slots", "checker"]),
    ("crates/inspect/src/lib.rs", &["elf printable", "explain heap map", "objects"]),
    ("crates/rootward/src/lib.rs", &["error", "*", "link", "jit"]),
    ("crates/rootward/src/bin/rootward/main.rs", &["*", "build", "inspect run"]),
    ("crates/plugin/src/lib.rs", &["requests", "host"]),
    ("crates/capi/src/lib.rs", &["arguments report", "options", "compile", "jit"]),
    (
        "crates/generator/src/lib.rs",
        &["kind random", "*", "builder", "operands", "statements", "functions managed_c"],
    ),
    ("crates/bench/src/main.rs", &["plot workbench", "curves", "builds modules table", "suites", "page"]),
    (
        "examples/mmtk/src/lib.rs",
        &["object roots", "slot", "binding binding::threads", "binding::heap", "api"],
    ),
    ("examples/speculation/src/main.rs", &["interpreter", "compiler"]),
    (
        "examples/scheme/src/main.rs",
        &["datum layout", "macros reader tree", "codegen scopes", "expander", "repl"],
    ),
];

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    Vec::from_iter(entries.map(|entry| entry.unwrap().path()))
}

/// The root files of a package's library and binaries.
fn roots(package: &Path) -> Vec<PathBuf> {
    let binaries = children(&package.join("src/bin")).into_iter();
    let binaries = binaries.map(|path| if path.is_dir() { path.join("main.rs") } else { path });
    let all = ["src/lib.rs", "src/main.rs"].map(|path| package.join(path)).into_iter().chain(binaries);
    all.filter(|path| path.exists()).collect()
}

fn findings(root: &Path, layers: &[&str]) -> Vec<String> {
    let imports = graph::imports(root);
    [rules::cycles(&imports), rules::against_layers(&imports, layers)].concat()
}

#[test]
fn the_workspace_keeps_its_layers() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let packages = [children(&workspace.join("crates")), children(&workspace.join("examples"))].concat();
    let roots = Vec::from_iter(packages.iter().flat_map(|package| roots(package)));
    let mut messages = Vec::new();
    for root in &roots {
        let name = root.strip_prefix(workspace).unwrap().to_str().unwrap();
        // A crate of one file needs no row. In any other, each module is then reported.
        let layers = LAYERS.iter().find(|row| row.0 == name).map_or(&[][..], |row| row.1);
        messages.extend(findings(root, layers).into_iter().map(|finding| format!("{name}: {finding}")));
    }
    let gone = LAYERS.iter().filter(|row| !roots.contains(&workspace.join(row.0)));
    messages.extend(gone.map(|row| format!("{} has layers, but is not checked", row.0)));
    messages.sort();
    assert!(messages.is_empty(), "\n{}", messages.join("\n"));
}

/// The findings for a crate with these files.
fn made_up(files: &[(&str, &str)], layers: &[&str]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    findings(&folder.path().join("lib.rs"), layers)
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    let with = |b| {
        let root = "mod a; mod b; pub use a::A as Renamed; pub use a::*;";
        made_up(&[("lib.rs", root), ("a.rs", "use crate::b::B; pub struct A;"), ("b.rs", b)], &["*"])
    };
    for b in [
        "use crate::a::A;",
        "use super::{a::{self}};",
        "use crate::Renamed;",
        "use crate::A;",
        "use super::*; fn f(_: A) {}",
        "fn f() { use crate::a::A; }",
        "fn f() { crate::a::A::new(); }",
        "fn f() -> Vec<super::Renamed> {}",
        "fn f() { assert!(g(crate::a::A)); }",
        "mod inner { use super::super::a::A; }",
    ] {
        assert_eq!(with(b), ["a cycle: a imports b; b imports a"], "{b}");
    }
    for b in ["pub struct B;", "fn f(a: u8) -> u8 { a }", "#[cfg(test)] mod tests { use crate::a::A; }"] {
        assert_eq!(with(b), [""; 0], "{b}");
    }
}

#[test]
fn only_a_parent_may_be_in_a_cycle_with_its_descendants() {
    let with = |one, outside| {
        let files = [
            ("lib.rs", "mod outside; mod parent;"),
            ("outside.rs", outside),
            ("parent/mod.rs", "pub mod one; mod two; use crate::outside; pub use two::Two; pub struct Own;"),
            ("parent/one.rs", one),
            ("parent/two.rs", "use super::{Own, one}; pub struct Two;"),
        ];
        made_up(&files, &["*"])
    };
    assert_eq!(with("use super::Own;", ""), [""; 0]);
    assert_eq!(
        with("use super::Two;", ""),
        ["a cycle: parent::one imports parent::two; parent::two imports parent::one"]
    );
    assert_eq!(with("use super::Own;", "use crate::parent::one;").len(), 1);
}

#[test]
fn imports_must_go_down() {
    let files = [
        ("lib.rs", "mod high; mod low;"),
        ("high.rs", "mod child;"),
        ("high/child.rs", "use crate::low::Low;"),
        ("low.rs", "pub struct Low;"),
    ];
    let wrong = ["high::child imports low, which is not in a lower layer"];
    assert_eq!(made_up(&files, &["low", "high"]), [""; 0]);
    assert_eq!(made_up(&files, &["high", "low"]), wrong);
    assert_eq!(made_up(&files, &["high low"]), wrong);
    assert_eq!(made_up(&files, &["high::child", "low", "high"]), wrong);
    assert_eq!(made_up(&files, &["high"]), ["low is in no layer"]);
    assert_eq!(made_up(&files, &["old", "*"]), ["the layers list old, which is gone"]);
}
