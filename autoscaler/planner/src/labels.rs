//! The node labels that Karpenter calls well known, and their older spellings.

use std::collections::BTreeMap;

pub use keelson_api::karpenter::names::label::{
    ACCELERATOR_COUNT, ARCH, CAPACITY_TYPE, GPU_COUNT, HOSTNAME, INITIALIZED, INSTANCE_TYPE, NODE_POOL,
    REGION, REGISTERED, RESERVATION_ID, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE, TENANCY, ZONE,
};

pub type Labels = BTreeMap<String, String>;

pub const PLACEMENT_GROUP_ID: &str = "karpenter.k8s.aws/placement-group-id";
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const OS: &str = "kubernetes.io/os";

pub const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
pub const FAMILY: &str = "karpenter.k8s.aws/instance-family";
pub const SIZE: &str = "karpenter.k8s.aws/instance-size";
pub const FLEX: &str = "karpenter.k8s.aws/instance-capability-flex";
pub const CPU: &str = "karpenter.k8s.aws/instance-cpu";
pub const CPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-cpu-manufacturer";
pub const CPU_CLOCK_MHZ: &str = "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz";
pub const MEMORY: &str = "karpenter.k8s.aws/instance-memory";
pub const HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
pub const ENCRYPTION_IN_TRANSIT: &str = "karpenter.k8s.aws/instance-encryption-in-transit-supported";
pub const NITRO_SANDBOX: &str = "karpenter.k8s.aws/nitro-sandbox";
pub const LOCAL_NVME: &str = "karpenter.k8s.aws/instance-local-nvme";
pub const EBS_BANDWIDTH: &str = "karpenter.k8s.aws/instance-ebs-bandwidth";
pub const NETWORK_BANDWIDTH: &str = "karpenter.k8s.aws/instance-network-bandwidth";
pub const GPU_NAME: &str = "karpenter.k8s.aws/instance-gpu-name";
pub const GPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-gpu-manufacturer";
pub const GPU_MEMORY: &str = "karpenter.k8s.aws/instance-gpu-memory";
pub const ACCELERATOR_NAME: &str = "karpenter.k8s.aws/instance-accelerator-name";
pub const ACCELERATOR_MANUFACTURER: &str = "karpenter.k8s.aws/instance-accelerator-manufacturer";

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
