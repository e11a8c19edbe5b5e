//! Replaces the nodes that AWS is about to take away, and keeps out of zones that it has given up on.
//!
//! Deleting a claim is all it takes: its pods get new nodes from the start of the drain.

mod notice;
pub mod zonal_shift;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, label};
use keelson_planner::CapacityType;
use kube::{Resource, ResourceExt};
use tokio::sync::Notify;
use tokio::time::sleep_until;
use tokio::time::{Instant, sleep};

use self::notice::Notice;
use crate::aws::Message;
use crate::catalogue::Shortage;
use crate::chores::backoff;
use crate::chores::repeat;
use crate::claim;
use crate::cluster::ClaimExt;
use crate::fault::{CONFLICT, Fault};
use crate::shared::Shared;
use crate::time::{after, until};

pub async fn run(shared: &Shared) {
    let (queue, never) =
        (shared.options.interruption_queue.as_deref().filter(|it| !it.is_empty()), Notify::new());
    tokio::join!(
        OptionFuture::from(queue.map(|queue| follow_queue(shared, queue))),
        OptionFuture::from(shared.options.enable_zonal_shift.then(|| zonal_shift::follow(shared))),
        repeat("read the instances' status checks", &never, || check_instances(shared)),
    );
}

async fn follow_queue(shared: &Shared, queue: &str) {
    let (mut url, mut failures) = (queue.contains("://").then(|| queue.to_owned()), 0);
    loop {
        let Err(fault) = read_queue(shared, queue, &mut url).await else {
            failures = 0;
            continue;
        };
        failures += 1;
        let fault = fault.at(&format!("interruptions go unnoticed, since the queue {queue} cannot be read"));
        report(shared, "InterruptionQueueUnavailable", &fault, failures);
        sleep(backoff(Duration::from_secs(1), failures, Duration::from_secs(20))).await;
    }
}

/// There is no object for the autoscaler as a whole, so the pools are told.
fn report(shared: &Shared, reason: &str, fault: &Fault, failures: u32) {
    if failures == 1 {
        tracing::warn!(reason = fault.reason, "{fault}");
    }
    shared.cluster().own_pools().for_each(|pool| shared.warn(&pool.object_ref(&()), reason, &fault.message));
}

async fn read_queue(shared: &Shared, queue: &str, url: &mut Option<String>) -> Result<(), Fault> {
    let url = match url {
        Some(url) => url,
        None => url.insert(shared.cloud.queue_url(queue).await?),
    };
    let earliest_next = Instant::now() + Duration::from_secs(1);
    let messages = shared.cloud.receive(url).await?;
    // A short deadline leaves the queue no time to wait for one.
    if messages.is_empty() {
        sleep_until(earliest_next).await;
    }
    let handled = join_all(messages.iter().map(|message| handle(shared, message))).await;
    // One that could not be acted on comes again.
    let done: Vec<_> =
        messages.into_iter().zip(handled).filter_map(|(it, done)| done.then_some(it)).collect();
    if !done.is_empty() {
        shared.metrics.messages_deleted.inc_by(shared.cloud.delete_messages(url, &done).await? as u64);
    }
    Ok(())
}

async fn handle(shared: &Shared, message: &Message) -> bool {
    let event = notice::parse(&message.body);
    let kind = event.as_ref().map_or("no_op", |event| event.notice.names().0);
    shared.metrics.messages_received.count(&[("message_type", kind)]);
    let Some(event) = event else { return true };
    let now = Timestamp::now();
    let sent = event.sent.unwrap_or(now).min(now);
    shared.metrics.message_seconds.observe(now.duration_since(sent).as_secs_f64());
    let outcomes = join_all(event.instances.iter().map(|id| act(shared, id, event.notice, sent))).await;
    let failures = outcomes.into_iter().filter_map(Result::err);
    failures.inspect(|fault| tracing::warn!("cannot act on an interruption: {fault}")).count() == 0
}

/// With no node, the autoscaler may not be in use, and may lack any IAM permission.
async fn check_instances(shared: &Shared) -> Result<(), Fault> {
    if !shared.cluster().own_claims().any(|claim| claim.instance_id().is_some()) {
        return Ok(());
    }
    let mut outcome = Ok(());
    for (id, trouble) in shared.cloud.troubled_instances().await? {
        let now = Timestamp::now();
        let Some(notice) = Notice::of_trouble(&trouble, now) else { continue };
        let began = act(shared, &id, notice, now).await;
        if began == Ok(true) {
            shared.metrics.instances_unhealthy.count(&[("category", notice.names().0)]);
        }
        outcome = outcome.and(began.map(drop));
    }
    outcome
}

/// Returns whether that began a node's removal.
async fn act(shared: &Shared, instance: &str, notice: Notice, sent: Timestamp) -> Result<bool, Fault> {
    let mut attempts = 3;
    loop {
        let claim = shared.cluster().own_claim_of_instance(instance).cloned();
        let Some(claim) = claim else { return Ok(false) };
        attempts -= 1;
        match interrupt(shared, &claim, notice, sent).await {
            Err(fault) if fault.reason == CONFLICT && attempts > 0 => {
                shared.read_afresh::<NodeClaim>(&claim.name_any()).await?;
            }
            outcome => return outcome,
        }
    }
}

async fn interrupt(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    notice: Notice,
    sent: Timestamp,
) -> Result<bool, Fault> {
    let (_, reason, meaning) = notice.names();
    // keelson's own terminations come back as notices too.
    if claim.is_deleting() && (notice == Notice::Terminated || notice.time_left().is_none()) {
        return Ok(false);
    }
    if notice == Notice::Terminated && !claim.is(types::REGISTERED) {
        let instance = shared.cloud.instance(claim.instance_id().unwrap_or_default()).await.ok().flatten();
        return claim::remove_ended(shared, claim, instance).await.map(|()| true);
    }
    let nodes = shared.cluster().nodes_of(claim);
    let objects: Vec<_> =
        nodes.iter().map(|node| node.object_ref(&())).chain([claim.object_ref(&())]).collect();
    objects.iter().for_each(|object| shared.warn(object, reason, meaning));
    if notice == Notice::RebalanceRecommended {
        return Ok(false);
    }
    // Before the deletion, or the replacement could be of the same offering.
    shared.catalogue.market().note_shortages(shortage(claim, notice), Instant::now());
    let known =
        claim.annotation(annotation::TERMINATION_TIMESTAMP).and_then(|time| time.parse::<Timestamp>().ok());
    let end = notice.time_left().map(|left| after(sent, left));
    let end = end.filter(|end| known.is_none_or(|known| *end < known && !until(known).is_zero()));
    let stamp = end.map(|end| (annotation::TERMINATION_TIMESTAMP.to_owned(), end.to_string()));
    let claim = shared.edit(claim, |claim| claim.annotations_mut().extend(stamp)).await?;
    if claim.is_deleting() {
        shared.wake.provision.notify_one();
        return Ok(false);
    }
    shared.retire(&claim).await?;
    objects.iter().for_each(|it| {
        shared.warn(it, "TerminatingOnInterruption", &format!("removing the node: {meaning}"))
    });
    tracing::info!(claim = claim.name_any(), reason, "removing the NodeClaim: {meaning}");
    Ok(true)
}

/// What EC2 takes back, it has none of.
fn shortage(claim: &NodeClaim, notice: Notice) -> Option<(Shortage, String)> {
    let capacity_type = match notice {
        Notice::SpotInterrupted => CapacityType::Spot,
        Notice::ReservationInterrupted => CapacityType::Reserved,
        _ => return None,
    };
    let (instance_type, zone) = (claim.labels().get(label::INSTANCE_TYPE)?, claim.labels().get(label::ZONE)?);
    let why = format!("{}: EC2 has just taken back a {instance_type} in {zone}", notice.names().1);
    Some((
        Shortage::Offering { instance_type: instance_type.clone(), zone: zone.clone(), capacity_type },
        why,
    ))
}
