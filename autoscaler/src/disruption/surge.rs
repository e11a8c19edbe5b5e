//! Gives the only pod of a Deployment a successor before it is evicted.
//!
//! The pod loses the label by which its ReplicaSet selects it, so the ReplicaSet makes another, while Services
//! still reach both. The Deployment itself is never written, so GitOps has nothing to see or undo.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use keelson_api::karpenter::names::annotation;
use keelson_runtime::kubernetes::{self, KubernetesError};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::guards::PodBudgets;
use super::order::Order;
use super::{confirm, review};
use crate::cluster::{Pod, Surge, TEMPLATE_HASH};
use crate::fault::Fault;
use crate::shared::Shared;

const POLL: Duration = Duration::from_secs(1);
/// The Deployment's `progressDeadlineSeconds` counts, up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Surgeable {
    pod: Arc<Pod>,
    replica_set: String,
    template_hash: String,
    deployment: Deployment,
}

/// The pods to surge. One that asks for it and cannot be is evicted like any other, if its budget lets it.
pub async fn plan(shared: &Shared, order: &Order) -> Result<Vec<Surgeable>, Fault> {
    let mut all = Vec::new();
    let pods: Vec<_> =
        order.sources.iter().flat_map(|source| source.pods.iter().map(move |pod| (source, pod))).collect();
    for (source, pod) in pods {
        let Some(Surge::Wanted { replica_set, template_hash }) =
            pod.surge.as_deref().filter(|_| pod.is_workload())
        else {
            continue;
        };
        let why = match deployment_of(shared, pod, replica_set).await? {
            None => "it does not belong to a Deployment",
            Some(deployment) => match refusal(&deployment, pod) {
                Some(why) => why,
                None => {
                    let (replica_set, template_hash) = (replica_set.clone(), template_hash.clone());
                    all.push(Surgeable { pod: pod.clone(), replica_set, template_hash, deployment });
                    continue;
                }
            },
        };
        shared.note(
            &pod.reference(),
            "NotSurged",
            &format!("it gets no successor before its eviction, because {why}"),
        );
        let refusal = PodBudgets::new(&shared.cluster()).refusal(pod);
        if let Some(fault) =
            refusal.filter(|it| !it.passing && !review::overrides_pods(&source.claim, order.reason))
        {
            return Err(Fault::new(&fault.reason, format!("{fault}, which cannot be surged because {why}")));
        }
    }
    Ok(all)
}

pub async fn carry_out(shared: &Shared, order: &Order, all: &[Surgeable]) -> Result<(), Fault> {
    try_join_all(all.iter().map(|one| surge(shared, order, one))).await.map(drop)
}

/// Gives the pod back to its ReplicaSet, which then deletes whichever of its two is less ready.
pub async fn undo(shared: &Shared, pod: &Pod) -> Result<(), KubernetesError> {
    let Some(Surge::Begun { template_hash, deployment_uid }) = pod.surge.as_deref() else { return Ok(()) };
    let metadata = json!({
        "labels": {TEMPLATE_HASH: template_hash},
        "annotations": {annotation::SURGED_FROM: null},
        "ownerReferences": [{"$patch": "delete", "uid": deployment_uid}],
    });
    shared
        .patch_pod(pod, metadata)
        .await
        .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
}

/// Why the workload must not, or need not, run twice.
fn refusal(deployment: &Deployment, pod: &Pod) -> Option<&'static str> {
    let (spec, status) = (deployment.spec.as_ref()?, deployment.status.clone().unwrap_or_default());
    let strategy = spec.strategy.clone().unwrap_or_default();
    let forbids_surge = match strategy.rolling_update.and_then(|update| update.max_surge) {
        Some(IntOrString::Int(count)) => count == 0,
        Some(IntOrString::String(share)) => share.trim_start_matches('0') == "%",
        None => false,
    };
    // The claim of an ephemeral volume is named after its pod, and is not shared with the successor.
    let shares_volume = pod.planned.claims.iter().any(|claim| !claim.starts_with(&*pod.key().name));
    let causes = [
        (spec.replicas != Some(1), "its Deployment has other replicas"),
        (strategy.type_.as_deref() == Some("Recreate"), "its Deployment has the strategy Recreate"),
        (forbids_surge, "its Deployment has a maxSurge of 0"),
        (shares_volume, "it mounts a PersistentVolumeClaim"),
        (status.replicas > Some(1), "its Deployment is being rolled out"),
        (!pod.is_ready, "it is not ready itself"),
    ];
    causes.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}

async fn surge(shared: &Shared, order: &Order, planned: &Surgeable) -> Result<(), Fault> {
    let Surgeable { pod, replica_set, template_hash, deployment } = planned;
    if shared.cluster().pod(pod.key()).is_none_or(|latest| latest.uid != pod.uid || !latest.is_workload()) {
        return Ok(());
    }
    // Launching has taken a while, in which the Deployment may have come to forbid a second pod.
    let latest = deployment_of(shared, pod, replica_set).await?;
    if latest.is_none_or(|latest| latest.metadata.generation != deployment.metadata.generation) {
        return Err(Fault::passing(
            "DeploymentChanged",
            format!("the Deployment of the pod {} has changed", pod.key()),
        ));
    }
    // The successor needs the room that was kept for the pod.
    shared.cluster().moves.update(order.id, |progress| drop(progress.places.remove(pod.key())));
    let uid = deployment.uid().unwrap_or_default();
    // With the Deployment as an owner, deleting that still deletes the pod.
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name_any(), "uid": uid});
    let metadata = json!({
        "labels": {TEMPLATE_HASH: null},
        "annotations": {annotation::SURGED_FROM: format!("{template_hash}/{uid}")},
        "ownerReferences": [owner],
    });
    shared.patch_pod(pod, metadata).await?;
    shared.note(&pod.reference(), "Surged", "its node is to be removed, so it gets a successor first");

    let seconds =
        deployment.spec.as_ref().and_then(|spec| u64::try_from(spec.progress_deadline_seconds?).ok());
    let (began, patience) =
        (Instant::now(), seconds.map_or(LONGEST_WAIT, Duration::from_secs).min(LONGEST_WAIT));
    let sets = Api::<ReplicaSet>::namespaced(shared.context.kube.clone(), &pod.key().namespace);
    loop {
        sleep(POLL).await;
        confirm::while_waiting(shared, order)?;
        let is_successor =
            |other: &&Arc<Pod>| other.workload == pod.workload && other.uid != pod.uid && other.is_workload();
        let successor = shared.cluster().pods.iter().find(is_successor).cloned();
        if successor.as_ref().is_some_and(|successor| successor.is_ready) {
            // Only the ReplicaSet tells whether `minReadySeconds` have passed.
            let status = kubernetes::call("read a ReplicaSet", sets.get(replica_set)).await?.status;
            if status.is_some_and(|status| status.available_replicas > Some(0)) {
                return Ok(());
            }
        }
        if began.elapsed() >= patience {
            let state = match successor {
                None => "its ReplicaSet made none".to_owned(),
                Some(it) => match &it.unschedulable {
                    Some(verdict) => format!("{} found no node: {verdict}", it.key().name),
                    None => format!("{} did not get ready", it.key().name),
                },
            };
            let message =
                format!("the pod {} had no successor within {} s: {state}", pod.key(), patience.as_secs());
            shared.warn(&pod.reference(), "SurgeFailed", &message);
            return Err(Fault::new("SurgeFailed", message));
        }
    }
}

async fn deployment_of(
    shared: &Shared,
    pod: &Pod,
    replica_set: &str,
) -> Result<Option<Deployment>, KubernetesError> {
    let (client, namespace) = (&shared.context.kube, &*pod.key().namespace);
    let set = kubernetes::call(
        "read a ReplicaSet",
        Api::<ReplicaSet>::namespaced(client.clone(), namespace).get_opt(replica_set),
    )
    .await?;
    let mut owners = set.iter().flat_map(|set| set.owner_references());
    match owners.find(|owner| {
        owner.controller == Some(true) && owner.kind == "Deployment" && owner.api_version == "apps/v1"
    }) {
        Some(owner) => {
            kubernetes::call(
                "read a Deployment",
                Api::namespaced(client.clone(), namespace).get_opt(&owner.name),
            )
            .await
        }
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::fixture;

    #[test]
    fn what_must_not_run_twice_is_not_surged() {
        let why = |spec: Value, pod_spec: Value| {
            let spec = fixture::merged(json!({"replicas": 1, "selector": {}, "template": {}}), spec);
            let pod =
                json!({"spec": pod_spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
            refusal(&serde_json::from_value(json!({"spec": spec})).unwrap(), &fixture::pod("web-1-a", pod))
        };
        let surge = |most: Value| json!({"strategy": {"rollingUpdate": {"maxSurge": most}}});
        assert_eq!(why(surge(json!("25%")), json!({"volumes": [{"name": "tmp", "ephemeral": {}}]})), None);
        for spec in [
            json!({"replicas": 2}),
            json!({"strategy": {"type": "Recreate"}}),
            surge(json!(0)),
            surge(json!("0%")),
        ] {
            assert!(why(spec.clone(), json!({})).is_some(), "{spec}");
        }
        let mounted = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
        assert_eq!(why(json!({}), mounted), Some("it mounts a PersistentVolumeClaim"));
    }
}
