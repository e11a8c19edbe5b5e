//! What a simulation found. It is JSON as it stands, and its modules make a table and a page of it.

mod html;
mod markup;
mod table;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use keelson_planner::{CapacityType, Plan, PlannedNode, PodKey, Reason, Resources, Snapshot};
use serde::Serialize;

use crate::Notes;
use crate::cluster::Today;
use crate::constraints::Cost;
use crate::fleet::{Comparison, Fleet, Load, Usage, dollars};
use crate::text::{is_unprintable, percent, printable};

/// Serializes as the JSON output, and displays as the table.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    usd_per_hour: f64,
    /// Left out where first fit places a different number of pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_fit_usd_per_hour: Option<f64>,
    solve_seconds: f64,
    nodes: Vec<NodeLine>,
    unschedulable: Vec<Unschedulable>,
    /// Where the input has nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<Comparison>,
    /// The dearest first, if they were looked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    constraints: Option<Vec<Cost>>,
    /// What was skipped or assumed, as printable lines.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeLine {
    pool: String,
    instance_type: String,
    zone: String,
    capacity_type: &'static str,
    usd_per_hour: f64,
    pods: Vec<String>,
    buffer_pods: usize,
    fallback_types: Vec<String>,
    #[serde(skip)]
    usage: Usage,
}

#[derive(Debug, Serialize)]
struct Unschedulable {
    pod: String,
    reason: String,
    /// By pool.
    pools: BTreeMap<String, String>,
}

/// All that a report is made from, beside the snapshot.
pub(crate) struct Findings {
    /// In the order of the snapshot's first nodes.
    pub static_nodes: Vec<PlannedNode>,
    pub plan: Plan,
    pub first_fit: Plan,
    pub solve_time: Duration,
    pub today: Option<Today>,
    pub constraints: Option<Vec<Cost>>,
}

impl Report {
    pub(crate) fn new(snapshot: &Snapshot, findings: Findings, mut notes: Notes) -> Self {
        let Findings { static_nodes: mut nodes, plan, first_fit, solve_time, today, constraints } = findings;
        let pods: HashMap<_, _> = snapshot.pending.iter().map(|pod| (&pod.key, pod)).collect();
        let mut statics: HashMap<_, _> =
            snapshot.nodes.iter().map(|node| &node.name).zip(&mut nodes).collect();
        for placement in &plan.placements {
            if let Some((node, pod)) = statics.get_mut(&placement.node).zip(pods.get(&placement.pod)) {
                node.pods.push(pod.key.clone());
                node.requests.add(&pod.shape.requests);
            }
        }
        let is_comparable = first_fit.unschedulable.len() == plan.unschedulable.len();
        let first_fit_usd_per_hour =
            is_comparable.then(|| dollars(nodes.iter().chain(&first_fit.nodes).map(|node| node.price)));
        nodes.extend(plan.nodes);
        if nodes
            .iter()
            .any(|node| node.offerings.iter().any(|offering| offering.capacity_type.as_str() == "spot"))
        {
            notes.insert("spot is priced as on demand, unless a NodeOverlay says otherwise".to_owned());
        }
        let mut lines: Vec<_> = nodes.iter().map(|node| NodeLine::new(snapshot, node)).collect();
        lines.sort_by(|a, b| {
            a.pool.cmp(&b.pool).then(b.usd_per_hour.total_cmp(&a.usd_per_hour)).then(a.kind().cmp(&b.kind()))
        });
        let mut unschedulable: Vec<_> =
            today.iter().flat_map(Today::stranded).chain(&plan.unschedulable).collect();
        unschedulable.sort_by_key(|pod| &pod.pod);
        let unplanned = &plan.unschedulable;
        let planned = || Fleet::of(lines.iter().map(NodeLine::load));
        Self {
            comparison: today.as_ref().map(|today| today.beside(planned(), unplanned, &mut notes)),
            constraints,
            usd_per_hour: dollars(nodes.iter().map(|node| node.price)),
            first_fit_usd_per_hour,
            solve_seconds: solve_time.as_micros() as f64 / 1e6,
            nodes: lines,
            unschedulable: unschedulable
                .iter()
                .map(|pod| Unschedulable::new(&pod.pod, &pod.reason))
                .collect(),
            notes: notes.iter().map(|note| printable(note)).collect(),
        }
    }

    pub fn to_json(&self) -> serde_json::Result<String> {
        let mut json = String::new();
        for character in serde_json::to_string_pretty(self)?.chars() {
            // JSON demands escapes for only some of what a terminal acts on.
            if character != '\n' && is_unprintable(character) {
                json += &format!("\\u{:04x}", u32::from(character));
            } else {
                json.push(character);
            }
        }
        Ok(json)
    }

    fn planned(&self) -> Fleet {
        Fleet::of(self.nodes.iter().map(NodeLine::load))
    }

    /// A header, and one row for each run of nodes that are alike. The first four cells are words.
    fn rows(&self) -> Vec<Vec<String>> {
        let runs = self.nodes.chunk_by(|a, b| a.kind() == b.kind() && a.usd_per_hour == b.usd_per_hour);
        let rows = runs.map(|alike| {
            let fleet = Fleet::of(alike.iter().map(NodeLine::load));
            let pods = fleet.pods + alike.iter().map(|node| node.buffer_pods).sum::<usize>();
            let [cpu, memory] = fleet.utilisation().map(|share| percent(share.unwrap_or_default()));
            let numbers = [
                fleet.nodes.to_string(),
                pods.to_string(),
                cpu,
                memory,
                format!("{:.4}", fleet.usd_per_hour),
            ];
            alike[0].kind().map(str::to_owned).into_iter().chain(numbers).collect()
        });
        let header = ["Pool", "Type", "Zone", "Capacity", "Nodes", "Pods", "CPU", "Memory", "$/hour"];
        std::iter::once(header.map(str::to_owned).into()).chain(rows).collect()
    }

    /// The pods that get no node, by reason.
    fn without_node(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in &self.unschedulable {
            by_reason.entry(pod.reason.as_str()).or_default().push(pod.pod.as_str());
        }
        by_reason
    }
}

impl NodeLine {
    fn new(snapshot: &Snapshot, node: &PlannedNode) -> Self {
        let first = &node.offerings[0];
        let mut types = snapshot
            .pools
            .iter()
            .filter(|pool| pool.name == node.pool)
            .flat_map(|pool| pool.instance_types.iter());
        let known = types.find(|known| known.name == first.instance_type);
        let (spare, mut pods): (Vec<_>, Vec<_>) = node.pods.iter().partition(|pod| pod.buffer().is_some());
        pods.sort();
        Self {
            pool: node.pool.clone(),
            instance_type: first.instance_type.to_string(),
            zone: first.zone.to_string(),
            capacity_type: first.capacity_type.as_str(),
            usd_per_hour: dollars([node.price]),
            pods: pods.iter().map(ToString::to_string).collect(),
            buffer_pods: spare.len(),
            fallback_types: node.instance_types[1..].to_vec(),
            usage: Usage::new(
                &node.requests,
                known.map_or(&Resources::default(), |known| &known.allocatable),
            ),
        }
    }

    fn load(&self) -> Load<'_> {
        let (instance_type, usd_per_hour) = (self.instance_type.as_str(), self.usd_per_hour);
        let is_spot = self.capacity_type == CapacityType::Spot.as_str();
        Load { instance_type, usd_per_hour, is_spot, pods: self.pods.len(), usage: self.usage }
    }

    fn kind(&self) -> [&str; 4] {
        [&self.pool, &self.instance_type, &self.zone, self.capacity_type]
    }
}

impl Unschedulable {
    fn new(pod: &PodKey, reason: &Reason) -> Self {
        let pools = if let Reason::Pools(pools) = reason { pools.as_slice() } else { &[] };
        let pools = pools.iter().map(|(pool, reason)| (pool.clone(), reason.to_string())).collect();
        Self { pod: pod.to_string(), reason: reason.to_string(), pools }
    }
}
