//! A titled Markdown table.

use std::fmt;

use crate::curves::Curves;
use crate::plot::Chart;

/// The cell of a peer that was not measured.
pub const ABSENT: &str = "";

pub struct Table {
    title: &'static str,
    note: String,
    /// The first holds the headings.
    rows: Vec<Vec<String>>,
    pub chart: Option<Chart>,
    pub curves: Option<Curves>,
}

impl Table {
    pub fn new(title: &'static str, note: impl Into<String>, headings: &[&str]) -> Self {
        let headings = headings.iter().map(ToString::to_string).collect();
        Self { title, note: note.into(), rows: vec![headings], chart: None, curves: None }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let mut row: Vec<_> = [name.to_owned()].into_iter().chain(cells).collect();
        row.resize(self.rows[0].len(), ABSENT.to_owned());
        self.rows.push(row);
    }
}

/// Three significant digits, or all of those before the point.
pub fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 4.0) as usize)
}

pub fn ratio(value: f64, peer: f64) -> String {
    format!("{:.2}×", value / peer)
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "### {}\n\n{}", self.title, self.note)?;
        if self.rows.len() == 1 {
            return Ok(());
        }
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let mut rule: Vec<_> =
            (0..self.rows[0].len()).map(|column| "-".repeat(width(column) - 1) + ":").collect();
        rule[0] = "-".repeat(width(0));
        writeln!(out)?;
        for row in [&self.rows[0], &rule].into_iter().chain(&self.rows[1..]) {
            write!(out, "| {:1$} |", row[0], width(0))?;
            for (column, cell) in row.iter().enumerate().skip(1) {
                write!(out, " {cell:>0$} |", width(column))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
