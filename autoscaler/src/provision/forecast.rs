//! What the provisioner would do now, for previews.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::karpenter::{NodeClaim, NodePool};
use keelson_planner::{Plan, PlannedNode, PodKey};
use kube::ResourceExt;

use super::situation::{self, Situation};
use super::static_pools::plan_replicas;
use super::{Nominations, audited_plan, precedence, record_placements, replicas, report};
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::shared::Shared;

/// Kubernetes supports no more nodes than this.
pub const MOST_REPLICAS: usize = 5000;

pub struct Forecast {
    pub situation: Arc<Situation>,
    pub plan: Plan,
    /// Each pod that has no node coming, and why.
    pub troubles: BTreeMap<PodKey, String>,
}

/// How a static pool would get to its `replicas`.
pub struct Resize {
    pub pool: String,
    pub missing: usize,
    /// Limits may make these fewer than are missing.
    pub added: Result<Vec<PlannedNode>, String>,
    pub removed: Vec<Arc<NodeClaim>>,
}

/// Leaves nominations in the cache, as a plan does, so that disruption spares the nodes that pods are meant for.
pub async fn forecast(shared: &Shared) -> Result<Forecast, Fault> {
    let now = Timestamp::now();
    let situation = {
        let cluster = &mut *shared.cluster();
        // No earlier forecast was carried out, so none can have been proved wrong.
        cluster.nominations = Nominations::default();
        Arc::new(situation::observe(cluster, &shared.catalogue, &shared.options, now))
    };
    let mut plan = audited_plan(shared, &situation).await.map_err(|why| Fault::new("PlanningFailed", why))?;
    precedence::make_way(&situation.snapshot, &mut plan);
    record_placements(shared, &situation, &plan, now);
    let cluster = &mut *shared.cluster();
    cluster.nominations.is_complete = situation.is_whole;
    let troubles = report::troubles(cluster, &mut shared.catalogue.market(), &situation, &plan);
    let troubles = troubles.into_iter().map(|(pod, why)| (pod.clone(), why)).collect();
    Ok(Forecast { situation, plan, troubles })
}

impl Forecast {
    /// Each pool's name, and why it has no node for the pod. Empty if the pools are not the cause.
    pub fn pool_by_pool(&self, shared: &Shared, pod: &PodKey) -> Vec<(String, String)> {
        let Some(refused) = self.plan.unschedulable.iter().find(|it| it.pod == *pod) else {
            return Vec::new();
        };
        let (cluster, mut market) = (shared.cluster(), shared.catalogue.market());
        let causes = report::causes_of_shortages(&cluster, &market, &self.situation);
        report::pool_by_pool(&cluster, &mut market, &self.situation, refused, &causes)
    }
}

pub async fn resizes(shared: &Shared) -> Vec<Resize> {
    let now = Timestamp::now();
    let replicas::Balance { missing, surplus } = replicas::balance(&shared.cluster(), now);
    let mut resizes = Vec::new();
    for (pool, missing) in missing {
        let added = plan_replicas(shared, &pool, missing.min(MOST_REPLICAS), now).await;
        resizes.push(Resize { pool: pool.name_any(), missing, added, removed: Vec::new() });
    }
    for claims in surplus.chunk_by(|a, b| a.pool() == b.pool()) {
        let pool = claims[0].pool().to_owned();
        resizes.push(Resize { pool, missing: 0, added: Ok(Vec::new()), removed: claims.to_vec() });
    }
    resizes
}

/// The cheapest node that the pool could launch now, or why it could launch none.
pub async fn next_node(shared: &Shared, pool: &NodePool) -> Result<Vec<PlannedNode>, String> {
    plan_replicas(shared, pool, 1, Timestamp::now()).await
}
