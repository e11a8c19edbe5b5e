//! `FieldExport`: copies one value of a resource's object into a ConfigMap or a Secret.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Condition;
use crate::rbac::{PolicyRule, rule};

pub const FINALIZER: &str = "finalizers.services.k8s.aws/FieldExport";

/// Which value goes where.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "services.k8s.aws", version = "v1alpha1", kind = "FieldExport", namespaced)]
#[kube(status = "FieldExportStatus")]
#[kube(doc = "Keeps a key of a ConfigMap or Secret equal to one value of another object.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct FieldExportSpec {
    pub from: Source,
    pub to: Target,
}

/// The value to export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub resource: SourceObject,
    /// A jq path into the object, such as .status.vpcID.
    pub path: String,
}

/// An object in the export's own namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceObject {
    pub group: String,
    pub kind: String,
    pub name: String,
}

/// A ConfigMap or Secret that already exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub kind: TargetKind,
    pub name: String,
    /// Unset means the export's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Unset means the export's namespace and name, joined by a dot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldExportStatus {
    pub conditions: Vec<Condition>,
}

/// Kept apart from the other rules, because they reach every Secret.
pub fn rules() -> Vec<PolicyRule> {
    vec![
        rule("services.k8s.aws", &["fieldexports"], &["list", "watch", "patch"]),
        rule("services.k8s.aws", &["fieldexports/status"], &["patch"]),
        rule("", &["configmaps", "secrets"], &["get", "patch"]),
    ]
}
