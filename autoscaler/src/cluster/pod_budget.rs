//! What is kept of a PodDisruptionBudget.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use keelson_planner::{Identity, Selector};
use kube::ResourceExt;

use super::Pod;

#[derive(Clone, Debug, PartialEq)]
pub struct PodBudget {
    pub namespace: String,
    pub name: String,
    selector: Selector,
    pub allows_now: bool,
    /// Whether it would allow an eviction if all its pods were ready.
    pub allows_ever: bool,
    /// Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub spares_only_ready: bool,
}

impl PodBudget {
    pub fn from_k8s(budget: &PodDisruptionBudget) -> Self {
        let (namespace, spec) =
            (budget.namespace().unwrap_or_default(), budget.spec.clone().unwrap_or_default());
        // Until its controller has seen it, the API server refuses every eviction under it.
        let status =
            budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
        Self {
            name: budget.name_any(),
            selector: spec
                .selector
                .and_then(|it| Selector::in_namespace(&it, &namespace).ok())
                .unwrap_or_default(),
            allows_now: status.is_some_and(|status| status.disruptions_allowed > 0),
            allows_ever: status
                .is_none_or(|it| it.disruptions_allowed > 0 || it.expected_pods > it.desired_healthy),
            spares_only_ready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
            namespace,
        }
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        let (namespace, labels) = (&*pod.key().namespace, &*pod.planned.labels);
        self.selector.matches(Identity { namespace, namespace_labels: None, labels })
    }
}
