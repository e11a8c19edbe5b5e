//! Names that are stored on objects and instances. None of them may ever change.

pub const CLASS_GROUP: &str = "karpenter.k8s.aws";
pub const CLASS_KIND: &str = "EC2NodeClass";

/// The ConfigMap, in the controller's namespace, that holds the memory which nodes have reported.
pub const LEARNED_CAPACITY: &str = "keelson-node-capacity";

pub mod label {
    pub const NODE_POOL: &str = "karpenter.sh/nodepool";
    pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
    pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
    pub const REGISTERED: &str = "karpenter.sh/registered";
    pub const INITIALIZED: &str = "karpenter.sh/initialized";
    pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
    pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
    pub const ZONE: &str = "topology.kubernetes.io/zone";
    pub const REGION: &str = "topology.kubernetes.io/region";
    pub const ARCH: &str = "kubernetes.io/arch";
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    pub const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
    pub const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";
    pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
    pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
    pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
    pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
    pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

    pub const PLACEMENT_GROUP_ID: &str = "karpenter.k8s.aws/placement-group-id";
    pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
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

    /// The labels under `karpenter.k8s.aws` that a pool or pod may select.
    pub const PROVIDER_WELL_KNOWN: &[&str] = &[
        NODE_CLASS,
        GPU_COUNT,
        ACCELERATOR_COUNT,
        TENANCY,
        RESERVATION_ID,
        RESERVATION_INTERRUPTIBLE,
        RESERVATION_TYPE,
        ACCELERATOR_MANUFACTURER,
        ACCELERATOR_NAME,
        FLEX,
        CATEGORY,
        CPU,
        CPU_MANUFACTURER,
        CPU_CLOCK_MHZ,
        EBS_BANDWIDTH,
        ENCRYPTION_IN_TRANSIT,
        FAMILY,
        GENERATION,
        GPU_MANUFACTURER,
        GPU_MEMORY,
        GPU_NAME,
        HYPERVISOR,
        LOCAL_NVME,
        MEMORY,
        NETWORK_BANDWIDTH,
        SIZE,
        NITRO_SANDBOX,
        PLACEMENT_GROUP_ID,
        PARTITION,
    ];
}

pub mod annotation {
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    pub const POOL_HASH: &str = "karpenter.sh/nodepool-hash";
    pub const POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
    pub const CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
    pub const CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
    /// What a claim's pool hash was made from, so that drift can name the field that changed.
    pub const POOL_FIELDS: &str = "keelson.dev/nodepool-fields";
    /// The same for its class hash.
    pub const CLASS_FIELDS: &str = "keelson.dev/ec2nodeclass-fields";
    pub const SUBNET_ID: &str = "keelson.dev/subnet-id";
    /// Those that a claim's instance was launched with, joined by commas.
    pub const SECURITY_GROUP_IDS: &str = "keelson.dev/security-group-ids";
    /// The differences that a claim had before any release looked for drift, joined by commas.
    pub const DRIFT_EXCUSED: &str = "keelson.dev/drift-excused";
    /// The keys that an unfinished change of tags in place may have touched, as a JSON list.
    pub const RETAGGING: &str = "keelson.dev/retagging";
    pub const INSTANCE_PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";
    /// On a claim whose instance has been given its name.
    pub const TAGGED: &str = "karpenter.k8s.aws/tagged";
    /// When a drain stops waiting for its pods, in RFC 3339.
    pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
    /// The hourly price at launch, as a decimal.
    pub const USD_PER_HOUR: &str = "keelson.dev/usd-per-hour";
    /// The client token of the launch that may have been sent for a claim. Claims may share one.
    pub const LAUNCH_ID: &str = "keelson.dev/launch-id";
    /// When that launch was recorded, in RFC 3339.
    pub const LAUNCH_TIME: &str = "keelson.dev/launch-time";
    /// A claim's instance. It is also in status, which a restore from backup drops.
    pub const INSTANCE_ID: &str = "keelson.dev/instance-id";
    pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
    pub const PRICE_OVERLAY_APPLIED: &str = "karpenter.sh/price-overlay-applied";
    pub const CAPACITY_OVERLAY_APPLIED: &str = "karpenter.sh/capacity-overlay-applied";
    /// Until a claim has launched: the offerings that its plan allows, best first.
    pub const OFFERINGS: &str = "keelson.dev/offerings";
    /// The pool's `maxPodsPerNode` when the claim was made.
    pub const MAX_PODS: &str = "keelson.dev/max-pods";
    /// On a Node whose cordon is keelson's: when it is lifted at the latest, in RFC 3339.
    pub const HELD_UNTIL: &str = "keelson.dev/held-until";
    /// On a claim that a move has asked for, until the move is over: the claims that it replaces, with commas.
    pub const REPLACES: &str = "keelson.dev/replaces";
    /// On a NodePool, with the value `true`: nodes that keelson did not launch may be moved to save money.
    pub const REPACK_INHERITED: &str = "keelson.dev/repack-inherited";
    /// On a NodePool or the controller's namespace.
    pub const PAUSE_DISRUPTION: &str = "keelson.dev/pause-disruption";
    /// On the pod of a Deployment that wants its successor to be ready before it is evicted.
    pub const SURGE: &str = "keelson.dev/surge";
    /// On such a pod while its ReplicaSet has let go of it: `POD-TEMPLATE-HASH/DEPLOYMENT-UID`.
    pub const SURGED_FROM: &str = "keelson.dev/surged-from";
}

pub mod taint {
    pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
    pub const DISRUPTED: &str = "karpenter.sh/disrupted";
    /// With the effect `PreferNoSchedule`, on a node whose turn to go will come.
    pub const LEAVING: &str = "keelson.dev/leaving";
}

pub mod finalizer {
    /// On NodeClaims and their Nodes.
    pub const TERMINATION: &str = "karpenter.sh/termination";
    pub const NODE_CLASS: &str = "karpenter.k8s.aws/termination";
    /// Holds a deleted pool just long enough to tell whether it goes with its CRD.
    pub const NODE_POOL: &str = "keelson.dev/protect-nodes";
}

/// Tags on what the autoscaler creates in AWS. Karpenter's stock IAM policy tests several of them.
pub mod tag {
    pub const CLUSTER_NAME: &str = "eks:eks-cluster-name";
    /// Followed by the cluster's name, with the value `owned`.
    pub const CLUSTER_PREFIX: &str = "kubernetes.io/cluster/";
    pub const NODE_POOL: &str = super::label::NODE_POOL;
    pub const NODE_CLASS: &str = super::label::NODE_CLASS;
    pub const NODE_CLAIM: &str = "karpenter.sh/nodeclaim";
    pub const REGION: &str = super::label::REGION;
    pub const LAUNCH_ID: &str = super::annotation::LAUNCH_ID;
}

pub mod condition {
    pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";
    pub const NODE_CLASS_READY: &str = "NodeClassReady";
    /// False while a pool sets fields that keelson accepts but does not act on.
    pub const FULLY_SUPPORTED: &str = "FullySupported";
    pub const NODE_REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
    pub const SUBNETS_READY: &str = "SubnetsReady";
    pub const SECURITY_GROUPS_READY: &str = "SecurityGroupsReady";
    pub const AMIS_READY: &str = "AMIsReady";
    pub const INSTANCE_PROFILE_READY: &str = "InstanceProfileReady";
    pub const CLUSTER_READY: &str = "ClusterReady";
    pub const INSTANCE_TYPES_READY: &str = "InstanceTypesReady";
    pub const CAPACITY_RESERVATIONS_READY: &str = "CapacityReservationsReady";
    pub const PLACEMENT_GROUP_READY: &str = "PlacementGroupReady";
    pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
    pub const PROVISIONING: &str = "Provisioning";
    pub const LAUNCHED: &str = "Launched";
    pub const REGISTERED: &str = "Registered";
    pub const INITIALIZED: &str = "Initialized";
    /// False on a claim while its tags cannot be changed in place.
    pub const TAGS_UPDATED: &str = "TagsUpdated";
    pub const CONSOLIDATABLE: &str = "Consolidatable";
    pub const DRIFTED: &str = "Drifted";
    /// Why a node is not being removed.
    pub const STAYING: &str = "Staying";
    pub const DISRUPTION_REASON: &str = "DisruptionReason";
    pub const DRAINED: &str = "Drained";
    pub const VOLUMES_DETACHED: &str = "VolumesDetached";
    pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
}
