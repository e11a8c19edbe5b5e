//! Launches and removes the nodes of static pools, as `replicas` decides.

use futures::StreamExt;
use jiff::Timestamp;
use keelson_api::karpenter::NodePool;
use keelson_planner::PlannedNode;
use kube::{Resource, ResourceExt};
use tokio::task::spawn_blocking;

use super::{CALLS_AT_ONCE, ask_for, replicas};
use super::{report, situation, waves};
use crate::shared::Shared;

/// Comes before pods are planned, so that they count on the nodes that it asks for.
pub async fn keep_replicas(shared: &Shared) {
    let now = Timestamp::now();
    let replicas::Balance { missing, surplus } = replicas::balance(&shared.cluster(), now);
    let removals = futures::stream::iter(surplus).for_each_concurrent(CALLS_AT_ONCE, |claim| async move {
        match shared.retire(&claim).await {
            Ok(()) => {
                shared.note(&claim.object_ref(&()), "ScaledDown", "its pool has more nodes than replicas")
            }
            Err(error) if error.is_conflict() => shared.wake.provision.notify_one(),
            Err(error) => tracing::warn!("{error}"),
        }
    });
    removals.await;
    for (pool, count) in missing {
        let room = waves::room(&shared.cluster(), &pool.name_any());
        match add_replicas(shared, &pool, count.min(room), now).await {
            Ok(added) if added == room && count > room => {
                shared.cluster().pace.behind.insert(pool.name_any());
            }
            Ok(_) => {}
            Err(why) => shared.warn(
                &pool.object_ref(&()),
                "ReplicasMissing",
                &format!("no node for a replica: {why}"),
            ),
        }
    }
}

/// Returns how many were added, which limits may make fewer than `count`.
async fn add_replicas(
    shared: &Shared,
    pool: &NodePool,
    count: usize,
    now: Timestamp,
) -> Result<usize, String> {
    if count == 0 {
        return Ok(0);
    }
    let nodes = plan_replicas(shared, pool, count, now).await?;
    let asks: Vec<_> = nodes.iter().map(|node| ask_for(shared, pool, node)).collect();
    let outcomes: Vec<_> = futures::stream::iter(asks).buffer_unordered(CALLS_AT_ONCE).collect().await;
    outcomes
        .into_iter()
        .try_fold(0, |added, outcome| outcome.map(|_| added + 1).map_err(|error| error.to_string()))
}

pub async fn plan_replicas(
    shared: &Shared,
    pool: &NodePool,
    count: usize,
    now: Timestamp,
) -> Result<Vec<PlannedNode>, String> {
    let (name, snapshot) = (
        pool.name_any(),
        situation::without_pods(&shared.cluster(), &shared.catalogue, &shared.options, now),
    );
    let planning = spawn_blocking(move || (keelson_planner::plan_static(&snapshot, &name, count), snapshot));
    let (nodes, snapshot) = planning.await.map_err(|panic| panic.to_string())?;
    nodes.map_err(|why| report::why_no_node(shared, &snapshot, &pool.name_any(), &why))
}
