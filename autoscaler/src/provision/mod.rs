//! Gives pending pods to the planner, and turns its plan into NodeClaims.

mod batch;
mod claims;
mod forecast;
mod nominations;
mod precedence;
mod replicas;
mod report;
mod situation;
mod static_pools;
mod waves;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use keelson_api::karpenter::{NodeClaim, NodePool};
use keelson_planner::{Plan, PlannedNode, PodKey};
use keelson_runtime::kubernetes::KubernetesError;
use kube::ResourceExt;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

pub use self::claims::for_node as claim_for;
pub use self::forecast::{Forecast, MOST_REPLICAS, Resize, forecast, next_node, resizes};
pub use self::nominations::Nominations;
use self::nominations::Verdict;
use self::situation::Situation;
pub use self::situation::{bare_nodes, with_pods_seated};
pub use self::waves::Pace;
use crate::cluster::{ClaimExt, Cluster, Pod};
use crate::shared::Shared;

const CALLS_AT_ONCE: usize = 16;
/// No other pod is planned meanwhile.
const LONGEST_CONFIRMATION: Duration = Duration::from_secs(20);

pub async fn run(shared: &Shared) {
    let mut overdue_classes = BTreeSet::new();
    loop {
        batch::await_classes(shared, &mut overdue_classes).await;
        shared.cluster().pace = Pace::default();
        static_pools::keep_replicas(shared).await;
        if !provision(shared).await {
            batch::await_pods(shared).await;
        }
    }
}

/// Returns whether there is cause to plan again at once.
async fn provision(shared: &Shared) -> bool {
    let now = Timestamp::now();
    let situation =
        Arc::new(situation::observe(&mut shared.cluster(), &shared.catalogue, &shared.options, now));
    let mut plan = match audited_plan(shared, &situation).await {
        Ok(plan) => plan,
        Err(why) => {
            tracing::error!("{why}");
            situation
                .snapshot
                .pending
                .iter()
                .for_each(|pod| report::no_node(shared, &situation, &pod.key, &why));
            shared.cluster().nominations.is_complete |= situation.is_whole;
            return false;
        }
    };
    if count_wasted_nodes(&mut shared.cluster(), &situation, &plan, now) {
        return true;
    }
    precedence::make_way(&situation.snapshot, &mut plan);
    let refused = record_placements(shared, &situation, &plan, now);
    report::outcome(shared, &situation, &plan);
    let wave = next_wave(&mut shared.cluster(), &situation, std::mem::take(&mut plan.nodes));
    let launches = wave.into_iter().map(|node| launch(shared, &situation, node));
    futures::stream::iter(launches).for_each_concurrent(CALLS_AT_ONCE, |launch| launch).await;
    shared.cluster().nominations.is_complete |= situation.is_whole;
    confirm_refusals(shared, &refused).await;
    !refused.is_empty()
}

/// To a watch that has stalled, a pod that runs looks just like one that the scheduler refuses.
async fn confirm_refusals(shared: &Shared, pods: &[Arc<Pod>]) {
    let confirm = async |pod: &Arc<Pod>| {
        if let Err(error) = shared.read_pod_afresh(pod).await {
            tracing::warn!("{error}");
        }
    };
    let all = futures::stream::iter(pods).for_each_concurrent(CALLS_AT_ONCE, confirm);
    if timeout(LONGEST_CONFIRMATION, all).await.is_err() {
        tracing::warn!(pods = pods.len(), "not every pod that stays pending could be read afresh in time");
    }
}

/// What the checker refuses is left out, and its pods are told. The rest of the plan stands.
async fn audited_plan(shared: &Shared, situation: &Arc<Situation>) -> Result<Plan, String> {
    if situation.snapshot.pending.is_empty() {
        return Ok(Plan::default());
    }
    let (started, situation) = (Instant::now(), situation.clone());
    let planning = spawn_blocking(move || {
        keelson_planner::audit(&situation.snapshot, keelson_planner::plan(&situation.snapshot))
    });
    let outcome = planning.await;
    shared.metrics.planning_seconds.observe(started.elapsed().as_secs_f64());
    let (plan, violations) =
        outcome.map_err(|why| format!("planning failed, which is a fault in keelson: {why}"))?;
    if let Some(first) = violations.first() {
        tracing::error!(
            violations = violations.len(),
            "a part of the plan was refused, which is a fault in keelson: {first}"
        );
    }
    Ok(plan)
}

/// Returns whether the plan replaces a node that was launched in vain. It is then made again, without
/// the pods for which launching has stopped.
fn count_wasted_nodes(cluster: &mut Cluster, situation: &Situation, plan: &Plan, now: Timestamp) -> bool {
    let used: HashSet<_> = plan.placements.iter().map(|placement| placement.node.as_str()).collect();
    let is_useless = |node: &str, pod: &PodKey| {
        let requests = situation.waiting.get(pod).map(|pod| &pod.planned.shape.requests);
        requests.zip(situation.room.get(node)).is_some_and(|(requests, room)| !requests.fits_in(room))
            || (situation.untouched.contains(node) && !used.contains(node))
    };
    unplaced(plan).filter(|pod| cluster.nominations.leave_if(pod, |node| is_useless(node, pod), now)).count()
        > 0
}

/// Records the pods that fit nodes which exist or are on their way. Returns those whose place
/// kube-scheduler has proved wrong.
fn record_placements(shared: &Shared, situation: &Situation, plan: &Plan, now: Timestamp) -> Vec<Arc<Pod>> {
    let (mut cluster, mut refused) = (shared.cluster(), Vec::new());
    cluster.nominations.is_growing =
        !plan.nodes.is_empty() || situation.snapshot.nodes.iter().any(|node| node.in_flight);
    for placement in &plan.placements {
        let Some(pod) = situation.waiting.get(&placement.pod) else { continue };
        match cluster.nominations.place(pod, &placement.node, &situation.started, now) {
            Verdict::New => announce(shared, pod, &placement.node),
            Verdict::Refused => refused.push(pod.clone()),
            Verdict::Unchanged => {}
        }
    }
    unplaced(plan).for_each(|pod| cluster.nominations.withdraw(pod));
    refused
}

/// The pods that fit no node which exists or is on its way.
fn unplaced(plan: &Plan) -> impl Iterator<Item = &PodKey> {
    plan.nodes.iter().flat_map(|node| &node.pods).chain(plan.unschedulable.iter().map(|each| &each.pod))
}

fn next_wave(cluster: &mut Cluster, situation: &Situation, nodes: Vec<PlannedNode>) -> Vec<PlannedNode> {
    let (wave, rest) = waves::split(nodes, &situation.waiting, |pool| waves::room(cluster, pool));
    cluster.pace.behind.extend(rest.into_iter().map(|node| node.pool));
    wave
}

async fn launch(shared: &Shared, situation: &Situation, node: PlannedNode) {
    let Some(pool) = situation.pools.get(&node.pool) else { return };
    match ask_for(shared, pool, &node).await {
        Ok(claim) => {
            let (mut cluster, target) = (shared.cluster(), claim.target_name());
            for pod in node.pods.iter().filter_map(|pod| situation.waiting.get(pod)) {
                cluster.nominations.place(pod, &target, &situation.started, Timestamp::now());
                announce(shared, pod, &target);
            }
        }
        Err(error) => {
            // The next wave would be refused too.
            shared.cluster().pace.behind.remove(&node.pool);
            let why = format!("NodePool {}: {error}", node.pool);
            node.pods.iter().for_each(|pod| report::no_node(shared, situation, pod, &why));
        }
    }
}

fn announce(shared: &Shared, pod: &Pod, target: &str) {
    if pod.is_pending() {
        shared.note(&pod.reference(), "Nominated", &format!("Pod should schedule on: {target}"));
    }
}

async fn ask_for(
    shared: &Shared,
    pool: &NodePool,
    node: &PlannedNode,
) -> Result<Arc<NodeClaim>, KubernetesError> {
    let claim = create(shared, &claims::for_node(pool, node)).await;
    let claim = claim.inspect_err(|error| tracing::warn!(pool = node.pool, "{error}"))?;
    shared.metrics.claims_created.count(&[("reason", "provisioned"), ("nodepool", &node.pool)]);
    let (cheapest, pods) = (node.instance_types.first(), node.pods.len());
    tracing::info!(claim = claim.name_any(), pods, cheapest, usd_per_hour = %node.price, "asked for a node");
    Ok(claim)
}

/// The name is chosen here, so that after a lost reply the claim can be looked for before the next plan.
pub async fn create(shared: &Shared, claim: &NodeClaim) -> Result<Arc<NodeClaim>, KubernetesError> {
    let error = match shared.create(claim).await {
        Err(error) if error.status.is_none_or(|status| status >= 500) || error.is_conflict() => error,
        outcome => return outcome,
    };
    sleep(Duration::from_secs(1)).await;
    let found = shared.read_afresh::<NodeClaim>(&claim.name_any()).await?;
    found.filter(|found| found.spec.requirements == claim.spec.requirements).ok_or(error)
}
