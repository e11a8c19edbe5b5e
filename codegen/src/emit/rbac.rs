//! The controller's permissions, by the feature that needs them. The chart grants those of the features
//! that its values turn on, and says where.

use keelson_api::rbac::{PolicyRule, rule};
use keelson_api::role_selector::{ACCOUNT_MAP, TEAM_MAP};
use keelson_api::{LEASE, field_export, karpenter, role_selector};
use serde_json::{Value, json};

pub fn rules() -> Value {
    let named = |name: &str, rule| PolicyRule { resource_names: Some(vec![name.to_owned()]), ..rule };
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    json!({
        "verbs": {"kind": ["get", "list", "watch", "patch"], "status": ["patch"], "reference": ["get"]},
        "crds": [rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "list", "watch"])],
        "events": [rule("events.k8s.io", &["events"], &["create"])],
        "namespaces": [rule("", &["namespaces"], &["get", "list", "watch"])],
        // RBAC cannot hold a create to one name.
        "lease": [leases(&["create"]), named(LEASE, leases(&["get", "update"]))],
        "accountMap": [named(ACCOUNT_MAP, role_selector::namespace_rule())],
        "teamMap": [named(TEAM_MAP, role_selector::namespace_rule())],
        "roleSelectors": [role_selector::cluster_rule()],
        "fieldExport": field_export::rules(),
        "autoscaler": karpenter::cluster_rules(),
        "learnedCapacity": [
            rule("", &["configmaps"], &["create"]),
            named(karpenter::names::LEARNED_CAPACITY, rule("", &["configmaps"], &["get", "patch"])),
        ],
        "rivals": [
            rule("apps", &["deployments"], &["list", "watch"]),
            leases(&["list", "watch"]),
            rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
        ],
        "mirrors": karpenter::namespace_rules(),
    })
}
