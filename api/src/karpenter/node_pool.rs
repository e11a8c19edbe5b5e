//! `NodePool`: which nodes may be launched, and when they may be removed.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::admission::{DURATION, DURATION_OR_NEVER, node_labels, quantities, rules};
use super::template::{NodeClassRef, Requirement, ResourceList, Taint};
use crate::condition::Condition;

/// The nodes that the pool may launch.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.sh", version = "v1", kind = "NodePool", status = "NodePoolStatus")]
#[kube(category = "karpenter", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A family of nodes that are launched for pending pods. Deleting it drains and terminates them.")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.nodes"))]
#[kube(
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.template.spec.nodeClassRef.name"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn = r#"{"name":"Weight","type":"integer","priority":1,"jsonPath":".spec.weight"}"#,
    printcolumn = r#"{"name":"CPU","type":"string","priority":1,"jsonPath":".status.resources.cpu"}"#,
    printcolumn = r#"{"name":"Memory","type":"string","priority":1,"jsonPath":".status.resources.memory"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.replicas) == has(oldSelf.replicas)", "replicas cannot be added to a pool or removed from it"),
    ("!has(self.replicas) || !has(self.weight)", "a pool with replicas cannot have a weight"),
    (
        "!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",
        "a pool with replicas can limit only nodes",
    ),
])))]
pub struct NodePoolSpec {
    /// What each of the pool's NodeClaims is made from.
    pub template: ClaimTemplate,
    /// When nodes may be removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = {"consolidateAfter": "0s"}))]
    pub disruption: Option<Disruption>,
    /// The most capacity that the pool may have, by resource. The key nodes limits their number.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub limits: ResourceList,
    /// Pools with a higher weight are tried first. Unset counts as 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<i32>,
    /// A fixed number of nodes, kept whether or not pods need them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
    /// The most pods on one new node, those of DaemonSets included. It bounds what one failure takes down.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_pods_per_node: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimTemplate {
    /// Labels and annotations for each NodeClaim and its Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// What each node must be.
    pub spec: TemplateSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels for each node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "node_labels")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for each node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSpec {
    /// The class that says how nodes are set up.
    #[schemars(extend("x-kubernetes-validations" = rules(&[
        ("self.group == oldSelf.group && self.kind == oldSelf.kind", "the class's group and kind cannot change"),
    ])))]
    pub node_class_ref: NodeClassRef,
    /// Constraints on a node's labels. All of them must hold.
    #[schemars(length(max = 100), extend("x-kubernetes-validations" = rules(&[
        ("self.all(r, r.key != 'karpenter.sh/nodepool')", "karpenter.sh/nodepool is set from the pool's name"),
    ])))]
    pub requirements: Vec<Requirement>,
    /// Taints that each node keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Taints that something on the node removes once it is set up. Pods need not tolerate them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
    /// The age at which a node is drained and removed, or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION_OR_NEVER), extend("default" = "720h"))]
    pub expire_after: Option<String>,
    /// The longest that a drain may take. Unset, it waits for ever for pods that may not be evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION))]
    pub termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// How long after its last pod came or went a node may be removed, or Never.
    #[schemars(pattern(DURATION_OR_NEVER))]
    pub consolidate_after: String,
    /// Which nodes may be removed to save money.
    #[serde(default)]
    pub consolidation_policy: ConsolidationPolicy,
    /// How many nodes may be removed at once. The strictest budget that applies wins.
    #[serde(default = "default_budgets")]
    #[schemars(length(max = 50))]
    pub budgets: Vec<Budget>,
    /// How long before its expiry a node is replaced as if it had drifted, but never in the first half of its life.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION))]
    pub rotate_before: Option<String>,
}

impl Default for Disruption {
    fn default() -> Self {
        Self {
            consolidate_after: "0s".to_owned(),
            consolidation_policy: ConsolidationPolicy::default(),
            budgets: default_budgets(),
            rotate_before: None,
        }
    }
}

fn default_budgets() -> Vec<Budget> {
    vec![Budget { nodes: "10%".to_owned(), reasons: Vec::new(), schedule: None, duration: None }]
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.schedule) == has(self.duration)", "schedule and duration must be set together"),
])))]
pub struct Budget {
    /// A number of nodes, or a percentage of the pool, rounded up.
    #[schemars(pattern("^([0-9]+|(100|[0-9]{1,2})%)$"), extend("default" = "10%"))]
    pub nodes: String,
    /// The reasons for removal that the budget applies to. Unset, it applies to all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub reasons: Vec<DisruptionReason>,
    /// When the budget starts to apply: five cron fields in UTC, or a word such as @daily.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(
        r"^(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|\s*\S+(\s+\S+){4,}\s*)$"
    ))]
    pub schedule: Option<String>,
    /// How long the budget applies from each start, in hours and minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^([0-9]+h([0-9]+m)?|[0-9]+m)(0s)?$"))]
    pub duration: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionReason {
    Underutilized,
    Empty,
    Drifted,
}

impl DisruptionReason {
    /// As conditions and Events have it. In lower case, it is a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Underutilized => "Underutilized",
            Self::Empty => "Empty",
            Self::Drifted => "Drifted",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The capacity of the pool's nodes, which limits are compared with.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub resources: ResourceList,
    /// The number of nodes.
    #[serde(default)]
    pub nodes: i64,
    /// The generation of the class that the conditions describe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_class_observed_generation: Option<i64>,
    /// ValidationSucceeded and NodeClassReady make Ready. The others are for information.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
