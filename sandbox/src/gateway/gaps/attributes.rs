//! Attributes of VPCs and subnets, of which moto drops some and sets several at once, and route table
//! associations, where it reports success for a subnet that already has another table.

use super::{cidrs, describe};
use crate::REGION;
use crate::gateway::account::Ec2;
use crate::gateway::kinds::ROUTE_TABLE;
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::gateway::xml::Element;

/// The parameters of ModifySubnetAttribute, and where DescribeSubnets shows them.
const SUBNET_ATTRIBUTES: [(&str, &str); 9] = [
    ("AssignIpv6AddressOnCreation.Value", "assignIpv6AddressOnCreation"),
    ("MapPublicIpOnLaunch.Value", "mapPublicIpOnLaunch"),
    ("MapCustomerOwnedIpOnLaunch.Value", "mapCustomerOwnedIpOnLaunch"),
    ("CustomerOwnedIpv4Pool", "customerOwnedIpv4Pool"),
    ("EnableDns64.Value", "enableDns64"),
    ("EnableLniAtDeviceIndex", "enableLniAtDeviceIndex"),
    ("PrivateDnsHostnameTypeOnLaunch", "privateDnsNameOptionsOnLaunch/hostnameType"),
    (
        "EnableResourceNameDnsARecordOnLaunch.Value",
        "privateDnsNameOptionsOnLaunch/enableResourceNameDnsARecord",
    ),
    (
        "EnableResourceNameDnsAAAARecordOnLaunch.Value",
        "privateDnsNameOptionsOnLaunch/enableResourceNameDnsAAAARecord",
    ),
];

pub(super) async fn modify_vpc(ec2: &mut Ec2<'_>, parameters: Parameters) -> AwsResult<Element> {
    only_one_attribute(parameters.0.keys().filter(|name| name.ends_with(".Value")).count())?;
    ec2.moto.call("ModifyVpcAttribute", parameters).await
}

pub(super) async fn create_subnet(ec2: &mut Ec2<'_>, mut parameters: Parameters) -> AwsResult<Element> {
    cidrs::requested_block(&parameters, "InvalidSubnet.Range")?;
    // moto picks a zone at random, and some zones offer few instance types.
    if parameters.get("AvailabilityZoneId").is_none() {
        parameters.set_default("AvailabilityZone", format!("{REGION}a"));
    }
    if let Some(zone) = parameters.get("AvailabilityZone")
        && !ec2.account.catalogue.zones.contains_key(zone)
    {
        return Err(AwsError::invalid(format!(
            "Value ({zone}) for parameter availabilityZone is not in {REGION}"
        )));
    }
    let mut reply = ec2.moto.call("CreateSubnet", parameters).await?;
    for path in ["enableDns64", "mapCustomerOwnedIpOnLaunch"] {
        ec2.overlay(reply.text("subnet/subnetId"), path, "false");
    }
    ec2.apply_overlays(reply.entry("subnet"), "subnetId");
    Ok(reply)
}

pub(super) async fn modify_subnet(ec2: &mut Ec2<'_>, parameters: Parameters) -> AwsResult<Element> {
    let id = parameters.required("SubnetId")?;
    ec2.moto.call("DescribeSubnets", [("SubnetId.1", id)]).await?;
    let given: Vec<_> = SUBNET_ATTRIBUTES.iter().filter(|(name, _)| parameters.get(name).is_some()).collect();
    // A pool and the switch that uses it count as one attribute.
    let paired = given.iter().filter(|(name, _)| name.contains("CustomerOwned")).count() == 2;
    only_one_attribute(given.len() - usize::from(paired))?;
    if !matches!(parameters.get("PrivateDnsHostnameTypeOnLaunch"), None | Some("ip-name" | "resource-name")) {
        return Err(AwsError::invalid("PrivateDnsHostnameTypeOnLaunch must be ip-name or resource-name"));
    }
    let reply = ec2.moto.call("ModifySubnetAttribute", parameters.clone()).await?;
    for (name, path) in given {
        ec2.overlay(id, path, parameters.text(name));
    }
    Ok(reply)
}

pub(super) async fn associate_route_table(ec2: &mut Ec2<'_>, parameters: Parameters) -> AwsResult<Element> {
    if let Some(subnet) = parameters.get("SubnetId") {
        let wanted =
            describe::one(ec2, &ROUTE_TABLE, "route-table-id", parameters.required("RouteTableId")?).await?;
        let current = describe::filtered(ec2, &ROUTE_TABLE, "association.subnet-id", subnet).await?;
        if current.iter().any(|table| table.text("routeTableId") != wanted.text("routeTableId")) {
            return Err(AwsError::new(
                "Resource.AlreadyAssociated",
                format!("{subnet} has another route table"),
            ));
        }
    }
    ec2.moto.call("AssociateRouteTable", parameters).await
}

pub(super) fn only_one_attribute(count: usize) -> AwsResult<()> {
    match count {
        1 => Ok(()),
        _ => Err(AwsError::combination(format!("Exactly one attribute must be given, not {count}"))),
    }
}

/// moto goes on counting the set that a VPC had before as in use.
pub(super) async fn associate_dhcp_options(ec2: &mut Ec2<'_>, parameters: Parameters) -> AwsResult<Element> {
    const ACTION: &str = "AssociateDhcpOptions";
    let (set, vpc) = (parameters.required("DhcpOptionsId")?, parameters.required("VpcId")?);
    if set != "default" {
        ec2.moto.call("DescribeDhcpOptions", [("DhcpOptionsId.1", set)]).await?;
        ec2.moto.call(ACTION, [("DhcpOptionsId", "default"), ("VpcId", vpc)]).await?;
    }
    super::network::answer(ec2, ACTION, parameters).await
}
