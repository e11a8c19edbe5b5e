//! What today's nodes tell of their zones and types, beyond the built-in catalogue.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use keelson_api::karpenter::NodePool;
use keelson_api::karpenter::names::{CLASS_GROUP, CLASS_KIND};
use keelson_planner::catalogue::builtin;
use keelson_planner::resources::MEMORY;
use keelson_planner::{CapacityType, InstanceFacts, Node, Pod, Pool, Price, Requirement, labels};
use serde_json::json;

use super::{capacity_type, is_beyond_pools, is_reserved, pool_of};
use crate::Notes;
use crate::manifests::{Found, Manifests, objects};

/// The labels that the catalogue lacks. These are the same for all the virtual sizes of a family.
const OF_FAMILY: [&str; 4] =
    [labels::HYPERVISOR, labels::CPU_MANUFACTURER, labels::ENCRYPTION_IN_TRANSIT, labels::GPU_NAME];
/// These differ by size.
const OF_TYPE: [&str; 6] = [
    labels::CPU_CLOCK_MHZ,
    labels::NITRO_SANDBOX,
    labels::LOCAL_NVME,
    labels::EBS_BANDWIDTH,
    labels::NETWORK_BANDWIDTH,
    labels::GPU_MEMORY,
];

const BURSTABLE: &str = "t";

pub(crate) struct Observed {
    /// In order of name, and with no pods.
    pub nodes: Vec<Node>,
    /// For each type, the node that reports the least memory.
    samples: BTreeMap<String, Node>,
}

impl Observed {
    pub fn new(manifests: &Manifests) -> Self {
        let mut nodes: Vec<_> = objects(&manifests.nodes).map(Node::from_k8s).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let mut samples: BTreeMap<String, Node> = BTreeMap::new();
        // Only Karpenter's nodes have the labels, and only they are sized as its classes say.
        for node in nodes.iter().filter(|node| pool_of(node).is_some() && node.capacity.get(MEMORY) > 0) {
            let Some(name) = node.label(labels::INSTANCE_TYPE) else { continue };
            if samples.get(name).is_none_or(|known| node.capacity.get(MEMORY) < known.capacity.get(MEMORY)) {
                samples.insert(name.to_owned(), node.clone());
            }
        }
        Self { nodes, samples }
    }

    pub fn zones(&self) -> BTreeSet<&str> {
        self.replaceable().filter_map(|node| node.label(labels::ZONE)).collect()
    }

    pub fn zone_id(&self, zone: &str) -> Option<Arc<str>> {
        let mut within = self.nodes.iter().filter(|node| node.label(labels::ZONE) == Some(zone));
        within.find_map(|node| node.label(labels::ZONE_ID)).map(Arc::from)
    }

    pub fn runs_spot(&self, pool: &str) -> bool {
        self.nodes.iter().any(|node| pool_of(node) == Some(pool) && capacity_type(node) == CapacityType::Spot)
    }

    pub fn reserved_nodes(&self, pool: &str) -> usize {
        self.nodes.iter().filter(|node| pool_of(node) == Some(pool) && is_reserved(node)).count()
    }

    /// In bytes, as a kubelet has reported it.
    pub fn memory(&self, instance_type: &str) -> Option<i64> {
        self.samples.get(instance_type).map(|node| node.capacity.get(MEMORY))
    }

    /// The catalogue with what the nodes add, less the types that cannot be held to the pool's requirements.
    pub fn rows_for(
        &self,
        pool: &Pool,
        notes: &mut Notes,
    ) -> impl Iterator<Item = (InstanceFacts, Price)> + use<'_> {
        let is_required = |key: &&str| !self.nodes.is_empty() && pool.requirements.get(key).is_some();
        let required: Vec<_> = OF_FAMILY.into_iter().chain(OF_TYPE).filter(is_required).collect();
        for key in &required {
            let known = if OF_FAMILY.contains(key) { "families" } else { "types" };
            notes.insert(format!(
                "NodePool {} selects by {key}, which is known only for the {known} that run today",
                pool.name
            ));
        }
        builtin::rows().filter_map(move |(mut facts, price)| {
            let is_known = |key: &&str| {
                let is_moot = facts.gpus.is_empty() && [labels::GPU_NAME, labels::GPU_MEMORY].contains(key);
                is_moot || self.witness(&facts.name, key).is_some()
            };
            required.iter().all(is_known).then_some(())?;
            self.complete(&mut facts);
            Some((facts, price))
        })
    }

    /// For a cluster that has never had a NodePool, one that allows the like of its nodes.
    pub fn likely_pool(&self, notes: &mut Notes) -> Result<Option<Found<NodePool>>> {
        let types: Vec<_> = self.replaceable().filter_map(|node| node.label(labels::INSTANCE_TYPE)).collect();
        if self.nodes.iter().any(|node| pool_of(node).is_some()) {
            notes.insert("the nodes belong to NodePools, but no NodePool was read".to_owned());
            return Ok(None);
        } else if types.is_empty() {
            return Ok(None);
        }
        let architectures: BTreeSet<_> =
            self.replaceable().map(|node| node.label(labels::ARCH).unwrap_or("amd64")).collect();
        let running = types.iter().filter_map(|name| category(name));
        let categories: BTreeSet<_> = running.chain(["c", "m", "r"]).collect();
        let [architectures, categories] = [architectures, categories].map(Vec::from_iter);
        notes.insert(format!(
            "there is no NodePool, so one is assumed: {}, in the categories {}, after the second generation",
            architectures.join(" or "),
            categories.join(", ")
        ));
        let spec = json!({
            "nodeClassRef": {"group": CLASS_GROUP, "kind": CLASS_KIND, "name": "assumed"},
            "requirements": [
                {"key": labels::ARCH, "operator": "In", "values": architectures},
                {"key": labels::CATEGORY, "operator": "In", "values": categories},
                {"key": labels::GENERATION, "operator": "Gt", "values": ["2"]},
            ],
        });
        let object = NodePool::new("assumed", serde_json::from_value(json!({"template": {"spec": spec}}))?);
        Ok(Some(Found { place: "the assumed NodePool".to_owned(), object, is_stored: false }))
    }

    fn replaceable(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !is_beyond_pools(node))
    }

    /// A node whose label, or lack of it, holds for the type too.
    fn witness(&self, instance_type: &str, key: &str) -> Option<&Node> {
        let relative = || {
            let (family, _) = instance_type.split_once('.')?;
            let prefix = format!("{family}.");
            let after = self.samples.range(prefix.clone()..);
            let mut relatives = after.take_while(|(name, _)| name.starts_with(&prefix));
            let is_alike = |name: &str| name.contains("metal") == instance_type.contains("metal");
            relatives.find(|(name, _)| is_alike(name)).map(|(_, node)| node)
        };
        self.samples.get(instance_type).or_else(|| OF_FAMILY.contains(&key).then(relative)?)
    }

    fn complete(&self, facts: &mut InstanceFacts) {
        fn parsed<T: FromStr>(label: Option<&str>) -> Option<T> {
            label?.parse().ok()
        }
        if self.samples.is_empty() {
            return;
        }
        let name = facts.name.clone();
        let label = |key| self.witness(&name, key)?.label(key);
        facts.hypervisor = parsed(label(labels::HYPERVISOR));
        facts.cpu_manufacturer = parsed(label(labels::CPU_MANUFACTURER));
        facts.encryption_in_transit = parsed(label(labels::ENCRYPTION_IN_TRANSIT));
        facts.sustained_clock_mhz = parsed(label(labels::CPU_CLOCK_MHZ));
        facts.nitro_enclaves = parsed(label(labels::NITRO_SANDBOX));
        facts.local_nvme_gb = parsed(label(labels::LOCAL_NVME));
        facts.ebs_bandwidth_mbps = parsed(label(labels::EBS_BANDWIDTH));
        facts.network_bandwidth_mbps = parsed(label(labels::NETWORK_BANDWIDTH));
        for gpu in &mut facts.gpus {
            gpu.name = parsed(label(labels::GPU_NAME));
            gpu.memory_mib = parsed(label(labels::GPU_MEMORY));
        }
    }
}

/// Nobody chose the assumed pool, so one arm64, spot or burstable node must not open its kind to every pod.
pub(super) fn hold_to_the_like_of(home: &Node, pod: &mut Pod) {
    let is_burstable = home.label(labels::INSTANCE_TYPE).and_then(category) == Some(BURSTABLE);
    for term in &mut Arc::make_mut(&mut pod.shape).terms {
        term.require(labels::CAPACITY_TYPE, Requirement::one_of([capacity_type(home).as_str()]));
        if let Some(architecture) = home.label(labels::ARCH) {
            term.require(labels::ARCH, Requirement::one_of([architecture]));
        }
        if !is_burstable {
            term.require(labels::CATEGORY, Requirement::none_of([BURSTABLE]));
        }
    }
}

fn category(instance_type: &str) -> Option<&str> {
    instance_type.split(|c: char| !c.is_ascii_lowercase()).next()
}
