//! A row of the Markdown table: each broker's figure, and how Stoa's stands against its targets.

use std::collections::BTreeMap;
use std::fmt;

use crate::turns::Side;

pub(crate) const HEADER: &str = "\
| Measure | Stoa | Kafka as it ships | Kafka flushing | Stoa's ratio | Target | Steal |
| --- | ---: | ---: | ---: | --- | --- | ---: |";

/// One figure from each round, in rising order. There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn new(figures: impl IntoIterator<Item = f64>) -> Option<Samples> {
        let mut figures: Vec<_> = figures.into_iter().collect();
        figures.sort_by(f64::total_cmp);
        (!figures.is_empty()).then_some(Samples(figures))
    }

    pub(crate) fn median(&self) -> f64 {
        (self.0[(self.0.len() - 1) / 2] + self.0[self.0.len() / 2]) / 2.0
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&rounded(self.median()))?;
        match self.0[..] {
            [least, .., most] => write!(formatter, " ({}–{})", rounded(least), rounded(most)),
            _ => Ok(()),
        }
    }
}

/// A limit on Stoa's median, or on its ratio to another.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone, Debug)]
pub(crate) struct Goal {
    /// Without it, `ratio` is Stoa's figure itself.
    against: Option<String>,
    ratio: f64,
    target: Target,
}

impl Goal {
    fn verdict(&self) -> String {
        let (sign, limit, met) = match self.target {
            Target::AtLeast(limit) => ('≥', limit, self.ratio >= limit),
            Target::AtMost(limit) => ('≤', limit, self.ratio <= limit),
        };
        format!("{sign} {limit}: {}", if met { "met" } else { "**missed**" })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) label: String,
    pub(crate) samples: BTreeMap<Side, Samples>,
    pub(crate) goals: Vec<Goal>,
    pub(crate) stolen_percent: f64,
}

impl Row {
    /// Sets Stoa a target against another broker in this row, if both ran.
    pub(crate) fn against(self, side: Side, target: Target) -> Row {
        let other = self.samples.get(&side).cloned();
        self.against_figure(side, other.as_ref(), target)
    }

    /// Sets Stoa a target against a figure from elsewhere, if both were measured.
    pub(crate) fn against_figure(
        mut self,
        name: impl ToString,
        other: Option<&Samples>,
        target: Target,
    ) -> Row {
        if let (Some(stoa), Some(other)) = (self.stoa(), other) {
            self.goals.push(Goal {
                against: Some(name.to_string()),
                ratio: stoa.median() / other.median(),
                target,
            });
        }
        self
    }

    /// Sets Stoa's own figure a target.
    pub(crate) fn within(mut self, target: Target) -> Row {
        let goal = self.stoa().map(|stoa| Goal { against: None, ratio: stoa.median(), target });
        self.goals.extend(goal);
        self
    }

    pub(crate) fn stoa(&self) -> Option<&Samples> {
        self.samples.get(&Side::Stoa)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = Side::ALL
            .map(|side| self.samples.get(&side).map(Samples::to_string).unwrap_or_default());
        let ratios: Vec<_> = self
            .goals
            .iter()
            .filter_map(|goal| {
                Some(format!("{} × {}", rounded(goal.ratio), goal.against.as_ref()?))
            })
            .collect();
        let verdicts: Vec<_> = self.goals.iter().map(Goal::verdict).collect();
        let cells = [figures.join(" | "), ratios.join("; "), verdicts.join("; ")].join(" | ");
        write!(formatter, "| {} | {cells} | {:.0}% |", self.label, self.stolen_percent)
    }
}

/// Three significant digits, with commas between thousands.
pub(crate) fn rounded(figure: f64) -> String {
    if !figure.is_normal() {
        return figure.to_string();
    }
    let magnitude = figure.log10().floor() as i32;
    if magnitude < 2 {
        return format!("{figure:.*}", (2 - magnitude) as usize);
    }
    let step = 10_f64.powi(magnitude - 2);
    let mut digits = format!("{:.0}", (figure / step).round() * step);
    for comma in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(comma, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let figures = [0.0, 0.012_345, 2.5, 47.26, 480.4, 999.9, 46_049.0, 1_964_999.0];
        assert_eq!(
            figures.map(rounded),
            ["0", "0.0123", "2.50", "47.3", "480", "1,000", "46,000", "1,960,000"]
        );
    }

    #[test]
    fn a_row_judges_medians_and_skips_brokers_that_did_not_run() {
        let samples = [(Side::Stoa, vec![900.0, 100.0, 300.0]), (Side::Kafka, vec![100.0, 200.0])];
        let samples = samples.map(|(side, figures)| (side, Samples::new(figures).unwrap())).into();
        let row = Row { label: "Rate".into(), samples, goals: Vec::new(), stolen_percent: 1.2 }
            .against(Side::Kafka, Target::AtLeast(2.5))
            .against(Side::Flushing, Target::AtLeast(25.0))
            .against(Side::Kafka, Target::AtMost(2.0));
        assert_eq!(
            row.to_string(),
            "| Rate | 300 (100–900) | 150 (100–200) |  | 2.00 × Kafka; 2.00 × Kafka | ≥ 2.5: **missed**; ≤ 2: met | 1% |"
        );
    }
}
