//! Tells pods and buffers what a plan has for them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::condition::Status;
use keelson_api::karpenter::names::condition as types;
use keelson_api::karpenter::{NodeClaim, NodePool};
use keelson_planner::labels::{NODE_POOL, is_decided_by_offering};
use keelson_planner::{
    Offering, Plan, PodKey, Pool, PoolReason, Reason, Requirements, Shape, Snapshot, Taint, Unschedulable,
};
use kube::{Resource, ResourceExt};

use super::situation::Situation;
use crate::buffer::Room;
use crate::catalogue::{Market, Shortages, left_out, vcpus_of};
use crate::claim;
use crate::cluster::{ClaimExt, Cluster};
use crate::node_class::ResolvedClass;
use crate::shared::Shared;

const CAUSES_SHOWN: usize = 2;

pub fn outcome(shared: &Shared, situation: &Situation, plan: &Plan) {
    let troubles = {
        let cluster = shared.cluster();
        troubles(&cluster, &mut shared.catalogue.market(), situation, plan)
    };
    troubles.iter().for_each(|(pod, why)| no_node(shared, situation, pod, why));
    warn_empty_pools(shared, situation, plan);

    let mut rooms = BTreeMap::<String, Room>::new();
    let buffer_of = |pod: &PodKey| Some(format!("{}/{}", pod.namespace, pod.buffer()?));
    for placement in
        plan.placements.iter().filter(|placement| situation.started.contains_key(&placement.node))
    {
        buffer_of(&placement.pod).into_iter().for_each(|buffer| rooms.entry(buffer).or_default().ready += 1);
    }
    for (buffer, why) in troubles.into_iter().filter_map(|(pod, why)| Some((buffer_of(pod)?, why))) {
        rooms.entry(buffer).or_default().trouble.get_or_insert(why);
    }
    let mut cluster = shared.cluster();
    for (key, pods) in &situation.buffers {
        let room = Some(rooms.remove(key).unwrap_or_default());
        // The buffer may have been edited while the plan was made.
        let buffered = cluster.buffered.get_mut(key).filter(|now| Arc::ptr_eq(&now.pods, pods));
        if let Some(buffered) = buffered.filter(|buffered| buffered.room != room) {
            buffered.room = room;
            shared.wake.buffers.wake(key);
        }
    }
}

/// A pod that still runs on a draining node is not told: it is its successor that would be pending.
pub fn no_node(shared: &Shared, situation: &Situation, pod: &PodKey, why: &str) {
    if let Some(pod) = situation.waiting.get(pod).filter(|pod| pod.is_pending()) {
        shared.warn(&pod.reference(), "FailedScheduling", &format!("no node for this pod: {why}"));
    }
}

/// A pool that is left with no offering is Ready, so only an Event can tell its owner.
fn warn_empty_pools(shared: &Shared, situation: &Situation, plan: &Plan) {
    // That does not depend on the pod, so any refusal has them all.
    let reasons = plan.unschedulable.iter().find_map(|each| match &each.reason {
        Reason::Pools(pools) => Some(pools),
        _ => None,
    });
    for (name, reason) in reasons.into_iter().flatten() {
        if let PoolReason::NoOfferings | PoolReason::PoolRequirement { .. } = reason
            && let Some(pool) = situation.pools.get(name)
        {
            let why = why_no_node(shared, &situation.snapshot, name, reason);
            shared.warn(&pool.object_ref(&()), "NoCompatibleInstanceTypes", &why);
        }
    }
}

/// Each pod that has no node coming, and why.
pub fn troubles<'a>(
    cluster: &Cluster,
    market: &mut Market,
    situation: &'a Situation,
    plan: &'a Plan,
) -> Vec<(&'a PodKey, String)> {
    let abandoned = situation.waiting.iter().filter(|(key, _)| cluster.nominations.is_abandoned(key));
    let abandoned = abandoned.map(|(key, pod)| (key, why_abandoned(pod.unschedulable.as_deref())));
    let failing = situation.waiting.keys().filter_map(|key| {
        let claim = cluster.claim_named_in_plans(cluster.nominations.node_of(key)?)?;
        Some((key, claim_trouble(claim, Timestamp::now())?))
    });
    let causes = causes_of_shortages(cluster, market, situation);
    // Replicas share their shape and their reason, and an explanation goes through the whole catalogue.
    let mut known = HashMap::<_, (&Reason, String)>::new();
    let unschedulable = plan.unschedulable.iter().map(|each| {
        let shape = situation.waiting.get(&each.pod).map(|pod| Arc::as_ptr(&pod.planned.shape));
        let why = match known.get(&shape) {
            Some((reason, why)) if **reason == each.reason => why.clone(),
            _ => why_unschedulable(cluster, market, situation, each, &causes),
        };
        known.insert(shape, (&each.reason, why.clone()));
        (&each.pod, why)
    });
    let volumes = situation.overdue_volumes.iter().map(|(key, node)| {
        let advice = "see the Events of its PersistentVolumeClaims, and whether the CSI driver's DaemonSet tolerates that node's taints";
        (key, format!("its volume has not been made for {node} in 5 minutes, and no other node would help; {advice}"))
    });
    let early = situation.early.iter().map(|(key, why)| (key, why.clone()));
    unschedulable.chain(abandoned).chain(failing).chain(early).chain(volumes).collect()
}

fn why_abandoned(scheduler_says: Option<&str>) -> String {
    let quote = scheduler_says.map(|verdict| format!(" The scheduler says: {verdict}")).unwrap_or_default();
    format!(
        "launching has stopped for a while, because it did not get onto two nodes that were launched for it. Recreate \
         it, or edit a pool, class or DaemonSet, to try again at once.{quote}"
    )
}

fn claim_trouble(claim: &NodeClaim, now: Timestamp) -> Option<String> {
    let launched = claim.condition(types::LAUNCHED)?;
    if launched.status != Status::True && !launched.message.is_empty() {
        return Some(format!(
            "NodePool {}: its launch has failed so far: {}",
            claim.pool(),
            launched.message
        ));
    }
    Some(format!(
        "NodePool {}: the NodeClaim {} is late: {}",
        claim.pool(),
        claim.name_any(),
        claim::why_late(claim, now)?
    ))
}

/// By pool name.
pub fn causes_of_shortages(
    cluster: &Cluster,
    market: &Market,
    situation: &Situation,
) -> HashMap<String, String> {
    let of_pool =
        |pool: &Pool| Some((pool.name.clone(), cause_of_shortages(cluster, market.shortages(), pool)?));
    situation.snapshot.pools.iter().filter_map(of_pool).collect()
}

/// If the pool has offerings set aside, the causes that take away most.
fn cause_of_shortages(cluster: &Cluster, shortages: &Shortages, pool: &Pool) -> Option<String> {
    let class = class_of(cluster, &pool.name)?;
    // A message often names a type and a zone, so there is one for each code.
    let mut by_code = BTreeMap::<&str, (usize, &str)>::new();
    for each in pool.instance_types.iter() {
        let is_allowed = |offering: &&Offering| {
            let mut decided = pool.requirements.iter().filter(|(key, _)| is_decided_by_offering(key));
            decided.all(|(key, rule)| rule.allows(each.label_on(offering, key)))
        };
        let set_aside = each.offerings.iter().filter(|offering| !offering.available).filter(is_allowed);
        for why in
            set_aside.filter_map(|offering| shortages.why(&class, &each.name, vcpus_of(each), offering))
        {
            by_code.entry(why.split(':').next().unwrap_or_default()).or_insert((0, why)).0 += 1;
        }
    }
    let mut causes: Vec<_> = by_code.into_values().collect();
    causes.sort_by_key(|(count, _)| Reverse(*count));
    let shown: Vec<_> = causes.into_iter().take(CAUSES_SHOWN).map(|(_, why)| why).collect();
    (!shown.is_empty()).then(|| shown.join("; "))
}

fn why_unschedulable(
    cluster: &Cluster,
    market: &mut Market,
    situation: &Situation,
    refused: &Unschedulable,
    causes: &HashMap<String, String>,
) -> String {
    let Reason::Pools(_) = &refused.reason else { return refused.reason.to_string() };
    let pools = pool_by_pool(cluster, market, situation, refused, causes).into_iter();
    pools.map(|(name, why)| format!("NodePool {name}: {why}")).collect::<Vec<_>>().join("; ")
}

/// An Event holds about a thousand characters, so the pools that are meant for the pod come first.
pub fn pool_by_pool(
    cluster: &Cluster,
    market: &mut Market,
    situation: &Situation,
    refused: &Unschedulable,
    causes: &HashMap<String, String>,
) -> Vec<(String, String)> {
    let Reason::Pools(pools) = &refused.reason else { return Vec::new() };
    let shape = situation.waiting.get(&refused.pod).map(|pod| &*pod.planned.shape);
    let explained = |(name, reason): &(String, PoolReason)| {
        let shortage = causes.get(name).map(String::as_str);
        (name.clone(), why_refused(cluster, market, &situation.snapshot, name, reason, shape, shortage))
    };
    let mut pools: Vec<_> = pools.iter().collect();
    if let Some(shape) = shape {
        pools.sort_by_cached_key(|(name, _)| {
            situation.pools.get(name).is_some_and(|it| !is_meant_for(it, shape))
        });
    }
    pools.into_iter().map(explained).collect()
}

/// Why a pool gets no further node, whatever the pod.
pub fn why_no_node(shared: &Shared, snapshot: &Snapshot, pool: &str, reason: &PoolReason) -> String {
    let (cluster, mut market) = (shared.cluster(), shared.catalogue.market());
    let own = snapshot.pools.iter().find(|it| it.name == pool);
    let shortage = own.and_then(|own| cause_of_shortages(&cluster, market.shortages(), own));
    why_refused(&cluster, &mut market, snapshot, pool, reason, None, shortage.as_deref())
}

/// The planner's reason, with what it cannot know of the class and of EC2.
fn why_refused(
    cluster: &Cluster,
    market: &mut Market,
    snapshot: &Snapshot,
    pool: &str,
    reason: &PoolReason,
    shape: Option<&Shape>,
    shortage: Option<&str>,
) -> String {
    let Some((pool, class)) = snapshot.pools.iter().find(|it| it.name == pool).zip(class_of(cluster, pool))
    else {
        return reason.to_string();
    };
    let explain = || left_out::explain(reason, shape, pool, &class, &market.left_out(&class));
    let why = left_out::may_explain(reason).then(explain).flatten().unwrap_or_else(|| reason.to_string());
    let shortage = shortage.filter(|_| matches!(reason, PoolReason::NoCapacity { .. }));
    let details = [shortage.map(|it| format!(": {it}")), class.remark_on(reason).map(|it| format!("; {it}"))];
    std::iter::once(why).chain(details.into_iter().flatten()).collect()
}

fn class_of(cluster: &Cluster, pool: &str) -> Option<Arc<ResolvedClass>> {
    cluster.class_for(&cluster.pools.get(pool)?.spec.template.spec.node_class_ref).ok()
}

/// By the pool's name, own labels and taints, which are known even while it cannot be used.
fn is_meant_for(pool: &NodePool, shape: &Shape) -> bool {
    let (template, mut labels) = (&pool.spec.template.spec, pool.node_labels());
    labels.insert(NODE_POOL.to_owned(), pool.name_any());
    let is_open =
        |key: &str| is_decided_by_offering(key) || template.requirements.iter().any(|it| it.key == key);
    let meets = |term: &Requirements| {
        term.iter().all(|(key, rule)| is_open(key) || rule.allows(labels.get(key).map(String::as_str)))
    };
    let taints: Vec<_> = template.taints.iter().map(|taint| Taint::from_k8s(&taint.into())).collect();
    shape.repelled_by(&taints).is_none() && shape.terms.iter().any(meets)
}

#[cfg(test)]
mod tests;
