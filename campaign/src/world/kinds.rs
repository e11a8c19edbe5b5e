//! The kinds that a campaign makes, and where AWS lists them.

#[derive(Debug, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
    /// In status.
    pub id: &'static str,
    /// The kinds that it builds on, each with its reference. All are of one VPC.
    pub needs: &'static [(&'static str, &'static str)],
    /// The list in its spec that has an address block in each item.
    pub list: Option<&'static str>,
}

const fn kind(name: &'static str, plural: &'static str, id: &'static str) -> Kind {
    Kind { name, plural, id, needs: &[], list: None }
}

const IN_VPC: &[(&str, &str)] = &[("VPC", "vpcRef")];

pub const VPC: &Kind = &kind("VPC", "vpcs", "vpcID");
/// Nothing refers to it, so its CRD can go while the other kinds are changed.
pub const RESTORED: &Kind =
    &Kind { list: Some("entries"), ..kind("ManagedPrefixList", "managedprefixlists", "id") };

pub const KINDS: [&Kind; 12] = [
    VPC,
    RESTORED,
    &kind("LaunchTemplate", "launchtemplates", "id"),
    &kind("ElasticIPAddress", "elasticipaddresses", "allocationID"),
    &Kind { needs: IN_VPC, ..kind("InternetGateway", "internetgateways", "internetGatewayID") },
    &Kind { needs: IN_VPC, ..kind("Subnet", "subnets", "subnetID") },
    &Kind { needs: IN_VPC, ..kind("NetworkACL", "networkacls", "id") },
    &Kind { needs: IN_VPC, ..kind("VPCEndpoint", "vpcendpoints", "vpcEndpointID") },
    &Kind { needs: IN_VPC, list: Some("ingressRules"), ..kind("SecurityGroup", "securitygroups", "id") },
    &Kind {
        needs: &[("VPC", "vpcRef"), ("InternetGateway", "")],
        list: Some("routes"),
        ..kind("RouteTable", "routetables", "routeTableID")
    },
    &Kind { needs: &[("Subnet", "subnetRef")], ..kind("NATGateway", "natgateways", "natGatewayID") },
    &Kind { needs: &[("Subnet", "subnetRef")], ..kind("Instance", "instances", "instanceID") },
];

impl Kind {
    pub fn path(&self) -> String {
        format!("/apis/ec2.services.k8s.aws/v1alpha1/namespaces/default/{}", self.plural)
    }
}
