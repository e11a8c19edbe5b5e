//! Reads a VPC and what is in it, through the managers that will adopt them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use keelson_ec2 as ec2;
use keelson_runtime::aws::{Aws, AwsError, Service};
use keelson_runtime::kind::Kind;
use keelson_runtime::manager::VALUES_PER_CALL;
use keelson_runtime::manager::{Manager, Resource};
use keelson_runtime::path;
use serde_json::Value;

use crate::terminal::show_progress;

/// Each kind that lies in a VPC, with the filter that selects by it.
static MEMBERS: [(&Kind, &str); 10] = [
    (&ec2::internet_gateway::KIND, "attachment.vpc-id"),
    (&ec2::vpc_peering_connection::KIND, "requester-vpc-info.vpc-id"),
    (&ec2::vpc_peering_connection::KIND, "accepter-vpc-info.vpc-id"),
    (&ec2::subnet::KIND, "vpc-id"),
    (&ec2::route_table::KIND, "vpc-id"),
    (&ec2::nat_gateway::KIND, "vpc-id"),
    (&ec2::network_acl::KIND, "vpc-id"),
    (&ec2::security_group::KIND, "vpc-id"),
    (&ec2::vpc_endpoint::KIND, "vpc-id"),
    (&ec2::transit_gateway_vpc_attachment::KIND, "vpc-id"),
];

/// Each kind that lies outside, with the places where the members name those that they use.
static USED: [(&Kind, &[&str]); 3] = [
    (&ec2::dhcp_options::KIND, &["dhcpOptionsID"]),
    (&ec2::elastic_ip_address::KIND, &["natGatewayAddresses[].allocationID"]),
    (
        &ec2::managed_prefix_list::KIND,
        &[
            "routes[].destinationPrefixListID",
            "ipPermissions[].prefixListIDs[].prefixListID",
            "ipPermissionsEgress[].prefixListIDs[].prefixListID",
        ],
    ),
];

pub struct Found {
    pub kind: &'static Kind,
    pub resource: Resource,
}

pub struct Network {
    pub account: String,
    pub region: String,
    /// The VPC is the first. Those of this account have all their lookups.
    pub resources: Vec<Found>,
    /// The Name tags of the region's other VPCs.
    pub other_names: Vec<String>,
}

impl Found {
    pub fn is(&self, kind: &Kind) -> bool {
        self.kind.name == kind.name
    }

    /// The account that has it, if that is not `account`. For AWS's own prefix lists it is `AWS`.
    pub fn other_owner(&self, account: &str) -> Option<&str> {
        self.resource.text("ownerID").filter(|owner| *owner != account)
    }
}

impl Network {
    pub fn vpc(&self) -> &Found {
        &self.resources[0]
    }
}

pub async fn network(aws: &Aws, id: &str) -> Result<Network> {
    show_progress(&format!("reading {id}"));
    let (account, region) = (aws.account().await?.id.clone(), aws.region().to_owned());
    let service: Arc<dyn Service> = Arc::new(ec2::Ec2::new(aws.clone()));
    let list = async |kind: &'static Kind, filters: &[(&str, &[&str])]| {
        Ok::<_, AwsError>(live(kind, Manager::new(kind, service.clone()).list(filters).await?))
    };
    let (own, others): (Vec<_>, Vec<_>) =
        list(&ec2::vpc::KIND, &[]).await?.into_iter().partition(|it| it.resource.id == id);
    let vpc = own.into_iter().next().with_context(|| {
        format!("{id} does not exist in the account {account} in {region}: see --aws-region and AWS_PROFILE")
    })?;
    let mut resources = vec![vpc];

    show_progress(&format!("listing what is in {id}"));
    let members = MEMBERS.iter().map(async |(kind, filter)| list(kind, &[(filter, &[id])]).await);
    resources.extend(try_join_all(members).await?.into_iter().flatten());
    // These have no filter by VPC.
    let gateways = list(&ec2::egress_only_internet_gateway::KIND, &[]).await?.into_iter();
    resources.extend(gateways.filter(|it| it.resource.text("attachments[].vpcID") == Some(id)));

    let logged = resources.iter().filter(|it| it.is(&ec2::vpc::KIND) || it.is(&ec2::subnet::KIND));
    let logged: Vec<_> = logged.map(|it| it.resource.id.as_str()).collect();
    let mut further = Vec::new();
    for ids in logged.chunks(VALUES_PER_CALL) {
        further.extend(list(&ec2::flow_log::KIND, &[("resource-id", ids)]).await?);
    }
    for (kind, places) in USED {
        let named =
            resources.iter().flat_map(|it| places.iter().flat_map(|at| path::all(&it.resource.data, at)));
        let ids: BTreeSet<_> = named.filter_map(Value::as_str).collect();
        let manager = Manager::new(kind, service.clone());
        let used = try_join_all(ids.into_iter().map(|id| manager.get(id))).await?;
        further.extend(live(kind, used.into_iter().flatten()));
    }
    resources.extend(further);

    show_progress(&format!("reading the details of {} resources", resources.len()));
    for &kind in ec2::KINDS {
        let manager = Manager::new(kind, service.clone());
        let own = resources.iter_mut().filter(|it| it.is(kind) && it.other_owner(&account).is_none());
        try_join_all(own.map(|it| manager.look_up(&mut it.resource, |_| true))).await?;
    }
    let other_names = others.iter().filter_map(|it| it.resource.tag("Name")).map(str::to_owned).collect();
    Ok(Network { account, region, resources, other_names })
}

fn live(kind: &'static Kind, resources: impl IntoIterator<Item = Resource>) -> Vec<Found> {
    let live = resources.into_iter().filter(|it| !it.phase.is_ending());
    live.map(|resource| Found { kind, resource }).collect()
}
