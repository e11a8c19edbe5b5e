//! `EC2NodeClass`: how nodes are set up on EC2.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::admission::{any_values, rules};
use super::selector::*;
use crate::condition::Condition;
use crate::reference::Reference;

/// The network, image, identity and settings of nodes.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.k8s.aws", version = "v1", kind = "EC2NodeClass", status = "EC2NodeClassStatus")]
#[kube(plural = "ec2nodeclasses", shortname = "ec2nc", shortname = "ec2ncs", category = "karpenter")]
#[kube(derive = "PartialEq", derive = "Default", doc = "How the nodes of a NodePool are set up on EC2.")]
#[kube(
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn = r#"{"name":"Role","type":"string","priority":1,"jsonPath":".spec.role"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.subnetSelectorTerms) || has(self.subnetRefs)", "subnetSelectorTerms or subnetRefs is needed"),
    (
        "has(self.securityGroupSelectorTerms) || has(self.securityGroupRefs)",
        "securityGroupSelectorTerms or securityGroupRefs is needed",
    ),
    (
        "[has(self.role), has(self.instanceProfile), has(self.instanceProfileRef)].exists_one(given, given)",
        "exactly one of role, instanceProfile and instanceProfileRef is needed",
    ),
    ("has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))", "amiFamily is needed without an alias"),
    (
        "!has(self.amiFamily) || self.amiFamily == 'Custom' \
         || self.amiSelectorTerms.all(t, !has(t.alias) || t.alias.startsWith(self.amiFamily.lowerAscii() + '@'))",
        "amiFamily must be the alias's family, or Custom",
    ),
])))]
pub struct EC2NodeClassSpec {
    /// The subnets that nodes may be launched in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 30))]
    pub subnet_selector_terms: Vec<SubnetSelectorTerm>,
    /// Subnet objects that nodes may be launched in, besides any that the terms select.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 30), extend("x-kubernetes-validations" = complete_references()))]
    pub subnet_refs: Vec<Reference>,
    /// The security groups that every node is in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 30))]
    pub security_group_selector_terms: Vec<SecurityGroupSelectorTerm>,
    /// SecurityGroup objects that every node is in, besides any that the terms select.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 30), extend("x-kubernetes-validations" = complete_references()))]
    pub security_group_refs: Vec<Reference>,
    /// The images to choose from. An instance type gets the newest that suits it.
    #[schemars(length(min = 1, max = 30), extend("x-kubernetes-validations" = rules(&[
        ("size(self) == 1 || self.all(t, !has(t.alias))", "an alias must be the only term"),
    ])))]
    pub ami_selector_terms: Vec<AmiSelectorTerm>,
    /// The format of user data and the default disks. Unset, it is the alias's family.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ami_family: Option<AmiFamily>,
    /// The IAM role of nodes. An instance profile is made for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub role: Option<String>,
    /// An existing instance profile for nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub instance_profile: Option<String>,
    /// The InstanceProfile object whose profile nodes get.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = rules(&[(
        "has(self.from) && has(self.from.name) && has(self.from.__namespace__)",
        INCOMPLETE_REFERENCE,
    )])))]
    pub instance_profile_ref: Option<Reference>,
    /// Your own user data, which is merged with the part that joins the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<String>,
    /// Kubelet settings, by their names in the kubelet's configuration file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "any_values")]
    pub kubelet: BTreeMap<String, Value>,
    /// Tags for instances, volumes, interfaces, fleets, launch templates and instance profiles.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = rules(&[
        ("!('' in self)", "a tag needs a key"),
        (
            "self.all(key, !key.startsWith('kubernetes.io/cluster') && !(key in ['eks:eks-cluster-name', \
             'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim', 'karpenter.k8s.aws/ec2nodeclass', \
             'keelson.dev/launch-id']))",
            "the autoscaler sets kubernetes.io/cluster*, eks:eks-cluster-name, karpenter.sh/nodepool, \
             karpenter.sh/nodeclaim, karpenter.k8s.aws/ec2nodeclass and keelson.dev/launch-id itself",
        ),
    ])))]
    pub tags: BTreeMap<String, String>,
    /// What a change of tags does to nodes that exist: Replace, the default, or InPlace, which needs an extra
    /// IAM permission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag_update_policy: Option<TagUpdatePolicy>,
    /// The disks of a node. Setting any replaces all of the family's defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50), extend("x-kubernetes-validations" = rules(&[
        ("self.filter(m, has(m.rootVolume) && m.rootVolume).size() <= 1", "only one mapping can be the rootVolume"),
    ])))]
    pub block_device_mappings: Vec<BlockDeviceMapping>,
    /// RAID0 joins a node's instance store disks and uses them for ephemeral storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_store_policy: Option<InstanceStorePolicy>,
    /// Who on a node can reach the instance metadata service.
    #[serde(default)]
    pub metadata_options: MetadataOptions,
    /// Whether CloudWatch gets instance metrics every minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detailed_monitoring: Option<bool>,
    /// Whether nodes get a public IPv4 address. Unset, the subnet decides.
    #[serde(rename = "associatePublicIPAddress", skip_serializing_if = "Option::is_none")]
    pub associate_public_ip_address: Option<bool>,
    /// How many address prefixes the primary interface starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
    /// Passed to CreateFleet as its Context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Processor settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options: Option<CpuOptions>,
    /// The capacity reservations that nodes may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 30))]
    pub capacity_reservation_selector_terms: Vec<CapacityReservationSelectorTerm>,
    /// The placement group that nodes are launched in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// The network interfaces of a node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 150), extend("x-kubernetes-validations" = rules(&[
        (
            "size(self) == 0 || self.exists(i, i.networkCardIndex == 0 && i.deviceIndex == 0 \
             && i.interfaceType == 'interface')",
            "device 0 of card 0 must be listed, with the type interface",
        ),
        (
            "self.all(i, self.exists_one(j, j.networkCardIndex == i.networkCardIndex \
             && (j.deviceIndex == i.deviceIndex || j.interfaceType == 'efa-only' && i.interfaceType == 'efa-only')))",
            "a card can list each device once, and have one efa-only interface",
        ),
    ])))]
    pub network_interfaces: Vec<NetworkInterface>,
    /// How long security groups remember idle connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_tracking: Option<ConnectionTracking>,
}

const INCOMPLETE_REFERENCE: &str =
    "a reference needs from.name and from.namespace, because a node class has no namespace of its own";

fn complete_references() -> Value {
    rules(&[(
        "self.all(r, has(r.from) && has(r.from.name) && has(r.from.__namespace__))",
        INCOMPLETE_REFERENCE,
    )])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AmiFamily {
    AL2,
    AL2023,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

impl AmiFamily {
    /// The family and the version in an alias such as `al2023@latest`.
    pub fn of_alias(alias: &str) -> Option<(Self, &str)> {
        let (name, version) = alias.split_once('@')?;
        let family = match name {
            "al2" => Self::AL2,
            "al2023" => Self::AL2023,
            "bottlerocket" => Self::Bottlerocket,
            "windows2019" => Self::Windows2019,
            "windows2022" => Self::Windows2022,
            "windows2025" => Self::Windows2025,
            _ => return None,
        };
        Some((family, version))
    }

    /// The label `node.kubernetes.io/windows-build` of its nodes.
    pub fn windows_build(self) -> Option<&'static str> {
        match self {
            Self::Windows2019 => Some("10.0.17763"),
            Self::Windows2022 => Some("10.0.20348"),
            Self::Windows2025 => Some("10.0.26100"),
            Self::AL2 | Self::AL2023 | Self::Bottlerocket | Self::Custom => None,
        }
    }

    pub fn is_windows(self) -> bool {
        self.windows_build().is_some()
    }

    /// The device and GiB of each disk of a class that lists none. The kubelet keeps its data on the last.
    pub fn default_disks(self) -> &'static [(&'static str, i64)] {
        match self {
            Self::AL2 | Self::AL2023 => &[("/dev/xvda", 20)],
            Self::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
            Self::Windows2019 | Self::Windows2022 | Self::Windows2025 => &[("/dev/sda1", 50)],
            Self::Custom => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum InstanceStorePolicy {
    RAID0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TagUpdatePolicy {
    Replace,
    InPlace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockDeviceMapping {
    /// The device, such as /dev/xvda.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_name: Option<String>,
    /// Whether the kubelet keeps its data on this disk.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub root_volume: bool,
    /// The EBS volume behind the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ebs: Option<Ebs>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.volumeSize) || has(self.snapshotID)", "a volume needs a volumeSize or a snapshotID"),
    ("!has(self.volumeInitializationRate) || has(self.snapshotID)", "volumeInitializationRate needs a snapshotID"),
])))]
pub struct Ebs {
    /// The size, in Gi, G, Ti or T. It is rounded up to whole GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[1-9][0-9]{0,4}(Gi|G|Ti|T)$"))]
    pub volume_size: Option<String>,
    /// The kind of volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"]))]
    pub volume_type: Option<String>,
    /// Provisioned operations per second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iops: Option<i32>,
    /// Provisioned throughput, in MiB/s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throughput: Option<i32>,
    /// Whether the volume is encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    /// The KMS key that encrypts the volume.
    #[serde(rename = "kmsKeyID", skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
    /// The snapshot that the volume starts from.
    #[serde(rename = "snapshotID", skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// Whether the volume goes with its instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_on_termination: Option<bool>,
    /// How fast the snapshot is copied to the volume, in MiB/s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MetadataOptions {
    /// Whether the service answers at all.
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub http_endpoint: String,
    /// Whether the service answers on IPv6.
    #[serde(rename = "httpProtocolIPv6")]
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub http_protocol_ipv6: String,
    /// How many network hops a token may travel. 1 keeps it from pods that are not on the host's network.
    #[schemars(range(min = 1, max = 64))]
    pub http_put_response_hop_limit: i32,
    /// Whether requests need a session token (IMDSv2).
    #[schemars(extend("enum" = ["required", "optional"]))]
    pub http_tokens: String,
}

impl Default for MetadataOptions {
    fn default() -> Self {
        Self {
            http_endpoint: "enabled".to_owned(),
            http_protocol_ipv6: "disabled".to_owned(),
            http_put_response_hop_limit: 1,
            http_tokens: "required".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    /// Whether nodes can run virtual machines of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub nested_virtualization: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    /// The network card that the interface is on.
    #[schemars(range(min = 0))]
    pub network_card_index: i32,
    /// The interface's place on its card.
    #[schemars(range(min = 0))]
    pub device_index: i32,
    /// The kind of interface.
    #[schemars(extend("enum" = ["interface", "efa-only"]))]
    pub interface_type: String,
}

impl NetworkInterface {
    /// Such an interface has no address.
    pub fn is_efa_only(&self) -> bool {
        self.interface_type == "efa-only"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionTracking {
    /// Seconds, for established TCP connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 432_000))]
    pub tcp_established_timeout: Option<i32>,
    /// Seconds, for UDP flows with more than one exchange.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 180))]
    pub udp_stream_timeout: Option<i32>,
    /// Seconds, for other UDP flows.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 30, max = 60))]
    pub udp_timeout: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EC2NodeClassStatus {
    /// The subnets that were found, those with most free addresses first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SelectedSubnet>,
    /// The security groups that were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SelectedSecurityGroup>,
    /// The images that were found, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amis: Vec<SelectedAmi>,
    /// The instance profile that nodes get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_profile: Option<String>,
    /// The capacity reservations that were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capacity_reservations: Vec<SelectedCapacityReservation>,
    /// A condition for each lookup and one for validation, which together make Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
