//! Gives running nodes a class's new tags, if the class asks for that and nothing else has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use keelson_api::condition::Status;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, tag};
use keelson_runtime::aws::{AwsError, Cause};
use keelson_runtime::kubernetes;
use keelson_runtime::reconcile::brakes::{PAUSED, is_on};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::record::Origin;
use super::standard::{ClassStandard, Standards};
use crate::chores::backoff;
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::node_class::Tags;
use crate::shared::Shared;

/// With their volumes and interfaces, these fit one call as a rule.
const CLAIMS_AT_ONCE: usize = 50;
const PAUSED_REASON: &str = "Paused";

type Keys = BTreeSet<String>;

/// The keys to set or remove on the claim's instance, if there are any. They include those that an unfinished
/// change may have touched, which the class may have taken back since.
pub fn due(claim: &NodeClaim, class: &ClassStandard) -> Option<Keys> {
    if !class.retags || class.stamp.origin(claim) != Origin::Recorded {
        return None;
    }
    let mut keys =
        if class.stamp.is_on(claim) { Keys::new() } else { class.stamp.tags_changed_since(claim)? };
    let unfinished = claim.annotation(annotation::RETAGGING).map(serde_json::from_str::<Keys>);
    keys.extend(unfinished.into_iter().flatten().flatten());
    keys.retain(|key| !is_own(key));
    (!keys.is_empty()).then_some(keys)
}

/// No class can set these, and without them an instance is nobody's.
fn is_own(key: &str) -> bool {
    key.starts_with(tag::CLUSTER_PREFIX)
        || [tag::CLUSTER_NAME, tag::NODE_POOL, tag::NODE_CLASS, tag::NODE_CLAIM, tag::LAUNCH_ID]
            .contains(&key)
}

pub async fn run(shared: &Shared, wake: &Notify, standards: impl Fn() -> Standards) {
    let mut failures = 0;
    loop {
        wake.notified().await;
        if pass(shared, &standards()).await {
            failures = 0;
        } else {
            failures += 1;
            sleep(backoff(Duration::from_secs(2), failures, Duration::from_secs(60))).await;
            wake.notify_one();
        }
    }
}

/// Returns whether nothing is left to do.
async fn pass(shared: &Shared, standards: &Standards) -> bool {
    let mut groups = BTreeMap::<_, (_, _, Vec<_>)>::new();
    for claim in &standards.claims {
        let Some(class) = standards.class_of(claim) else { continue };
        if let Some((resolved, keys)) = class.resolved.as_ref().zip(due(claim, class)) {
            let group = groups.entry((&resolved.name, keys));
            group.or_insert((class, &resolved.spec.tags, Vec::new())).2.push(claim.clone());
        }
    }
    let mut is_done = true;
    for ((name, keys), (class, tags, claims)) in &groups {
        let mut refusal = None;
        for claims in claims.chunks(CLAIMS_AT_ONCE) {
            let outcome = match refusal.clone() {
                Some(fault) => Err(fault),
                None => retag(shared, class, tags, keys, claims).await,
            };
            is_done &= outcome == Ok(true);
            if let Err(fault) = outcome {
                report(shared, name, claims, &fault).await;
                refusal =
                    Some(fault).filter(|it| [Cause::Denied.reason(), PAUSED_REASON].contains(&&*it.reason));
            }
        }
    }
    is_done
}

/// Returns whether every claim is done.
async fn retag(
    shared: &Shared,
    class: &ClassStandard,
    tags: &Tags,
    keys: &Keys,
    claims: &[Arc<NodeClaim>],
) -> Result<bool, Fault> {
    let (api, name) = (shared.api::<Namespace>(), &shared.context.namespace);
    let namespace = kubernetes::call("read the controller's namespace", api.get_opt(name)).await?;
    namespace.as_ref().map_or(Ok(()), unless_paused)?;
    let ids: Vec<_> = claims.iter().filter_map(|claim| claim.instance_id()).map(str::to_owned).collect();
    let instances = shared.cloud.attachments(&ids).await.map_err(explained)?;
    // The volumes of pods and the interfaces of the CNI are attached too, and were never the class's.
    let attached: Vec<_> = instances.iter().flat_map(|it| it.parts.clone()).collect();
    let mut resources = shared.cloud.having_tag(&attached, tag::NODE_CLASS).await.map_err(explained)?;
    resources.extend(instances.iter().map(|it| it.instance.clone()));
    let is_listed =
        |claim: &&Arc<NodeClaim>| instances.iter().any(|it| claim.instance_id() == Some(&it.instance));
    let listed: Vec<_> = claims.iter().filter(is_listed).cloned().collect();

    let announce = |claim: &mut NodeClaim| {
        claim.annotations_mut().insert(annotation::RETAGGING.to_owned(), json!(keys).to_string());
    };
    if !edit_all(shared, &listed, announce).await? {
        return Ok(false);
    }
    let (kept, removed): (Vec<_>, Vec<_>) = keys.iter().cloned().partition(|key| tags.contains_key(key));
    let set: Tags = tags.clone().into_iter().filter(|(key, _)| kept.contains(key)).collect();
    // In this order, an instance that has all the tags that EC2 allows can swap one.
    shared.cloud.untag(&resources, &removed).await.map_err(explained)?;
    shared.cloud.tag(&resources, &set).await.map_err(explained)?;

    let restamp = |claim: &mut NodeClaim| {
        claim.annotations_mut().extend(class.stamp.annotations());
        claim.annotations_mut().remove(annotation::RETAGGING);
        // The instance is then named after its node again.
        if removed.iter().any(|key| key == "Name") {
            claim.annotations_mut().remove(annotation::TAGGED);
        }
    };
    let is_written = edit_all(shared, &listed, restamp).await?;
    shared.wake.naming.notify_one();
    let message =
        format!("changed the tags {} in place", crate::wording::listed(&Vec::from_iter(keys.clone())));
    listed.iter().for_each(|claim| shared.note(&claim.object_ref(&()), "Retagged", &message));
    Ok(is_written && listed.len() == claims.len())
}

/// A pause of disruption alone does not count, since no pod is moved.
pub fn unless_paused(namespace: &Namespace) -> Result<(), Fault> {
    if !is_on(Some(namespace.annotations()), PAUSED) {
        return Ok(());
    }
    let message =
        format!("the change of spec.tags is paused by {PAUSED} on the namespace {}", namespace.name_any());
    Err(Fault::new(PAUSED_REASON, message))
}

fn explained(error: AwsError) -> Fault {
    let remedy = match error.cause {
        Cause::Denied => {
            ". That takes the statements for ec2:CreateTags, ec2:DeleteTags and ec2:DescribeTags which \
             `keelson iam-policy --tags-in-place` adds"
        }
        _ => "",
    };
    let fault = Fault::from(error);
    Fault {
        message: format!("spec.tags cannot be changed in place, and the nodes stay: {fault}{remedy}"),
        ..fault
    }
}

async fn report(shared: &Shared, class: &str, claims: &[Arc<NodeClaim>], fault: &Fault) {
    let class = shared.cluster().classes.get(class).map(|class| class.object_ref(&()));
    class.inspect(|class| shared.warn(class, "FailedTagging", &fault.message));
    // EC2's words may differ with each try, which must not cost a write for each claim.
    let mark = |claim: &mut NodeClaim| {
        if claim.condition(types::TAGS_UPDATED).is_none_or(|known| known.reason != fault.reason) {
            claim.set_condition(fault.condition(types::TAGS_UPDATED, Status::False));
        }
    };
    // The next try reports again.
    let _ = edit_all(shared, claims, mark).await;
}

/// Edits the latest version of each claim that still exists. Returns false if one changed meanwhile.
async fn edit_all(
    shared: &Shared,
    claims: &[Arc<NodeClaim>],
    change: impl Fn(&mut NodeClaim),
) -> Result<bool, Fault> {
    let latest: Vec<_> = {
        let cluster = shared.cluster();
        let latest =
            |old: &Arc<NodeClaim>| cluster.claims.get(&old.name_any()).filter(|it| it.uid() == old.uid());
        claims.iter().filter_map(latest).cloned().collect()
    };
    let edits: Vec<_> = latest.iter().map(|claim| shared.edit(claim, &change)).collect();
    let mut is_complete = true;
    for error in join_all(edits).await.into_iter().filter_map(Result::err) {
        if !error.is_conflict() && !error.is_not_found() {
            return Err(error.into());
        }
        is_complete = false;
    }
    Ok(is_complete)
}
