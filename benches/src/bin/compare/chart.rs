//! Draws the rows that compare Stoa with Kafka as an SVG bar chart, without their rows of detail.
//!
//! The rows have different units, so each has a scale of its own, and every bar carries its figure.

use crate::table::{Row, rounded};
use crate::turns::Side;

const WIDTH: usize = 760;
const MARGIN: usize = 16;
const LINE: usize = 18;
const NAME_WIDTH: usize = 110;
const BAR_WIDTH_MAX: f64 = 540.0;

pub(crate) fn draw(rows: &[Row]) -> String {
    let (mut shapes, mut top) = (String::new(), MARGIN);
    for row in rows.iter().filter(|row| row.samples.len() > 1 && !row.label.starts_with('…')) {
        let label = row.label.replace('&', "&amp;").replace('<', "&lt;");
        shapes +=
            &format!("<text x='{MARGIN}' y='{}' font-weight='bold'>{label}</text>\n", top + 12);
        top += LINE;
        let longest =
            row.samples.values().map(|samples| samples.median()).fold(f64::MIN_POSITIVE, f64::max);
        for (&side, samples) in &row.samples {
            shapes += &bar(side, samples.median(), longest, top);
            top += LINE;
        }
        top += LINE / 2;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' width='{WIDTH}' \
         font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <rect width='{WIDTH}' height='{height}' fill='white'/>\n{shapes}</svg>\n",
        height = top + MARGIN,
    )
}

fn bar(side: Side, figure: f64, longest: f64, top: usize) -> String {
    let colour = match side {
        Side::Stoa => "#0b6bcb",
        Side::Kafka => "#6e7781",
        Side::Flushing => "#afb8c1",
    };
    let (left, width, baseline) =
        (MARGIN + NAME_WIDTH, (figure / longest * BAR_WIDTH_MAX).ceil() as usize, top + 11);
    format!(
        "<text x='{MARGIN}' y='{baseline}'>{side}</text>\
         <rect x='{left}' y='{top}' width='{width}' height='14' fill='{colour}'/>\
         <text x='{}' y='{baseline}'>{}</text>\n",
        left + width + 6,
        rounded(figure),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Samples;

    #[test]
    fn bars_are_in_proportion_and_rows_of_detail_are_left_out() {
        let samples = [(Side::Stoa, 400.0), (Side::Kafka, 100.0)];
        let samples = samples.map(|(side, figure)| (side, Samples::new([figure]).unwrap())).into();
        let row = Row { label: "Rate".into(), samples, goals: Vec::new(), stolen_percent: 0.0 };
        let svg = draw(&[row.clone(), Row { label: "… its cost".into(), ..row }]);
        assert!(svg.contains(">Rate<") && !svg.contains("its cost"), "{svg}");
        assert!(svg.contains("width='540'") && svg.contains("width='135'"), "{svg}");
    }
}
