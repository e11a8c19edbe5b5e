//! Asks the planner for moves, when there is cause to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::{ConsolidationPolicy, DisruptionReason};
use keelson_planner::{
    Allowance, Candidate, Fleet, Motive, Move, Plan, PoolTotals, Price, Rearrangement, Snapshot, Verdict,
    plan_static, rearrange, toll, toll_at_rest,
};
use kube::ResourceExt;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::halts;
use super::prices::Prices;
use super::review::{Review, Standing, outdated};
use crate::cluster::{ClaimExt, Cluster};
use crate::fault::DISRUPTION_PAUSED;
use crate::provision;
use crate::shared::Shared;

/// Between searches while nothing moves. A long search is followed by a rest of `IDLE_RATIO` times its length.
const IDLE_REST: Duration = Duration::from_secs(10);
const IDLE_RATIO: u32 = 20;
/// Volumes, namespaces and the like are not among what tells a change, so a search is repeated after this.
const REPEAT: Duration = Duration::from_secs(300);
const SEARCHES_IN_A_ROW: usize = 4;

#[derive(Default)]
pub struct Searcher {
    /// Those of the last search.
    pub verdicts: BTreeMap<String, Verdict>,
    pub saving: Price,
    /// The part of it that waits for pools to be opted in to repacking inherited nodes.
    pub inherited_saving: Price,
    /// For each static pool that could not launch a replacement, why.
    pub static_faults: BTreeMap<String, String>,
    /// How often each node was tried in vain since its pods last changed, and when that was.
    refusals: HashMap<String, (Timestamp, u32)>,
    /// A digest of what the last search started from, if another like it would find no more.
    exhausted: Option<(u64, Instant)>,
    rests_until: Option<Instant>,
}

/// For each static pool, the outdated nodes that may start to go.
type Statics = BTreeMap<String, Vec<String>>;

impl Searcher {
    pub async fn search(&mut self, shared: &Shared, review: &Review, prices: &Prices) -> Vec<Move> {
        let (started, is_moving) = (Instant::now(), !shared.cluster().moves.is_empty());
        let aims = || review.nodes.values().filter_map(|it| Some((it, *it.aim.as_ref().ok()?)));
        if aims().all(|(_, aim)| aim == DisruptionReason::Empty) {
            *self = Self::default();
            return Vec::new();
        }
        let may_start = aims()
            .any(|(it, aim)| review.rooms.get(it.claim.pool()).is_some_and(|room| room.quota(aim).free > 0));
        if self.rests_until.is_some_and(|end| started < end) || is_moving && !may_start {
            return Vec::new();
        }
        let (fleet, statics) = {
            let (cluster, now) = (shared.cluster(), Timestamp::now());
            let snapshot = provision::with_pods_seated(&cluster, &shared.catalogue, &shared.options, now);
            self.fleet(&cluster, snapshot, review, prices, now)
        };
        let kept = review.nodes.iter().filter(|(_, standing)| standing.awaits_opt_in());
        let kept: HashSet<_> = kept.map(|(name, _)| name.clone()).collect();
        let (digest, mut moves) = (digest(&fleet, &statics, kept.len()), Vec::new());
        if self.exhausted.is_none_or(|(last, at)| last != digest || at.elapsed() >= REPEAT) {
            let search = move || {
                let mut fleet = fleet;
                (rearrange_keeping(&mut fleet, &kept), replace_statics(fleet.snapshot, statics))
            };
            match spawn_blocking(search).await {
                Ok(((found, inherited_saving), (replaced, faults))) => {
                    (self.static_faults, self.inherited_saving) = (faults, inherited_saving);
                    moves = self.take_in(found, review, digest);
                    moves.extend(replaced);
                }
                Err(why) => {
                    tracing::error!("the search for moves failed, which is a fault in keelson: {why}")
                }
            }
            shared.metrics.search_seconds.observe(started.elapsed().as_secs_f64());
        }
        let took = started.elapsed();
        let rest = if is_moving || !moves.is_empty() { took } else { IDLE_REST.max(took * IDLE_RATIO) };
        self.exhausted = self.exhausted.filter(|_| moves.is_empty());
        self.rests_until = Some(Instant::now() + rest);
        moves
    }

    /// Searches without a rest until there are moves or every node has been tried, for a preview.
    pub async fn search_through(&mut self, shared: &Shared, review: &Review, prices: &Prices) -> Vec<Move> {
        for _ in 0..SEARCHES_IN_A_ROW {
            self.rests_until = None;
            let moves = self.search(shared, review, prices).await;
            if !moves.is_empty() || self.exhausted.is_some() {
                return moves;
            }
        }
        Vec::new()
    }

    fn take_in(&mut self, found: Rearrangement, review: &Review, digest: u64) -> Vec<Move> {
        self.refusals
            .retain(|name, (since, _)| review.nodes.get(name).is_some_and(|it| it.quiet_since == *since));
        let mut untried = found.verdicts.iter().filter(|(_, verdict)| **verdict == Verdict::Untried);
        let mut has_more = untried.any(|(name, _)| !self.refusals.contains_key(name));
        let refused = found.verdicts.iter().filter(|(_, verdict)| verdict.is_refusal());
        for (name, standing) in refused.filter_map(|(name, _)| review.nodes.get_key_value(name)) {
            let (_, count) = self.refusals.entry(name.clone()).or_insert((standing.quiet_since, 0));
            // A node that is known to stay becomes a destination, and others get their turn to be tried.
            has_more |= *count == 0;
            *count = count.saturating_add(1);
        }
        self.exhausted = (!has_more).then(|| (digest, Instant::now()));
        (self.verdicts, self.saving) = (found.verdicts, found.saving);
        found.moves
    }

    fn fleet(
        &self,
        cluster: &Cluster,
        mut snapshot: Snapshot,
        review: &Review,
        prices: &Prices,
        now: Timestamp,
    ) -> (Fleet, Statics) {
        for node in &mut snapshot.nodes {
            // Pods on an empty node would only keep it from going.
            node.closed |= review
                .nodes
                .get(&node.name)
                .is_some_and(|it| it.is_doomed || it.aim == Ok(DisruptionReason::Empty));
        }
        for pool in snapshot.pools.iter_mut().filter(|pool| pool.not_ready.is_none()) {
            let halt = cluster.pools.get(&pool.name).and_then(|pool| halts::of_pool(cluster, pool).err());
            pool.not_ready =
                halt.filter(|fault| fault.reason != DISRUPTION_PAUSED).map(|fault| fault.message);
        }
        let allowances: BTreeMap<_, _> = (review.rooms.iter())
            .map(|(pool, room)| {
                let [outdated, saving] =
                    [DisruptionReason::Drifted, DisruptionReason::Underutilized].map(|it| room.quota(it));
                (pool.clone(), Allowance { outdated, saving })
            })
            .collect();

        let totals = balanced_totals(cluster, review, prices);
        let mut standings: Vec<_> = review.nodes.iter().collect();
        // Empty nodes first, and then those that have been out of date for longest, or will expire first.
        standings.sort_by_cached_key(|(_, it)| {
            let since = outdated(&it.claim, None, now).map_or_else(|| it.claim.created(), |(since, _)| since);
            (it.pods.iter().any(|pod| pod.is_workload()), since)
        });
        let (mut candidates, mut statics) = (Vec::new(), Statics::new());
        for (name, standing) in standings {
            let (pool, price) = (standing.claim.pool(), prices.get(name).copied());
            let motive = match (&standing.aim, price) {
                (Ok(DisruptionReason::Drifted), _) => Motive::Outdated,
                (Ok(DisruptionReason::Underutilized), Some(price)) => {
                    let usual = toll(price, evictions(standing), totals.get(pool).copied());
                    Motive::Saving {
                        toll: if standing.is_resting { toll_at_rest(price, usual) } else { usual },
                    }
                }
                _ => continue,
            };
            if cluster.pools.get(pool).is_some_and(|pool| pool.spec.replicas.is_some()) {
                let due = statics.entry(pool.to_owned()).or_default();
                let free = allowances.get(pool).map_or(0, |allowance| allowance.outdated.free);
                due.extend((standing.wait.is_none() && due.len() < free).then(|| name.clone()));
                continue;
            }
            let has_failed =
                cluster.moves.setbacks.of_node(&standing.claim.uid().unwrap_or_default()).is_some();
            candidates.push(Candidate {
                node: name.clone(),
                pool: pool.to_owned(),
                price: price.unwrap_or_default(),
                motive,
                is_due: standing.wait.is_none(),
                goes_alone: has_failed && motive == Motive::Outdated,
                refusals: self
                    .refusals
                    .get(name)
                    .filter(|(since, _)| *since == standing.quiet_since)
                    .map_or(0, |it| it.1),
                fixtures: standing
                    .pods
                    .iter()
                    .filter(|pod| pod.is_static)
                    .map(|pod| pod.key().clone())
                    .collect(),
            });
        }
        (Fleet { snapshot, candidates, allowances, replaces_spot: cluster.features.spot_to_spot }, statics)
    }
}

/// The `kept` nodes stay and take pods like any that cannot go. A search of their own, in which nothing may start,
/// gives their verdicts and what more would be saved with them.
fn rearrange_keeping(fleet: &mut Fleet, kept: &HashSet<String>) -> (Rearrangement, Price) {
    if kept.is_empty() {
        return (rearrange(fleet), Price::ZERO);
    }
    let allowances = std::mem::take(&mut fleet.allowances);
    let mut outlook = rearrange(fleet);
    fleet.allowances = allowances;
    fleet.candidates.retain(|candidate| !kept.contains(&candidate.node));
    let mut found = rearrange(fleet);
    found.verdicts.extend(outlook.verdicts.extract_if(.., |node, _| kept.contains(node)));
    let more = outlook.saving.less(found.saving);
    found.saving = found.saving + more;
    (found, more)
}

fn evictions(standing: &Standing) -> f64 {
    standing.pods.iter().filter(|pod| pod.is_workload()).map(|pod| pod.eviction_cost()).sum()
}

fn balanced_totals<'a>(
    cluster: &Cluster,
    review: &'a Review,
    prices: &Prices,
) -> HashMap<&'a str, PoolTotals> {
    let mut totals = HashMap::<_, PoolTotals>::new();
    for (name, standing) in &review.nodes {
        let disruption =
            cluster.pools.get(standing.claim.pool()).and_then(|pool| pool.spec.disruption.as_ref());
        if disruption.is_some_and(|it| it.consolidation_policy == ConsolidationPolicy::Balanced) {
            let total = totals.entry(standing.claim.pool()).or_default();
            total.price = total.price + prices.get(name).copied().unwrap_or_default();
            total.cost += 1.0 + evictions(standing);
        }
    }
    totals
}

/// One for one, and within the pool's limit on nodes, which for a static pool is the cap on this surge.
fn replace_statics(snapshot: Snapshot, statics: Statics) -> (Vec<Move>, BTreeMap<String, String>) {
    let (mut moves, mut faults) = (Vec::new(), BTreeMap::new());
    for (pool, sources) in statics {
        match plan_static(&snapshot, &pool, sources.len()) {
            Ok(nodes) => moves.extend(sources.into_iter().zip(nodes).map(|(source, node)| Move {
                sources: vec![source],
                followers: Vec::new(),
                motive: Motive::Outdated,
                price: Price::ZERO,
                plan: Plan { nodes: vec![node], ..Plan::default() },
            })),
            Err(why) => drop(faults.insert(pool, why.to_string())),
        }
    }
    (moves, faults)
}

fn digest(fleet: &Fleet, statics: &Statics, kept: usize) -> u64 {
    let hasher = &mut DefaultHasher::new();
    (&fleet.allowances, statics, kept).hash(hasher);
    fleet.candidates.iter().for_each(|it| (&it.node, it.price, it.motive, it.is_due).hash(hasher));
    for node in &fleet.snapshot.nodes {
        (&node.name, &node.labels, &node.taints, node.closed, node.in_flight).hash(hasher);
        node.pods.iter().for_each(|pod| (&pod.key, &pod.shape.requests).hash(hasher));
    }
    for pool in &fleet.snapshot.pools {
        (&pool.requirements, &pool.limits, &pool.taints, &pool.labels, pool.weight, &pool.not_ready)
            .hash(hasher);
        Arc::as_ptr(&pool.instance_types).hash(hasher);
    }
    hasher.finish()
}
