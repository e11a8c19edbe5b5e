//! A move that is about to begin, with all that its execution needs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use keelson_api::karpenter::names::annotation;
use keelson_api::karpenter::{DisruptionReason, NodeClaim};
use keelson_planner::{Motive, Move, Plan, PodKey, Price};
use kube::ResourceExt;

use super::moves::Progress;
use super::prices::Prices;
use super::review::Review;
use crate::cluster::{ClaimExt, Cluster, Pod};
use crate::provision;

pub struct Order {
    /// Its key among the moves in hand.
    pub id: u64,
    pub reason: DisruptionReason,
    pub sources: Vec<Source>,
    /// As they are to be created.
    pub replacements: Vec<NodeClaim>,
    /// The node that each pod of the sources is meant for.
    pub places: BTreeMap<PodKey, String>,
    /// For a move that must pay: what the replacements may cost together.
    pub ceiling: Option<Price>,
    /// What the nodes cost that the replacements stand for.
    pub price: Price,
    /// Whether only the pods in `places` have been provided for. A static pool's replacement is for any.
    pub is_planned: bool,
}

pub struct Source {
    pub claim: Arc<NodeClaim>,
    pub node: String,
    pub pods: Vec<Arc<Pod>>,
    pub price: Price,
    /// For its condition.
    pub why: String,
}

/// The empty nodes that may go now, those that have been quiet for longest first.
pub fn for_empty_nodes(cluster: &mut Cluster, review: &mut Review, prices: &Prices) -> Vec<Order> {
    let empty = review.nodes.iter().filter(|(_, it)| it.aim == Ok(DisruptionReason::Empty));
    let mut empty: Vec<_> = empty.map(|(name, standing)| (standing.quiet_since, name.clone())).collect();
    empty.sort();
    let orders = empty.into_iter().filter_map(|(_, name)| {
        let (price, motive) =
            (prices.get(&name).copied().unwrap_or_default(), Motive::Saving { toll: Price::ZERO });
        let removal =
            Move { sources: vec![name], followers: Vec::new(), motive, price, plan: Plan::default() };
        begin(cluster, review, prices, DisruptionReason::Empty, removal, false)
    });
    orders.collect()
}

/// The cluster may have changed during the search, so `review` is a new one.
pub fn for_moves(
    cluster: &mut Cluster,
    review: &mut Review,
    prices: &Prices,
    moves: Vec<Move>,
    steers: bool,
) -> Vec<Order> {
    let orders = moves.into_iter().filter_map(|found| {
        let reason = if found.motive == Motive::Outdated {
            DisruptionReason::Drifted
        } else {
            DisruptionReason::Underutilized
        };
        begin(cluster, review, prices, reason, found, steers)
    });
    orders.collect()
}

/// Takes the sources out of the review, and their share out of its budgets.
fn begin(
    cluster: &mut Cluster,
    review: &mut Review,
    prices: &Prices,
    reason: DisruptionReason,
    found: Move,
    steers: bool,
) -> Option<Order> {
    let mut needed = HashMap::<_, usize>::new();
    for name in &found.sources {
        let standing = review.nodes.get(name).filter(|it| it.aim == Ok(reason) && it.wait.is_none())?;
        *needed.entry(standing.claim.pool().to_owned()).or_default() += 1;
    }
    needed
        .iter()
        .all(|(pool, count)| review.rooms.get(pool).is_some_and(|it| it.quota(reason).free >= *count))
        .then_some(())?;
    let claim_names: Vec<_> = found.sources.iter().map(|name| review.nodes[name].claim.name_any()).collect();
    let replacements = found.plan.nodes.iter().map(|node| {
        let mut claim = provision::claim_for(cluster.pools.get(&node.pool)?, node);
        claim.annotations_mut().insert(annotation::REPLACES.to_owned(), claim_names.join(","));
        Some(claim)
    });
    let replacements: Vec<_> = replacements.collect::<Option<_>>()?;

    let mut places = places(&found.plan, &replacements);
    // The followers' pods stay where they are for now.
    let followers = found.followers.iter().filter_map(|name| review.nodes.get(name));
    followers.flat_map(|it| &it.pods).for_each(|pod| drop(places.remove(pod.key())));
    review
        .rooms
        .iter_mut()
        .for_each(|(pool, room)| room.leaving += needed.get(pool).copied().unwrap_or_default());
    let standings = found.sources.iter().filter_map(|name| review.nodes.remove(name));
    let sources: Vec<_> = standings
        .map(|it| Source {
            node: it.node.name_any(),
            price: prices.get(&it.claim.target_name()).copied().unwrap_or_default(),
            why: why(reason, it.outdated, &found),
            claim: it.claim,
            pods: it.pods,
        })
        .collect();
    let is_planned = sources
        .iter()
        .all(|it| cluster.pools.get(it.claim.pool()).is_none_or(|pool| pool.spec.replicas.is_none()));
    let names: Vec<_> = replacements.iter().map(ClaimExt::target_name).collect();
    let id = cluster.moves.begin(Progress {
        sources: found.sources,
        destinations: places.values().chain(&names).cloned().collect(),
        unopened: names.iter().filter(|_| steers && is_planned).cloned().collect(),
        replacements: names,
        places: places.clone(),
        ..Progress::default()
    });
    let ceiling = match found.motive {
        Motive::Saving { toll } => Some(found.price.less(toll)),
        Motive::Outdated => None,
    };
    Some(Order { id, reason, sources, replacements, places, ceiling, price: found.price, is_planned })
}

fn places(plan: &Plan, replacements: &[NodeClaim]) -> BTreeMap<PodKey, String> {
    let on_new = plan
        .nodes
        .iter()
        .zip(replacements)
        .flat_map(|(node, claim)| node.pods.iter().map(|pod| (pod.clone(), claim.target_name())));
    plan.placements
        .iter()
        .map(|placement| (placement.pod.clone(), placement.node.clone()))
        .chain(on_new)
        .collect()
}

fn why(reason: DisruptionReason, outdated: Option<String>, found: &Move) -> String {
    let (old, new, price) =
        (found.sources.len() + found.followers.len(), found.plan.nodes.len(), found.price);
    let nodes = |count| if count == 1 { "1 node".to_owned() } else { format!("{count} nodes") };
    match reason {
        DisruptionReason::Empty => "the node has no pods but DaemonSets".to_owned(),
        DisruptionReason::Drifted => outdated.unwrap_or_default(),
        DisruptionReason::Underutilized if new == 0 => {
            format!("the pods of {} at ${price}/h fit on others", nodes(old))
        }
        DisruptionReason::Underutilized => {
            format!(
                "{} at ${}/h can do the work of {} at ${price}/h",
                nodes(new),
                found.plan.price(),
                nodes(old)
            )
        }
    }
}
