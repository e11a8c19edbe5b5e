//! The NodeClaim for a planned node.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use keelson_api::karpenter::names::{annotation, finalizer, label};
use keelson_api::karpenter::{ClaimResources, NodeClaim, NodeClaimSpec, NodePool, Requirement};
use keelson_planner::{Expression, PlannedNode, Requirements};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::drift::Stamp;
use crate::launch;

pub fn for_node(pool: &NodePool, node: &PlannedNode) -> NodeClaim {
    let template = &pool.spec.template;
    let mut annotations =
        template.metadata.as_ref().map(|metadata| metadata.annotations.clone()).unwrap_or_default();
    annotations.extend(Stamp::of_pool(template).annotations());
    let own = [
        (annotation::OFFERINGS, Some(launch::write_offerings(&node.offerings))),
        (annotation::MAX_PODS, pool.spec.max_pods_per_node.map(|most| most.to_string())),
        (annotation::MIN_VALUES_RELAXED, node.min_values_relaxed.then(|| "true".to_owned())),
    ];
    annotations.extend(own.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    let mut requirements = Requirements::clone(&node.requirements);
    if let Some(id) = node.offerings.first().and_then(|offering| offering.reservation.as_deref()) {
        requirements.require(label::RESERVATION_ID, keelson_planner::Requirement::one_of([id]));
    }
    let owner = pool.owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: Some(true), ..owner });
    // Custom labels are settled already, and a pool may have more of them than a claim may have requirements.
    let is_open = |expression: &Expression| {
        keelson_planner::labels::is_decided_by_offering(&expression.key)
            || !node.labels.contains_key(&expression.key)
    };
    NodeClaim {
        metadata: ObjectMeta {
            name: Some(
                format!("{:.54}-{:.8}", pool.name_any(), uuid::Uuid::new_v4().simple().to_string())
                    .replace(".-", "-"),
            ),
            labels: Some(node.labels.clone()),
            annotations: Some(annotations),
            finalizers: Some(vec![finalizer::TERMINATION.to_owned()]),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: NodeClaimSpec {
            node_class_ref: template.spec.node_class_ref.clone(),
            requirements: requirements
                .to_expressions()
                .into_iter()
                .filter(is_open)
                .filter_map(requirement)
                .collect(),
            resources: Some(ClaimResources { requests: node.requests.to_k8s() }),
            taints: template.spec.taints.clone(),
            startup_taints: template.spec.startup_taints.clone(),
            expire_after: template.spec.expire_after.clone(),
            termination_grace_period: template.spec.termination_grace_period.clone(),
        },
        status: None,
    }
}

fn requirement(expression: Expression) -> Option<Requirement> {
    Some(Requirement {
        key: expression.key,
        operator: serde_json::from_value(expression.operator.into()).ok()?,
        values: expression.values,
        min_values: expression.min_values.and_then(|count| count.try_into().ok()),
    })
}
