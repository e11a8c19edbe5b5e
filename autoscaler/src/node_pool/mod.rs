//! The NodePool controller: conditions, the use of limits, and deletion.

mod health;
mod usage;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::condition::{self, Condition, READY, Status};
use keelson_api::karpenter::NodePool;
use keelson_api::karpenter::names::{condition as types, finalizer};
use keelson_planner::resources::NODES;
use kube::{Resource, ResourceExt};

pub use self::health::{Health, Stage};
pub use self::usage::{passes_limits, usage};
pub use self::validation::{Settings, read};
use crate::cluster::{Cluster, has_finalizer, is_foreign};
use crate::fault::{Fault, holds};
use crate::shared::Shared;
use crate::workers::Worker;
use crate::{identity, uninstall};

const LEAST_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct PoolWorker;

impl Worker for PoolWorker {
    const KIND: &str = "NodePool";

    fn uid(shared: &Shared, name: &str) -> Option<String> {
        shared.cluster().pools.uid(name).map(str::to_owned)
    }

    async fn pass(&mut self, shared: &Shared, name: &str) -> Result<Duration, Fault> {
        let pool = shared.cluster().pools.get(name).cloned();
        match pool.filter(|pool| !is_foreign(&pool.spec.template.spec.node_class_ref)) {
            Some(pool) if pool.metadata.deletion_timestamp.is_some() => finalize(shared, &pool).await?,
            Some(pool) => report(shared, &shared.add_finalizer(&pool, finalizer::NODE_POOL).await?).await?,
            None => {}
        }
        // Every change of a claim wakes its pool, and a pass reads all of them.
        tokio::time::sleep(LEAST_INTERVAL).await;
        Ok(Duration::MAX)
    }
}

/// The pool goes at once, as under Karpenter, and its claims drain in their own time.
async fn finalize(shared: &Shared, pool: &Arc<NodePool>) -> Result<(), Fault> {
    if !has_finalizer(&**pool, finalizer::NODE_POOL) {
        return Ok(());
    }
    if uninstall::is_leaving::<NodePool>(shared).await? {
        return uninstall::release_pool(shared, pool).await;
    }
    // Kubernetes would get to them too, but its collector takes a while to learn of new CRDs.
    let uid = pool.uid().unwrap_or_default();
    let mut claims: Vec<_> = shared.cluster().own_claims().cloned().collect();
    claims.retain(|claim| claim.metadata.deletion_timestamp.is_none() && !has_finalizer(&**pool, "orphan"));
    for claim in claims.iter().filter(|claim| claim.owner_references().iter().any(|owner| owner.uid == uid)) {
        shared.delete(&**claim).await?;
    }
    Ok(shared.remove_finalizer(pool, finalizer::NODE_POOL).await?)
}

async fn report(shared: &Shared, pool: &Arc<NodePool>) -> Result<(), Fault> {
    let (conditions, usage, class_generation) = {
        let cluster = shared.cluster();
        let class = cluster.classes.get(&pool.spec.template.spec.node_class_ref.name);
        let generation = class.and_then(|class| class.metadata.generation);
        let usage = usage(&cluster, &mut shared.catalogue.market(), &pool.name_any());
        // Under the lock, so that the metrics of a pool that has just gone do not come back.
        if cluster.pools.uid(&pool.name_any()).is_some() {
            let limits = read(pool, cluster.features).map(|settings| settings.limits).unwrap_or_default();
            shared.metrics.pool_usage.set(&pool.name_any(), &usage);
            shared.metrics.pool_limits.set(&pool.name_any(), &limits);
        }
        (conditions(&cluster, pool, generation), usage, generation)
    };
    if let Some(broken) = condition::find(&conditions, READY).filter(|ready| ready.status == Status::False) {
        shared.warn(&pool.object_ref(&()), &broken.reason, &broken.message);
    }
    let update = |pool: &mut NodePool| {
        let hashes = identity::pool_hash_annotations(&pool.spec.template);
        pool.annotations_mut().extend(hashes);
        let status = pool.status.get_or_insert_default();
        (status.resources, status.nodes) = (usage.to_k8s(), usage.get(NODES));
        status.node_class_observed_generation = class_generation;
        for new in conditions {
            condition::set(&mut status.conditions, new, pool.metadata.generation, Timestamp::now());
        }
    };
    shared.edit(pool, update).await?;
    Ok(())
}

/// Why the pool is not ready, if it is not.
pub fn readiness(cluster: &Cluster, pool: &NodePool) -> Result<(), Fault> {
    read(pool, cluster.features)?;
    cluster.class_for(&pool.spec.template.spec.node_class_ref).map(drop)
}

fn conditions(cluster: &Cluster, pool: &NodePool, class_generation: Option<i64>) -> Vec<Condition> {
    let judged = |type_, outcome: Result<(), Fault>| match outcome {
        Ok(()) => holds(type_),
        Err(fault) => fault.condition(type_, if fault.passing { Status::Unknown } else { Status::False }),
    };
    let validation = judged(types::VALIDATION_SUCCEEDED, read(pool, cluster.features).map(drop));
    let mut class =
        judged(types::NODE_CLASS_READY, cluster.class_for(&pool.spec.template.spec.node_class_ref).map(drop));
    // After a restart, what was found out before stands until the class has been looked up again.
    if let Some(status) =
        pool.status.as_ref().filter(|status| status.node_class_observed_generation == class_generation)
        && let Some(stored) = condition::find(&status.conditions, types::NODE_CLASS_READY)
        && class.status == Status::Unknown
        && stored.observed_generation == pool.metadata.generation
        && stored.status == Status::True
    {
        class = stored.clone();
    }
    let blocker = [&validation, &class].into_iter().find(|condition| condition.status != Status::True);
    let ready = blocker
        .map_or_else(|| holds(READY), |blocker| Condition { type_: READY.to_owned(), ..blocker.clone() });
    let supported = judged(types::FULLY_SUPPORTED, validation::not_acted_on(pool));
    let joining = cluster.health.get(&pool.name_any()).and_then(Health::registration);
    let joining = joining.map(|outcome| judged(types::NODE_REGISTRATION_HEALTHY, outcome));
    [validation, class, ready, supported].into_iter().chain(joining).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    fn verdict(cluster: &Cluster, pool: &NodePool, type_: &str) -> (Status, String) {
        let found = condition::find(&conditions(cluster, pool, Some(1)), type_).cloned().unwrap();
        (found.status, found.message)
    }

    #[test]
    fn a_pool_whose_schedule_cannot_be_read_is_ready_and_says_what_is_not_done() {
        let cluster = fixture::cluster();
        assert_eq!(verdict(&cluster, &fixture::pool_with(json!({})), types::FULLY_SUPPORTED).0, Status::True);

        let budget = json!({"nodes": "0", "schedule": "0 25 * * *", "duration": "1h"});
        let pool = fixture::pool_with(json!({"disruption": {"consolidateAfter": "0s", "budgets": [budget]}}));
        assert_eq!(verdict(&cluster, &pool, READY).0, Status::True);
        let (status, message) = verdict(&cluster, &pool, types::FULLY_SUPPORTED);
        assert_eq!(status, Status::False);
        assert!(message.starts_with("spec.disruption.budgets[0]"), "{message}");
    }

    #[test]
    fn ready_carries_the_cause_from_the_class() {
        let mut cluster = fixture::cluster();
        let typo = fixture::pool_with(json!({"template": {"spec": {"nodeClassRef": {"name": "genral"}}}}));
        assert_eq!(
            verdict(&cluster, &typo, READY).1,
            "its EC2NodeClass genral does not exist; the nearest name is general"
        );

        cluster.resolutions.get_mut("general").unwrap().outcome =
            Err(Fault::new("SubnetsNotFound", "no subnet"));
        assert_eq!(
            verdict(&cluster, &fixture::pool_with(json!({})), READY),
            (Status::False, "its EC2NodeClass general is not ready: no subnet".to_owned())
        );
    }
}
