//! Medians and ranges over runs.

use std::fmt;

use serde::Serialize;

/// What one run measured, each with a name that includes its unit.
pub type Figures = Vec<(String, f64)>;

pub fn figures<const N: usize>(named: [(&str, f64); N]) -> Figures {
    named.map(|(name, value)| (name.to_owned(), value)).into()
}

#[derive(Serialize)]
pub struct Report {
    scenario: String,
    controller: String,
    tuned: bool,
    scale: f64,
    figures: Vec<Series>,
}

#[derive(Default, Serialize)]
struct Series {
    name: String,
    median: f64,
    least: f64,
    most: f64,
    runs: Vec<f64>,
}

impl Series {
    fn add(&mut self, value: f64) {
        self.runs.push(value);
        let mut sorted = self.runs.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        self.median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        (self.least, self.most) = (sorted[0], sorted[last]);
    }
}

impl Report {
    pub fn new(scenario: String, controller: String, tuned: bool, scale: f64) -> Self {
        Self { scenario, controller, tuned, scale, figures: Vec::new() }
    }

    pub fn add(&mut self, run: Figures) {
        for (name, value) in run {
            let index = self.figures.iter().position(|series| series.name == name).unwrap_or_else(|| {
                self.figures.push(Series { name, ..Series::default() });
                self.figures.len() - 1
            });
            self.figures[index].add(value);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tuning = if self.tuned { ", tuned" } else { "" };
        writeln!(out, "{}: {}{tuning}, scale {}, emulated AWS", self.scenario, self.controller, self.scale)?;
        writeln!(out, "  {:<32}{:>10}{:>10}{:>10}{:>6}", "", "median", "least", "most", "runs")?;
        for Series { name, median, least, most, runs } in &self.figures {
            writeln!(out, "  {name:<32}{median:>10.2}{least:>10.2}{most:>10.2}{:>6}", runs.len())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_has_the_median_and_range_of_the_runs_that_gave_it() {
        let mut report = Report::new("idle".into(), "keelson".into(), false, 1.0);
        report.add(figures([("odd", 9.0), ("even", 4.0)]));
        report.add(figures([("odd", 1.0)]));
        report.add(figures([("even", 1.0), ("odd", 2.0)]));
        let seen: Vec<_> = report.figures.iter().map(|it| (it.median, it.least, it.most)).collect();
        assert_eq!(seen, [(2.0, 1.0, 9.0), (2.5, 1.0, 4.0)]);
    }
}
