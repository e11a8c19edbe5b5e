//! A deleted claim: its node is tainted and drained, its volumes detach, its instance is terminated,
//! and only then do the Node and the claim go.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use keelson_api::condition::{Condition, Status};
use keelson_api::karpenter::names::{annotation, condition as types, finalizer, label, taint};
use keelson_api::karpenter::{NodeClaim, NodePool, duration};
use keelson_runtime::manager::Phase;
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use super::launching::{self, Earlier};
use super::{drain, retirement, volumes};
use crate::cluster::{ClaimExt, NodeExt, has_finalizer, pods_on_node_afresh};
use crate::fault::{Fault, holds};
use crate::ownership::Owner;
use crate::shared::Shared;
use crate::time::{after, until};
use crate::uninstall;
use crate::wording::listed;

const POLL: Duration = Duration::from_secs(3);
const HELD_POLL: Duration = Duration::from_secs(5);
/// Time for kube-scheduler to see the taint, and finish binding what it had already chosen.
pub const TAINT_SETTLES: Duration = Duration::from_secs(2);
/// The value of the label that takes a draining node out of load balancers. Others may have set another.
pub const EXCLUDED_FOR_DRAIN: &str = "karpenter";
/// Why `VolumesDetached` is False: the deadline ended the wait.
const GRACE_ELAPSED: &str = "TerminationGracePeriodElapsed";

#[derive(Default)]
pub struct Memory {
    /// The deletion is known not to be that of a CRD.
    is_meant: bool,
    taint_settled: Option<Instant>,
    evicted: Option<Instant>,
    volumes: volumes::Known,
    terminated: bool,
}

pub fn disrupted_taint() -> Taint {
    Taint { key: taint::DISRUPTED.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() }
}

pub async fn finalize(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    memory: &mut Memory,
) -> Result<Duration, Fault> {
    if !has_finalizer(&**claim, finalizer::TERMINATION) {
        return Ok(Duration::MAX);
    }
    if !memory.is_meant {
        if uninstall::is_leaving::<NodeClaim>(shared).await?
            || uninstall::is_leaving::<NodePool>(shared).await?
        {
            return uninstall::release_claim(shared, claim, uninstall::WITH_ITS_CRD)
                .await
                .map(|()| Duration::MAX);
        }
        memory.is_meant = true;
    }
    let Some(id) = claim.instance_id() else { return settle_launch(shared, claim).await };
    let nodes = shared.cluster().nodes_of(claim);
    let is_out_of_time =
        claim.condition(types::VOLUMES_DETACHED).is_some_and(|it| it.reason == GRACE_ELAPSED);
    let is_emptied = claim.is(types::VOLUMES_DETACHED) || is_out_of_time;
    // A launch has asked already, and the drain of such a node must not depend on EC2.
    let has_to_ask = if is_emptied { !memory.terminated } else { !claim.is(types::LAUNCHED) };
    if has_to_ask && let Some(why) = why_foreign(shared, id).await? {
        shared.warn(&claim.object_ref(&()), &why.reason, &format!("left it running: {why}"));
        return uninstall::release_claim(shared, claim, &why.message).await.map(|()| Duration::MAX);
    }
    if !is_emptied {
        return match nodes.first() {
            Some(node) if node.is_ready() || !has_ended(shared, claim, id).await? => {
                match retirement::admit(shared, claim, node).await? {
                    Some(claim) => empty(shared, &claim, node, memory).await,
                    None => Ok(HELD_POLL),
                }
            }
            _ => {
                advance(
                    shared,
                    claim,
                    [holds(types::DRAINED), holds(types::VOLUMES_DETACHED)],
                    Duration::ZERO,
                )
                .await
            }
        };
    }
    if !is_terminated(shared, claim, id, memory).await? {
        return advance(shared, claim, [holds(types::INSTANCE_TERMINATING)], POLL).await;
    }
    for node in nodes {
        let node = shared
            .edit(&node, |node| node.finalizers_mut().retain(|name| name != finalizer::TERMINATION))
            .await?;
        shared.delete(&*node).await?;
        shared.metrics.nodes_terminated.count(&[("nodepool", claim.pool())]);
    }
    tracing::info!(claim = claim.name_any(), instance = id, "terminated an instance");
    release(shared, claim).await
}

/// A claim that is deleted in mid-launch stays until it is known whether there is an instance.
async fn settle_launch(shared: &Shared, claim: &Arc<NodeClaim>) -> Result<Duration, Fault> {
    match launching::earlier_launch(shared, claim).await? {
        Earlier::Launched(id, _) => launching::note_instance(shared, claim, id).await,
        Earlier::InDoubt { .. } => {
            let why = Fault::new(
                "LaunchInDoubt",
                "a launch got no reply, so EC2 is watched for its instance until the consistency window ends",
            );
            advance(shared, claim, [why.condition(types::INSTANCE_TERMINATING, Status::Unknown)], POLL).await
        }
        Earlier::Nothing(_) => release(shared, claim).await,
    }
}

async fn empty(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    node: &Arc<Node>,
    memory: &mut Memory,
) -> Result<Duration, Fault> {
    let deadline = deadline(claim);
    let stamp = deadline.filter(|_| claim.annotation(annotation::TERMINATION_TIMESTAMP).is_none());
    if let Some(deadline) = stamp {
        let message = format!("its pods are deleted by {deadline}, whatever holds them");
        shared.warn(&claim.object_ref(&()), "TerminationGracePeriodExpiring", &message);
    }
    let stamp = stamp.map(|deadline| (annotation::TERMINATION_TIMESTAMP.to_owned(), deadline.to_string()));
    let claim = &shared
        .edit(claim, |claim| stamp.into_iter().for_each(|stamp| claim.annotations_mut().extend([stamp])))
        .await?;
    let close = |node: &mut Node| {
        node.add_taint(disrupted_taint());
        node.labels_mut()
            .insert(label::EXCLUDE_FROM_LOAD_BALANCERS.to_owned(), EXCLUDED_FOR_DRAIN.to_owned());
    };
    shared.edit(node, close).await?;
    // A move has waited for its own taint before it deletes a claim.
    let has_settled = node.has_taint(taint::DISRUPTED) && shared.cluster().moves.has_deleted(claim);
    let wait = if has_settled { Duration::ZERO } else { TAINT_SETTLES };
    let taint_settled = *memory.taint_settled.get_or_insert_with(|| Instant::now() + wait);
    let is_overdue = deadline.is_some_and(|deadline| until(deadline).is_zero());

    if claim.is(types::DRAINED) {
        return detach(shared, claim, node, is_overdue, memory).await;
    }
    // Each eviction wakes the claim, which must not send the refused ones again at that pace.
    let pause =
        memory.evicted.map_or(Duration::ZERO, |at| Duration::from_secs(1).saturating_sub(at.elapsed()));
    if !pause.is_zero() {
        return Ok(pause);
    }
    let name = node.name_any();
    let cached: Vec<_> = shared.cluster().pods.group(&name).cloned().collect();
    let mut actions = drain::plan(&cached, deadline, Timestamp::now());
    if actions.is_empty() {
        if Instant::now() < taint_settled {
            return Ok(taint_settled.saturating_duration_since(Instant::now()));
        }
        actions = drain::plan(&pods_on_node_afresh(shared, &name).await?, deadline, Timestamp::now());
    }
    let remaining = actions.len();
    if shared.cluster().moves.leads_drain_of(claim) {
        actions.retain(|(_, action)| *action != drain::Action::Evict);
    }
    let blockers = drain::act(shared, actions).await;
    memory.evicted = Some(Instant::now());
    if remaining == 0 || is_overdue {
        return advance(shared, claim, [holds(types::DRAINED)], Duration::ZERO).await;
    }
    let why = if blockers.is_empty() {
        Fault::new("Draining", "pods are leaving the node")
    } else {
        let why = Fault::new("FailedDraining", format!("the drain waits for {}", listed(&blockers)));
        shared.warn(&node.object_ref(&()), &why.reason, &why.message);
        shared.warn(&claim.object_ref(&()), &why.reason, &why.message);
        why
    };
    advance(shared, claim, [why.condition(types::DRAINED, Status::Unknown)], POLL).await
}

async fn detach(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    node: &Node,
    is_overdue: bool,
    memory: &mut Memory,
) -> Result<Duration, Fault> {
    let awaited = volumes::awaited(shared, node, &mut memory.volumes).await?;
    if awaited.is_empty() {
        return advance(shared, claim, [holds(types::VOLUMES_DETACHED)], Duration::ZERO).await;
    }
    let message = format!("these volumes are still attached: {}", listed(&awaited));
    if is_overdue {
        let condition = Fault::new(GRACE_ELAPSED, message).condition(types::VOLUMES_DETACHED, Status::False);
        return advance(shared, claim, [condition], Duration::ZERO).await;
    }
    let why = Fault::new("AwaitingVolumeDetachment", message);
    shared.note(&node.object_ref(&()), &why.reason, &why.message);
    advance(shared, claim, [why.condition(types::VOLUMES_DETACHED, Status::Unknown)], POLL).await
}

/// When the drain stops waiting. Someone may have brought that forward through the annotation.
pub fn deadline(claim: &NodeClaim) -> Option<Timestamp> {
    let stamped = claim.annotation(annotation::TERMINATION_TIMESTAMP).and_then(|time| time.parse().ok());
    stamped.or_else(|| {
        let period = duration::parse(claim.spec.termination_grace_period.as_deref()?).ok()?;
        Some(after(claim.metadata.deletion_timestamp.as_ref()?.0, period))
    })
}

async fn why_foreign(shared: &Shared, id: &str) -> Result<Option<Fault>, Fault> {
    let instance = shared.cloud.instance(id).await?.filter(|instance| !instance.is_ending());
    Ok(instance.and_then(|instance| Owner::of(shared).refuse_foreign(&instance).err()))
}

async fn has_ended(shared: &Shared, claim: &NodeClaim, id: &str) -> Result<bool, Fault> {
    Ok(shared
        .cloud
        .instance(id)
        .await?
        .map_or(!launching::is_recent(shared, claim), |instance| instance.is_ending()))
}

/// "No such instance" counts only once EC2 has had time to list it.
async fn is_terminated(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    id: &str,
    memory: &mut Memory,
) -> Result<bool, Fault> {
    if !memory.terminated {
        match shared.cloud.terminate(id).await.map_err(Fault::from) {
            Ok(true) => memory.terminated = true,
            Ok(false) => return Ok(!launching::is_recent(shared, claim)),
            // The stock policy tests an instance's tags, so it denies the call for one that is long gone.
            Err(_) if has_ended(shared, claim, id).await == Ok(true) => return Ok(true),
            Err(fault) => {
                shared.metrics.count_cloud_error("Delete", &fault);
                shared.warn(&claim.object_ref(&()), "FailedTermination", &fault.message);
                shared
                    .edit(claim, |claim| {
                        claim.set_condition(fault.condition(types::INSTANCE_TERMINATING, Status::False))
                    })
                    .await?;
                return Err(fault);
            }
        }
    }
    Ok(shared.cloud.instance(id).await?.is_none_or(|instance| instance.phase == Phase::Gone))
}

async fn advance(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    conditions: impl IntoIterator<Item = Condition>,
    rest: Duration,
) -> Result<Duration, Fault> {
    shared
        .edit(claim, |claim| conditions.into_iter().for_each(|condition| claim.set_condition(condition)))
        .await?;
    Ok(rest)
}

async fn release(shared: &Shared, claim: &Arc<NodeClaim>) -> Result<Duration, Fault> {
    shared.context.breaker.withdraw(&claim.uid().unwrap_or_default());
    shared.remove_finalizer(claim, finalizer::TERMINATION).await?;
    shared.metrics.claims_terminated.count(&[("nodepool", claim.pool())]);
    Ok(Duration::MAX)
}
