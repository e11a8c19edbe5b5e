//! `IAMRoleSelector` and the role maps: which IAM role acts for which objects.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rbac::{PolicyRule, rule};

/// The ConfigMaps in the controller's namespace that give the role for an account, and for a team.
pub const ACCOUNT_MAP: &str = "ack-role-account-map";
pub const TEAM_MAP: &str = "ack-role-team-map";

pub type Labels = BTreeMap<String, String>;

/// A role, and the objects that it acts for. Every part must match, and an empty part matches anything.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "services.k8s.aws", version = "v1alpha1", kind = "IAMRoleSelector")]
#[kube(status = "IAMRoleSelectorStatus")]
#[kube(doc = "Chooses the IAM role, and so the account, for the objects that it matches.")]
#[kube(
    printcolumn = r#"{"name":"Role","type":"string","jsonPath":".spec.arn"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct IAMRoleSelectorSpec {
    /// The role to assume. It cannot change.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot be changed"}]))]
    pub arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<NamespaceSelector>,
    /// The kinds that match. Any one of them will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_type_selector: Option<Vec<ResourceType>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_label_selector: Option<LabelSelector>,
}

/// The namespaces that match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    /// Their names. An empty list matches any.
    pub names: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

/// Labels that must all be present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Labels,
}

/// A kind. A part that is empty matches any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceType {
    pub group: String,
    pub version: String,
    pub kind: String,
}

/// Empty. Each object names its role in the condition `ACK.IAMRoleSelected`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IAMRoleSelectorStatus {}

/// An object, as a selector sees it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// Its group, version and kind.
    pub r#type: [&'a str; 3],
    pub labels: &'a Labels,
    pub namespace: &'a str,
    pub namespace_labels: &'a Labels,
}

impl IAMRoleSelectorSpec {
    /// Whether an object in any namespace can get the role by giving itself a label.
    pub fn goes_by_labels_alone(&self) -> bool {
        let narrows = |it: &Option<LabelSelector>| it.as_ref().is_some_and(|it| !it.match_labels.is_empty());
        let has_namespaces = self
            .namespace_selector
            .as_ref()
            .is_some_and(|it| !it.names.is_empty() || narrows(&it.label_selector));
        narrows(&self.resource_label_selector) && !has_namespaces
    }

    pub fn matches(&self, candidate: Candidate<'_>) -> bool {
        let has_all = |selector: &Option<LabelSelector>, labels: &Labels| {
            let mut wanted = selector.iter().flat_map(|selector| &selector.match_labels);
            wanted.all(|(key, value)| labels.get(key) == Some(value))
        };
        let in_namespace = self.namespace_selector.as_ref().is_none_or(|selector| {
            (selector.names.is_empty() || selector.names.iter().any(|name| name == candidate.namespace))
                && has_all(&selector.label_selector, candidate.namespace_labels)
        });
        let is_type = |wanted: &ResourceType| {
            let mut parts = [&wanted.group, &wanted.version, &wanted.kind].into_iter().zip(candidate.r#type);
            parts.all(|(wanted, actual)| wanted.is_empty() || wanted == actual)
        };
        let types = self.resource_type_selector.as_deref().unwrap_or_default();
        in_namespace
            && (types.is_empty() || types.iter().any(is_type))
            && has_all(&self.resource_label_selector, candidate.labels)
    }
}

pub fn cluster_rule() -> PolicyRule {
    rule("services.k8s.aws", &["iamroleselectors"], &["list", "watch"])
}

pub fn namespace_rule() -> PolicyRule {
    let resource_names = Some([ACCOUNT_MAP, TEAM_MAP].map(str::to_owned).into());
    PolicyRule { resource_names, ..rule("", &["configmaps"], &["list", "watch"]) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn matches(mut spec: Value) -> bool {
        spec["arn"] = json!("");
        let labels = |key: &str| Labels::from([(key.to_owned(), "yes".to_owned())]);
        serde_json::from_value::<IAMRoleSelectorSpec>(spec).unwrap().matches(Candidate {
            r#type: ["ec2", "v1", "VPC"],
            labels: &labels("own"),
            namespace: "team",
            namespace_labels: &labels("outer"),
        })
    }

    #[test]
    fn every_part_must_match_and_an_empty_one_matches_anything() {
        let labelled = |key: &str| json!({"matchLabels": {key: "yes"}});
        let kind = |kind: &str| json!({"group": "ec2", "version": "", "kind": kind});
        assert!(matches(json!({})));
        assert!(matches(json!({
            "namespaceSelector": {"names": [], "labelSelector": labelled("outer")},
            "resourceTypeSelector": [kind("Subnet"), kind("VPC")],
            "resourceLabelSelector": labelled("own"),
        })));
        assert!(!matches(json!({"namespaceSelector": {"names": ["other"]}})));
        assert!(!matches(
            json!({"namespaceSelector": {"names": ["team"], "labelSelector": labelled("own")}})
        ));
        assert!(!matches(json!({"resourceTypeSelector": [kind("Subnet")]})));
        assert!(!matches(json!({"resourceLabelSelector": labelled("outer")})));
    }
}
