//! A node that exists, or that has been asked for and is on its way.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1 as core;
use keelson_api::quantity::QuantityText;

use crate::labels::{self, Labels};
use crate::pod::{Pod, PodKey};
use crate::resources::{self, Resources};
use crate::storage::AttachLimits;
use crate::taints::Taint;

/// On Fargate, a node is made for one pod.
const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

/// For a node that is on its way, fill in the labels, taints and allocatable that it will have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// What counts against limits and commitments. Pods have `allocatable`.
    pub capacity: Resources,
    pub allocatable: Resources,
    pub attach_limits: AttachLimits,
    /// The keys in `labels` whose values are a guess until the node is launched. A pod that reads one
    /// goes here only if it is promised.
    pub unsettled: BTreeSet<String>,
    /// The pods that are bound to it and have not finished.
    pub pods: Vec<Pod>,
    /// It has not finished starting, so nodes that have are filled first.
    pub in_flight: bool,
    /// It takes no more pods, as when it is being deleted. Those on it still repel others.
    pub closed: bool,
    /// Pending pods that an earlier plan meant for it. They go first: packed afresh, the pods of a
    /// tight plan might not fit the very nodes that were launched for them.
    pub promised: Vec<PodKey>,
    /// Pending pods that are not to be planned onto it, as when kube-scheduler keeps them off.
    pub refused: Vec<PodKey>,
}

impl Node {
    /// The node as it is now, with no pods. A cordon becomes its taint, a node that is being deleted
    /// or is Fargate's is closed, and an amount that cannot be read counts as none.
    pub fn from_k8s(node: &core::Node) -> Self {
        let mut node_labels = node.metadata.labels.clone().unwrap_or_default();
        for (key, value) in node.metadata.labels.iter().flatten() {
            if labels::canonical(key) != key {
                node_labels.remove(key);
                node_labels.entry(labels::canonical(key).to_owned()).or_insert_with(|| value.clone());
            }
        }
        let spec = node.spec.as_ref();
        let mut taints: Vec<_> =
            spec.and_then(|spec| spec.taints.as_ref()).into_iter().flatten().map(Taint::from_k8s).collect();
        let cordon = Taint::new("node.kubernetes.io/unschedulable", "", "NoSchedule");
        if spec.is_some_and(|spec| spec.unschedulable == Some(true)) && !taints.contains(&cordon) {
            taints.push(cordon);
        }
        let amounts = |list: Option<&BTreeMap<String, QuantityText>>| -> Resources {
            let amounts = list.into_iter().flatten().filter_map(|(name, text)| {
                Some((name.as_str(), resources::amount_of(name, resources::read(name, &text.0).ok()?)))
            });
            amounts.collect()
        };
        let status = node.status.as_ref();
        let is_fargate = node_labels.get(COMPUTE_TYPE).is_some_and(|kind| kind == "fargate");
        Self {
            name: node.metadata.name.clone().unwrap_or_default(),
            labels: node_labels,
            taints,
            capacity: amounts(status.and_then(|status| status.capacity.as_ref())),
            allocatable: amounts(status.and_then(|status| status.allocatable.as_ref())),
            closed: is_fargate || node.metadata.deletion_timestamp.is_some(),
            ..Self::default()
        }
    }

    /// A registered node as it will be once it has started: without its startup and ephemeral
    /// taints, and with the `expected` amount of whatever it does not report yet, such as GPUs.
    pub fn once_started(mut self, startup_taints: &[Taint], expected: &Resources) -> Self {
        self.in_flight = true;
        self.taints.retain(|taint| {
            let is_startup = |startup: &Taint| startup.key == taint.key && startup.effect == taint.effect;
            !taint.is_ephemeral() && !startup_taints.iter().any(is_startup)
        });
        for (name, amount) in expected.iter() {
            if self.allocatable.get(name) == 0 {
                self.allocatable.set(name, amount);
            }
        }
        self
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let once_joined = || labels::once_joined(key).filter(|_| self.in_flight);
        self.labels.get(key).map(String::as_str).or_else(once_joined)
    }
}
