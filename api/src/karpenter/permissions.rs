//! The least RBAC that the autoscaler runs with.

use crate::rbac::{PolicyRule, rule};

pub fn cluster_rules() -> Vec<PolicyRule> {
    let mut cluster_dns = rule("", &["services"], &["get"]);
    cluster_dns.resource_names = Some(vec!["kube-dns".to_owned()]);
    vec![
        rule("karpenter.sh", &["nodepools"], &["get", "list", "watch", "patch"]),
        rule("karpenter.sh", &["nodeclaims"], &["get", "list", "watch", "create", "patch", "delete"]),
        rule("karpenter.sh", &["nodepools/status", "nodeclaims/status"], &["patch"]),
        // Needed to set `blockOwnerDeletion` where owner references are enforced.
        rule("karpenter.sh", &["nodepools/finalizers", "nodeclaims/finalizers"], &["update"]),
        rule("karpenter.sh", &["nodeoverlays"], &["list", "watch"]),
        rule("karpenter.sh", &["nodeoverlays/status"], &["patch"]),
        rule("autoscaling.x-k8s.io", &["capacitybuffers"], &["list", "watch"]),
        rule("autoscaling.x-k8s.io", &["capacitybuffers/status"], &["patch"]),
        // What a CapacityBuffer names, and what owns a pod that is to be surged.
        rule("", &["podtemplates"], &["get"]),
        rule("apps", &["deployments", "replicasets", "statefulsets"], &["get"]),
        rule("karpenter.k8s.aws", &["ec2nodeclasses"], &["get", "list", "watch", "patch"]),
        rule("karpenter.k8s.aws", &["ec2nodeclasses/status"], &["patch"]),
        // What a class refers to, where another controller runs those kinds.
        rule("ec2.services.k8s.aws", &["securitygroups", "subnets"], &["get"]),
        rule("iam.services.k8s.aws", &["instanceprofiles"], &["get"]),
        rule("", &["nodes"], &["get", "list", "watch", "patch", "delete"]),
        // Pods are deleted outright only when a terminationGracePeriod runs out, and patched only to be surged.
        rule("", &["pods"], &["list", "watch", "patch", "delete"]),
        rule("policy", &["poddisruptionbudgets"], &["list", "watch"]),
        // A pause is read afresh before a node goes.
        rule("", &["namespaces"], &["get"]),
        rule("", &["pods/eviction"], &["create"]),
        // Steering writes `nominatedNodeName`.
        rule("", &["pods/status"], &["patch"]),
        rule("apps", &["daemonsets"], &["list", "watch"]),
        rule(
            "",
            &["limitranges", "namespaces", "persistentvolumeclaims", "persistentvolumes"],
            &["list", "watch"],
        ),
        rule("storage.k8s.io", &["csinodes", "storageclasses"], &["list", "watch"]),
        rule("node.k8s.io", &["runtimeclasses"], &["list", "watch"]),
        cluster_dns,
    ]
}

/// For the mirrors of launch templates and instances, in the controller's namespace.
pub fn namespace_rules() -> Vec<PolicyRule> {
    vec![rule("ec2.services.k8s.aws", &["instances", "launchtemplates"], &["list", "create", "delete"])]
}
