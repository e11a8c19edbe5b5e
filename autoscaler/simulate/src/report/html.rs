//! A report as one page that needs no script and fetches nothing.

use super::Report;
use super::markup::{Markup, all, classed, tag, tag_with};
use crate::constraints::Cost;
use crate::fleet::{Comparison, Fleet, HOURS_A_MONTH, OfType, by_type, monthly};
use crate::text::{a_few, counted, percent};

const HEAD: &str = concat!(
    r#"<meta charset="utf-8"/><meta name="viewport" content="width=device-width, initial-scale=1"/>"#,
    r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"/>"#,
    "<title>Fleet report</title><style>",
    include_str!("page.css"),
    "</style>",
);
/// The chart of types sums the rest in one row.
const TYPES_SHOWN: usize = 12;

/// A fleet under the name that the page gives it. Its class gives it a colour.
struct Series<'a> {
    name: &'static str,
    class: &'static str,
    fleet: &'a Fleet,
}

struct Bar {
    class: &'static str,
    length: f64,
    /// The figure beside it.
    label: String,
}

impl Report {
    /// `origin` says what was read, and when.
    pub fn to_html(&self, origin: &str) -> String {
        let planned = self.planned();
        let today = self.comparison.as_ref().map(|it| &it.today).filter(|today| today.nodes > 0);
        let mut series = Vec::from_iter(today.map(|fleet| Series { name: "Today", class: "today", fleet }));
        series.push(Series { name: "Planned", class: "planned", fleet: &planned });
        let headline = self.comparison.as_ref().map_or_else(
            || format!("The planned fleet costs {} a month", monthly(self.usd_per_hour)),
            Comparison::verdict,
        );

        let caveats = self.comparison.iter().flat_map(|comparison| &comparison.caveats);
        let caveats = all(caveats.map(|caveat| classed("p", "warning", format!("{caveat}."))));

        let mut parts = vec![
            tag("header", all([classed("p", "aside", origin), tag("h1", headline), caveats, self.warning()])),
            classed("div", "tiles", all(series.iter().map(tile))),
        ];
        if today.is_some() || !self.nodes.is_empty() {
            parts.push(classed("div", "pair", all([self.price(&series), utilisation(&series)])));
            parts.push(types(&series));
        }
        parts.extend(self.constraints.as_deref().map(|costs| constraints(costs, self.usd_per_hour)));
        parts.extend([self.exceptions(), self.node_table(), self.method()]);
        let page = all([tag("head", Markup::literal(HEAD)), tag("body", tag("main", all(parts)))]);
        format!("<!DOCTYPE html>\n{}\n", tag_with("html", &[("lang", "en")], page).into_string())
    }

    /// What the headline does not cover.
    fn warning(&self) -> Markup {
        let left_out = self.comparison.as_ref().map_or(0, |comparison| comparison.left_out.len());
        let gaps = [
            (self.unschedulable.len(), "pod", "with no planned node"),
            (left_out, "node", "in today's fleet"),
        ];
        let gaps = gaps.iter().filter(|(count, ..)| *count > 0);
        let gaps: Vec<_> =
            gaps.map(|(count, noun, rest)| format!("{} {rest}", counted(*count, noun))).collect();
        if gaps.is_empty() {
            return Markup::default();
        }
        classed("p", "warning", format!("Left out of the figures, and listed below: {}.", gaps.join(" and ")))
    }

    fn price(&self, series: &[Series<'_>]) -> Markup {
        let row =
            |name: &str, class, length| (name.into(), vec![Bar { class, length, label: monthly(length) }]);
        let first_fit = self.first_fit_usd_per_hour.filter(|_| series.len() == 1);
        let mut rows = Vec::from_iter(first_fit.map(|price| row("First fit", "today", price)));
        rows.extend(series.iter().map(|it| row(it.name, it.class, it.fleet.usd_per_hour)));
        let about = match first_fit {
            Some(_) => "A month. First fit fills nodes first, and chooses their types afterwards.",
            None => "A month, for the instances alone.",
        };
        section("Price", about, chart(rows, 0.0))
    }

    fn exceptions(&self) -> Markup {
        let item = |names: &[&str], why: String| tag("li", all([tag("strong", a_few(names)), why.into()]));
        let pods =
            self.without_node().into_iter().map(|(why, pods)| item(&pods, format!(": no node. {why}")));
        let nodes = self.comparison.iter().flat_map(Comparison::left_out_by_reason);
        let items: Vec<_> = pods.chain(nodes.map(|(why, nodes)| item(&nodes, format!(": {why}")))).collect();
        if items.is_empty() {
            return Markup::default();
        }
        section("Left out", "These count towards no figure on this page.", tag("ul", all(items)))
    }

    fn node_table(&self) -> Markup {
        if self.nodes.is_empty() {
            return Markup::default();
        }
        let rows = self.rows().into_iter().enumerate().map(|(index, row)| {
            let cells = row.into_iter().enumerate().map(|(column, cell)| {
                classed(
                    if index == 0 { "th" } else { "td" },
                    if column < 4 { "words" } else { "number" },
                    cell,
                )
            });
            tag("tr", all(cells))
        });
        let about = "A row is all the nodes of one pool, type, zone and capacity type.";
        section("The planned nodes", about, classed("div", "scroll", tag("table", all(rows))))
    }

    fn method(&self) -> Markup {
        let about = format!(
            "keelson simulate packed the pods afresh by their requests, with the planner that its controller \
             uses, and changed nothing. A running fleet drifts from a fresh packing as pods come and go, so \
             expect it to cost somewhat more. Prices are the on-demand list prices of us-east-1, unless a \
             NodeOverlay says otherwise. A month is {HOURS_A_MONTH} hours."
        );
        section("Method and notes", &about, tag("ul", all(self.notes.iter().map(|note| tag("li", note)))))
    }
}

fn tile(series: &Series<'_>) -> Markup {
    let Fleet { usd_per_hour, nodes, pods, .. } = *series.fleet;
    let price = all([monthly(usd_per_hour).into(), tag("small", " a month")]);
    let size = format!("{} on {}, ${usd_per_hour:.4} an hour", counted(pods, "pod"), counted(nodes, "node"));
    let lines = [tag("h2", series.name), classed("p", "figure", price), classed("p", "aside", size)];
    classed("div", &format!("tile {}", series.class), all(lines))
}

fn utilisation(series: &[Series<'_>]) -> Markup {
    let rows = ["CPU", "Memory"].into_iter().enumerate().map(|(resource, name)| {
        let bars = series.iter().map(|it| {
            let share = it.fleet.utilisation()[resource];
            let label = share.map_or("unknown".to_owned(), percent);
            Bar { class: it.class, length: share.unwrap_or_default(), label }
        });
        (name.into(), bars.collect())
    });
    let about = "The part of what nodes offer that pods request.";
    section("Utilisation", about, all([chart(rows.collect(), 1.0), legend(series)]))
}

fn types(series: &[Series<'_>]) -> Markup {
    let mut types = by_type(&series.iter().map(|it| it.fleet).collect::<Vec<_>>());
    let others = format!("{} other types", types.len().saturating_sub(TYPES_SHOWN - 1));
    if types.len() > TYPES_SHOWN {
        let mut sums = vec![OfType::default(); series.len()];
        for (_, parts) in types.split_off(TYPES_SHOWN - 1) {
            for (sum, part) in sums.iter_mut().zip(parts) {
                sum.nodes += part.nodes;
                sum.usd_per_hour += part.usd_per_hour;
            }
        }
        types.push((&others, sums));
    }
    let rows = types.into_iter().map(|(name, parts)| {
        let bars = series.iter().zip(parts).filter(|(_, part)| part.nodes > 0).map(|(it, part)| {
            let label = format!("{}, {}", counted(part.nodes, "node"), monthly(part.usd_per_hour));
            Bar { class: it.class, length: part.usd_per_hour, label }
        });
        (name.into(), bars.collect())
    });
    let about = "What each instance type costs a month.";
    section("Nodes by type", about, all([chart(rows.collect(), 0.0), legend(series)]))
}

fn constraints(costs: &[Cost], planned_usd_per_hour: f64) -> Markup {
    const TITLE: &str = "The constraints that cost most";
    if costs.is_empty() {
        return section(TITLE, "No family of constraint costs more than 1% of the plan.", Markup::default());
    }
    let rows = costs.iter().map(|cost| {
        let length = cost.usd_per_hour;
        let label = format!("{} ({})", monthly(length), percent(length / planned_usd_per_hour));
        let name = all([cost.constraint.into(), tag("small", format!("if {}", cost.lifted))]);
        (name, vec![Bar { class: "cost", length, label }])
    });
    let about =
        "How much less the plan would cost a month without each. They overlap, so they do not add up.";
    section(TITLE, about, classed("div", "explained", chart(rows.collect(), 0.0)))
}

fn section(title: &str, about: &str, content: Markup) -> Markup {
    tag("section", all([tag("h2", title), classed("p", "aside", about), content]))
}

fn legend(series: &[Series<'_>]) -> Markup {
    let keys = series.iter().filter(|_| series.len() > 1);
    classed("p", "legend", all(keys.map(|it| classed("span", it.class, it.name))))
}

/// Bars on one scale from zero, which reaches `least_scale` at least. The words stay outside the SVG, so
/// that they wrap on a small screen.
fn chart(rows: Vec<(Markup, Vec<Bar>)>, least_scale: f64) -> Markup {
    let scale = rows.iter().flat_map(|(_, bars)| bars).map(|bar| bar.length).fold(least_scale, f64::max);
    let draw = |bar: Bar| {
        let width = format!("{:.2}%", if scale > 0.0 { 100.0 * bar.length / scale } else { 0.0 });
        let shape = tag_with("rect", &[("width", &width), ("height", "100%"), ("rx", "2")], "");
        let name = format!("{}: {}", bar.class, bar.label);
        let picture = tag_with("svg", &[("class", bar.class), ("role", "img"), ("aria-label", &name)], shape);
        classed("div", "bar", all([picture, tag("span", bar.label)]))
    };
    let rows = rows
        .into_iter()
        .flat_map(|(name, bars)| [tag("dt", name), tag("dd", all(bars.into_iter().map(draw)))]);
    classed("dl", "chart", all(rows))
}
