//! `NodeClaim`: one node, from its launch to its termination.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::admission::{DURATION, DURATION_OR_NEVER, quantities, rules};
use super::template::{NodeClassRef, Requirement, ResourceList, Taint};
use crate::condition::Condition;

/// What the node must be. It cannot change.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.sh", version = "v1", kind = "NodeClaim", status = "NodeClaimStatus")]
#[kube(category = "karpenter", derive = "PartialEq", derive = "Default")]
#[kube(doc = "One node. Deleting it drains the node and terminates its instance.")]
#[kube(
    printcolumn(
        name = "Type",
        type_ = "string",
        json_path = r".metadata.labels.node\.kubernetes\.io/instance-type"
    ),
    printcolumn(
        name = "Capacity",
        type_ = "string",
        json_path = r".metadata.labels.karpenter\.sh/capacity-type"
    ),
    printcolumn(
        name = "Zone",
        type_ = "string",
        json_path = r".metadata.labels.topology\.kubernetes\.io/zone"
    ),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "USD/h",
        type_ = "string",
        json_path = r".metadata.annotations.keelson\.dev/usd-per-hour"
    ),
    printcolumn = r#"{"name":"ImageID","type":"string","priority":1,"jsonPath":".status.imageID"}"#,
    printcolumn = r#"{"name":"ID","type":"string","priority":1,"jsonPath":".status.providerID"}"#,
    printcolumn = r#"{"name":"NodePool","type":"string","priority":1,"jsonPath":".metadata.labels.karpenter\\.sh/nodepool"}"#,
    printcolumn = r#"{"name":"NodeClass","type":"string","priority":1,"jsonPath":".spec.nodeClassRef.name"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[("self == oldSelf", "a NodeClaim's spec cannot change")])))]
pub struct NodeClaimSpec {
    /// The class that says how the node is set up.
    pub node_class_ref: NodeClassRef,
    /// Constraints on the node's labels. All of them must hold.
    #[schemars(length(max = 100))]
    pub requirements: Vec<Requirement>,
    /// What the node must have room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ClaimResources>,
    /// Taints that the node keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Taints that something on the node removes once it is set up. Pods need not tolerate them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
    /// The age at which the node is drained and removed, or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION_OR_NEVER), extend("default" = "720h"))]
    pub expire_after: Option<String>,
    /// The longest that a drain may take. Unset, it waits for ever for pods that may not be evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION))]
    pub termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimResources {
    /// The sum over the pods planned for the node, DaemonSets included.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub requests: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaimStatus {
    /// The Node, once it has registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// The instance, as aws:///ZONE/ID.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The image that the instance runs.
    #[serde(rename = "imageID", skip_serializing_if = "Option::is_none")]
    pub image_id: Option<String>,
    /// The node's expected resources.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub capacity: ResourceList,
    /// The part of the capacity that is expected to be left for pods.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub allocatable: ResourceList,
    /// When a pod last arrived on the node or left it. consolidateAfter counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_pod_event_time: Option<Time>,
    /// Launched, Registered and Initialized, which together make Ready; why the node stays or goes; then the steps of termination.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
