//! One page that loads nothing and runs no script.
//!
//! Every row has the same height, so the live ranges are one drawing beside the code, whose size
//! grows with the ranges and not with lines times references.

use std::ops::Range;

use super::{Function, Home, Reference};

const STYLE: &str = include_str!("page.css");
/// In pixels, as are the next two.
const ROW_HEIGHT: usize = 20;
const LANE_WIDTH: usize = 18;
const LETTER_WIDTH: usize = 7;

/// The functions' code with each reference's live range drawn beside it.
pub fn to_html(title: &str, functions: &[Function]) -> String {
    let title = escape(title);
    let links: String = (functions.iter().enumerate())
        .map(|(index, function)| format!("<a href=\"#f{index}\">{}</a>\n", escape(&function.name)))
        .collect();
    let sections: String = functions.iter().enumerate().map(section).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n\
         <style>\n:root {{ --row: {ROW_HEIGHT}px }}\n{STYLE}</style>\n<h1>{title}</h1>\n\
         <p>A bar spans the lines at which a reference is live: <b class=\"slot\">in a frame slot</b> \
         <b class=\"register\">in a register</b> <b class=\"derived\">derived from another</b>. \
         Objects may move at a <b class=\"safepoint\">safepoint</b>. Point at a bar for its details.</p>\n\
         <nav>\n{links}</nav>\n{sections}</html>\n"
    )
}

fn section((index, function): (usize, &Function)) -> String {
    let mut rows = Vec::new();
    // The first row of each line, and then the number of rows.
    let mut starts = Vec::new();
    for line in &function.lines {
        starts.push(rows.len());
        let shade = if line.call.as_ref().is_some_and(|call| call.is_safepoint) { " safepoint" } else { "" };
        let class = if line.is_label { "label" } else { "code" };
        rows.push(format!("<div class=\"{class}{shade}\">{}</div>\n", escape(&line.text)));
        let notes = line.call.iter().flat_map(|call| function.notes(call));
        rows.extend(notes.map(|note| format!("<div class=\"note{shade}\">{}</div>\n", escape(&note))));
    }
    starts.push(rows.len());
    format!(
        "<section id=\"f{index}\">\n<h2>{}</h2>\n<p>{}</p>\n<figure>\n{}<div>\n{}</div>\n</figure>\n</section>\n",
        escape(&function.name),
        function.summary(),
        drawing(function, &starts),
        rows.concat()
    )
}

/// Assigns columns of the drawing. A reference keeps one column from its first live line to its last.
fn drawing(function: &Function, starts: &[usize]) -> String {
    let pixels = |line: usize| starts[line.min(starts.len() - 1)] * ROW_HEIGHT;
    let mut spans: Vec<(Range<usize>, &Reference)> = (function.references.iter())
        .filter_map(|reference| {
            let ranges = || reference.live_lines.iter();
            Some((ranges().map(|it| it.start).min()?..ranges().map(|it| it.end).max()?, reference))
        })
        .collect();
    spans.sort_by_key(|(span, _)| span.start);

    let mut lane_ends: Vec<usize> = Vec::new();
    let mut shapes = String::new();
    for (span, reference) in spans {
        let lane = lane_ends.iter().position(|&end| end <= span.start).unwrap_or(lane_ends.len());
        lane_ends.resize(lane_ends.len().max(lane + 1), 0);
        lane_ends[lane] = span.end;

        let class = match (reference.base, reference.home) {
            (Some(_), _) => "derived",
            (None, Home::Slot(_)) => "slot",
            (None, Home::Register) => "register",
        };
        shapes += &format!("<g class=\"{class}\"><title>{}</title>", escape(&function.describe(reference)));
        for lines in joined(&reference.live_lines) {
            shapes += &bar(lane * LANE_WIDTH, pixels(lines.start)..pixels(lines.end), &reference.name);
        }
        shapes += "</g>\n";
    }
    format!(
        "<svg width=\"{}\" height=\"{}\">\n{shapes}</svg>\n",
        lane_ends.len() * LANE_WIDTH,
        pixels(usize::MAX)
    )
}

/// Ranges that touch make one bar.
fn joined(ranges: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

fn bar(left: usize, rows: Range<usize>, name: &str) -> String {
    let (x, y, width, height) = (left + 1, rows.start + 1, LANE_WIDTH - 3, rows.len().saturating_sub(2));
    let room = height.saturating_sub(4) / LETTER_WIDTH;
    let label: String = if name.chars().count() <= room {
        name.to_owned()
    } else {
        name.chars().take(room.saturating_sub(1)).chain(['…']).collect()
    };
    format!(
        "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"4\"/>\
         <text transform=\"translate({} {}) rotate(90)\">{}</text>",
        x + 4,
        y + 3,
        escape(&label)
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
