//! A report for a terminal.

use std::fmt;

use super::Report;
use crate::constraints::Cost;
use crate::fleet::{Comparison, Fleet, by_type, monthly};
use crate::text::{a_few, counted, percent, printable};

/// SGR codes.
const BOLD: &str = "1";
const GREEN: &str = "1;32";
const YELLOW: &str = "33";

#[derive(Clone, Copy)]
struct Pen {
    has_colour: bool,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table(Pen { has_colour: false }))
    }
}

impl Report {
    /// As it displays, with colour.
    pub fn to_coloured_table(&self) -> String {
        self.table(Pen { has_colour: true })
    }

    fn table(&self, pen: Pen) -> String {
        let mut parts = Vec::new();
        if !self.nodes.is_empty() {
            parts.push(pen.columns(&self.rows(), |column| column < 4));
        }
        parts.push(self.total());
        for (reason, pods) in self.without_node() {
            let heading = pen.paint(YELLOW, &format!("No node for {}:", printable(&a_few(&pods))));
            parts.push(format!("{heading}\n  {}", printable(reason)));
        }
        parts.extend(self.comparison.iter().flat_map(|comparison| pen.comparison(comparison)));
        parts.extend(self.constraints.as_deref().map(|costs| pen.constraints(costs)));
        parts.join("\n\n")
    }

    fn total(&self) -> String {
        let pods = counted(self.nodes.iter().map(|node| node.pods.len()).sum(), "pod");
        let mut total = format!("{pods} on {}", counted(self.nodes.len(), "node"));
        match self.nodes.iter().map(|node| node.buffer_pods).sum() {
            0 => {}
            spare => total += &format!(", with room kept for {spare} more"),
        }
        total += &format!(": ${:.4} an hour", self.usd_per_hour);
        if let Some(first_fit) = self.first_fit_usd_per_hour.filter(|price| *price > self.usd_per_hour) {
            let less = percent(1.0 - self.usd_per_hour / first_fit);
            total += &format!(", {less} less than first fit's ${first_fit:.4}");
        }
        total
    }
}

impl Pen {
    fn comparison(self, comparison: &Comparison) -> Vec<String> {
        let fleets = [&comparison.today, &comparison.planned];
        let mut parts = Vec::new();
        if comparison.today.nodes > 0 {
            let figures = |name: &str, fleet: &Fleet| {
                let [cpu, memory] = fleet.utilisation().map(|share| share.map_or("-".to_owned(), percent));
                let (nodes, pods) = (fleet.nodes.to_string(), fleet.pods.to_string());
                let (hourly, monthly) = (format!("{:.4}", fleet.usd_per_hour), monthly(fleet.usd_per_hour));
                vec![name.to_owned(), nodes, pods, cpu, memory, hourly, monthly]
            };
            let rows = [
                words(&["Fleet", "Nodes", "Pods", "CPU", "Memory", "$/hour", "A month"]),
                figures("today", fleets[0]),
                figures("planned", fleets[1]),
            ];
            let mut types = vec![words(&["Type", "Today", "$/hour", "Planned", "$/hour"])];
            types.extend(by_type(&fleets).into_iter().map(|(name, parts)| {
                let cells = parts.into_iter().flat_map(|part| match part.nodes {
                    0 => ["-", "-"].map(str::to_owned),
                    nodes => [nodes.to_string(), format!("{:.4}", part.usd_per_hour)],
                });
                std::iter::once(name.to_owned()).chain(cells).collect()
            }));
            parts.extend([&types[..], &rows].map(|rows| self.columns(rows, |column| column == 0)));
        }
        let saves = comparison.saving_usd_per_hour.is_some_and(|saving| saving > 0.0);
        let mut verdict = self.paint(if saves { GREEN } else { BOLD }, &comparison.verdict());
        for caveat in &comparison.caveats {
            verdict += &format!("\n{}", self.paint(YELLOW, caveat));
        }
        for (reason, nodes) in comparison.left_out_by_reason() {
            verdict += &format!("\nLeft out of both ({reason}): {}", printable(&a_few(&nodes)));
        }
        parts.push(verdict);
        parts
    }

    fn constraints(self, costs: &[Cost]) -> String {
        if costs.is_empty() {
            return "No family of constraint costs more than 1% of the plan".to_owned();
        }
        let mut rows = vec![words(&["Constraint", "Costs $/hour", "Saved if"])];
        rows.extend(
            costs
                .iter()
                .map(|cost| words(&[cost.constraint, &format!("{:.4}", cost.usd_per_hour), cost.lifted])),
        );
        self.columns(&rows, |column| column != 1)
    }

    /// The first row is the header. Words go to the left, and numbers to the right.
    fn columns(self, rows: &[Vec<String>], is_words: fn(usize) -> bool) -> String {
        let rows: Vec<Vec<_>> =
            rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
        let lines = rows.iter().enumerate().map(|(index, row)| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.chars().count());
                if is_words(column) { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
            });
            let line = cells.collect::<Vec<_>>().join("  ").trim_end().to_owned();
            if index == 0 { self.paint(BOLD, &line.to_uppercase()) } else { line }
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    fn paint(self, style: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

fn words(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|cell| (*cell).to_owned()).collect()
}
