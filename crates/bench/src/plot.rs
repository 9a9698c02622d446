//! Grouped bars of ratios, as SVG.

/// Rootward's colour comes first.
const COLOURS: [&str; 3] = ["#2563eb", "#e8843c", "#9aa3af"];
const LEFT: f64 = 230.0;
/// The pixels of a ratio of one, and the ratio at which a bar is cut.
const UNIT: f64 = 240.0;
const MOST: f64 = 2.0;
const BAR: usize = 13;

pub struct Chart {
    pub title: &'static str,
    pub series: &'static [&'static str],
    /// A name and a ratio for each series.
    pub groups: Vec<(String, Vec<Option<f64>>)>,
}

pub fn draw(charts: &[Chart]) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for chart in charts {
        shapes += &text(12.0, y + 26, "font-size=\"15\" font-weight=\"bold\"", chart.title);
        for (index, (name, colour)) in chart.series.iter().zip(COLOURS).enumerate() {
            let x = LEFT + 120.0 * index as f64;
            shapes += &(bar(x, y + 38, 12.0, colour) + &text(x + 17.0, y + 48, "", name));
        }
        y += 62;
        let (top, mut bars) = (y, String::new());
        for (name, ratios) in &chart.groups {
            bars += &text(LEFT - 8.0, y + 10, "text-anchor=\"end\"", name);
            for (ratio, colour) in
                ratios.iter().zip(COLOURS).filter_map(|(ratio, colour)| Some(((*ratio)?, colour)))
            {
                let width = ratio.min(MOST) * UNIT;
                let label = format!("{}{ratio:.2}", if ratio > MOST { "… " } else { "" });
                bars += &(bar(LEFT, y, width, colour)
                    + &text(LEFT + width + 4.0, y + 10, "font-size=\"11\"", &label));
                y += BAR;
            }
            y += 9;
        }
        shapes += &format!(
            "<path d=\"M{} {}V{y}\" stroke=\"#999\" stroke-dasharray=\"3\"/>\n{bars}",
            LEFT + UNIT,
            top - 4
        );
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{shapes}</svg>\n",
        LEFT + MOST * UNIT + 70.0,
        y + 10
    )
}

fn bar(x: f64, y: usize, width: f64, colour: &str) -> String {
    format!("<rect x=\"{x}\" y=\"{y}\" width=\"{width:.1}\" height=\"{}\" fill=\"{colour}\"/>\n", BAR - 1)
}

pub fn text(x: f64, y: usize, attributes: &str, words: &str) -> String {
    format!(
        "<text x=\"{x:.1}\" y=\"{y}\" {attributes}>{}</text>\n",
        words.replace('&', "&amp;").replace('<', "&lt;")
    )
}
