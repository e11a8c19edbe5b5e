//! A launch that Karpenter sent and was stopped before it could record. It names no claim on the instance until the
//! node has registered, so the two are matched by what the claim asks for.

use std::time::Duration;

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::label;
use keelson_planner::Expression;
use keelson_planner::Requirements;
use keelson_runtime::aws::AwsError;
use kube::ResourceExt;

use crate::aws::Instance;
use crate::cluster::{ClaimExt, Cluster};
use crate::shared::Shared;
use crate::time::after;

/// Between the API server's clock and EC2's.
const SKEW: Duration = Duration::from_secs(30);

/// Takes such an instance for the claim, so that no other claim does.
pub async fn unrecorded_instance(shared: &Shared, claim: &NodeClaim) -> Result<Option<Instance>, AwsError> {
    let mut found = shared.cloud.instances_of_pool(&shared.context.cluster_name, claim.pool()).await?;
    let cluster = shared.cluster();
    found.retain(|instance| could_be_for(&cluster, claim, instance));
    let ids: Vec<_> = found.iter().map(|instance| instance.id.as_str()).collect();
    let taken = shared.fleets.ledger().take(&cluster, claim, &ids);
    Ok(taken.map(|index| found.swap_remove(index)))
}

fn could_be_for(cluster: &Cluster, claim: &NodeClaim, instance: &Instance) -> bool {
    let Ok(requirements) = Requirements::parse(claim.spec.requirements.iter().map(Expression::from_k8s))
    else {
        return false;
    };
    let allows = |key, value: &str| requirements.get(key).is_none_or(|it| it.allows(Some(value)));
    let is_reserved = instance.reservation.is_some() && allows(label::CAPACITY_TYPE, "reserved");
    instance.launch_id.is_none()
        && instance.launched.is_some_and(|launched| claim.created() <= after(launched, SKEW))
        && allows(label::INSTANCE_TYPE, &instance.instance_type)
        && allows(label::ZONE, &instance.zone)
        && (is_reserved || allows(label::CAPACITY_TYPE, instance.capacity_type.as_str()))
        && cluster.nodes.group(&instance.id).all(|node| !node.labels().contains_key(label::REGISTERED))
}

#[cfg(test)]
mod tests {
    use keelson_planner::CapacityType;
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at, put};

    #[test]
    fn only_a_later_instance_that_suits_the_claim_and_has_never_taken_pods_is_its() {
        let suited = Instance { launched: Some(at(1)), ..fixture::instance() };
        let (mut cluster, claim) = (fixture::cluster(), fixture::claim_for(&["m5.large"], &["on-demand"]));
        assert!(could_be_for(&cluster, &claim, &suited));
        for other in [
            Instance { launched: Some(at(-60)), ..suited.clone() },
            Instance { launch_id: Some("ours".into()), ..suited.clone() },
            Instance { instance_type: "c5.large".into(), ..suited.clone() },
            Instance { capacity_type: CapacityType::Spot, ..suited.clone() },
        ] {
            assert!(!could_be_for(&cluster, &claim, &other), "{other:?}");
        }
        put(&mut cluster, fixture::node("a", json!({"metadata": {"labels": {label::REGISTERED: "true"}}})));
        assert!(!could_be_for(&cluster, &claim, &suited));
    }
}
