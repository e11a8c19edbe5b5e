//! What keeps one node from being drained: annotations, and the disruption budgets of its pods.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::annotation::DO_NOT_DISRUPT;
use keelson_planner::Labels;
use kube::ResourceExt;

use crate::cluster::{Cluster, Pod, PodBudget};
use crate::fault::Fault;

pub const POD_BUDGET: &str = "PodDisruptionBudget";

/// Finds the disruption budgets of pods. Replicas share their labels, so they share the answer.
pub struct PodBudgets<'a> {
    by_namespace: HashMap<&'a str, Vec<&'a PodBudget>>,
    known: HashMap<(Arc<str>, *const Labels), Vec<&'a PodBudget>>,
}

impl<'a> PodBudgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        for budget in cluster.around.pod_budgets.iter() {
            by_namespace.entry(budget.namespace.as_str()).or_default().push(&**budget);
        }
        Self { by_namespace, known: HashMap::new() }
    }

    /// Why the eviction API would refuse the pod. A passing fault may end with other pods getting ready.
    pub fn refusal(&mut self, pod: &Pod) -> Option<Fault> {
        if pod.deleted_by.is_some() || pod.stays_through_drain() || pod.starting_since.is_some() {
            return None;
        }
        let (key, own) = (pod.key(), self.by_namespace.get(&*pod.key().namespace)?);
        let matching = (self.known.entry((key.namespace.clone(), Arc::as_ptr(&pod.planned.labels))))
            .or_insert_with(|| own.iter().copied().filter(|budget| budget.selects(pod)).collect());
        match matching[..] {
            [] => None,
            [budget] if budget.allows_now || budget.spares_only_ready && !pod.is_ready => None,
            [budget] => {
                let message = format!("the {POD_BUDGET} {} allows no eviction of the pod {key}", budget.name);
                Some(Fault { passing: budget.allows_ever, ..Fault::new(POD_BUDGET, message) })
            }
            [first, second, ..] => Some(Fault::new(
                POD_BUDGET,
                format!(
                    "the pod {key} is under both the {POD_BUDGET}s {} and {}, and Kubernetes evicts no such pod",
                    first.name, second.name
                ),
            )),
        }
    }

    /// The most lasting reason that one of the pods may not be evicted. Surging gets a pod past its budget.
    pub fn obstacle(&mut self, pods: &[Arc<Pod>], now: Timestamp) -> Option<Fault> {
        let protected = pods.iter().find(|pod| pod.is_protected(now));
        let protected = protected
            .map(|pod| Fault::new("DoNotDisrupt", format!("the pod {} has {DO_NOT_DISRUPT}", pod.key())));
        let refusals = pods.iter().filter(|pod| pod.surge.is_none()).filter_map(|pod| self.refusal(pod));
        protected.or_else(|| refusals.min_by_key(|fault| fault.passing))
    }
}

/// Nothing voluntary overrides this.
pub fn annotation(claim: &NodeClaim, node: &Node) -> Option<Fault> {
    let is_set = [node.annotations(), claim.annotations()]
        .iter()
        .any(|all| all.get(DO_NOT_DISRUPT).is_some_and(|it| it == "true"));
    is_set.then(|| Fault::new("DoNotDisrupt", format!("it has the annotation {DO_NOT_DISRUPT}")))
}

pub fn is_protected(claim: &NodeClaim, node: &Node, pods: &[Arc<Pod>], now: Timestamp) -> bool {
    annotation(claim, node).is_some() || pods.iter().any(|pod| pod.is_protected(now))
}
