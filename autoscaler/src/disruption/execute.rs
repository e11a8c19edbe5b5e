//! One move, from the taint to the deletion of its claims. Until that deletion, it is called off just by
//! ending it: `strays` removes whatever no move in hand accounts for.

use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::condition::{Condition, READY, Status};
use keelson_api::karpenter::names::condition as types;
use keelson_api::karpenter::{DisruptionReason, NodeClaim};
use keelson_planner::Price;
use kube::{Resource, ResourceExt};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::landing::Landing;
use super::moves::Stage;
use super::order::{Order, Source};
use super::{confirm, prices, surge, turns};
use crate::claim::TAINT_SETTLES;
use crate::claim::disrupted_taint;
use crate::cluster::{ClaimExt, Cluster, NodeExt};
use crate::fault::Fault;
use crate::provision;
use crate::shared::Shared;

const REPLACEMENT_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// Moves evict one after another, so that their pods do not take each other's room, but not at any delay.
const RUNWAY_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(500);

/// `runway` is held by the move that is evicting.
pub async fn run(shared: &Shared, order: Order, runway: &Mutex<()>) {
    if let Err(fault) = carry_out(shared, &order, runway).await {
        let message = format!("the removal is called off: {fault}");
        tracing::info!(claims = names(&order), reason = fault.reason, "{message}");
        shared.metrics.moves_called_off.count(&[("reason", &order.reason.as_str().to_lowercase())]);
        let mut cluster = shared.cluster();
        // Whatever the cause, launching in vain is not repeated at once.
        let is_setback = !fault.passing
            || order.replacements.iter().any(|it| cluster.claims.get(&it.name_any()).is_some());
        for Source { claim, .. } in &order.sources {
            shared.note(&claim.object_ref(&()), "DisruptionBlocked", &message);
            if is_setback {
                cluster.moves.setbacks.note_node(
                    claim.uid().unwrap_or_default(),
                    &fault.message,
                    Timestamp::now(),
                );
            }
        }
    }
    shared.cluster().moves.end(order.id, Timestamp::now());
    shared.wake.steer.notify_one();
}

async fn carry_out(shared: &Shared, order: &Order, runway: &Mutex<()>) -> Result<(), Fault> {
    try_join_all(order.sources.iter().map(|source| mark(shared, order.reason, source))).await?;
    sleep(TAINT_SETTLES).await;
    confirm::afresh(shared, order).await?;
    let surges = surge::plan(shared, order).await?;
    let price = launch(shared, order).await?;
    if !surges.is_empty() {
        turns::open(shared, order, &order.replacements.iter().map(ClaimExt::target_name).collect::<Vec<_>>())
            .await;
        surge::carry_out(shared, order, &surges).await?;
    }
    let is_led = shared.options.steer_pods && !order.places.is_empty();
    let turn = if is_led { timeout(RUNWAY_PATIENCE, runway.lock()).await.ok() } else { None };
    if order.reason != DisruptionReason::Empty {
        confirm::before_deleting(shared, order).await?;
        replacements_ready(shared, order)?;
    }
    let landing = Landing::before(&shared.cluster(), order, Timestamp::now());
    commit(shared, order).await?;
    if is_led {
        turns::lead(shared, order, &landing).await;
    }
    drop(turn);
    shared.cluster().moves.update(order.id, |progress| {
        progress.stage = Stage::Draining;
        progress.unopened.clear();
    });
    shared.wake.steer.notify_one();
    order.sources.iter().for_each(|source| shared.wake.claims.wake(&source.claim.name_any()));
    landing.follow(shared, order, price).await;
    Ok(())
}

async fn mark(shared: &Shared, reason: DisruptionReason, source: &Source) -> Result<(), Fault> {
    shared.edit_latest(&source.node, |node: &mut Node| node.add_taint(disrupted_taint())).await?;
    let condition = Condition::new(types::DISRUPTION_REASON, Status::True, reason.as_str(), &source.why);
    let update = |claim: &mut NodeClaim| {
        claim.remove_condition(types::STAYING);
        claim.set_condition(condition.clone());
    };
    Ok(shared.edit_latest(&source.claim.name_any(), update).await?)
}

/// Returns what the replacements cost, once all are initialized.
async fn launch(shared: &Shared, order: &Order) -> Result<Price, Fault> {
    for claim in &order.replacements {
        let created = provision::create(shared, claim)
            .await
            .map_err(|error| Fault { passing: false, ..error.into() })?;
        let reason = order.reason.as_str().to_owned();
        shared
            .metrics
            .claims_created
            .count(&[("reason", &reason.to_lowercase()), ("nodepool", claim.pool())]);
        shared.note(
            &created.object_ref(&()),
            "DisruptionLaunching",
            &format!("Launching NodeClaim: {reason}"),
        );
        shared.note(
            &created.object_ref(&()),
            "DisruptionWaitingReadiness",
            "Waiting on readiness to continue disruption",
        );
    }
    let deadline = Instant::now() + REPLACEMENT_PATIENCE;
    loop {
        match replacements_ready(shared, order) {
            Err(fault) if fault.passing && Instant::now() < deadline => sleep(POLL).await,
            Err(fault) if fault.passing => {
                return Err(Fault { passing: false, ..fault.at("after 15 minutes") });
            }
            outcome => return outcome,
        }
        confirm::while_waiting(shared, order)?;
        give_way_to_early_drains(&mut shared.cluster(), order);
    }
}

/// A source may expire or be interrupted meanwhile. Its pods then need the replacements as soon as they start.
fn give_way_to_early_drains(cluster: &mut Cluster, order: &Order) {
    for source in &order.sources {
        if cluster.claims.get(&source.claim.name_any()).is_none_or(|claim| claim.is_deleting()) {
            cluster.moves.update(order.id, |progress| {
                progress.unopened.clear();
                source.pods.iter().for_each(|pod| drop(progress.places.remove(pod.key())));
            });
        }
    }
}

/// What they cost. A passing fault names one that is not ready yet.
fn replacements_ready(shared: &Shared, order: &Order) -> Result<Price, Fault> {
    let (cluster, mut price, mut unready) = (shared.cluster(), Price::ZERO, None);
    for name in order.replacements.iter().map(ResourceExt::name_any) {
        let fault = |reason, what: &str, why: &str| {
            Fault::new(reason, format!("its replacement {name} {what}: {why}"))
        };
        let Some(claim) = cluster.claims.get(&name).filter(|claim| !claim.is_deleting()) else {
            return Err(fault(
                "ReplacementFailed",
                "failed",
                cluster.moves.failure(order.id).unwrap_or("it was deleted"),
            ));
        };
        // It would be replaced in turn, and so might its own replacement, for ever.
        if let Some(drift) = claim.condition(types::DRIFTED).filter(|_| claim.is(types::DRIFTED)) {
            return Err(fault("ReplacementDrifted", "is out of date already", &drift.message));
        }
        if !claim.is(types::INITIALIZED) || !cluster.nodes_of(claim).iter().any(|node| node.is_ready()) {
            let said =
                claim.condition(READY).filter(|it| it.status != Status::True).map(|it| it.message.as_str());
            unready = Some(fault("ReplacementLate", "is not ready", said.unwrap_or("its Node is not Ready")));
        }
        price = price + prices::at_launch(claim).unwrap_or_default();
    }
    if order.ceiling.is_some_and(|ceiling| price > ceiling) {
        return Err(Fault::new(
            "SavingTooSmall",
            format!("its replacements came to ${price}/h, against ${}/h", order.price),
        ));
    }
    unready.map_or(Ok(price), |fault| Err(Fault { passing: true, ..fault }))
}

/// Once one claim is deleted the move goes on, and another that could not be deleted is simply left.
async fn commit(shared: &Shared, order: &Order) -> Result<(), Fault> {
    shared.cluster().moves.update(order.id, |progress| progress.stage = Stage::Leading);
    for (place, source) in order.sources.iter().enumerate() {
        match if place == 0 { delete(shared, source).await } else { insist(shared, source).await } {
            Ok(()) => {}
            Err(fault) if place == 0 => {
                shared.cluster().moves.update(order.id, |progress| progress.stage = Stage::Preparing);
                return Err(fault);
            }
            Err(fault) => {
                tracing::warn!("{fault}");
                let name = source.claim.target_name();
                shared.cluster().moves.update(order.id, |progress| progress.sources.retain(|it| *it != name));
                continue;
            }
        }
        let (mut cluster, now) = (shared.cluster(), Timestamp::now());
        let buffered = cluster.buffered.values().flat_map(|buffered| buffered.pods.iter());
        let pods: Vec<_> = source
            .pods
            .iter()
            .chain(buffered)
            .filter_map(|pod| Some((pod.clone(), order.places.get(pod.key())?)))
            .collect();
        for (pod, node) in pods {
            cluster.nominations.place(&pod, node, &Default::default(), now);
        }
        drop(cluster);
        let message = format!("Disrupting NodeClaim: {}: {}", order.reason.as_str(), source.why);
        shared.note(&source.claim.object_ref(&()), "DisruptionTerminating", &message);
    }
    let kind = match (order.reason, order.sources.len()) {
        (DisruptionReason::Empty, _) => "empty",
        (DisruptionReason::Drifted, _) => "",
        (_, 1) => "single",
        _ => "multi",
    };
    let (decision, reason) = (
        if order.replacements.is_empty() { "delete" } else { "replace" },
        order.reason.as_str().to_lowercase(),
    );
    shared.metrics.disruption_decisions.count(&[
        ("decision", decision),
        ("reason", &reason),
        ("consolidation_type", kind),
    ]);
    let why = order.sources.first().map(|source| source.why.as_str());
    tracing::info!(
        claims = names(order),
        replacements = order.replacements.len(),
        reason,
        why,
        "removing nodes"
    );
    Ok(())
}

/// For a move that has begun. A node that stayed would leave its pool with both it and its replacement.
async fn insist(shared: &Shared, source: &Source) -> Result<(), Fault> {
    for _ in 0..3 {
        match delete(shared, source).await {
            Err(fault) if fault.passing => sleep(POLL).await,
            outcome => return outcome,
        }
    }
    delete(shared, source).await
}

/// The deletion names the version that was last judged, so it fails if the claim has been annotated since.
async fn delete(shared: &Shared, source: &Source) -> Result<(), Fault> {
    let name = source.claim.name_any();
    let (mut latest, mut retries) = (shared.cluster().claims.get(&name).cloned(), 0..4);
    while let Some(claim) = latest.filter(|claim| claim.uid() == source.claim.uid() && !claim.is_deleting()) {
        if let Some(fault) = super::guards::annotation(&claim, &Node::default()) {
            return Err(Fault { passing: true, ..fault });
        }
        match shared.retire(&claim).await {
            Err(error) if error.is_conflict() && retries.next().is_some() => {
                latest = shared.read_afresh(&name).await?
            }
            outcome => return Ok(outcome?),
        }
    }
    Ok(())
}

fn names(order: &Order) -> String {
    order.sources.iter().map(|source| source.claim.name_any()).collect::<Vec<_>>().join(",")
}
