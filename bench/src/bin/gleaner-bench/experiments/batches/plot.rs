//! Queries a second against the size of the batch, both on logarithmic scales.

use super::Point;

const LEFT: f64 = 70.0;
const TOP: f64 = 20.0;
const WIDTH: f64 = 540.0;
const HEIGHT: f64 = 320.0;
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"];

pub(super) fn draw(points: &[Point]) -> String {
    let rates = || points.iter().map(|point| -point.batched.log10());
    let (low, high) = (rates().fold(f64::MAX, f64::min).floor(), rates().fold(f64::MIN, f64::max).floor() + 1.0);
    let mut sizes: Vec<_> = points.iter().map(|point| point.size).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let widest = f64::from(sizes.last().map_or(2, |&size| size.max(2))).ln();
    let x = |size: u32| LEFT + WIDTH * f64::from(size).ln() / widest;
    let y = |power: f64| TOP + HEIGHT * (high - power) / (high - low);
    let text = |x: f64, y: f64, anchor: &str, colour: &str, text: &str| {
        format!("<text x=\"{x:.0}\" y=\"{y:.0}\" text-anchor=\"{anchor}\" fill=\"{colour}\">{text}</text>\n")
    };
    let mut svg = String::new();
    for power in low as i32..=high as i32 {
        let y = y(power.into());
        svg += &format!("<path d=\"M{LEFT} {y:.0}h{WIDTH}\" stroke=\"#ddd\"/>\n");
        svg += &text(LEFT - 8.0, y + 4.0, "end", "#333", &10f64.powi(power).to_string());
    }
    sizes.iter().for_each(|&size| svg += &text(x(size), TOP + HEIGHT + 18.0, "middle", "#333", &size.to_string()));
    svg += &text(LEFT + WIDTH / 2.0, TOP + HEIGHT + 38.0, "middle", "#333", "queries in the batch");
    svg += &text(LEFT, TOP - 6.0, "start", "#333", "queries a second");
    for (index, (line, colour)) in points.chunk_by(|a, b| a.query == b.query).zip(COLOURS.iter().cycle()).enumerate() {
        let at: Vec<_> = line.iter().map(|p| format!("{:.1},{:.1}", x(p.size), y(-p.batched.log10()))).collect();
        svg +=
            &format!("<polyline points=\"{}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n", at.join(" "));
        svg += &text(
            LEFT + WIDTH + 12.0,
            TOP + 16.0 * (index + 1) as f64,
            "start",
            colour,
            &format!("query {}", line[0].query),
        );
    }
    let (width, height) = (LEFT + WIDTH + 80.0, TOP + HEIGHT + 50.0);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" \
         font-size=\"13\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{svg}</svg>\n"
    )
}
