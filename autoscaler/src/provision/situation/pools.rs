//! Every pool, with what it can launch now or why it cannot.

use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::karpenter::NodePool;
use keelson_api::karpenter::names::condition as types;
use keelson_planner::{InstanceType, Pool};
use kube::ResourceExt;

use super::taints;
use crate::catalogue::Market;
use crate::cluster::{ClaimExt, Cluster};
use crate::fault::Fault;
use crate::node_class::ResolvedClass;
use crate::{launch, node_pool};

pub fn all(cluster: &Cluster, market: &mut Market, now: Timestamp) -> Vec<Pool> {
    market.learn(cluster, now);
    let unreadable =
        cluster.pools.unreadable().map(|(name, why)| unusable(name, format!("it cannot be read: {why}")));
    let pools = cluster.own_pools().map(|each| {
        pool(cluster, market, each, now).unwrap_or_else(|fault| unusable(&each.name_any(), fault.message))
    });
    pools.chain(unreadable).collect()
}

fn pool(cluster: &Cluster, market: &mut Market, pool: &NodePool, now: Timestamp) -> Result<Pool, Fault> {
    let (name, template) = (pool.name_any(), &pool.spec.template);
    if pool.metadata.deletion_timestamp.is_some() {
        return Err(Fault::new("Deleting", "it is being deleted"));
    }
    let settings = node_pool::read(pool, cluster.features)?;
    let class = cluster.class_for(&template.spec.node_class_ref)?;
    if let Some(fault) = cluster.health.get(&name).and_then(|health| health.pause(now)) {
        return Err(fault.clone().at("it is pausing after a failed launch"));
    }
    let offers = less_booked_places(market.offers_in(cluster, &name, &class), cluster, &class);
    Ok(Pool {
        weight: pool.spec.weight.unwrap_or_default(),
        labels: pool.node_labels(),
        requirements: settings.requirements,
        taints: taints(&template.spec.taints),
        limits: settings.limits,
        usage: node_pool::usage(cluster, market, &name),
        instance_types: within_spread_group(offers, cluster, &class),
        max_pods: pool.spec.max_pods_per_node.and_then(|most| most.try_into().ok()),
        replicas: settings.replicas,
        not_ready: None,
        name,
    })
}

/// EC2's count of a reservation's free places misses the claims that have launched since, or are yet to.
fn less_booked_places(
    offers: Arc<[InstanceType]>,
    cluster: &Cluster,
    class: &ResolvedClass,
) -> Arc<[InstanceType]> {
    let Some(counted) = class.reservations.iter().map(|reservation| reservation.counted).min() else {
        return offers;
    };
    let uncounted = cluster.own_claims().filter(|claim| {
        claim.is_launching()
            || claim.since(types::LAUNCHED).is_some_and(|at| at.as_second() >= counted.as_second())
    });
    let booked: Vec<_> = uncounted.filter_map(|claim| launch::reservation_of(claim)).collect();
    let mut offers = offers.to_vec();
    let offerings = offers.iter_mut().flat_map(|offer| &mut offer.offerings);
    for reservation in offerings.filter_map(|offering| offering.reservation.as_mut()) {
        let taken = booked.iter().filter(|id| ***id == *reservation.id).count();
        Arc::make_mut(reservation).free =
            reservation.free.saturating_sub(taken.try_into().unwrap_or(u32::MAX));
    }
    offers.into()
}

fn within_spread_group(
    offers: Arc<[InstanceType]>,
    cluster: &Cluster,
    class: &ResolvedClass,
) -> Arc<[InstanceType]> {
    let Some(places) = class.placement.as_ref().and_then(|it| it.places(&class.subnets, cluster)) else {
        return offers;
    };
    let mut offers = offers.to_vec();
    for offering in offers.iter_mut().flat_map(|offer| &mut offer.offerings) {
        offering.places = places.iter().find(|places| places.zone == offering.zone).cloned();
    }
    offers.into()
}

fn unusable(name: &str, why: String) -> Pool {
    Pool { name: name.to_owned(), not_ready: Some(why), ..Pool::default() }
}
