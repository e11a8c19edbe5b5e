//! The NodeClaim controller: launch, registration, initialization, expiry, repair and termination.

mod description;
pub mod drain;
mod fleets;
mod inheritance;
mod joining;
mod launching;
mod progress;
mod protection;
mod removal;
mod repair;
mod reservation;
mod retirement;
mod termination;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use keelson_api::condition::{Condition, READY, Status};
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, finalizer};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

pub use self::fleets::Fleets;
use self::joining::{initialize, register};
pub use self::progress::{Step, expiry, is_starting, next_step, why_late, why_unfit};
pub use self::protection::run as explain_protection;
use self::removal::remove;
pub use self::removal::remove_ended;
pub use self::repair::{is_unhealthy, run as repair_nodes};
pub use self::retirement::Retirements;
pub use self::termination::{EXCLUDED_FOR_DRAIN, TAINT_SETTLES, deadline, disrupted_taint};
use crate::aws::Instance;
use crate::cluster::{ClaimExt, NodeExt, is_foreign, pods_on_node_afresh};
use crate::fault::{Fault, holds};
use crate::node_pool::Stage;
use crate::shared::Shared;
use crate::time::{after, until};
use crate::workers::Worker;

/// How often the instance behind a missing or unready node is checked.
const INSTANCE_POLL: Duration = Duration::from_secs(30);
const POD_EVENT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ClaimWorker {
    launching: launching::Memory,
    termination: termination::Memory,
    instance_checked: Option<Instant>,
    reservation_checked: Option<Instant>,
}

impl Worker for ClaimWorker {
    const KIND: &str = "NodeClaim";

    fn uid(shared: &Shared, name: &str) -> Option<String> {
        shared.cluster().claims.uid(name).map(str::to_owned)
    }

    /// A launch can hang on EC2, and must not keep drains and registrations waiting. Waves bound their number.
    fn needs_turn(shared: &Shared, name: &str) -> bool {
        !shared.cluster().claims.get(name).is_some_and(|claim| claim.is_launching())
    }

    async fn pass(&mut self, shared: &Shared, name: &str) -> Result<Duration, Fault> {
        let claim = shared.cluster().claims.get(name).cloned();
        let Some(claim) = claim.filter(|claim| !is_foreign(&claim.spec.node_class_ref)) else {
            return Ok(Duration::MAX);
        };
        if claim.is_deleting() {
            return termination::finalize(shared, &claim, &mut self.termination).await;
        }
        let claim = shared.add_finalizer(&claim, finalizer::TERMINATION).await?;
        if !claim.is(types::LAUNCHED) {
            return launching::launch(shared, &claim, &mut self.launching).await;
        }
        self.follow(shared, &claim).await
    }
}

impl ClaimWorker {
    async fn follow(&mut self, shared: &Shared, claim: &Arc<NodeClaim>) -> Result<Duration, Fault> {
        let (nodes, now) = (shared.cluster().nodes_of(claim), Timestamp::now());
        let mut rest = progress::expiry(claim).map_or(Duration::MAX, until);
        let class = shared.cluster().class_for(&claim.spec.node_class_ref).ok();
        match progress::next_step(claim, class.as_deref(), &nodes, now) {
            Step::Remove(why) => return remove(shared, claim, &why, None).await,
            Step::GiveUp(why) if runs_no_workload(shared, &nodes).await? => {
                // A missing device is the trouble of the pods that want it, and not of the whole pool.
                let failed = (why.reason != progress::DEVICE_MISSING).then_some(Stage::Joining);
                if failed.is_none() {
                    shared.cluster().nominations.leave(&claim.target_name(), now);
                }
                return remove(shared, claim, &why, failed).await;
            }
            Step::GiveUp(why) => {
                shared.warn(&claim.object_ref(&()), &why.reason, &why.message);
                rest = rest.min(Duration::from_secs(60));
            }
            Step::NodeMissing(name) if shared.read_afresh::<Node>(&name).await?.is_none() => {
                return remove(
                    shared,
                    claim,
                    &Fault::new("NodeNotFound", format!("its Node {name} is gone")),
                    None,
                )
                .await;
            }
            Step::NodeMissing(_) => rest = rest.min(INSTANCE_POLL),
            Step::Wait(condition, deadline) => {
                shared.edit(claim, |claim| set_progress(claim, condition)).await?;
                rest = rest.min(until(deadline));
            }
            Step::Register(node) => register(shared, claim, &node).await?,
            Step::Initialize(node) => initialize(shared, claim, &node).await?,
            Step::Run(node) => {
                // Karpenter keeps the ID only in status, which a restore from backup drops.
                if let Some(id) =
                    claim.instance_id().filter(|_| claim.annotation(annotation::INSTANCE_ID).is_none())
                {
                    return launching::note_instance(shared, claim, id.to_owned()).await;
                }
                if node.metadata.deletion_timestamp.is_none() {
                    shared.add_finalizer(&node, finalizer::TERMINATION).await?;
                }
                rest = rest.min(record_pod_event(shared, claim, &node).await?);
                rest =
                    rest.min(reservation::follow(shared, claim, &node, &mut self.reservation_checked).await?);
            }
        }
        if !nodes.iter().any(|node| node.is_ready()) {
            self.check_instance(shared, claim).await?;
            rest = rest.min(INSTANCE_POLL);
        }
        Ok(rest)
    }

    /// Ends a claim whose instance has ended by itself, as a spot instance may.
    async fn check_instance(&mut self, shared: &Shared, claim: &NodeClaim) -> Result<(), Fault> {
        let is_due = self.instance_checked.get_or_insert_with(Instant::now).elapsed() >= INSTANCE_POLL;
        let Some(id) = claim.instance_id().filter(|_| is_due) else { return Ok(()) };
        let may_be_unlisted = claim
            .since(types::LAUNCHED)
            .is_some_and(|at| Timestamp::now() < after(at, shared.options.consistency_window));
        let instance = shared.cloud.instance(id).await?;
        if instance.as_ref().map_or(!may_be_unlisted, Instance::is_ending) {
            remove_ended(shared, claim, instance).await?;
        }
        self.instance_checked = Some(Instant::now());
        Ok(())
    }
}

/// Keeps the time across restarts. Returns how long until a write that was put off is due.
async fn record_pod_event(shared: &Shared, claim: &Arc<NodeClaim>, node: &Node) -> Result<Duration, Fault> {
    let stored =
        claim.status.as_ref().and_then(|status| status.last_pod_event_time.as_ref()).map(|time| time.0);
    let seen = shared.cluster().last_pod_event.get(&node.name_any()).copied();
    let Some(seen) = seen.filter(|seen| stored.is_none_or(|stored| stored.as_second() < seen.as_second()))
    else {
        return Ok(Duration::MAX);
    };
    let wait = stored.map_or(Duration::ZERO, |stored| until(after(stored, POD_EVENT_INTERVAL)));
    if !wait.is_zero() {
        return Ok(wait);
    }
    shared
        .edit(claim, |claim| claim.status.get_or_insert_default().last_pod_event_time = Some(Time(seen)))
        .await?;
    Ok(Duration::MAX)
}

async fn runs_no_workload(shared: &Shared, nodes: &[Arc<Node>]) -> Result<bool, Fault> {
    for node in nodes {
        if pods_on_node_afresh(shared, &node.name_any()).await?.iter().any(|pod| pod.is_workload()) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn note_passed(shared: &Shared, claim: &NodeClaim, stage: Stage) {
    shared.cluster().health.entry(claim.pool().to_owned()).or_default().passed(stage);
    shared.wake.pools.wake(claim.pool());
}

/// Sets one of the three steps. Ready follows the first of them that is not done.
fn set_progress(claim: &mut NodeClaim, step: Condition) {
    const STEPS: [&str; 3] = [types::LAUNCHED, types::REGISTERED, types::INITIALIZED];
    claim.set_condition(step);
    for step in STEPS.into_iter().filter(|step| claim.condition(step).is_none()).collect::<Vec<_>>() {
        claim.set_condition(Condition::new(step, Status::Unknown, "AwaitingReconciliation", ""));
    }
    let open =
        STEPS.into_iter().filter_map(|step| claim.condition(step)).find(|step| step.status != Status::True);
    claim.set_condition(
        open.map_or_else(|| holds(READY), |open| Condition { type_: READY.into(), ..open.clone() }),
    );
}
