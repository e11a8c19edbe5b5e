//! The kinds that the autoscaler only reads, because they decide where a pod can run and whether it may be
//! moved. Of each it keeps just what that needs.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1 as storage;
use keelson_planner::{
    Admission, AttachLimits, DaemonSet, Labels, PodKey, Storage, StorageClass, Volume, VolumeClaim,
};
use keelson_runtime::breaker;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use super::store::{Change, Store};
use super::{Cluster, PodBudget, Watched};
use crate::disruption::pause_of_namespace;
use crate::shared::Shared;

#[derive(Default)]
pub struct Surroundings {
    /// As their pods will be admitted.
    pub daemon_sets: Vec<DaemonSet>,
    /// By node name.
    pub attach_limits: Store<AttachLimits>,
    pub pod_budgets: Store<PodBudget>,
    written_daemon_sets: Store<apps::DaemonSet>,
    limit_ranges: Store<core::LimitRange>,
    runtimes: Store<RuntimeClass>,
    admission: Admission,
    namespaces: Store<Namespace>,
    volume_claims: Store<VolumeClaim>,
    volumes: Store<Volume>,
    storage_classes: Store<StorageClass>,
}

pub struct Namespace {
    labels: Labels,
    /// The annotation that pauses disruption, if this is the controller's namespace.
    pause: Option<&'static str>,
    /// Likewise, until when deletions are allowed.
    allowance: Option<String>,
    uid: Option<String>,
}

impl Namespace {
    fn of(namespace: core::Namespace) -> Self {
        Self {
            pause: pause_of_namespace(&namespace),
            allowance: namespace.annotations().get(breaker::ALLOW_UNTIL).cloned(),
            uid: namespace.metadata.uid,
            labels: namespace.metadata.labels.unwrap_or_default(),
        }
    }
}

impl Surroundings {
    pub fn is_listed(&self) -> bool {
        let for_pods =
            [self.written_daemon_sets.is_listed(), self.limit_ranges.is_listed(), self.runtimes.is_listed()];
        let for_volumes =
            [self.volume_claims.is_listed(), self.volumes.is_listed(), self.storage_classes.is_listed()];
        for_pods == [true; 3]
            && for_volumes == [true; 3]
            && self.namespaces.is_listed()
            && self.attach_limits.is_listed()
            && self.pod_budgets.is_listed()
    }

    /// Gives a template what the API server would add to its pods.
    pub fn admit(&self, namespace: &str, template: &mut core::PodTemplateSpec) {
        template.spec.iter_mut().for_each(|spec| self.admission.admit(namespace, spec));
    }

    pub fn namespaces(&self) -> BTreeMap<String, Labels> {
        self.namespaces.keyed().map(|(name, namespace)| (name.to_owned(), namespace.labels.clone())).collect()
    }

    pub fn pause_on(&self, namespace: &str) -> Option<&'static str> {
        self.namespaces.get(namespace)?.pause
    }

    pub fn allowance_on(&self, namespace: &str) -> Option<&str> {
        self.namespaces.get(namespace)?.allowance.as_deref()
    }

    /// Kubernetes has no ID for a cluster, but this namespace lasts exactly as long as one.
    pub fn cluster_uid(&self) -> Option<&str> {
        self.namespaces.get("kube-system")?.uid.as_deref()
    }

    pub fn storage(&self) -> Storage {
        let claims = self.volume_claims.keyed().filter_map(|(key, claim)| {
            let (namespace, name) = key.split_once('/')?;
            Some((PodKey::new(namespace, name), VolumeClaim::clone(claim)))
        });
        Storage {
            claims: claims.collect(),
            volumes: copied(&self.volumes),
            classes: copied(&self.storage_classes),
        }
    }

    /// The node that one of the pod's volumes is being made for.
    pub fn selected_node(&self, pod: &keelson_planner::Pod) -> Option<&str> {
        let claim = |name| self.volume_claims.get(&format!("{}/{name}", pod.key.namespace));
        pod.claims.iter().find_map(|name| claim(name)?.selected_node.as_deref())
    }

    pub fn admit_daemon_sets(&mut self) {
        self.admission.limit_ranges = copied(&self.limit_ranges).into_values().collect();
        self.admission.runtime_classes = copied(&self.runtimes).into_values().collect();
        let admitted = self.written_daemon_sets.iter().map(|written| {
            let mut daemon_set = apps::DaemonSet::clone(written);
            if let Some(spec) = &mut daemon_set.spec {
                self.admit(written.metadata.namespace.as_deref().unwrap_or_default(), &mut spec.template);
            }
            DaemonSet::from_k8s(&daemon_set)
        });
        self.daemon_sets = admitted.collect();
    }
}

fn copied<T: Clone>(store: &Store<T>) -> BTreeMap<String, T> {
    store.keyed().map(|(key, kept)| (key.to_owned(), T::clone(kept))).collect()
}

fn with_name_only<K: Resource>(mut object: K) -> K {
    let ObjectMeta { name, namespace, .. } = std::mem::take(object.meta_mut());
    *object.meta_mut() = ObjectMeta { name, namespace, ..ObjectMeta::default() };
    object
}

/// Other daemons may mend what kept pods off new nodes.
fn readmit<T: PartialEq>(change: &Change<T>, cluster: &mut Cluster) {
    if change.old != change.new && cluster.around.is_listed() {
        cluster.around.admit_daemon_sets();
        cluster.nominations.forgive();
    }
}

/// Pods that stay pending are planned again soon enough.
fn wait<T>(_: &Change<T>, _: &mut Cluster) {}

macro_rules! watched {
    ($kind:ty => $store:ident: $kept:ty, $keep:expr, $changed:ident) => {
        impl Watched for $kind {
            type Kept = $kept;

            fn store(cluster: &mut Cluster) -> &mut Store<$kept> {
                &mut cluster.around.$store
            }

            fn keep(self, _: &mut Cluster) -> $kept {
                let keep: fn(Self) -> $kept = $keep;
                keep(self)
            }

            fn changed(change: &Change<$kept>, cluster: &mut Cluster, _: &Shared) {
                $changed(change, cluster);
            }
        }
    };
}

watched!(apps::DaemonSet => written_daemon_sets: apps::DaemonSet, |it| with_name_only(Self { status: None, ..it }), readmit);
watched!(core::LimitRange => limit_ranges: core::LimitRange, with_name_only, readmit);
watched!(RuntimeClass => runtimes: RuntimeClass, with_name_only, readmit);
watched!(core::Namespace => namespaces: Namespace, Namespace::of, wait);
watched!(PodDisruptionBudget => pod_budgets: PodBudget, |it| PodBudget::from_k8s(&it), wait);
watched!(core::PersistentVolumeClaim => volume_claims: VolumeClaim, |it| VolumeClaim::from_k8s(&it), wait);
watched!(core::PersistentVolume => volumes: Volume, |it| Volume::from_k8s(&it), wait);
watched!(storage::StorageClass => storage_classes: StorageClass, |it| StorageClass::from_k8s(&it), wait);
watched!(storage::CSINode => attach_limits: AttachLimits, |it| keelson_planner::attach_limits(&it), wait);
