//! Percentiles of durations, as lines on a logarithmic scale, in SVG.

use crate::plot::text;

/// Rootward's colour comes first.
const COLOURS: [&str; 6] = ["#2563eb", "#e8843c", "#14a085", "#9aa3af", "#a855f7", "#dc2626"];
const DECADES: [&str; 8] = ["1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
/// In pixels: the margin for the scale, the width of a panel, the height of a decade, and the lowest line.
const LEFT: usize = 60;
const PANEL: usize = 270;
const DECADE: usize = 36;
const BOTTOM: usize = 70 + DECADE * (DECADES.len() - 1);

pub struct Curves {
    pub title: &'static str,
    pub points: &'static [&'static str],
    /// A name, and the microseconds at each point.
    pub lines: Vec<(&'static str, Vec<f64>)>,
}

pub fn draw(panels: &[Curves]) -> String {
    let (mut shapes, right) = (String::new(), LEFT + PANEL * panels.len());
    for (index, name) in DECADES.iter().enumerate() {
        let y = BOTTOM - DECADE * index;
        shapes += &text(LEFT as f64 - 8.0, y + 4, "text-anchor=\"end\"", name);
        shapes += &format!("<path d=\"M{LEFT} {y}H{right}\" stroke=\"#e5e7eb\"/>\n");
    }
    for (index, ((name, _), colour)) in panels[0].lines.iter().zip(COLOURS).enumerate() {
        shapes +=
            &text((LEFT + 90 * index) as f64, 20, &format!("fill=\"{colour}\" font-weight=\"bold\""), name);
    }
    for (index, Curves { title, points, lines }) in panels.iter().enumerate() {
        let x = |point: usize| (LEFT + PANEL * index + 20 + point * (PANEL - 70) / (points.len() - 1)) as f64;
        shapes += &text(x(0), 48, "font-weight=\"bold\"", title);
        for (point, name) in points.iter().enumerate() {
            shapes += &text(x(point), BOTTOM + 20, "text-anchor=\"middle\"", name);
        }
        for ((_, durations), colour) in lines.iter().zip(COLOURS).rev() {
            let y = |micros: f64| BOTTOM as f64 - DECADE as f64 * micros.max(1.0).log10();
            let path = durations
                .iter()
                .enumerate()
                .map(|(point, &micros)| format!("{},{:.1} ", x(point), y(micros)));
            let path = String::from_iter(path);
            shapes += &format!(
                "<polyline points=\"{path}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n"
            );
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{right}\" height=\"{}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{shapes}</svg>\n",
        BOTTOM + 34
    )
}
