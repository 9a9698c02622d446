//! Pins what each pass does to a small input.
//!
//! A pass that is listed in `src/FOLDER` has its input in `src/FOLDER/golden/NAME.ll`. Beside that, `NAME.snap`
//! has the difference between the module just before the pass and just after it. An input is compiled at `-O0`
//! for x86-64, unless its first line is `; options:` and some of the words that [`run`] knows.
//!
//! To accept a change, run this with `INSTA_UPDATE=always`, and read what `git diff` shows.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rootward_compiler::{Emit, Heap, Input, Options, PassRecord, References, Roots, compile, rewrite};
use similar::TextDiff;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// All the files under `src` with this extension.
fn files(extension: &str) -> BTreeSet<PathBuf> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![Path::new(CRATE).join("src")]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.insert(path);
        }
    }
    found
}

/// The input for a pass that `source` lists. `Step::SplitAggregates` has `split-aggregates.ll`.
fn input_of(source: &Path, name: &str) -> PathBuf {
    let words = name.chars().fold(String::new(), |words, letter| {
        let dash = if letter.is_uppercase() && !words.is_empty() { "-" } else { "" };
        format!("{words}{dash}{}", letter.to_lowercase())
    });
    source.with_file_name("golden").join(words).with_extension("ll")
}

/// The inputs that the lists of passes in the sources call for.
fn wanted_inputs() -> BTreeSet<PathBuf> {
    let mut wanted = BTreeSet::new();
    for source in files("rs") {
        let text = fs::read_to_string(&source).unwrap();
        let code = text.lines().map(str::trim).filter(|line| !line.starts_with("//")).collect::<String>();
        for rest in code.split("pass(").skip(1).chain(code.split("Pass::new(").skip(1)) {
            let last_argument =
                rest.split(')').next().unwrap().trim_end_matches(',').rsplit(',').next().unwrap();
            let name = ["\"", "Step::"].iter().find_map(|start| last_argument.trim().strip_prefix(start));
            wanted.extend(name.map(|name| input_of(&source, name.trim_end_matches('"'))));
        }
    }
    wanted
}

/// Every run of a pass on an input.
fn run(input: &Path) -> Vec<PassRecord> {
    let text = fs::read_to_string(input).unwrap();
    let (observer, records) = mpsc::channel();
    let mut options = Options {
        level: 0,
        target: Some("x86_64-linux-gnu".to_owned()),
        // An object would be compiled without the names of values.
        emit: Emit::Assembly,
        pass_observer: Some(observer),
        ..Options::default()
    };
    let words = text.lines().next().and_then(|line| line.strip_prefix("; options:")).unwrap_or_default();
    for word in words.split_whitespace() {
        match word {
            "-O2" => options.level = 2,
            "--gc=rc" => options.heap = Heap::Counted,
            "--gc=external" => options.heap = Heap::External,
            "--references=all" => options.references = References::All,
            "--threads" => options.threads = true,
            "--roots=linked" => options.roots = Some(Roots::Linked),
            "--deopt" => options.deopt = true,
            "--lower-first" => options.lower_first = true,
            "--tags=low:1" => options.tags = "low:1".parse().ok(),
            "--target=aarch64" => options.target = Some("aarch64-linux-gnu".to_owned()),
            "--target=riscv64" => options.target = Some("riscv64-linux-gnu".to_owned()),
            "--target=windows" => options.target = Some("x86_64-w64-windows-gnu".to_owned()),
            "rewrite" => options.emit = Emit::Ir,
            _ => panic!("{}: unknown option {word}", input.display()),
        }
    }
    let command = if options.emit == Emit::Ir { rewrite } else { compile };
    let outcome = command(Input { name: "golden.ll".to_owned(), bytes: text.into_bytes() }, &options);
    assert!(outcome.value.is_some(), "{}: {:#?}", input.display(), outcome.diagnostics);
    records.try_iter().collect()
}

/// A unified diff without line numbers, so that a change to one pass seldom shows in the others' snapshots.
fn difference(record: &PassRecord) -> String {
    let diff = TextDiff::from_lines(&record.before, &record.after).unified_diff().to_string();
    let lines = diff.lines().map(|line| if line.starts_with("@@") { "@@" } else { line.trim_end() });
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
fn every_pass_has_an_input_and_every_input_a_pass() {
    let (wanted, present) = (wanted_inputs(), files("ll"));
    assert!(wanted.is_subset(&present), "write {:#?}", Vec::from_iter(wanted.difference(&present)));
    assert!(
        present.is_subset(&wanted),
        "no pass is named by {:#?}",
        Vec::from_iter(present.difference(&wanted))
    );
}

#[test]
fn each_pass_makes_the_pinned_change() {
    let (inputs, workspace) = (files("ll"), Path::new(CRATE).ancestors().nth(2).unwrap());
    let mut failed = Vec::new();
    for input in &inputs {
        let mut changes = String::new();
        for record in run(input) {
            let own_input = input_of(&workspace.join(record.file), &record.name);
            assert!(inputs.contains(&own_input), "write {}", own_input.display());
            if own_input == *input {
                changes += &difference(&record);
            }
        }
        let check = || {
            assert!(!changes.is_empty(), "the pass leaves {} unchanged", input.display());
            let mut settings = insta::Settings::clone_current();
            settings.set_snapshot_path(input.parent().unwrap());
            settings.set_prepend_module_to_snapshot(false);
            settings.set_omit_expression(true);
            settings.bind(|| insta::assert_snapshot!(input.file_stem().unwrap().to_str().unwrap(), changes));
        };
        // One change may show in several snapshots, and all of them should be reported.
        failed.extend(std::panic::catch_unwind(check).is_err().then_some(input));
    }
    assert!(failed.is_empty(), "{failed:#?}");
}
