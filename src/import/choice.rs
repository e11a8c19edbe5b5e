//! Which resources are left out, because AWS or another controller has them or others share them.

use keelson_ec2 as ec2;
use keelson_runtime::manager::{Phase, Resource};
use keelson_runtime::path;
use keelson_runtime::reconcile::ownership::{CLUSTER, OBJECT};
use serde_json::Value;

use super::names;
use super::survey::{Found, Network};

const BALANCER_TAG: &str = "elbv2.k8s.aws/cluster";
/// A tag that a manager puts on what it has made.
const MANAGERS: [(&str, &str); 4] = [
    ("aws:eks:cluster-name", "EKS"),
    ("eks:eks-cluster-name", "EKS"),
    (BALANCER_TAG, "the AWS Load Balancer Controller"),
    ("GuardDutyManaged", "GuardDuty"),
];
const ACK_TAG: &str = "services.k8s.aws/controller-version";
/// EC2's 50, less the ownership tags.
const MOST_TAGS: usize = 47;

/// Where the manifests will be applied, as far as that is known.
pub struct Destination<'a> {
    pub cluster: Option<&'a str>,
    pub namespace: Option<&'a str>,
    /// The keys of the controller's default tags.
    pub default_tags: Vec<&'a str>,
    pub takes_from_ack: bool,
}

impl Destination<'_> {
    /// The name of the object here that owns the resource already.
    pub fn owner<'a>(&self, resource: &'a Resource) -> Option<&'a str> {
        let (namespace, name) = resource.tag(OBJECT)?.split_once('/')?;
        let is_here = resource.tag(CLUSTER) == self.cluster && Some(namespace) == self.namespace;
        Some(name).filter(|name| is_here && names::is_name(name))
    }
}

/// Why a resource is left out, if it is.
pub fn objection(found: &Found, network: &Network, destination: &Destination<'_>) -> Option<String> {
    let resource = &found.resource;
    if let Some(owner) = found.other_owner(&network.account) {
        return Some(format!("it belongs to {}{owner}", if owner == "AWS" { "" } else { "the account " }));
    }
    if destination.owner(resource).is_some() {
        return None;
    }
    if let Some(object) = resource.tag(OBJECT) {
        let cluster = resource.tag(CLUSTER).unwrap_or_default();
        return Some(format!("its tags give it to the object {object} in the cluster {cluster}"));
    }
    if resource.tag(ACK_TAG).is_some() && !destination.takes_from_ack {
        return Some(
            "it has ACK's tags, and ACK's objects need no import. If it has none, add --include-ack".into(),
        );
    }
    if let Some(manager) = manager(found) {
        return Some(format!("{manager} manages it"));
    }
    if let Phase::Failed(why) = &resource.phase {
        return Some(format!("it is {why}"));
    }
    if texts(resource, "tags[].key").filter(|key| !key.starts_with("aws:")).count() > MOST_TAGS {
        return Some(format!(
            "it has more than {MOST_TAGS} tags, which leaves no room for the ownership tags"
        ));
    }
    not_the_vpcs_own(found, &network.vpc().resource.id)
}

fn manager(found: &Found) -> Option<&'static str> {
    let resource = &found.resource;
    let is_set = |at| path::get(&resource.data, at) == true;
    if is_set("requesterManaged") || is_set("operator.managed") || resource.text("serviceManaged").is_some() {
        return Some("an AWS service");
    }
    if is_of_a_service(resource) {
        return Some("a Service of type LoadBalancer");
    }
    MANAGERS.into_iter().find(|(key, _)| resource.tag(key).is_some()).map(|(_, manager)| manager)
}

fn is_of_a_service(group: &Resource) -> bool {
    group.text("groupName").is_some_and(|name| name.starts_with("k8s-elb-"))
}

/// Whether a controller has made the security group for a load balancer.
pub fn is_of_a_balancer(group: &Resource) -> bool {
    is_of_a_service(group) || group.tag(BALANCER_TAG).is_some()
}

fn not_the_vpcs_own(found: &Found, vpc: &str) -> Option<String> {
    let resource = &found.resource;
    let is_default = path::get(&resource.data, "isDefault") == true && !found.is(&ec2::vpc::KIND);
    let is_bare_main_table = path::all(&resource.data, "associations[].main").contains(&&Value::Bool(true))
        && found.is(&ec2::route_table::KIND)
        && texts(resource, "routes[].gatewayID").filter(|id| *id == "local").count()
            == path::all(&resource.data, "routes[]").len();
    if is_default || is_bare_main_table || resource.text("groupName") == Some("default") {
        return Some("it is the VPC's default, which comes and goes with it".into());
    }
    if found.is(&ec2::dhcp_options::KIND) {
        // The spec lists every VPC that uses the set, so keelson would take it from any that is added later.
        if let Some(other) = texts(resource, "vpcs[].vpcID").find(|id| *id != vpc) {
            return Some(format!("{other} uses it too"));
        }
        let is_awss = |value: &str| {
            ["AmazonProvidedDNS", "ec2.internal"].contains(&value) || value.ends_with(".compute.internal")
        };
        if texts(resource, "dhcpConfigurations[].values[].value").all(is_awss) {
            return Some("it has AWS's default options, and new VPCs may get it".into());
        }
    }
    let requester = resource.text("requesterVPCInfo.vpcID").filter(|id| *id != vpc);
    requester.map(|other| format!("it goes with {other}, which asked for it"))
}

pub fn texts<'a>(resource: &'a Resource, at: &str) -> impl Iterator<Item = &'a str> {
    path::all(&resource.data, at).into_iter().filter_map(Value::as_str)
}
