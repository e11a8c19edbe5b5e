//! Everything that a plan is made from.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::catalogue::InstanceType;
use crate::daemon::DaemonSet;
use crate::labels::{self, Labels};
use crate::node::Node;
use crate::pod::{Identity, Pod};
use crate::requirements::{Requirement, Requirements};
use crate::resources::Resources;
use crate::storage::Storage;
use crate::taints::Taint;

/// Within each list, names are unique.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The pods that need a node.
    pub pending: Vec<Pod>,
    pub nodes: Vec<Node>,
    pub daemon_sets: Vec<DaemonSet>,
    pub pools: Vec<Pool>,
    /// The labels of each namespace.
    pub namespaces: BTreeMap<String, Labels>,
    pub storage: Storage,
    /// What each commitment still covers. One that is not listed covers nothing.
    pub commitments: BTreeMap<String, Resources>,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub preferences: PreferencePolicy,
    pub min_values: MinValuesPolicy,
    /// Whether pods will be steered to their nodes. If not, fillings that survive any order are preferred.
    pub steering: bool,
    pub effort: Effort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PreferencePolicy {
    /// A preference is a constraint until no node can be had with it.
    #[default]
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MinValuesPolicy {
    #[default]
    Strict,
    /// `minValues` is lowered for a pod that would otherwise get no node from the pool.
    BestEffort,
}

/// How long to search for a lower price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    #[default]
    Full,
    /// A tenth of the steps.
    Quick,
    /// As `Quick` for many pods, and fewer steps for few. Enough to learn roughly what they would cost.
    Brief,
    /// No search. Enough to learn whether pods fit.
    FirstFit,
}

/// A NodePool, with what its node class can launch.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    pub name: String,
    /// A heavier pool is used first, whatever the price. Among equals, price decides.
    pub weight: i32,
    /// The template's labels, and the node class's. `karpenter.sh/nodepool` is implied.
    pub labels: Labels,
    pub requirements: Requirements,
    /// Startup taints are not among them: pods need not tolerate those.
    pub taints: Vec<Taint>,
    /// Caps on the summed capacity of the pool's nodes, and on their number as `nodes`.
    pub limits: Resources,
    /// What counts against the limits already, `nodes` included. A node whose type is not settled
    /// yet counts as its [`PlannedNode::charge`](crate::PlannedNode::charge).
    pub usage: Resources,
    pub instance_types: Arc<[InstanceType]>,
    /// A cap on the pods of a new node, those of DaemonSets included.
    pub max_pods: Option<u32>,
    /// Set for a static pool, which launches nothing for pending pods.
    pub replicas: Option<u32>,
    /// Why the pool can launch nothing at present. It is passed on to the pods that stay pending.
    pub not_ready: Option<String>,
}

impl Snapshot {
    pub fn identity<'a>(&'a self, namespace: &'a str, labels: &'a Labels) -> Identity<'a> {
        Identity { namespace, namespace_labels: self.namespaces.get(namespace), labels }
    }

    /// The DaemonSets in order of name, each as large as its template or any pod of it that runs:
    /// admission may add overhead, sidecars, ports and default requests that no template shows.
    pub(crate) fn daemons_as_admitted(&self) -> Vec<DaemonSet> {
        let mut daemons: BTreeMap<_, _> = self
            .daemon_sets
            .iter()
            .map(|daemon| ((&*daemon.namespace, &*daemon.name), daemon.clone()))
            .collect();
        for pod in self.nodes.iter().flat_map(|node| &node.pods) {
            let owner =
                pod.daemon_set.as_deref().and_then(|name| daemons.get_mut(&(&*pod.key.namespace, name)));
            if let Some(owner) = owner {
                owner.shape.requests.raise_to(&pod.shape.requests);
                for port in &pod.shape.host_ports {
                    if let Err(place) = owner.shape.host_ports.binary_search(port) {
                        owner.shape.host_ports.insert(place, port.clone());
                    }
                }
            }
        }
        daemons.into_values().collect()
    }
}

impl Pool {
    /// All that the pool demands of a node's labels: its requirements, its labels and its name.
    pub fn all_requirements(&self) -> Requirements {
        let mut all = self.requirements.intersection(&Requirements::from_labels(&self.labels));
        all.require(labels::NODE_POOL, Requirement::one_of([&self.name]));
        all
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            preferences: PreferencePolicy::Respect,
            min_values: MinValuesPolicy::Strict,
            steering: true,
            effort: Effort::Full,
        }
    }
}

impl FromStr for PreferencePolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "Respect" => Ok(Self::Respect),
            "Ignore" => Ok(Self::Ignore),
            _ => Err(format!("{text:?} is neither Respect nor Ignore")),
        }
    }
}

impl fmt::Display for PreferencePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for MinValuesPolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "Strict" => Ok(Self::Strict),
            "BestEffort" => Ok(Self::BestEffort),
            _ => Err(format!("{text:?} is neither Strict nor BestEffort")),
        }
    }
}

impl fmt::Display for MinValuesPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
