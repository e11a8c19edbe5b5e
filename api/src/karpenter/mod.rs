//! Karpenter's kinds, with its schemas and defaults, so that its manifests and stored objects open
//! unchanged. A `NodePool` says which nodes may exist, an `EC2NodeClass` how they are set up on
//! EC2, and a `NodeClaim` stands for one node. A `NodeOverlay` corrects prices and resources, and a
//! `CapacityBuffer` keeps room free.

#![expect(clippy::duplicated_attributes, reason = "print columns repeat their type")]

mod admission;
mod capacity_buffer;
pub mod duration;
pub mod names;
mod node_claim;
mod node_class;
mod node_overlay;
mod node_pool;
mod permissions;
mod pool_names;
mod selector;
mod template;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub(crate) use self::admission::without_nulls;
pub use capacity_buffer::*;
pub use node_claim::*;
pub use node_class::*;
pub use node_overlay::*;
pub use node_pool::*;
pub use permissions::{cluster_rules, namespace_rules};
pub use selector::*;
pub use template::*;

/// The autoscaler needs the first three, and works with or without the others.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [NodePool::crd(), NodeClaim::crd(), EC2NodeClass::crd(), NodeOverlay::crd(), CapacityBuffer::crd()]
        .map(without_nulls)
        .into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_field_is_nullable_so_an_empty_yaml_key_takes_its_default() {
        let text = serde_json::to_string(&crds()).unwrap();
        assert!(!text.contains("nullable") && !text.contains("null,") && !text.contains("null]"));
    }

    #[test]
    fn limits_may_be_numbers_or_strings() {
        let spec: NodePoolSpec = serde_json::from_value(json!({
            "limits": {"cpu": 1000, "memory": "1Ti"},
            "template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                "requirements": [],
            }},
        }))
        .unwrap();
        assert_eq!((spec.limits["cpu"].0.as_str(), spec.limits["memory"].0.as_str()), ("1000", "1Ti"));
    }
}
