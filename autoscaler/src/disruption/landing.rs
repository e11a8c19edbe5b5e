//! Where a move's pods came down, and whether it saved anything in the end.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::DisruptionReason;
use keelson_api::karpenter::names::taint;
use keelson_planner::Price;
use kube::{Resource, ResourceExt};
use tokio::time::{Instant, sleep};

use super::order::Order;
use super::prices;
use crate::cluster::{ClaimExt, Cluster, NodeExt, Pod};
use crate::shared::Shared;

const POLL: Duration = Duration::from_secs(1);
/// After this the move counts as over. A drain that is stuck goes on by itself.
const PATIENCE: Duration = Duration::from_secs(600);
/// A pod's successor is a moment behind it, if it has one at all.
const AFTERMATH: Duration = Duration::from_secs(5);

/// The cluster just before the evictions.
pub struct Landing {
    /// For each workload, how many of its pods are evicted.
    moved: HashMap<u64, usize>,
    /// The UIDs of all pods of those workloads.
    known: HashSet<Box<str>>,
    began: Timestamp,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// The successors on the move's destinations, on other nodes that were there, and on nodes launched for them.
    pub planned: usize,
    pub elsewhere: usize,
    pub extra: usize,
    /// Their share of the price of the last.
    pub extra_price: Price,
    /// The workloads that needed those.
    pub culprits: BTreeSet<u64>,
}

impl Landing {
    pub fn before(cluster: &Cluster, order: &Order, now: Timestamp) -> Self {
        let mut moved = HashMap::new();
        let pods = order.sources.iter().flat_map(|source| cluster.pods.group(&source.node));
        pods.filter(|pod| pod.has_successor()).for_each(|pod| *moved.entry(pod.workload).or_default() += 1);
        let kin = cluster.pods.iter().filter(|pod| moved.contains_key(&pod.workload));
        Self {
            known: if moved.is_empty() { HashSet::new() } else { kin.map(|pod| pod.uid.clone()).collect() },
            moved,
            began: now,
        }
    }

    /// The new pods of the moved workloads that have been bound.
    pub fn successors<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.newcomers(cluster).filter(|pod| pod.node.is_some())
    }

    /// Returns once the pods have landed. `price` is that of the replacements.
    pub async fn follow(&self, shared: &Shared, order: &Order, price: Price) {
        let (end, mut settled) = (Instant::now() + PATIENCE, None);
        while !self.moved.is_empty() && Instant::now() < end {
            sleep(POLL).await;
            self.spare_hosts(&mut shared.cluster(), Timestamp::now());
            settled = self.is_over(&shared.cluster(), order).then(|| settled.unwrap_or_else(Instant::now));
            let has_all = self.successors(&shared.cluster()).count() >= self.moved.values().sum();
            if settled.is_some_and(|since| has_all || since.elapsed() >= AFTERMATH) {
                break;
            }
        }
        let outcome = self.outcome(&shared.cluster(), order);
        let reason = order.reason.as_str().to_lowercase();
        for (place, pods) in
            [("planned", outcome.planned), ("elsewhere", outcome.elsewhere), ("extra", outcome.extra)]
        {
            shared.metrics.moved_pods.add(&[("reason", &reason), ("place", place)], pods);
        }
        if order.reason == DisruptionReason::Drifted {
            return;
        }
        let paid = price + outcome.extra_price;
        // The first nodes of a staged move cost more than they save, and their followers make up for it.
        let gone: Price = order.sources.iter().map(|source| source.price).sum();
        shared.metrics.saved.inc_by(gone.dollars() - paid.dollars());
        if order.ceiling.is_some_and(|ceiling| paid > ceiling) {
            let why =
                "when its workload was last moved it needed a further node, so the move saved too little";
            let mut cluster = shared.cluster();
            outcome
                .culprits
                .iter()
                .for_each(|it| cluster.moves.setbacks.note_workload(*it, why, Timestamp::now()));
            let message = format!(
                "a move saved too little: {} of its pods did not land as planned and needed further nodes, so their workloads are left alone for a while",
                outcome.extra
            );
            let pool = order.sources.first().and_then(|source| cluster.pools.get(source.claim.pool()));
            pool.into_iter()
                .for_each(|pool| shared.warn(&pool.object_ref(&()), "ConsolidationRejected", &message));
            tracing::info!("{message}");
        }
    }

    /// kube-scheduler may put a pod elsewhere than planned, and it must not be moved again at once from there either.
    /// Nodes that were launched for strays are left out, so that the outcome can tell them apart.
    fn spare_hosts(&self, cluster: &mut Cluster, now: Timestamp) {
        let nodes = self.successors(cluster).filter_map(|pod| cluster.nodes.get(pod.node.as_deref()?));
        let claims =
            nodes.filter(|node| !node.has_taint(taint::LEAVING)).filter_map(|node| cluster.claim_of(node));
        let older = claims.filter(|claim| claim.created().as_second() < self.began.as_second());
        let hosts: BTreeSet<_> = older.map(|claim| claim.target_name()).collect();
        cluster.moves.give_respite(hosts, now);
    }

    fn newcomers<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Pod>> {
        cluster
            .pods
            .iter()
            .filter(|pod| self.moved.contains_key(&pod.workload) && !self.known.contains(&pod.uid))
    }

    fn is_over(&self, cluster: &Cluster, order: &Order) -> bool {
        let mut left = order.sources.iter().flat_map(|source| cluster.pods.group(&source.node));
        let will_land =
            |pod: &Arc<Pod>| pod.unschedulable.is_none() || cluster.nominations.node_of(pod.key()).is_some();
        !left.any(|pod| pod.has_successor() && !pod.stays_through_drain())
            && !self.newcomers(cluster).any(|pod| pod.node.is_none() && will_land(pod))
    }

    /// Other moves and scaling make new pods too. Of each workload, those that did best are taken for ours.
    pub fn outcome(&self, cluster: &Cluster, order: &Order) -> Outcome {
        let names = order.places.values().collect::<BTreeSet<_>>().into_iter();
        let planned: HashSet<_> = names.filter_map(|name| cluster.node_named_in_plans(name)).collect();
        let destinations = cluster.moves.destinations();
        let mut landed: Vec<_> = (self.successors(cluster))
            .filter_map(|pod| {
                let node = cluster.nodes.get(pod.node.as_deref()?)?;
                let extra = cluster.claim_of(node).filter(|claim| {
                    let name = claim.target_name();
                    claim.created().as_second() >= self.began.as_second()
                        && !destinations.contains(name.as_str())
                        && !cluster.moves.has_respite(&name, self.began)
                });
                Some((!planned.contains(&node.name_any()), extra, pod))
            })
            .collect();
        landed.sort_by_key(|(is_astray, extra, _)| (*is_astray, extra.is_some()));
        let (mut outcome, mut left) = (Outcome::default(), self.moved.clone());
        for (is_astray, extra, pod) in landed {
            let Some(left) = left.get_mut(&pod.workload).filter(|left| **left > 0) else { continue };
            *left -= 1;
            match (is_astray, extra) {
                (false, _) => outcome.planned += 1,
                (true, None) => outcome.elsewhere += 1,
                (true, Some(claim)) => {
                    let sharing = cluster
                        .pods
                        .group(pod.node.as_deref().unwrap_or_default())
                        .filter(|it| it.is_workload());
                    let share = prices::at_launch(claim)
                        .unwrap_or_default()
                        .nanodollars()
                        .div_ceil(sharing.count().max(1) as u64);
                    outcome.extra += 1;
                    outcome.extra_price = outcome.extra_price + Price::from_nanodollars(share);
                    outcome.culprits.insert(pod.workload);
                }
            }
        }
        outcome
    }
}
