//! A network of 40 EC2 objects, which name each other by reference.

use serde_json::{Value, json};

use crate::cluster::text;

pub const OBJECTS: usize = 40;
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const BLOCK: &str = "10.30.0.0/16";
const SECURITY_GROUPS: u16 = 12;

pub fn manifests(networks: usize) -> Vec<Value> {
    (0..networks).flat_map(|number| network(&format!("net{number}"))).collect()
}

/// The same objects, each in a later stage than those that it refers to.
pub fn stages(networks: usize) -> Vec<Vec<Value>> {
    let mut stages = vec![Vec::new(); 8];
    for object in manifests(networks) {
        let is_private = text(&object["metadata"]["name"]).contains("private");
        let stage = match (text(&object["kind"]), is_private) {
            ("VPC" | "ElasticIPAddress", _) => 0,
            ("InternetGateway" | "SecurityGroup", _) => 1,
            ("RouteTable", false) => 2,
            ("Subnet", false) => 3,
            ("NATGateway", _) => 4,
            ("RouteTable", true) => 5,
            ("Subnet", true) => 6,
            _ => 7,
        };
        stages[stage].push(object);
    }
    stages
}

fn network(prefix: &str) -> Vec<Value> {
    let to = |name: &str| json!({"from": {"name": format!("{prefix}-{name}")}});
    let in_each_zone = |tier: &str| ZONES.map(|zone| to(&format!("{tier}-{zone}")));
    let mut objects = Vec::new();
    let mut add = |kind: &str, name: &str, mut spec: Value| {
        let name = format!("{prefix}-{name}");
        spec["tags"] = json!([{"key": "Name", "value": name}]);
        let metadata = json!({"name": name, "namespace": "default"});
        let version = "ec2.services.k8s.aws/v1alpha1";
        objects.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}));
    };
    let vpc = to("vpc");
    let way_out = |target: &str, name: &str| json!({"vpcRef": vpc, "routes": [{"destinationCIDRBlock": "0.0.0.0/0", target: to(name)}]});

    add("VPC", "vpc", json!({"cidrBlocks": [BLOCK], "enableDNSSupport": true, "enableDNSHostnames": true}));
    add("InternetGateway", "internet", json!({"vpcRef": vpc}));
    add("RouteTable", "public", way_out("gatewayRef", "internet"));
    for (index, zone) in ZONES.into_iter().enumerate() {
        let [public, private, data] = ["public", "private", "data"].map(|tier| format!("{tier}-{zone}"));
        add("ElasticIPAddress", zone, json!({}));
        add("NATGateway", zone, json!({"subnetRef": to(&public), "allocationRef": to(zone)}));
        add("RouteTable", &private, way_out("natGatewayRef", zone));
        add("RouteTable", &data, json!({"vpcRef": vpc}));
        let tiers = [(&public, "public"), (&private, &private), (&data, &data)];
        for (tier, (name, table)) in tiers.into_iter().enumerate() {
            let block = format!("10.30.{}.0/24", 10 * tier + index);
            let spec = json!({"vpcRef": vpc, "availabilityZone": zone, "cidrBlock": block, "routeTableRefs": [to(table)]});
            add("Subnet", name, spec);
        }
    }
    for number in 0..SECURITY_GROUPS {
        let (name, port) = (format!("group{number}"), 443 + number);
        let rule =
            json!({"ipProtocol": "tcp", "fromPort": port, "toPort": port, "ipRanges": [{"cidrIP": BLOCK}]});
        add(
            "SecurityGroup",
            &name,
            json!({"vpcRef": vpc, "name": name, "description": name, "ingressRules": [rule]}),
        );
    }
    for service in ["s3", "sts", "ssm", "logs"] {
        let mut spec = match service {
            "s3" => json!({"vpcEndpointType": "Gateway", "routeTableRefs": in_each_zone("data")}),
            _ => json!({
                "vpcEndpointType": "Interface", "subnetRefs": in_each_zone("private"), "securityGroupRefs": [to("group0")],
            }),
        };
        spec["vpcRef"] = vpc.clone();
        spec["serviceName"] = format!("com.amazonaws.us-east-1.{service}").into();
        add("VPCEndpoint", service, spec);
    }
    objects
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_network_has_forty_objects_of_its_own_and_no_dangling_reference() {
        let objects = manifests(2);
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
        let distinct: BTreeSet<_> = objects.iter().map(|it| (it["kind"].to_string(), name(it))).collect();
        assert_eq!(distinct.len(), 2 * OBJECTS);
        let (names, text) = (objects.iter().map(name).collect::<BTreeSet<_>>(), json!(objects).to_string());
        let references: Vec<_> = text.split(r#""from":{"name":""#).skip(1).collect();
        assert!(references.len() > 2 * OBJECTS);
        assert!(references.iter().all(|rest| names.contains(rest.split('"').next().unwrap())));
    }
}
