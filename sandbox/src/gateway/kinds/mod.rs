//! Where each kind of EC2 resource sits in requests and replies.

pub(crate) mod named;
mod network;

use std::ops::RangeInclusive;

pub(crate) use self::network::*;
use super::wire::AwsError;
use super::xml::Element;

pub(crate) struct Kind {
    pub describe: &'static str,
    /// The reply's list, which is what gets paged.
    pub set: &'static str,
    /// From an item of that list to its ID.
    pub id: &'static str,
    pub id_prefix: &'static str,
    pub not_found: &'static str,
    /// The actions that make one, each with the path from its reply to the new IDs.
    pub creates: &'static [(&'static str, &'static str)],
    /// The action and its parameter, where no other gap answers it. One that ends in `.1` is a list.
    pub delete: (&'static str, &'static str),
    /// The describe call's parameter for IDs, unless moto applies it.
    pub id_list: &'static str,
    /// The filter that takes IDs, where moto applies it.
    pub id_filter: &'static str,
    /// The filters that the gateway applies, each with the path that it looks at.
    pub filters: &'static [(&'static str, &'static str)],
    /// Whether AWS documents `tag:` filters for it.
    pub filters_by_tag: bool,
    pub page_sizes: RangeInclusive<usize>,
    pub source: Source,
    pub life: Option<Life>,
}

#[derive(PartialEq)]
pub(crate) enum Source {
    /// moto also applies IDs, and the filters that the kind does not list.
    Moto,
    MotoUnfiltered,
    Gateway,
}

/// The states of a kind that takes time. With `changing` equal to `ready`, a change takes none.
pub(crate) struct Life {
    pub at: &'static str,
    pub creating: &'static str,
    pub ready: &'static str,
    pub changing: &'static str,
    pub deleting: &'static str,
    pub gone: &'static str,
}

const PLAIN: Kind = Kind {
    describe: "",
    set: "",
    id: "",
    id_prefix: "",
    not_found: "",
    creates: &[],
    delete: ("", ""),
    id_list: "",
    id_filter: "",
    filters: &[],
    filters_by_tag: true,
    page_sizes: 5..=1000,
    source: Source::Moto,
    life: None,
};

pub(crate) const VPC: Kind = Kind {
    describe: "DescribeVpcs",
    set: "vpcSet",
    id: "vpcId",
    id_prefix: "vpc-",
    not_found: "InvalidVpcID.NotFound",
    creates: &[("CreateVpc", "vpc/vpcId")],
    id_filter: "vpc-id",
    filters: &[("cidr-block-association.association-id", "cidrBlockAssociationSet/item/associationId")],
    ..PLAIN
};

pub(crate) const SUBNET: Kind = Kind {
    describe: "DescribeSubnets",
    set: "subnetSet",
    id: "subnetId",
    id_prefix: "subnet-",
    not_found: "InvalidSubnetID.NotFound",
    creates: &[("CreateSubnet", "subnet/subnetId")],
    id_filter: "subnet-id",
    ..PLAIN
};

pub(crate) const SECURITY_GROUP: Kind = Kind {
    describe: "DescribeSecurityGroups",
    set: "securityGroupInfo",
    id: "groupId",
    id_prefix: "sg-",
    not_found: "InvalidGroup.NotFound",
    creates: &[("CreateSecurityGroup", "groupId")],
    id_filter: "group-id",
    filters: &[
        ("group-name", "groupName"),
        ("ip-permission.cidr", "ipPermissions/item/ipRanges/item/cidrIp"),
        ("ip-permission.from-port", "ipPermissions/item/fromPort"),
        ("ip-permission.to-port", "ipPermissions/item/toPort"),
        ("ip-permission.protocol", "ipPermissions/item/ipProtocol"),
        ("ip-permission.group-id", "ipPermissions/item/groups/item/groupId"),
        ("egress.ip-permission.cidr", "ipPermissionsEgress/item/ipRanges/item/cidrIp"),
        ("egress.ip-permission.from-port", "ipPermissionsEgress/item/fromPort"),
        ("egress.ip-permission.to-port", "ipPermissionsEgress/item/toPort"),
        ("egress.ip-permission.protocol", "ipPermissionsEgress/item/ipProtocol"),
        ("egress.ip-permission.group-id", "ipPermissionsEgress/item/groups/item/groupId"),
    ],
    ..PLAIN
};

pub(crate) const ROUTE_TABLE: Kind = Kind {
    describe: "DescribeRouteTables",
    set: "routeTableSet",
    id: "routeTableId",
    id_prefix: "rtb-",
    not_found: "InvalidRouteTableID.NotFound",
    creates: &[("CreateRouteTable", "routeTable/routeTableId")],
    delete: ("DeleteRouteTable", "RouteTableId"),
    id_filter: "route-table-id",
    filters: &[
        ("association.subnet-id", "associationSet/item/subnetId"),
        ("association.gateway-id", "associationSet/item/gatewayId"),
        ("route.gateway-id", "routeSet/item/gatewayId"),
        ("route.nat-gateway-id", "routeSet/item/natGatewayId"),
    ],
    page_sizes: 5..=100,
    ..PLAIN
};

pub(crate) const LAUNCH_TEMPLATE: Kind = Kind {
    describe: "DescribeLaunchTemplates",
    set: "launchTemplates",
    id: "launchTemplateId",
    id_prefix: "lt-",
    not_found: "InvalidLaunchTemplateId.NotFound",
    creates: &[("CreateLaunchTemplate", "launchTemplate/launchTemplateId")],
    filters: &[("launch-template-name", "launchTemplateName")],
    page_sizes: 1..=200,
    ..PLAIN
};

pub(crate) const INSTANCE: Kind = Kind {
    describe: "DescribeInstances",
    set: "reservationSet",
    id: "instancesSet/item/instanceId",
    id_prefix: "i-",
    not_found: "InvalidInstanceID.NotFound",
    creates: &[
        ("RunInstances", "instancesSet/item/instanceId"),
        ("CreateFleet", "fleetInstanceSet/item/instanceIds/item"),
    ],
    id_filter: "instance-id",
    filters: &[
        ("client-token", "clientToken"),
        ("iam-instance-profile.arn", "iamInstanceProfile/arn"),
        ("instance.group-id", "groupSet/item/groupId"),
    ],
    ..PLAIN
};

pub(crate) const KINDS: [&Kind; 21] = [
    &VPC,
    &SUBNET,
    &SECURITY_GROUP,
    &ROUTE_TABLE,
    &LAUNCH_TEMPLATE,
    &INSTANCE,
    &CAPACITY_RESERVATION,
    &DHCP_OPTIONS,
    &EGRESS_ONLY_GATEWAY,
    &ADDRESS,
    &FLOW_LOG,
    &INTERNET_GATEWAY,
    &PREFIX_LIST,
    &NAT_GATEWAY,
    &NETWORK_ACL,
    &TRANSIT_GATEWAY,
    &ATTACHMENT,
    &ENDPOINT,
    &SERVICE,
    &PEERING,
    &PLACEMENT_GROUP,
];

impl Kind {
    pub fn described_by(action: &str) -> Option<&'static Kind> {
        KINDS.into_iter().find(|kind| kind.describe == action)
    }

    pub fn of(id: &str) -> Option<&'static Kind> {
        KINDS.into_iter().find(|kind| id.strip_prefix(kind.id_prefix).is_some_and(|rest| !rest.contains('-')))
    }

    /// The element of a create's reply that describes the resource.
    pub fn wrapper(&self) -> &'static str {
        self.creates.first().and_then(|(_, path)| path.split('/').next()).unwrap_or_default()
    }

    pub fn state<'a>(&self, item: &'a Element) -> &'a str {
        self.life.as_ref().map_or("", |life| item.text(life.at))
    }

    /// It has ended, but is still listed.
    pub fn is_gone(&self, item: &Element) -> bool {
        self.life.as_ref().is_some_and(|life| item.text(life.at) == life.gone)
    }

    pub fn missing(&self, id: &str) -> AwsError {
        AwsError::new(self.not_found, format!("The ID '{id}' does not exist"))
    }

    pub fn items<'a>(&self, reply: &'a Element) -> Vec<&'a Element> {
        reply.all(&format!("{}/item", self.set))
    }

    pub fn ids<'a>(&self, reply: &'a Element) -> Vec<&'a str> {
        reply.texts(&format!("{}/item/{}", self.set, self.id))
    }
}
