//! What every write to a network resource goes through: the resources that it names must exist and be
//! steady, nothing may still use what it deletes, and slow kinds pass through their states.

pub(super) mod acls;
mod endpoints;
pub(super) mod kept;
mod nat;
mod placement_groups;
mod prefix_lists;
pub(super) mod reservations;
pub(super) mod routes;
pub(super) mod states;

use std::collections::{BTreeMap, HashMap};

use super::{dependencies, describe, tags};
use crate::gateway::account::Ec2;
use crate::gateway::kinds::{KINDS, Kind, LAUNCH_TEMPLATE, NAT_GATEWAY, PEERING, Source};
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::gateway::xml::Element;

/// What moto does not hold of a network.
#[derive(Default)]
pub(crate) struct Network {
    /// By ID: the descriptions of the kinds that the gateway keeps, also once they are deleted.
    pub(super) kept: BTreeMap<String, Element>,
    /// By ID: a state that lasts until then.
    passing: HashMap<String, (std::time::Instant, &'static str)>,
    /// By table ID: the routes that calls have made.
    routes: HashMap<String, Vec<Element>>,
    /// By service name: AWS's prefix list.
    service_lists: HashMap<String, String>,
    /// By prefix list or service ID: its entries or principals, by key.
    members: HashMap<String, BTreeMap<String, Element>>,
    /// By ACL ID, direction and rule number.
    icmp: HashMap<[String; 3], Element>,
    /// By instance ID: the capacity reservation that it was launched into.
    reserved: HashMap<String, String>,
}

/// The resources that a request names, by ID.
type Named = HashMap<String, Element>;

pub(super) async fn answer(ec2: &mut Ec2<'_>, action: &str, parameters: Parameters) -> AwsResult<Element> {
    match action {
        "CreateTags" | "DeleteTags" => return kept::retag(ec2, action, parameters).await,
        "DescribeTags" => return kept::describe_tags(ec2, parameters).await,
        "DeletePlacementGroup" => return placement_groups::delete(ec2, &parameters).await,
        "GetManagedPrefixListEntries" => return prefix_lists::entries(ec2, parameters).await,
        "DescribeVpcEndpointServicePermissions" => return endpoints::principals(ec2, &parameters).await,
        _ if action.starts_with("Describe") || action.starts_with("Get") => {
            return ec2.moto.call(action, parameters).await;
        }
        _ => {}
    }
    if let Some(kind) = KINDS.into_iter().find(|kind| kind.delete.0 == action) {
        return delete(ec2, kind, parameters).await;
    }
    let named = named(ec2, &parameters).await?;
    let reply = write(ec2, action, parameters, &named).await?;
    Ok(states::begin(&mut ec2.memory.network, action, &named, reply))
}

async fn write(ec2: &mut Ec2<'_>, action: &str, parameters: Parameters, named: &Named) -> AwsResult<Element> {
    let network = &mut ec2.memory.network;
    let children = match action {
        "CreateCapacityReservation" | "ModifyCapacityReservation" => kept::reserve(ec2, &parameters)?,
        "CreateTransitGatewayVpcAttachment" | "ModifyTransitGatewayVpcAttachment" => {
            kept::attach(ec2, &parameters).await?
        }
        "CreatePlacementGroup" => placement_groups::create(network, &parameters)?,
        "CreateNatGateway" => nat::create(ec2, &parameters, named).await?,
        "CreateManagedPrefixList" | "ModifyManagedPrefixList" => prefix_lists::write(network, &parameters)?,
        "CreateVpcEndpoint" | "ModifyVpcEndpoint" => endpoints::write(ec2, &parameters).await?,
        "CreateVpcEndpointServiceConfiguration" | "ModifyVpcEndpointServiceConfiguration" => {
            endpoints::write_service(network, &parameters)?
        }
        "ModifyVpcEndpointServicePermissions" => endpoints::permit(network, &parameters)?,
        "CreateRoute" | "ReplaceRoute" | "DeleteRoute" => routes::write(network, action, &parameters, named)?,
        _ => return through_moto(ec2, action, parameters, named).await,
    };
    Ok(Element::new(&format!("{action}Response"), children))
}

async fn through_moto(
    ec2: &mut Ec2<'_>,
    action: &str,
    parameters: Parameters,
    named: &Named,
) -> AwsResult<Element> {
    match action {
        "DetachInternetGateway" => nat::check_detach(&ec2.memory.network, parameters.text("VpcId"))?,
        "ModifyVpcPeeringConnectionOptions" if named.values().any(|it| PEERING.state(it) != "active") => {
            return Err(AwsError::new("OperationNotPermitted", "Only an active connection has options"));
        }
        _ => {}
    }
    let reply = ec2.moto.call(action, parameters.clone()).await?;
    match action {
        "CreateNetworkAclEntry" | "ReplaceNetworkAclEntry" => {
            acls::keep_icmp(&mut ec2.memory.network, &parameters)
        }
        // moto drops the tags of this create.
        "CreateDhcpOptions" if parameters.get("TagSpecification.1.Tag.1.Key").is_some() => {
            let mut tagging = Parameters::from([("ResourceId.1", reply.text("dhcpOptions/dhcpOptionsId"))]);
            tagging.set_list("Tag", tags::specified(&parameters, "dhcp-options"));
            ec2.moto.call("CreateTags", tagging).await?;
        }
        _ => {}
    }
    Ok(reply)
}

async fn named(ec2: &mut Ec2<'_>, parameters: &Parameters) -> AwsResult<Named> {
    let mut named = Named::new();
    for (_, id) in parameters.0.iter().filter(|(name, _)| name.contains("Id")) {
        if let Some(kind) = Kind::of(id).filter(|kind| kind.id != LAUNCH_TEMPLATE.id) {
            named.insert(id.clone(), steady(ec2, kind, id).await?);
        }
    }
    Ok(named)
}

async fn steady(ec2: &mut Ec2<'_>, kind: &Kind, id: &str) -> AwsResult<Element> {
    let item = describe::live(ec2, kind, id).await?;
    // A NAT gateway can be routed to and deleted while it is pending.
    match states::passing(&ec2.memory.network, id).filter(|_| kind.id != NAT_GATEWAY.id) {
        Some(state) => Err(AwsError::new("IncorrectState", format!("{id} is {state}"))),
        None => Ok(item),
    }
}

/// A call that takes several IDs reports each failure in a reply that succeeds.
async fn delete(ec2: &mut Ec2<'_>, kind: &Kind, parameters: Parameters) -> AwsResult<Element> {
    let (action, parameter) = kind.delete;
    let Some(list) = parameter.strip_suffix(".1") else {
        return delete_one(ec2, kind, parameters.required(parameter)?).await;
    };
    let mut failures = Vec::new();
    for id in parameters.strings(list) {
        if let Err(error) = delete_one(ec2, kind, &id).await {
            let error = Element::record("error", &[("code", &error.code), ("message", &error.message)]);
            failures.push(Element::new("item", [Element::leaf("resourceId", id), error]));
        }
    }
    Ok(Element::new(&format!("{action}Response"), [Element::new("unsuccessful", failures)]))
}

async fn delete_one(ec2: &mut Ec2<'_>, kind: &Kind, id: &str) -> AwsResult<Element> {
    let (action, parameter) = kind.delete;
    let item = steady(ec2, kind, id).await?;
    dependencies::check_unused(ec2, id).await?;
    if kind.id == PEERING.id && matches!(kind.state(&item), "failed" | "rejected") {
        return Err(AwsError::new("InvalidStateTransition", format!("{id} is {}", kind.state(&item))));
    }
    let reply = match kind.source {
        Source::Gateway => Element::new(&format!("{action}Response"), []),
        _ => ec2.moto.call(action, [(parameter, id)]).await?,
    };
    states::end(&mut ec2.memory.network, kind, id);
    routes::forget(&mut ec2.memory.network, id);
    Ok(reply)
}

/// Adds what the gateway knows to one item of a describe call.
pub(super) fn mend(network: &Network, kind: &Kind, item: &mut Element) {
    states::mend(network, kind, item);
    match kind.describe {
        "DescribeRouteTables" => routes::mend(network, item),
        "DescribeNetworkAcls" => acls::mend(network, item),
        "DescribeCapacityReservations" => reservations::mend(network, item),
        "DescribeAddresses" => nat::mend_address(network, item),
        // moto lists only a subnet's associated IPv6 blocks, and garbles their state.
        "DescribeSubnets" => {
            for block in item.all_mut("ipv6CidrBlockAssociationSet/item") {
                *block.entry("ipv6CidrBlockState") =
                    Element::record("ipv6CidrBlockState", &[("state", "associated")]);
            }
        }
        _ => {}
    }
}
