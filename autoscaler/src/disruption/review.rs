//! For each node: what would make it go, or why it stays. Whether a move pays is the planner's to say.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::names::{annotation, condition as types, taint};
use keelson_api::karpenter::{ConsolidationPolicy, DisruptionReason, NodeClaim, NodePool};
use keelson_planner::PodKey;
use kube::ResourceExt;

use super::budgets::{Budgets, Room};
use super::guards::{self, PodBudgets};
use super::halts;
use crate::claim;
use crate::cluster::{ClaimExt, Cluster, NodeExt, Pod};
use crate::fault::CLASS_TERMINATING;
use crate::fault::Fault;
use crate::node_pool::{self, Settings};
use crate::time::after;

/// Even with `consolidateAfter: 0s`: a pod's successor is a moment behind it.
const LEAST_WAIT: Duration = Duration::from_secs(10);
/// A node takes no moved pods this close to its end, or in the last quarter of a shorter life.
const LAST_DAYS: Duration = Duration::from_secs(3600);
/// A drain or a launch that has lasted this long is not counted on to make room in the budget.
const STUCK_AFTER: Duration = Duration::from_secs(300);
pub const SETTLING: &str = "ConsolidateAfter";
pub const INHERITED: &str = "Inherited";

#[derive(Default)]
pub struct Review {
    /// The initialized nodes that are not on their way out, by the names that plans know them by.
    pub nodes: BTreeMap<String, Standing>,
    /// By pool name, for the pools that may disrupt.
    pub rooms: BTreeMap<String, Room>,
}

pub struct Standing {
    pub claim: Arc<NodeClaim>,
    pub node: Arc<Node>,
    pub pods: Vec<Arc<Pod>>,
    /// What it would go for, or why it stays whatever a move might save.
    pub aim: Result<DisruptionReason, Fault>,
    /// Why it cannot start to go just now.
    pub wait: Option<Fault>,
    /// What is out of date about it.
    pub outdated: Option<String>,
    /// It will go in any case, so no pod is to be moved to it.
    pub is_doomed: bool,
    /// A move has just filled it, so it goes only for a large saving.
    pub is_resting: bool,
    /// Whether `consolidateAfter` has passed.
    pub is_consolidatable: bool,
    /// When a pod last came or went.
    pub quiet_since: Timestamp,
}

struct Reviewer<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    pod_budgets: PodBudgets<'a>,
    awaited: HashMap<String, Vec<&'a PodKey>>,
    sources: HashSet<&'a str>,
    destinations: HashSet<&'a str>,
}

/// What a pool that may disrupt asks for.
struct Rules {
    settings: Settings,
    policy: ConsolidationPolicy,
    room: Room,
    repacks_inherited: bool,
    /// Its class is waiting for its nodes to go, so the empty ones still may.
    last_call: Option<Fault>,
}

/// `halt` is what stops disruption in the whole cluster.
pub fn review(cluster: &Cluster, halt: Option<&Fault>, now: Timestamp) -> Review {
    let mut reviewer = Reviewer {
        cluster,
        now,
        pod_budgets: PodBudgets::new(cluster),
        awaited: cluster.awaited(now),
        sources: cluster.moves.sources(),
        destinations: cluster.moves.destinations(),
    };
    let mut by_pool = BTreeMap::<_, Vec<_>>::new();
    for claim in
        cluster.own_claims().filter(|it| it.is(types::INITIALIZED) && !it.is(types::INSTANCE_TERMINATING))
    {
        by_pool
            .entry(claim.pool())
            .or_default()
            .extend(cluster.nodes_of(claim).pop().map(|node| (claim, node)));
    }
    let mut review = Review::default();
    for (name, nodes) in by_pool {
        let pool = cluster.pools.get(name).filter(|pool| pool.metadata.deletion_timestamp.is_none());
        let rules =
            pool.ok_or_else(|| Fault::new("NoPool", "it has no NodePool that could say when it may go"));
        let rules = rules.and_then(|pool| halt.cloned().map_or_else(|| reviewer.rules(pool, &nodes), Err));
        let wait = pool.and_then(|pool| node_pool::read(pool, cluster.features).ok());
        let wait =
            wait.and_then(|settings| settings.consolidate_after.filter(|_| settings.replicas.is_none()));
        for (claim, node) in nodes {
            if !reviewer.is_leaving(claim, &node) {
                review
                    .nodes
                    .insert(claim.target_name(), reviewer.standing(claim, node, rules.as_ref(), wait));
            }
        }
        review.rooms.extend(rules.ok().map(|rules| (name.to_owned(), rules.room)));
    }
    review
}

/// What is out of date about the claim, and since when.
pub fn outdated(
    claim: &NodeClaim,
    rotate_before: Option<Duration>,
    now: Timestamp,
) -> Option<(Timestamp, String)> {
    let drift = claim.since(types::DRIFTED).zip(claim.condition(types::DRIFTED));
    drift.map(|(since, condition)| (since, format!("{}: {}", condition.reason, condition.message))).or_else(
        || {
            let due = before_expiry(claim, rotate_before?, 2).filter(|due| *due <= now)?;
            Some((due, format!("it expires at {}", claim::expiry(claim)?)))
        },
    )
}

impl Standing {
    /// Whether only its pool's opt-in keeps a move from being looked for.
    pub fn awaits_opt_in(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.reason == INHERITED)
    }
}

pub fn repacks_inherited(pool: &NodePool) -> bool {
    pool.annotations().get(annotation::REPACK_INHERITED).is_some_and(|value| value == "true")
}

/// `lead` before the claim expires, but no more than one in `parts` of its life.
fn before_expiry(claim: &NodeClaim, lead: Duration, parts: u32) -> Option<Timestamp> {
    let life = Duration::try_from(claim::expiry(claim)?.duration_since(claim.created())).ok()?;
    Some(after(claim.created(), life - lead.min(life / parts)))
}

impl Reviewer<'_> {
    fn is_leaving(&self, claim: &NodeClaim, node: &Node) -> bool {
        claim.is_deleting()
            || node.has_taint(taint::DISRUPTED)
            || self.sources.contains(claim.target_name().as_str())
    }

    fn is_stuck(&self, claim: &NodeClaim) -> bool {
        let deleted = claim.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        deleted
            .or_else(|| claim.since(types::DISRUPTION_REASON))
            .is_some_and(|since| after(since, STUCK_AFTER) <= self.now)
    }

    /// Whether a pod that is planned for a node will come soon, unlike a buffer's or one that a drain is stuck on.
    fn is_coming(&self, key: &PodKey) -> bool {
        self.cluster.pod(key).is_some_and(|pod| {
            let claim =
                pod.node.as_deref().and_then(|node| self.cluster.claim_of(self.cluster.nodes.get(node)?));
            claim.is_none_or(|claim| !self.is_stuck(claim))
        })
    }

    fn rules(&self, pool: &NodePool, nodes: &[(&Arc<NodeClaim>, Arc<Node>)]) -> Result<Rules, Fault> {
        let settings =
            node_pool::read(pool, self.cluster.features).map_err(|why| why.at("its pool is not valid"))?;
        let last_call = match halts::of_pool(self.cluster, pool) {
            Err(fault) if fault.reason != CLASS_TERMINATING => return Err(fault),
            outcome => outcome.err(),
        };
        let disruption = pool.spec.disruption.clone().unwrap_or_default();
        let budgets =
            Budgets::read(&disruption.budgets).map_err(|why| Fault::new("Budget", why).at("in its pool"))?;
        let mut room = Room::new(&budgets, nodes.len(), self.now);
        for (claim, node) in nodes {
            if self.is_stuck(claim) {
                let doing = if claim.is_deleting() { "draining" } else { "waiting for its replacement" };
                room.stuck.push(format!("{} is still {doing}", claim.name_any()));
            } else if self.is_leaving(claim, node) {
                room.leaving += 1;
            } else if !node.is_ready() {
                room.stuck.push(format!("{} is not ready", claim.name_any()));
            }
        }
        let unknown = self.cluster.nodes_of_unreadable_claims(&pool.name_any()).into_iter();
        room.stuck.extend(unknown.map(|node| format!("the claim of {} cannot be read", node.name_any())));
        Ok(Rules {
            settings,
            policy: disruption.consolidation_policy,
            room,
            repacks_inherited: repacks_inherited(pool),
            last_call,
        })
    }

    fn standing(
        &mut self,
        claim: &Arc<NodeClaim>,
        node: Arc<Node>,
        rules: Result<&Rules, &Fault>,
        wait: Option<Duration>,
    ) -> Standing {
        let stored =
            claim.status.as_ref().and_then(|status| status.last_pod_event_time.as_ref()).map(|time| time.0);
        let seen = self.cluster.last_pod_event.get(&node.name_any()).copied();
        let quiet_since = stored.max(seen).max(claim.since(types::INITIALIZED)).unwrap_or(self.now);
        let rotate_before = rules.ok().and_then(|rules| rules.settings.rotate_before);
        let mut standing = Standing {
            pods: self.cluster.pods.group(&node.name_any()).cloned().collect(),
            claim: claim.clone(),
            node,
            aim: Ok(DisruptionReason::Empty),
            wait: None,
            outdated: outdated(claim, rotate_before, self.now).map(|(_, why)| why),
            is_doomed: before_expiry(claim, LAST_DAYS, 4).is_some_and(|time| time <= self.now),
            is_resting: self.cluster.moves.has_respite(&claim.target_name(), self.now),
            is_consolidatable: wait.is_some_and(|wait| after(quiet_since, wait) <= self.now),
            quiet_since,
        };
        standing.aim = rules.map_err(Fault::clone).and_then(|rules| self.aim(&mut standing, rules));
        standing
    }

    fn aim(&mut self, standing: &mut Standing, rules: &Rules) -> Result<DisruptionReason, Fault> {
        let (claim, name) = (&standing.claim, standing.claim.target_name());
        if let Some(fault) = guards::annotation(claim, &standing.node) {
            return Err(fault);
        }
        let awaited = self.awaited.get(name.as_str()).map(Vec::as_slice).unwrap_or_default();
        let is_empty = awaited.is_empty() && !standing.pods.iter().any(|pod| pod.is_workload());
        let saving = self.saving(standing, rules, is_empty);
        let settles =
            after(standing.quiet_since, rules.settings.consolidate_after.unwrap_or_default().max(LEAST_WAIT));
        // Under a budget that allows no drift, an outdated node is judged like any other.
        let must_go = standing.outdated.is_some() && rules.room.allowed(DisruptionReason::Drifted) > 0;
        let goes_as_empty = saving == Ok(DisruptionReason::Empty)
            && settles <= self.now
            && rules.room.allowed(DisruptionReason::Empty) > 0;
        let aim = if must_go && !goes_as_empty { Ok(DisruptionReason::Drifted) } else { saving };
        standing.is_doomed |= must_go && rules.last_call.is_none();
        let aim = aim?;
        if let Some(fault) = rules.last_call.as_ref().filter(|_| aim != DisruptionReason::Empty) {
            return Err(fault.clone());
        }
        let obstacle =
            self.pod_budgets.obstacle(&standing.pods, self.now).filter(|_| !overrides_pods(claim, aim));
        if let Some(fault) = obstacle.as_ref().filter(|fault| !fault.passing) {
            return Err(fault.clone());
        }
        let setback = self.cluster.moves.setbacks.of_node(&claim.uid().unwrap_or_default());
        if let Some(setback) = setback.filter(|setback| self.now < setback.until) {
            let message = format!(
                "its last move was called off, and the next is not before {:.0}: {}",
                setback.until, setback.why
            );
            return Err(Fault::new("BackingOff", message));
        }
        if self.destinations.contains(name.as_str()) {
            return Err(Fault::passing(RECEIVING, "pods of other nodes are moving to it"));
        }
        let expected = awaited.iter().filter(|pod| self.is_coming(pod)).min();
        let settling = (aim != DisruptionReason::Drifted && self.now < settles).then(|| {
            Fault::passing(SETTLING, "a pod came or went less than its pool's consolidateAfter ago")
        });
        let is_kept =
            aim == DisruptionReason::Underutilized && claim.is_inherited() && !rules.repacks_inherited;
        let kept = is_kept.then(|| {
            let opt_in = format!("{}=true", annotation::REPACK_INHERITED);
            Fault::new(
                INHERITED,
                format!("keelson did not launch it, and repacks it once its pool is annotated {opt_in}"),
            )
        });
        standing.wait = kept
            .or(expected.map(|pod| Fault::passing(SETTLING, format!("the pod {pod} is planned for it"))))
            .or(settling)
            .or(obstacle);
        Ok(aim)
    }

    /// Whether the node may go to save money, leaving its pods' own say aside.
    fn saving(&self, standing: &Standing, rules: &Rules, is_empty: bool) -> Result<DisruptionReason, Fault> {
        let moves = &self.cluster.moves;
        if rules.settings.replicas.is_some() {
            return Err(Fault::new("StaticPool", "its pool keeps a fixed number of nodes"));
        }
        if rules.settings.consolidate_after.is_none() {
            return Err(Fault::new("ConsolidationOff", "its pool has consolidateAfter: Never"));
        }
        // It may be meant for pods whose turn has not come.
        if standing.is_resting && is_empty {
            return Err(resting());
        }
        if is_empty {
            return Ok(DisruptionReason::Empty);
        }
        if rules.policy == ConsolidationPolicy::WhenEmpty {
            return Err(Fault::new(
                "NotEmpty",
                "it is in use, and its pool has consolidationPolicy: WhenEmpty",
            ));
        }
        let mut setbacks =
            standing.pods.iter().filter_map(|pod| Some((pod, moves.setbacks.of_workload(pod.workload)?)));
        match setbacks.find(|(_, setback)| self.now < setback.until) {
            Some((pod, setback)) => Err(Fault::new(
                "BackingOff",
                format!("the pod {} is not moved before {:.0}: {}", pod.key(), setback.until, setback.why),
            )),
            None => Ok(DisruptionReason::Underutilized),
        }
    }
}

pub const RECEIVING: &str = "Receiving";

pub fn resting() -> Fault {
    Fault::passing(RECEIVING, "a move has chosen it for pods within the last 5 minutes")
}

/// With a `terminationGracePeriod`, the drain has an end whatever the pods say.
pub fn overrides_pods(claim: &NodeClaim, aim: DisruptionReason) -> bool {
    aim == DisruptionReason::Drifted && claim.spec.termination_grace_period.is_some()
}
