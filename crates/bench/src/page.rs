//! Puts a suite's tables into a Markdown page, between `<!-- SUITE -->` and `<!-- /SUITE -->`.

use std::path::Path;

use anyhow::{Context, Result};

pub fn update(path: &Path, suite: &str, tables: &str) -> Result<()> {
    let page = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let page = replace(&page, suite, tables)
        .with_context(|| format!("{} lacks <!-- {suite} --> and <!-- /{suite} -->", path.display()))?;
    std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(page: &str, suite: &str, tables: &str) -> Option<String> {
    let (open, close) = (format!("<!-- {suite} -->"), format!("<!-- /{suite} -->"));
    let (before, rest) = page.split_once(&open)?;
    let (_, after) = rest.split_once(&close)?;
    Some(format!("{before}{open}\n\n{tables}{close}{after}"))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::replace;
    use crate::suites::Suite;

    #[test]
    fn the_manual_has_a_place_for_each_suite() {
        let page = include_str!("../../../docs/performance.md");
        for suite in Suite::value_variants().iter().map(|suite| suite.name()) {
            let once = replace(page, &suite, "a first table\n").unwrap();
            assert!(once.contains("a first table"));
            assert_eq!(replace(&once, &suite, "another\n"), replace(page, &suite, "another\n"));
        }
    }
}
