//! Gets a claim exactly one instance, or removes it with the cause.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::condition::Status;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, label};
use keelson_planner::InstanceType;
use keelson_runtime::aws::{AwsError, Cause};
use kube::{Resource, ResourceExt};
use tokio::time::{Instant, timeout};

use super::fleets::Call;
use super::{description, inheritance, note_passed, remove, set_progress};
use crate::aws::Instance;
use crate::chores::backoff;
use crate::cluster::ClaimExt;
use crate::fault::{CONFLICT, Fault};
use crate::launch::{Launch, NO_CAPACITY};
use crate::node_class::ResolvedClass;
use crate::node_pool::Stage;
use crate::ownership::Owner;
use crate::shared::Shared;
use crate::time::after;

/// How long an outage or throttling is waited out.
const PASSING_PATIENCE: Duration = Duration::from_secs(300);
/// How long a refusal is retried. EC2 may not know a new instance profile or template for some seconds.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(30);
/// Claims wait in line for one template, and would each sit through the others' timeouts.
const TEMPLATE_PATIENCE: Duration = Duration::from_secs(90);
/// How long a launched claim waits for its class, without which most of its labels are unknown.
const CLASS_PATIENCE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Memory {
    failures: u32,
    first_failure: Option<Instant>,
    retry_at: Option<Instant>,
    /// What EC2 said when it last had no capacity.
    shortage: Option<Fault>,
}

/// What came of the call that a claim records, whether this process sent it or another.
pub enum Earlier {
    /// The instance's ID, and what it is if EC2 has said.
    Launched(String, Option<Box<Instance>>),
    /// It may have launched an instance that EC2 does not list yet.
    InDoubt { may_repeat: bool },
    /// It has no instance for the claim, perhaps for a known cause.
    Nothing(Option<Fault>),
}

pub async fn launch(shared: &Shared, claim: &Arc<NodeClaim>, memory: &mut Memory) -> Result<Duration, Fault> {
    let wait = memory.retry_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()));
    if !wait.is_zero() {
        return Ok(wait);
    }
    let class = match shared.cluster().class_for(&claim.spec.node_class_ref) {
        Err(fault) if fault.passing => return Ok(Duration::from_millis(500)),
        class => class,
    };
    let earlier = match earlier_launch(shared, claim).await {
        Ok(earlier) => earlier,
        Err(error) => return retry_later(shared, claim, memory, error.into()).await,
    };
    if let Earlier::Launched(_, Some(instance)) = &earlier
        && let Err(why) = Owner::of(shared).refuse_foreign(instance)
    {
        return remove(shared, claim, &why, None).await;
    }
    match (earlier, claim.instance_id()) {
        (Earlier::Launched(id, _), _) if class.is_err() && may_get_its_class(shared, claim) => {
            note_instance(shared, claim, id).await.map(|_| 5 * POLL)
        }
        (Earlier::Launched(_, Some(instance)), _) => record(shared, claim, class.ok(), &instance).await,
        (Earlier::Launched(id, None), _) => note_instance(shared, claim, id).await,
        (Earlier::InDoubt { may_repeat: false }, _) => Ok(POLL),
        (Earlier::Nothing(_), Some(id)) => {
            let why = Fault::new("InstanceTerminated", format!("the instance {id} is gone"));
            remove(shared, claim, &why, None).await
        }
        (Earlier::Nothing(why), None) if claim.annotation(annotation::LAUNCH_ID).is_some() => {
            start_over(shared, claim, memory, why).await
        }
        _ => match class {
            Ok(class) => send(shared, claim, memory, class).await,
            Err(fault) => remove(shared, claim, &Fault::new("NodeClassNotReady", fault.message), None).await,
        },
    }
}

pub async fn earlier_launch(shared: &Shared, claim: &NodeClaim) -> Result<Earlier, AwsError> {
    let unlisted = |may_repeat| match is_recent(shared, claim) {
        true => Earlier::InDoubt { may_repeat },
        false => Earlier::Nothing(None),
    };
    if let Some(id) = claim.instance_id() {
        let found = shared.cloud.instance(id).await?;
        return Ok(found
            .map_or_else(|| unlisted(false), |found| Earlier::Launched(id.to_owned(), Some(found.into()))));
    }
    // The claim that cannot be read may have one of the instances.
    let is_unsure = shared.cluster().claims.unreadable().next().is_some();
    let Some(launch_id) = claim.annotation(annotation::LAUNCH_ID) else {
        if !claim.is_made_by_karpenter() {
            return Ok(Earlier::Nothing(None));
        } else if is_unsure {
            return Ok(Earlier::InDoubt { may_repeat: false });
        }
        let found = inheritance::unrecorded_instance(shared, claim).await?;
        return Ok(
            found.map_or(Earlier::Nothing(None), |it| Earlier::Launched(it.id.clone(), Some(it.into())))
        );
    };
    let take = |instances: &[(String, Option<Instance>)]| {
        let (cluster, ids) =
            (shared.cluster(), instances.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>());
        let (id, instance) = instances[shared.fleets.ledger().take(&cluster, claim, &ids)?].clone();
        Some(Earlier::Launched(id, instance.map(Box::new)))
    };
    let call = shared.fleets.ledger().call(launch_id);
    match call {
        Some(Call::InFlight) => Ok(Earlier::InDoubt { may_repeat: false }),
        Some(Call::Answered(outcome)) => {
            Ok(take(&outcome.instances).unwrap_or_else(|| Earlier::Nothing(outcome.shortfall.clone())))
        }
        _ if is_unsure => Ok(Earlier::InDoubt { may_repeat: false }),
        Some(Call::Arrived | Call::Failed(..)) | None => {
            let listed = shared.cloud.instances_of_launch(launch_id).await?.into_iter();
            let alive: Vec<_> =
                listed.filter(|it| !it.is_ending()).map(|it| (it.id.clone(), Some(it))).collect();
            Ok(take(&alive).unwrap_or_else(|| unlisted(!matches!(call, Some(Call::Arrived)))))
        }
    }
}

/// Whether the last call was so recent that EC2 may not list what it launched.
pub fn is_recent(shared: &Shared, claim: &NodeClaim) -> bool {
    was_sent_within(claim, shared.options.consistency_window)
}

fn was_sent_within(claim: &NodeClaim, period: Duration) -> bool {
    let sent = claim.annotation(annotation::LAUNCH_TIME).and_then(|time| time.parse::<Timestamp>().ok());
    sent.is_some_and(|sent| Timestamp::now() < after(sent, period))
}

fn may_get_its_class(shared: &Shared, claim: &NodeClaim) -> bool {
    let class = shared.cluster().classes.get(&claim.spec.node_class_ref.name).cloned();
    class.is_some_and(|class| class.metadata.deletion_timestamp.is_none())
        && was_sent_within(claim, CLASS_PATIENCE)
}

pub async fn note_instance(shared: &Shared, claim: &Arc<NodeClaim>, id: String) -> Result<Duration, Fault> {
    shared
        .edit(claim, |claim| drop(claim.annotations_mut().insert(annotation::INSTANCE_ID.into(), id)))
        .await?;
    Ok(Duration::ZERO)
}

async fn send(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    memory: &mut Memory,
    class: Arc<ResolvedClass>,
) -> Result<Duration, Fault> {
    let offers = offers(shared, claim, &class);
    let launch = {
        let market = shared.catalogue.market();
        Launch::new(claim, class, &offers, market.shortages(), &mut shared.fleets.addresses())
    };
    let launch = match launch {
        Ok(launch) => launch,
        Err(fault) if fault.reason == NO_CAPACITY => {
            return remove(shared, claim, memory.shortage.as_ref().unwrap_or(&fault), Some(Stage::Capacity))
                .await;
        }
        Err(fault) => return remove(shared, claim, &fault, Some(Stage::Launch)).await,
    };
    let sent = async {
        let slow = |_| {
            Fault::passing(Cause::TimedOut.reason(), "ec2:CreateLaunchTemplate has not got through in 90 s")
        };
        timeout(TEMPLATE_PATIENCE, shared.templates.ensure(shared, &launch)).await.map_err(slow)??;
        match claim.annotation(annotation::LAUNCH_ID) {
            Some(launch_id) => shared.fleets.repeat(shared, launch_id, &launch).await,
            None => shared.fleets.send(shared, claim, &launch).await,
        }
    };
    let sent = sent.await;
    let latest = shared.cluster().claims.get(&claim.name_any()).filter(|it| it.uid() == claim.uid()).cloned();
    let claim = latest.as_ref().unwrap_or(claim);
    match sent {
        Err(fault) if fault.reason != CONFLICT => retry_later(shared, claim, memory, fault).await,
        // This pass may be the last, and Karpenter launches again for a claim that does not say it is launched.
        Ok(()) if is_answered(shared, claim) => Box::pin(self::launch(shared, claim, memory)).await,
        outcome => outcome.map(|()| Duration::ZERO),
    }
}

fn is_answered(shared: &Shared, claim: &NodeClaim) -> bool {
    let call = claim.annotation(annotation::LAUNCH_ID).and_then(|id| shared.fleets.ledger().call(id));
    matches!(call, Some(Call::Answered(_))) && !claim.is_deleting()
}

/// Gives up the id of a call that has no instance for the claim. After a shortage, other offerings may do.
async fn start_over(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    memory: &mut Memory,
    why: Option<Fault>,
) -> Result<Duration, Fault> {
    let forget = |claim: &mut NodeClaim| {
        claim
            .annotations_mut()
            .retain(|key, _| key != annotation::LAUNCH_ID && key != annotation::LAUNCH_TIME);
    };
    let claim = shared.edit(claim, forget).await?;
    match why {
        Some(fault) if fault.reason == NO_CAPACITY => {
            shared.metrics.count_cloud_error("Create", &fault);
            shared.warn(&claim.object_ref(&()), &fault.reason, &fault.message);
            memory.shortage = Some(fault);
            Ok(Duration::ZERO)
        }
        Some(fault) => retry_later(shared, &claim, memory, fault).await,
        None => Ok(Duration::ZERO),
    }
}

fn offers(shared: &Shared, claim: &NodeClaim, class: &Arc<ResolvedClass>) -> Arc<[InstanceType]> {
    let cluster = shared.cluster();
    shared.catalogue.market().offers_in(&cluster, claim.pool(), class)
}

async fn retry_later(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    memory: &mut Memory,
    fault: Fault,
) -> Result<Duration, Fault> {
    shared.metrics.count_cloud_error("Create", &fault);
    let patience = if fault.passing { PASSING_PATIENCE } else { REFUSAL_PATIENCE };
    if memory.first_failure.get_or_insert_with(Instant::now).elapsed() >= patience {
        return remove(shared, claim, &fault, Some(Stage::Launch)).await;
    }
    memory.failures += 1;
    let wait = backoff(Duration::from_secs(1), memory.failures, Duration::from_secs(30));
    memory.retry_at = Some(Instant::now() + wait);
    shared.warn(&claim.object_ref(&()), &fault.reason, &fault.message);
    shared
        .edit(claim, |claim| set_progress(claim, fault.condition(types::LAUNCHED, Status::Unknown)))
        .await?;
    // Its pods hear of it from the next plan.
    shared.wake.provision.notify_one();
    Ok(wait)
}

async fn record(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    class: Option<Arc<ResolvedClass>>,
    instance: &Instance,
) -> Result<Duration, Fault> {
    let offers = class.map(|class| offers(shared, claim, &class)).unwrap_or_default();
    let claim = shared.edit(claim, |claim| description::describe(claim, instance, &offers)).await?;
    shared.fleets.addresses().keep_only(&claim, Some(&instance.zone));
    note_passed(shared, &claim, Stage::Launch);
    tracing::info!(
        claim = claim.name_any(),
        instance = instance.id,
        instance_type = instance.instance_type,
        zone = instance.zone,
        capacity_type = claim.labels().get(label::CAPACITY_TYPE),
        usd_per_hour = claim.annotation(annotation::USD_PER_HOUR),
        "launched an instance"
    );
    Ok(Duration::ZERO)
}
