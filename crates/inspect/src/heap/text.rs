//! The reports as text, each to fit a screen.

use super::paths::{Path, Step};
use super::report::{Amount, Change, Growth, Summary};
use crate::printable::printable;

const MAX_NAME_CHARACTERS: usize = 100;
/// A path shows at most so many steps from its start, and from its end.
const FIRST_STEPS: usize = 3;
const LAST_STEPS: usize = 3;

impl Summary {
    /// The `top` rows of each list.
    pub fn to_text(&self, top: usize) -> String {
        let mut text = format!("{} in {}\n", size(self.total.bytes), objects(self.total.objects));
        if self.total.objects == 0 {
            return text;
        }
        let share = |bytes: i64| format!("{:.0}%", 100.0 * bytes as f64 / self.total.bytes.max(1) as f64);
        let row = |it: Amount, rest: String| {
            format!("{:>10}{:>7}{:>13}  {rest}\n", size(it.bytes), share(it.bytes), count(it.objects))
        };

        text += "\n  retained  share      objects  root\n";
        text.extend(self.roots.iter().take(top).map(|root| row(root.retained, name(&root.name))));
        text += "\n  retained  share      objects  object, by its shortest path from a root\n";
        text.extend(self.objects.iter().take(top).map(|object| row(object.retained, path(&object.path))));
        text += "\n  own size  share      objects  type\n";
        text.extend(self.types.iter().take(top).map(|it| row(it.own, name(&it.name))));
        text
    }
}

impl Growth {
    /// The `top` rows of each list, of those that have grown.
    pub fn to_text(&self, top: usize) -> String {
        let (Self { before, after, .. }, growth) = (self, self.after - self.before);
        let signed = |number: i64, spell: fn(i64) -> String| {
            format!("{}{}", if number < 0 { '-' } else { '+' }, spell(number.abs()))
        };
        let mut text = format!(
            "{} and {}, from {} to {}\n",
            signed(growth.bytes, size),
            signed(growth.objects, objects),
            size(before.bytes),
            size(after.bytes)
        );
        let mut list = |heading: &str, changes: &[Change]| {
            let grown = changes.iter().take(top).filter(|change| change.growth.bytes > 0);
            for (index, Change { name: title, growth, path: way }) in grown.enumerate() {
                if index == 0 {
                    text += &format!("\n     growth      objects  {heading}\n");
                }
                text += &format!(
                    "{:>11}{:>13}  {}\n",
                    signed(growth.bytes, size),
                    signed(growth.objects, count),
                    name(title)
                );
                text.extend(way.iter().map(|way| format!("{:28}{}\n", "", path(way))));
            }
        };
        list("root that retains it", &self.roots);
        list("type, and the shortest path to one of its objects", &self.types);
        text
    }
}

fn name(text: &str) -> String {
    match text.char_indices().nth(MAX_NAME_CHARACTERS) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// Such as `global cache -> table [2]-> pair [1]-> pair x 300 [0]-> string`.
fn path(path: &Path) -> String {
    let all = Vec::from_iter(path.first_steps.iter().chain(&path.last_steps));
    let first = &all[..all.len().min(FIRST_STEPS)];
    let last = &all[first.len().max(all.len().saturating_sub(LAST_STEPS))..];
    let step = |(index, Step { field, name: target, repeats }): (usize, &&Step)| {
        // Most roots have only one word.
        let field = if index == 0 && field == "0" { String::new() } else { format!("[{}]", name(field)) };
        let repeats = if *repeats > 1 { format!(" x {}", count(*repeats as i64)) } else { String::new() };
        format!(" {field}-> {}{repeats}", name(target))
    };
    let omitted = path.length - first.iter().chain(last).map(|step| step.repeats).sum::<u64>();
    let middle = (omitted > 0).then(|| format!(" ... {} more ...", count(omitted as i64)));
    let steps = first.iter().enumerate().map(step).chain(middle).chain((1..).zip(last).map(step));
    name(&path.root) + &String::from_iter(steps)
}

/// It is not negative.
fn count(number: i64) -> String {
    let digits = number.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

fn objects(number: i64) -> String {
    format!("{} object{}", count(number), if number == 1 { "" } else { "s" })
}

fn size(bytes: i64) -> String {
    match [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|&(shift, _)| bytes >> shift > 0)
    {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1i64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}
