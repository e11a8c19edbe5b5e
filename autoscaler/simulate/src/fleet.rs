//! A fleet in figures, counted in the same way for today's nodes and for planned ones.

use std::collections::BTreeMap;

use keelson_planner::resources::{CPU, MEMORY};
use keelson_planner::{Price, Resources};
use serde::Serialize;

/// As AWS counts them in its own estimates.
pub(crate) const HOURS_A_MONTH: f64 = 730.0;

/// One node.
pub(crate) struct Load<'a> {
    pub instance_type: &'a str,
    pub usd_per_hour: f64,
    pub is_spot: bool,
    /// Without those of DaemonSets.
    pub pods: usize,
    pub usage: Usage,
}

/// Of CPU and memory: what is requested, and what is allocatable.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage([(f64, f64); 2]);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fleet {
    pub usd_per_hour: f64,
    pub nodes: usize,
    pub pods: usize,
    pub cpu_utilisation: Option<f64>,
    pub memory_utilisation: Option<f64>,
    pub instance_types: BTreeMap<String, OfType>,
    /// The part of the price that is not for spot nodes.
    #[serde(skip)]
    pub on_demand_usd_per_hour: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OfType {
    pub nodes: usize,
    pub usd_per_hour: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Comparison {
    pub today: Fleet,
    pub planned: Fleet,
    /// Negative if the plan is dearer. `None` where the two fleets do not do the same work.
    pub saving_usd_per_hour: Option<f64>,
    pub left_out: Vec<LeftOut>,
    /// Why the saving may be overstated, as printable sentences. They go wherever the verdict goes.
    pub caveats: Vec<String>,
    /// Why no saving can be stated, if none can.
    #[serde(skip)]
    pub obstacle: Option<&'static str>,
}

/// A node that counts on neither side.
#[derive(Debug, Serialize)]
pub(crate) struct LeftOut {
    pub node: String,
    pub reason: &'static str,
}

impl Usage {
    pub fn new(requested: &Resources, allocatable: &Resources) -> Self {
        Self([CPU, MEMORY].map(|name| (requested.get(name) as f64, allocatable.get(name) as f64)))
    }
}

impl Fleet {
    pub fn of<'a>(loads: impl Iterator<Item = Load<'a>>) -> Self {
        let (mut fleet, mut usage) = (Self::default(), Usage::default());
        for load in loads {
            let of_type = fleet.instance_types.entry(load.instance_type.to_owned()).or_default();
            of_type.nodes += 1;
            of_type.usd_per_hour = to_millionths(of_type.usd_per_hour + load.usd_per_hour);
            fleet.nodes += 1;
            fleet.pods += load.pods;
            fleet.usd_per_hour = to_millionths(fleet.usd_per_hour + load.usd_per_hour);
            if !load.is_spot {
                fleet.on_demand_usd_per_hour =
                    to_millionths(fleet.on_demand_usd_per_hour + load.usd_per_hour);
            }
            for (sum, (requested, allocatable)) in usage.0.iter_mut().zip(load.usage.0) {
                // The pods of a node that reports no size must not count against the other nodes.
                if allocatable > 0.0 {
                    *sum = (sum.0 + requested, sum.1 + allocatable);
                }
            }
        }
        [fleet.cpu_utilisation, fleet.memory_utilisation] = usage.0.map(|(requested, allocatable)| {
            (allocatable > 0.0).then(|| to_millionths(requested / allocatable))
        });
        fleet
    }

    /// Of CPU and of memory.
    pub fn utilisation(&self) -> [Option<f64>; 2] {
        [self.cpu_utilisation, self.memory_utilisation]
    }
}

impl Comparison {
    /// The nodes that are left out, by reason.
    pub fn left_out_by_reason(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.left_out.iter().for_each(|it| by_reason.entry(it.reason).or_default().push(it.node.as_str()));
        by_reason
    }

    /// The outcome, in one sentence.
    pub fn verdict(&self) -> String {
        let Some(saving) = self.saving_usd_per_hour else {
            return format!("No saving can be stated: {}", self.obstacle.unwrap_or_default());
        };
        // Of the figures as they are shown, so that a reader who subtracts them gets the same.
        let gap = (a_month(self.today.usd_per_hour) - a_month(self.planned.usd_per_hour)).abs();
        if gap == 0.0 {
            return "The plan costs the same as today's fleet".to_owned();
        }
        let way = if saving > 0.0 { "less" } else { "more" };
        let share = 100.0 * saving.abs() / self.today.usd_per_hour;
        let share = if share.is_finite() && share >= 0.5 { format!(" ({share:.0}%)") } else { String::new() };
        format!("The plan costs {} a month{share} {way} than today's fleet", whole_dollars(gap))
    }
}

/// The types of the fleets, the dearest first, each with its part in every fleet.
pub(crate) fn by_type<'a>(fleets: &[&'a Fleet]) -> Vec<(&'a str, Vec<OfType>)> {
    let parts =
        |name| fleets.iter().map(|it| it.instance_types.get(name).copied().unwrap_or_default()).collect();
    let names = fleets.iter().flat_map(|fleet| fleet.instance_types.keys());
    let types: BTreeMap<_, Vec<OfType>> = names.map(|name| (name.as_str(), parts(name))).collect();
    let mut types = Vec::from_iter(types);
    let most = |parts: &[OfType]| parts.iter().map(|part| part.usd_per_hour).fold(0.0, f64::max);
    types.sort_by(|a, b| most(&b.1).total_cmp(&most(&a.1)));
    types
}

/// Each price is rounded to a millionth, so that the nodes add up to the total.
pub(crate) fn dollars(prices: impl IntoIterator<Item = Price>) -> f64 {
    prices.into_iter().fold(0.0, |sum, price| sum + (price.nanodollars() as f64 / 1e3).round()) / 1e6
}

pub(crate) fn to_millionths(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

/// An hourly price as whole dollars a month: `$1,250`.
pub(crate) fn monthly(usd_per_hour: f64) -> String {
    whole_dollars(a_month(usd_per_hour))
}

fn a_month(usd_per_hour: f64) -> f64 {
    (usd_per_hour * HOURS_A_MONTH).round()
}

fn whole_dollars(amount: f64) -> String {
    let mut digits = format!("{amount:.0}");
    for place in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(place, ',');
    }
    format!("${digits}")
}
