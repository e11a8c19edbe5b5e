//! A CapacityBuffer, as pods that exist only in plans.

use k8s_openapi::api::core::v1 as core;

use crate::pod::{Pod, PodKey};
use crate::resources::{PODS, Resources};

/// A pod's name cannot have a colon.
const PREFIX: &str = "buffer:";
pub const MOST_BUFFER_PODS: u64 = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BufferSize {
    pub replicas: Option<u32>,
    /// Of `workload_replicas`, rounded up. The larger of this and `replicas` counts.
    pub percentage: Option<u32>,
    pub workload_replicas: u32,
    /// A cap on the pods' summed requests. Alone, it gives as many pods as fit.
    pub limits: Resources,
}

/// The pods that a buffer keeps room for. They have no volumes.
pub fn buffer_pods(
    namespace: &str,
    buffer: &str,
    template: &core::PodTemplateSpec,
    size: &BufferSize,
) -> Vec<Pod> {
    let mut object = core::Pod { spec: template.spec.clone(), ..core::Pod::default() };
    object.metadata.namespace = Some(namespace.to_owned());
    object.metadata.labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.clone());
    if let Some(spec) = &mut object.spec {
        (spec.volumes, spec.scheduling_gates) = (None, None);
    }
    let pod = Pod { is_virtual: true, ..Pod::from_k8s(&object) };
    let named =
        |index| Pod { key: PodKey::new(namespace, &format!("{PREFIX}{buffer}-{index}")), ..pod.clone() };
    (0..size.count(&pod.shape.requests)).map(named).collect()
}

impl BufferSize {
    /// How many pods [`buffer_pods`] would make.
    pub fn pods_of(&self, template: &core::PodTemplateSpec) -> u64 {
        self.count(
            &Pod::from_k8s(&core::Pod { spec: template.spec.clone(), ..core::Pod::default() }).shape.requests,
        )
    }

    fn count(&self, requests: &Resources) -> u64 {
        let share = self
            .percentage
            .map(|percent| (u64::from(percent) * u64::from(self.workload_replicas)).div_ceil(100));
        let wanted = self.replicas.map(u64::from).max(share);
        let each = |name: &str| if name == PODS { 1 } else { requests.get(name) };
        let fitting = self.limits.iter().filter_map(|(name, limit)| limit.checked_div(each(name))).min();
        let fitting = fitting.map(|count| u64::try_from(count).unwrap_or_default());
        wanted.into_iter().chain(fitting).min().unwrap_or_default().min(MOST_BUFFER_PODS)
    }
}

impl PodKey {
    /// The name of the buffer that this pod stands for, if it is virtual.
    pub fn buffer(&self) -> Option<&str> {
        Some(self.name.strip_prefix(PREFIX)?.rsplit_once('-')?.0)
    }
}
