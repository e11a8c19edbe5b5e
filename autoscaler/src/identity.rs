//! The tags and hashes that tie instances, templates and claims to their cluster, pool and class.
//! They are stored, so what is computed here must never change.

use keelson_api::karpenter::names::{annotation, tag};
use keelson_api::karpenter::{ClaimTemplate, EC2NodeClassSpec};
use keelson_runtime::util::digest;
use serde_json::{Value, json};

use crate::node_class::{Tags, family};

/// Hashes are compared only within one version. Karpenter takes this one for a change of version, so
/// nodes do not drift in either direction of a migration.
pub const HASH_VERSION: &str = "keelson-1";

pub fn cluster_tag(cluster: &str) -> (String, String) {
    (format!("{}{cluster}", tag::CLUSTER_PREFIX), "owned".to_owned())
}

pub fn class_tags(cluster: &str, class: &str, spec: &EC2NodeClassSpec) -> Tags {
    let own = [(tag::CLUSTER_NAME, cluster), (tag::NODE_CLASS, class)]
        .map(|(key, value)| (key.into(), value.into()));
    spec.tags.clone().into_iter().chain(own).chain([cluster_tag(cluster)]).collect()
}

pub fn pool_hash(template: &ClaimTemplate) -> String {
    digest(&hashed_template(template))
}

pub fn class_hash(spec: &EC2NodeClassSpec) -> String {
    digest(&hashed_class(spec))
}

/// Requirements are left out: they are compared with a node's labels instead.
pub fn hashed_template(template: &ClaimTemplate) -> Value {
    let mut template = template.clone();
    template.spec.requirements.clear();
    template.metadata.get_or_insert_default();
    json!(template)
}

/// Selectors are left out: what they select is compared with an instance instead.
pub fn hashed_class(spec: &EC2NodeClassSpec) -> Value {
    json!(EC2NodeClassSpec {
        ami_family: family(spec),
        ami_selector_terms: Vec::new(),
        subnet_selector_terms: Vec::new(),
        subnet_refs: Vec::new(),
        security_group_selector_terms: Vec::new(),
        security_group_refs: Vec::new(),
        capacity_reservation_selector_terms: Vec::new(),
        ip_prefix_count: None,
        tag_update_policy: None,
        ..spec.clone()
    })
}

pub fn pool_hash_annotations(template: &ClaimTemplate) -> [(String, String); 2] {
    [
        (annotation::POOL_HASH.into(), pool_hash(template)),
        (annotation::POOL_HASH_VERSION.into(), HASH_VERSION.into()),
    ]
}

pub fn class_hash_annotations(spec: &EC2NodeClassSpec) -> [(String, String); 2] {
    [
        (annotation::CLASS_HASH.into(), class_hash(spec)),
        (annotation::CLASS_HASH_VERSION.into(), HASH_VERSION.into()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn the_pool_hash_is_pinned_and_ignores_requirements() {
        let hash = |spec| pool_hash(&fixture::pool_with(json!({"template": {"spec": spec}})).spec.template);
        assert_eq!(hash(json!({})), "ddd52c74586f971bf4f8e00b");
        assert_eq!(hash(json!({"requirements": [{"key": "a", "operator": "Exists"}]})), hash(json!({})));
        assert_eq!(
            hash(json!({"taints": [{"key": "a", "effect": "NoSchedule"}], "expireAfter": "1h"})),
            "c242c3434f7f3eaf10ece256"
        );
    }

    #[test]
    fn the_class_hash_is_pinned_and_ignores_selectors() {
        let hash = |fields| class_hash(&fixture::class_with(fields).spec);
        assert_eq!(hash(json!({})), "1f87d622431169670da16573");
        let selectors = json!({"amiSelectorTerms": [{"alias": "al2023@v1"}], "subnetSelectorTerms": [{"id": "subnet-9"}]});
        assert_eq!(hash(selectors), hash(json!({})));
        assert_eq!(
            hash(json!({"userData": "#!/bin/sh", "kubelet": {"maxPods": 9}})),
            "03ade15f0ef13b0a6ee51eb8"
        );
    }
}
