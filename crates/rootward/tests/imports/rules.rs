//! The two rules for imports. Each returns a message for each way in which it is broken.

use std::collections::BTreeSet;

use crate::graph::{File, Imports};

fn name(file: &File) -> String {
    if file.is_empty() { "crate".to_owned() } else { file.join("::") }
}

/// A cycle is allowed only if one of its files is an ancestor of all the others.
pub fn cycles(imports: &Imports) -> Vec<String> {
    let mut messages = BTreeSet::new();
    for start in imports.keys() {
        // Each cycle is looked for from its first file, which is the common ancestor if it has one.
        let forward = reachable(start, |from, to| to >= start && imports[from].contains(to), imports);
        let backward = reachable(start, |to, from| from >= start && imports[from].contains(to), imports);
        let members = BTreeSet::from_iter(forward.intersection(&backward).copied());
        if members.iter().any(|member| !member.starts_with(start)) {
            let describe = |from: &&File| {
                let imported =
                    Vec::from_iter(imports[*from].iter().filter(|to| members.contains(to)).map(name));
                format!("{} imports {}", name(from), imported.join(", "))
            };
            messages.insert(format!("a cycle: {}", Vec::from_iter(members.iter().map(describe)).join("; ")));
        }
    }
    messages.into_iter().collect()
}

fn reachable<'a>(
    start: &'a File,
    is_edge: impl Fn(&File, &File) -> bool,
    imports: &'a Imports,
) -> BTreeSet<&'a File> {
    let (mut seen, mut pending) = (BTreeSet::from([start]), vec![start]);
    while let Some(file) = pending.pop() {
        pending.extend(imports.keys().filter(|&next| is_edge(file, next) && seen.insert(next)));
    }
    seen
}

/// See [`crate::LAYERS`] for what `layers` means.
pub fn against_layers(imports: &Imports, layers: &[&str]) -> Vec<String> {
    let entries = (0..).zip(layers).flat_map(|(level, layer)| layer.split(' ').map(move |it| (level, it)));
    let entries: Vec<(usize, &str)> = entries.collect();
    let entry_of = |file: &File| {
        let mut names = (1..=file.len()).rev().map(|end| file[..end].join("::")).chain(["*".to_owned()]);
        names.find_map(|name| entries.iter().find(|entry| entry.1 == name))
    };
    let unused = entries.iter().filter(|it| it.1 != "*" && imports.keys().all(|file| name(file) != it.1));
    let mut messages =
        Vec::from_iter(unused.map(|entry| format!("the layers list {}, which is gone", entry.1)));
    for (from, imported) in imports.iter().filter(|(from, _)| !from.is_empty()) {
        let Some(own) = entry_of(from) else {
            messages.push(format!("{} is in no layer", name(from)));
            continue;
        };
        for to in imported.iter().filter(|to| !from.starts_with(to) && !to.starts_with(from)) {
            if entry_of(to).is_some_and(|other| other != own && other.0 >= own.0) {
                messages.push(format!("{} imports {}, which is not in a lower layer", name(from), name(to)));
            }
        }
    }
    messages
}
