//! Claims, volumes and storage classes, and what is assumed where they are missing.

use keelson_planner::{EBS_DRIVER, PodKey, Requirements, Snapshot, StorageClass, Volume, VolumeClaim};
use kube::{Resource, ResourceExt};

use crate::Notes;
use crate::manifests::{Manifests, namespace_of, objects};

/// No StorageClass can have this name.
const ASSUMED_CLASS: &str = "(assumed)";

/// No controller runs here, so claims are taken as bound, and classes as waiting for the pod.
pub(crate) fn add(snapshot: &mut Snapshot, manifests: &Manifests) {
    let storage = &mut snapshot.storage;
    for claim in objects(&manifests.claims) {
        let key = PodKey::new(namespace_of(claim.meta()), &claim.name_any());
        storage.claims.insert(key, VolumeClaim { fault: None, ..VolumeClaim::from_k8s(claim) });
    }
    storage.volumes =
        objects(&manifests.volumes).map(|volume| (volume.name_any(), Volume::from_k8s(volume))).collect();
    let mut default_class = None;
    for class in objects(&manifests.storage_classes) {
        storage
            .classes
            .insert(class.name_any(), StorageClass { waits_for_pod: true, ..StorageClass::from_k8s(class) });
        if class
            .annotations()
            .get("storageclass.kubernetes.io/is-default-class")
            .is_some_and(|value| value == "true")
        {
            default_class = storage.classes.get(&class.name_any()).cloned();
        }
    }
    let anywhere = Volume { driver: Some(EBS_DRIVER.into()), terms: [Requirements::default()].into() };
    storage.classes.insert(
        ASSUMED_CLASS.to_owned(),
        default_class.unwrap_or(StorageClass { provides: Some(anywhere), waits_for_pod: true }),
    );
}

pub(crate) fn assume_missing(snapshot: &mut Snapshot, notes: &mut Notes) {
    for pod in &snapshot.pending {
        for claim in &pod.claims {
            if snapshot.storage.volume_of(pod, claim).is_err() {
                let assumed = VolumeClaim { class: Some(ASSUMED_CLASS.to_owned()), ..VolumeClaim::default() };
                snapshot.storage.claims.insert(PodKey::new(&pod.key.namespace, claim), assumed);
                notes.insert("a volume that the files do not describe is taken to be of the default StorageClass, or else EBS in any zone".to_owned());
            }
        }
    }
}
