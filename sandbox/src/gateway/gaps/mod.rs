//! Where moto differs from AWS, mended from AWS's documentation: a file for each gap.

mod attributes;
pub(super) mod capacity;
mod cidrs;
mod client_tokens;
mod dependencies;
mod describe;
pub(super) mod ecr;
mod filters;
pub(super) mod fixtures;
mod fleets;
mod hardware;
pub(super) mod iam;
pub(crate) mod images;
pub(super) mod instance_types;
mod instances;
mod launch;
mod launch_templates;
pub(super) mod network;
pub(super) mod notices;
pub(super) mod paging;
pub(super) mod pod_identity;
pub(super) mod rules;
mod security_groups;
mod tags;

use self::rules::Direction::{Egress, Ingress};
use super::account::Ec2;
use super::kinds::Kind;
use super::parameters::Parameters;
use super::wire::{AwsError, AwsResult};
use super::xml::Element;

/// Answers an EC2 call.
pub(super) async fn answer(
    ec2: &mut Ec2<'_>,
    action: &str,
    mut parameters: Parameters,
) -> AwsResult<Element> {
    // A few calls spell this list in the plural.
    let specifications = parameters.take("TagSpecifications");
    parameters.put("TagSpecification", specifications);
    tags::check(ec2, action, &mut parameters).await?;
    cidrs::clear_host_bits(&mut parameters);
    if let Some(reply) = client_tokens::replay(ec2.memory, action, &parameters)? {
        let launched = reply.texts("instancesSet/item/instanceId");
        if launched.iter().any(|id| !ec2.account.machines.borrow().contains_key(*id)) {
            return Err(AwsError::new("IdempotentInstanceTerminated", "The token's instance is terminated"));
        }
        return Ok(reply);
    }
    let reply = route(ec2, action, parameters.clone()).await?;
    client_tokens::remember(ec2.memory, action, parameters, &reply);
    Ok(reply)
}

async fn route(ec2: &mut Ec2<'_>, action: &str, parameters: Parameters) -> AwsResult<Element> {
    if let Some(kind) = Kind::described_by(action) {
        return describe::page(ec2, kind, parameters).await;
    }
    let children = match action {
        "CreateVpc" | "AssociateVpcCidrBlock" => return cidrs::add_to_vpc(ec2, action, parameters).await,
        "DisassociateVpcCidrBlock" => return cidrs::remove_from_vpc(ec2, parameters).await,
        "ModifyVpcAttribute" => return attributes::modify_vpc(ec2, parameters).await,
        "CreateSubnet" => return attributes::create_subnet(ec2, parameters).await,
        "ModifySubnetAttribute" => return attributes::modify_subnet(ec2, parameters).await,
        "AssociateDhcpOptions" => return attributes::associate_dhcp_options(ec2, parameters).await,
        "AssociateRouteTable" => return attributes::associate_route_table(ec2, parameters).await,

        "DeleteVpc" => return dependencies::delete_vpc(ec2, parameters).await,
        "DeleteSubnet" => return dependencies::delete_subnet(ec2, parameters).await,
        "DeleteSecurityGroup" => return dependencies::delete_group(ec2, parameters).await,

        "CreateSecurityGroup" => return security_groups::create(ec2, parameters).await,
        "AuthorizeSecurityGroupIngress" => security_groups::authorize(ec2, Ingress, &parameters).await?,
        "AuthorizeSecurityGroupEgress" => security_groups::authorize(ec2, Egress, &parameters).await?,
        "RevokeSecurityGroupIngress" => security_groups::revoke(ec2, Ingress, &parameters).await?,
        "RevokeSecurityGroupEgress" => security_groups::revoke(ec2, Egress, &parameters).await?,
        "UpdateSecurityGroupRuleDescriptionsIngress" => {
            security_groups::redescribe(ec2, Ingress, &parameters).await?
        }
        "UpdateSecurityGroupRuleDescriptionsEgress" => {
            security_groups::redescribe(ec2, Egress, &parameters).await?
        }
        "DescribeSecurityGroupRules" => security_groups::describe_rules(ec2, &parameters).await?,
        "ModifySecurityGroupRules" => return Err(AwsError::unsupported(action)),

        "CreateLaunchTemplate" => return launch_templates::create(ec2, parameters).await,
        "CreateLaunchTemplateVersion" => return launch_templates::create_version(ec2, parameters).await,
        "ModifyLaunchTemplate" => return launch_templates::modify(ec2, parameters).await,
        "DeleteLaunchTemplate" => return launch_templates::delete(ec2, parameters).await,
        "DescribeLaunchTemplateVersions" => {
            return launch_templates::describe_versions(ec2, parameters).await;
        }

        "RunInstances" => return launch::run_instances(ec2, parameters).await,
        "CreateFleet" => fleets::create(ec2, &parameters).await?,
        "StartInstances" | "StopInstances" | "TerminateInstances" => {
            return instances::change_state(ec2, action, parameters).await;
        }
        "ModifyInstanceAttribute" => return instances::modify_attribute(ec2, parameters).await,
        "ModifyInstanceMetadataOptions" => return instances::modify_metadata_options(ec2, parameters).await,
        "MonitorInstances" => instances::set_monitoring(ec2, &parameters, "enabled")?,
        "UnmonitorInstances" => instances::set_monitoring(ec2, &parameters, "disabled")?,

        _ => return network::answer(ec2, action, parameters).await,
    };
    Ok(Element::new(&format!("{action}Response"), children)
        .with(Element::leaf("requestId", uuid::Uuid::new_v4())))
}
