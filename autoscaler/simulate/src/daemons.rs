//! The DaemonSets, for whose pods room is kept on each node.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use keelson_planner::{Admission, DaemonSet, Pod, Snapshot};
use kube::api::ObjectMeta;

use crate::Notes;
use crate::manifests::{Found, Manifests, controller_of, namespace_of, objects};
use crate::workloads::{admit, is_readable};

pub(crate) fn add(
    snapshot: &mut Snapshot,
    manifests: &Manifests,
    admission: &Admission,
    notes: &mut Notes,
) -> Result<()> {
    for Found { place, object, .. } in &manifests.daemon_sets {
        let mut object = object.clone();
        let namespace = namespace_of(&object.metadata).to_owned();
        admit(admission, &namespace, &mut object.spec.get_or_insert_default().template)
            .with_context(|| place.clone())?;
        let daemon_set = DaemonSet::from_k8s(&object);
        is_readable(&daemon_set.shape).with_context(|| place.clone())?;
        snapshot.daemon_sets.push(daemon_set);
    }
    if !manifests.is_cluster {
        return Ok(());
    }
    // Today's nodes carry these pods, so a plan with less room for them would show a false saving.
    for object in objects(&manifests.pods) {
        let Some(owner) = controller_of(&object.metadata).filter(|owner| owner.kind == "DaemonSet") else {
            continue;
        };
        let pod = Pod::from_k8s(object);
        match snapshot.daemon_sets.iter().position(|known| known.owns(&pod)) {
            None => {
                snapshot.daemon_sets.push(inferred(&owner.name, object));
                notes.insert(
                    "a DaemonSet that is known only by its pods is taken to have no node affinity".to_owned(),
                );
            }
            Some(index) if manifests.daemon_sets.get(index).is_none_or(|found| found.is_stored) => {
                snapshot.daemon_sets[index].shape.requests.raise_to(&pod.shape.requests);
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// The controller has put the name of the pod's node in place of the template's node affinity.
fn inferred(name: &str, pod: &core::Pod) -> DaemonSet {
    let template = core::PodTemplateSpec {
        metadata: Some(ObjectMeta { labels: pod.metadata.labels.clone(), ..ObjectMeta::default() }),
        spec: pod.spec.clone().map(|spec| core::PodSpec { affinity: None, ..spec }),
    };
    let (name, namespace) = (Some(name.to_owned()), pod.metadata.namespace.clone());
    DaemonSet::from_k8s(&apps::DaemonSet {
        metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() },
        spec: Some(apps::DaemonSetSpec { template, ..apps::DaemonSetSpec::default() }),
        status: None,
    })
}
