//! Draws the speeds as bars, in SVG.

const ROW: usize = 22;
const TOP: usize = 44;
const LEFT: f64 = 130.0;
const LONGEST_BAR: f64 = 480.0;

/// A bar for each name and speed, and a line across them at nvcc's.
pub fn svg(card: &str, speeds: &[(&str, f64)]) -> String {
    let scale = LONGEST_BAR / speeds.iter().map(|&(_, speed)| speed).fold(1.0, f64::max);
    let bottom = TOP + ROW * speeds.len();
    let (width, height, parity) = (LEFT + LONGEST_BAR + 60.0, bottom + 28, LEFT + scale);
    let card = card.replace('&', "&amp;").replace('<', "&lt;");
    let bar = |(row, &(name, speed)): (usize, &(&str, f64))| {
        let (y, length) = (TOP + ROW * row, speed * scale);
        let (baseline, label, figure) = (y + 13, LEFT - 8.0, LEFT + length.max(scale) + 6.0);
        let colour = if speed < 1.0 { "#c9803a" } else { "#2f7d6d" };
        format!(
            r#"<text x="{label}" y="{baseline}" text-anchor="end">{name}</text>
<rect x="{LEFT}" y="{y}" width="{length:.1}" height="17" fill="{colour}"/>
<text x="{figure:.1}" y="{baseline}">{speed:.2}</text>
"#
        )
    };
    let bars: String = speeds.iter().enumerate().map(bar).collect();
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="24" font-weight="bold">Speed of safe Rust as a share of nvcc's, on {card}</text>
{bars}<path d="M{parity:.1} {start}V{bottom}" stroke="black" stroke-dasharray="4 3"/>
<text x="{parity:.1}" y="{caption}" text-anchor="middle">nvcc</text>
</svg>
"#,
        start = TOP - 5,
        caption = bottom + 16,
    )
}

#[test]
fn bars_and_the_line_for_nvcc_share_one_scale() {
    let chart = svg("A & B", &[("fast", 2.0), ("slow", 0.5)]);
    for part in [r#"width="480.0""#, r#"width="120.0""#, "M370.0 ", "A &amp; B"] {
        assert!(chart.contains(part), "no {part} in {chart}");
    }
}
