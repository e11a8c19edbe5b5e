//! Deletes a claim whose instance has ended, or that is late or has expired.

use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::condition as types;
use kube::{Resource, ResourceExt};

use crate::aws::Instance;
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::node_pool::Stage;
use crate::shared::Shared;

/// An instance that ends before it joins, as with an unusable disk key, would otherwise be launched in a loop.
pub async fn remove_ended(
    shared: &Shared,
    claim: &NodeClaim,
    instance: Option<Instance>,
) -> Result<(), Fault> {
    let reason = instance.and_then(|instance| instance.end_reason);
    let was_taken_back = reason.as_ref().is_some_and(|reason| reason.starts_with("Server.Spot"));
    let (id, said) =
        (claim.instance_id().unwrap_or_default(), reason.as_deref().unwrap_or("EC2 gives no reason"));
    let why = Fault::new("InstanceTerminated", format!("the instance {id} has ended: {said}"));
    let failed = (!claim.is(types::REGISTERED) && !was_taken_back).then_some(Stage::Joining);
    remove(shared, claim, &why, failed).await.map(drop)
}

/// Deletes the claim. If it `failed`, its pool hears of that first, so that the next plan knows.
pub async fn remove(
    shared: &Shared,
    claim: &NodeClaim,
    why: &Fault,
    failed: Option<Stage>,
) -> Result<Duration, Fault> {
    let (object, message) = (claim.object_ref(&()), format!("removing the NodeClaim: {why}"));
    if let Some(stage) = failed {
        let mut cluster = shared.cluster();
        if let Some(pool) = cluster.pools.get(claim.pool()).cloned() {
            shared.warn(&pool.object_ref(&()), &why.reason, &why.message);
            let health = cluster.health.entry(pool.name_any()).or_default();
            health.failed(stage, why.clone(), claim.created(), Timestamp::now());
        }
        shared.warn(&object, &why.reason, &message);
    } else {
        shared.note(&object, &why.reason, &message);
    }
    shared.cluster().moves.note_failure(claim, &why.message);
    shared.fleets.addresses().keep_only(claim, None);
    shared.retire(claim).await?;
    tracing::info!(claim = claim.name_any(), reason = why.reason, "{message}");
    Ok(Duration::MAX)
}
