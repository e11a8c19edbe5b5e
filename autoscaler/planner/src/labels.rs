//! The node labels that Karpenter calls well known, and their older spellings.

use std::collections::BTreeMap;

pub use keelson_api::karpenter::names::label::{
    ACCELERATOR_COUNT, ACCELERATOR_MANUFACTURER, ACCELERATOR_NAME, ARCH, CAPACITY_TYPE, CATEGORY, CPU,
    CPU_CLOCK_MHZ, CPU_MANUFACTURER, EBS_BANDWIDTH, ENCRYPTION_IN_TRANSIT, FAMILY, FLEX, GENERATION,
    GPU_COUNT, GPU_MANUFACTURER, GPU_MEMORY, GPU_NAME, HOSTNAME, HYPERVISOR, INITIALIZED, INSTANCE_TYPE,
    LOCAL_NVME, MEMORY, NETWORK_BANDWIDTH, NITRO_SANDBOX, NODE_POOL, PARTITION, PLACEMENT_GROUP_ID, REGION,
    REGISTERED, RESERVATION_ID, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE, SIZE, TENANCY, ZONE,
};

pub type Labels = BTreeMap<String, String>;

pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const OS: &str = "kubernetes.io/os";

/// The stable spelling of a key.
pub fn canonical(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        other => other,
    }
}

/// Whether what is launched decides this label. Any other key is custom: a pool may choose its value.
pub fn is_decided_by_offering(key: &str) -> bool {
    const PREFIXES: [&str; 3] = [
        "karpenter.k8s.aws/instance-",
        "karpenter.k8s.aws/capacity-reservation-",
        "karpenter.k8s.aws/placement-group-",
    ];
    [CAPACITY_TYPE, ZONE, ZONE_ID, REGION, INSTANCE_TYPE, WINDOWS_BUILD, ARCH, OS, NITRO_SANDBOX]
        .contains(&key)
        || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Reads a label that a new node will have once it has joined, though its NodeClaim does not.
pub(crate) fn once_joined(key: &str) -> Option<&'static str> {
    match key {
        REGISTERED | INITIALIZED => Some("true"),
        // Not a valid label value, so no selector can name it.
        HOSTNAME => Some("(not yet known)"),
        _ => None,
    }
}
