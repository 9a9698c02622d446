//! The manual's examples run as written, and its links lead somewhere.
//!
//! A fenced block with a name after its language is a file. In a `console` block, a line after `$ ` is
//! a command, and the others are what the commands print.

mod support;

use std::path::Path;
use std::{env, fs};

use support::{Ended, ROOTWARD, Scratch, checkout};

fn pages() -> Vec<String> {
    ["", "docs", "examples/mmtk", "examples/scheme"]
        .iter()
        .flat_map(|folder| support::files_in(&checkout(folder), ".md"))
        .collect()
}

#[test]
fn examples_print_what_they_show() {
    let path = format!("{}:{}", Path::new(ROOTWARD).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut sessions = 0;
    for page in pages() {
        let (scratch, text) = (Scratch::new(), fs::read_to_string(&page).unwrap());
        for block in text.split("\n```").skip(1).step_by(2) {
            let (kind, body) = block.split_once('\n').unwrap();
            if let Some((_, name)) = kind.split_once(' ') {
                scratch.write(name, body);
            } else if kind == "console" {
                let (commands, shown): (Vec<_>, Vec<_>) =
                    body.lines().partition(|line| line.starts_with("$ "));
                let run = |line: &&str| {
                    Ended::of(scratch.command("sh").args(["-c", &line[2..]]).env("PATH", &path)).ok()
                };
                assert_eq!(
                    Vec::from_iter(String::from_iter(commands.iter().map(run)).lines()),
                    shown,
                    "{page}"
                );
                sessions += 1;
            }
        }
    }
    assert!(sessions > 0);
}

#[test]
fn links_lead_to_files_and_headings() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains(':'))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.clone().into() } else { Path::new(&page).with_file_name(file) };
            assert!(target.exists(), "{page}: {link}");
            let is_it = |line: &str| {
                line.starts_with('#')
                    && line
                        .trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(['`', ','], "")
                        .replace(' ', "-")
                        == anchor
            };
            assert!(
                anchor.is_empty() || fs::read_to_string(target).unwrap().lines().any(is_it),
                "{page}: {link}"
            );
        }
    }
}
