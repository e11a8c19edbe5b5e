//! An edit for every field that can be edited, checked against what EC2 then lists.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use keelson_runtime::kind::Change;
use keelson_runtime::path;

use super::*;

const THIRD: Name = (VPC.0, "third");
const EDGE: Name = (ROUTES.0, "edge");
const SPARE_GATEWAY: Name = (GATEWAY.0, "spare-gateway");
const REQUEST: Name = (PEERING.0, "request");
const APPLIANCE: Name = (SERVICE.0, "appliance");

pub fn extras() -> Vec<Object> {
    vec![
        (THIRD, json!({"cidrBlocks": ["10.9.0.0/16"]})),
        (EDGE, json!({"vpcRef": to(VPC.1)})),
        (SPARE_GATEWAY, json!({"vpcRef": to(PEER.1)})),
        (REQUEST, json!({"vpcRef": to(VPC.1), "peerVPCRef": to(THIRD.1)})),
        (APPLIANCE, json!({"gatewayLoadBalancerARNs": ["arn:old"]})),
    ]
}

/// A patch, where to look afterwards, and the sorted values that are there.
///
/// A place is a path into the resource as it is listed, or `Action?Name=value path`. In places and
/// values, `<name>` stands for that object's ID.
type Edit = (Value, &'static str, &'static str);

#[rustfmt::skip]
pub fn edits() -> Vec<(Name<'static>, Vec<Edit>)> {
    let rule = json!([{"ipProtocol": "udp", "fromPort": 53, "toPort": 53, "ipRanges": [{"cidrIP": "10.7.0.0/16"}]}]);
    let dns = |allowed| json!({"allowDNSResolutionFromRemoteVPC": allowed});
    vec![
        (VPC, vec![
            (json!({"cidrBlocks": ["10.0.0.0/16", "10.1.0.0/16", "10.2.0.0/16"]}), "cidrBlockAssociationSet/item/cidrBlock", "10.0.0.0/16 10.1.0.0/16 10.2.0.0/16"),
            (json!({"enableDNSHostnames": false}), "DescribeVpcAttribute?VpcId=<main>&Attribute=enableDnsHostnames enableDnsHostnames/value", "false"),
        ]),
        (THIRD, vec![
            (json!({"enableDNSSupport": false}), "DescribeVpcAttribute?VpcId=<third>&Attribute=enableDnsSupport enableDnsSupport/value", "false"),
            (json!({"enableNetworkAddressUsageMetrics": true}), "DescribeVpcAttribute?VpcId=<third>&Attribute=enableNetworkAddressUsageMetrics enableNetworkAddressUsageMetrics/value", "true"),
            (json!({"disallowSecurityGroupDefaultRules": true}), "DescribeSecurityGroups?Filter.1.Name=vpc-id&Filter.1.Value.1=<third> securityGroupInfo/item/ipPermissionsEgress/item/ipProtocol", ""),
        ]),
        (SUBNET, vec![
            (json!({"assignIPv6AddressOnCreation": true}), "assignIpv6AddressOnCreation", "true"),
            (json!({"enableDNS64": true}), "enableDns64", "true"),
            (json!({"enableResourceNameDNSARecord": true}), "privateDnsNameOptionsOnLaunch/enableResourceNameDnsARecord", "true"),
            (json!({"enableResourceNameDNSAAAARecord": true}), "privateDnsNameOptionsOnLaunch/enableResourceNameDnsAAAARecord", "true"),
            (json!({"hostnameType": "resource-name"}), "privateDnsNameOptionsOnLaunch/hostnameType", "resource-name"),
            (json!({"mapPublicIPOnLaunch": null}), "mapPublicIpOnLaunch", "false"),
            (json!({"customerOwnedIPv4Pool": "ipv4pool-coip-1"}), "customerOwnedIpv4Pool", "ipv4pool-coip-1"),
            (json!({"routeTableRefs": [to(ROUTES.1)]}), "DescribeRouteTables?RouteTableId.1=<routes> routeTableSet/item/associationSet/item/subnetId", "<private>"),
        ]),
        (GROUP, vec![
            (json!({"ingressRules": rule}), "ipPermissions/item/ipRanges/item/cidrIp", "10.7.0.0/16"),
            (json!({"egressRules": rule}), "ipPermissionsEgress/item/ipRanges/item/cidrIp", "10.7.0.0/16"),
        ]),
        (TEMPLATE, vec![
            (json!({"data": {"instanceType": "c5.large"}}), "DescribeLaunchTemplateVersions?LaunchTemplateId=<base>&LaunchTemplateVersion.1=$Latest launchTemplateVersionSet/item/launchTemplateData/instanceType", "c5.large"),
            (json!({"versionDescription": "third"}), "DescribeLaunchTemplateVersions?LaunchTemplateId=<base>&LaunchTemplateVersion.1=$Latest launchTemplateVersionSet/item/versionDescription", "third"),
            (json!({"defaultVersion": 3}), "defaultVersionNumber", "3"),
        ]),
        (INSTANCE, vec![
            (json!({"securityGroupRefs": [to(GROUP.1)]}), "groupSet/item/groupId", "<web>"),
            (json!({"sourceDestCheckEnabled": true}), "sourceDestCheck", "true"),
            (json!({"disableAPIStop": true}), "DescribeInstanceAttribute?InstanceId=<server>&Attribute=disableApiStop disableApiStop/value", "true"),
            (json!({"disableAPITermination": true}), "DescribeInstanceAttribute?InstanceId=<server>&Attribute=disableApiTermination disableApiTermination/value", "true"),
            (json!({"instanceInitiatedShutdownBehavior": "terminate"}), "DescribeInstanceAttribute?InstanceId=<server>&Attribute=instanceInitiatedShutdownBehavior instanceInitiatedShutdownBehavior/value", "terminate"),
            (json!({"monitoring": {"enabled": true}}), "monitoring/state", "enabled"),
            (json!({"monitoring": {"enabled": false}}), "monitoring/state", "disabled"),
            (json!({"metadataOptions": {"httpPutResponseHopLimit": 3}}), "metadataOptions/httpPutResponseHopLimit", "3"),
            (json!({"instanceType": "m5.xlarge"}), "instanceType", "m5.xlarge"),
            (json!({"ebsOptimized": true}), "ebsOptimized", "true"),
            (json!({"kernelID": "aki-1"}), "kernelId", "aki-1"),
            (json!({"ramDiskID": "ari-1"}), "ramdiskId", "ari-1"),
            (json!({"userData": "IyEvYmluL3No"}), "DescribeInstanceAttribute?InstanceId=<server>&Attribute=userData userData/value", "IyEvYmluL3No"),
        ]),
        (RESERVATION, vec![
            (json!({"instanceCount": 3}), "totalInstanceCount", "3"),
            (json!({"instanceMatchCriteria": "targeted"}), "instanceMatchCriteria", "targeted"),
            (json!({"endDateType": "limited", "endDate": "2099-01-01T00:00:00Z"}), "endDateType", "limited"),
            (json!({"endDate": "2098-01-01T01:00:00+01:00"}), "endDate", "2098-01-01T00:00:00Z"),
            (json!({"endDateType": "unlimited", "endDate": null}), "endDate", ""),
        ]),
        (GATEWAY, vec![
            (json!({"routeTableRefs": [to(EDGE.1)]}), "DescribeRouteTables?RouteTableId.1=<edge> routeTableSet/item/associationSet/item/gatewayId", "<internet>"),
            (json!({"routeTableRefs": null}), "DescribeRouteTables?RouteTableId.1=<edge> routeTableSet/item/associationSet/item/gatewayId", ""),
        ]),
        (SPARE_GATEWAY, vec![(json!({"vpcRef": to(THIRD.1)}), "attachmentSet/item/vpcId", "<third>")]),
        (PUBLIC_ROUTES, vec![
            (json!({"routes": [{"destinationCIDRBlock": "0.0.0.0/0", "transitGatewayRef": to(TRANSIT.1)}]}), "routeSet/item/transitGatewayId", "<transit>"),
        ]),
        (ACL, vec![
            (json!({"entries": [
                {"ruleNumber": 100, "ruleAction": "allow", "protocol": "6", "cidrBlock": "10.0.0.0/8", "portRange": {"from": 80, "to": 80}},
                {"ruleNumber": 110, "ruleAction": "deny", "protocol": "-1", "cidrBlock": "10.0.0.0/8"},
                {"ruleNumber": 100, "ruleAction": "allow", "protocol": "-1", "cidrBlock": "0.0.0.0/0", "egress": true},
            ]}), "entrySet/item/portRange/from", "80"),
            (json!({"associations": [{"subnetRef": to(PUBLIC.1)}]}), "associationSet/item/subnetId", "<public>"),
        ]),
        (DHCP, vec![
            (json!({"vpcRefs": [to(PEER.1)]}), "DescribeVpcs?Filter.1.Name=dhcp-options-id&Filter.1.Value.1=<dhcp> vpcSet/item/vpcId", "<peer>"),
        ]),
        (PREFIXES, vec![
            (json!({"name": "sites"}), "prefixListName", "sites"),
            (json!({"entries": [{"cidr": "192.0.2.0/24", "description": "south"}, {"cidr": "203.0.113.0/24"}]}), "GetManagedPrefixListEntries?PrefixListId=<offices> entrySet/item/description", "south"),
            // The list can shrink only once the entries have.
            (json!({"maxEntries": 1, "entries": [{"cidr": "10.0.0.0/8"}]}), "maxEntries", "1"),
            (json!({"maxEntries": 150, "entries": Vec::from_iter((0..150).map(|it| json!({"cidr": format!("10.{it}.0.0/16")})))}), "version", "6"),
        ]),
        (TRANSIT, vec![(json!({"description": "core"}), "description", "core")]),
        (ATTACHMENT, vec![
            (json!({"subnetRefs": [to(PUBLIC.1)]}), "subnetIds/item", "<public>"),
            (json!({"options": {"applianceModeSupport": "enable"}}), "options/applianceModeSupport", "enable"),
        ]),
        (REQUEST, vec![(json!({"acceptRequest": true}), "status/code", "active")]),
        (PEERING, vec![
            (json!({"requesterPeeringConnectionOptions": dns(false)}), "requesterVpcInfo/peeringOptions/allowDnsResolutionFromRemoteVpc", "false"),
            (json!({"accepterPeeringConnectionOptions": dns(true)}), "accepterVpcInfo/peeringOptions/allowDnsResolutionFromRemoteVpc", "true"),
        ]),
        (S3, vec![
            (json!({"routeTableRefs": [to(PUBLIC_ROUTES.1)]}), "routeTableIdSet/item", "<public-routes>"),
            (json!({"policyDocument": "{\"Version\": \"2012-10-17\"}"}), "policyDocument", "{\n  \"Version\": \"2012-10-17\"\n}"),
        ]),
        (ENDPOINT, vec![
            (json!({"subnetRefs": [to(PUBLIC.1)]}), "subnetIdSet/item", "<public>"),
            (json!({"securityGroupRefs": [to(GROUP.1)]}), "groupSet/item/groupId", "<web>"),
            (json!({"privateDNSEnabled": true}), "privateDnsEnabled", "true"),
            (json!({"ipAddressType": "dualstack"}), "ipAddressType", "dualstack"),
            (json!({"dnsOptions": {"dnsRecordIPType": "dualstack"}}), "dnsOptions/dnsRecordIpType", "dualstack"),
        ]),
        (SERVICE, vec![
            (json!({"acceptanceRequired": true}), "acceptanceRequired", "true"),
            (json!({"allowedPrincipals": ["*"]}), "DescribeVpcEndpointServicePermissions?ServiceId=<service> allowedPrincipals/item/principal", "*"),
            (json!({"networkLoadBalancerARNs": ["arn:new"]}), "networkLoadBalancerArnSet/item", "arn:new"),
            (json!({"supportedIPAddressTypes": ["ipv6", "ipv4"]}), "supportedIpAddressTypeSet/item", "ipv4 ipv6"),
            (json!({"supportedRegions": ["eu-west-1"]}), "supportedRegionSet/item/region", "eu-west-1 us-east-1"),
            (json!({"privateDNSName": "api.example.com"}), "privateDnsName", "api.example.com"),
        ]),
        (APPLIANCE, vec![(json!({"gatewayLoadBalancerARNs": ["arn:new"]}), "gatewayLoadBalancerArnSet/item", "arn:new")]),
    ]
}

#[test]
fn the_table_has_an_edit_for_every_editable_field_of_every_kind() {
    let mut covered = BTreeSet::new();
    for ((kind, _), edits) in edits() {
        for key in edits.iter().flat_map(|(patch, ..)| patch.as_object().unwrap().keys()) {
            let reference = kind.references.iter().find(|it| it.at.trim_end_matches("[]") == key);
            covered.insert((
                kind.name.kind,
                reference.map_or(key.as_str(), |it| path::head(it.fills)).to_owned(),
            ));
        }
    }
    for kind in keelson_ec2::KINDS {
        // Tags are edited on every object.
        for field in kind.fields.iter().filter(|field| field.name != "tags") {
            let is_editable =
                !matches!(field.change, Change::Immutable | Change::Fixed(_) | Change::Unsupported);
            assert_eq!(
                covered.contains(&(kind.name.kind, field.name.to_owned())),
                is_editable,
                "{} {}",
                kind.name.kind,
                field.name
            );
        }
    }
}

async fn look(cluster: &Cluster, name: Name<'_>, place: &str) -> String {
    let (element, path) = match place.split_once(' ') {
        None => (described(cluster, name).await, place),
        Some((call, path)) => {
            let (action, query) = call.split_once('?').unwrap();
            let parameters: Vec<_> = query.split('&').map(|pair| pair.split_once('=').unwrap()).collect();
            (cluster.gateway().ec2(action, &parameters).await.unwrap(), path)
        }
    };
    let mut values = element.texts(path);
    values.sort_unstable();
    values.join(" ")
}

#[tokio::test]
async fn every_edit_has_reached_aws_by_the_time_that_its_generation_is_ready() {
    let cluster = &Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    let objects = [network(), extras()].concat();
    create_all(cluster, &objects).await;
    let mut ids = BTreeMap::new();
    for (name, _) in &objects {
        ids.insert(name.1, cluster.ready(*name).await);
    }
    let ids = &ids;
    let filled = |text: &str| {
        ids.iter().fold(text.to_owned(), |text, (name, id)| text.replace(&format!("<{name}>"), id))
    };
    cluster.ec2.stop_instances().instance_ids(&ids[INSTANCE.1]).send().await.unwrap();
    cluster.gateway().reset_calls();

    join_all(edits().into_iter().map(async |(name, edits)| {
        for (patch, place, expected) in edits {
            let (place, expected) = (filled(place), filled(expected));
            assert_ne!(look(cluster, name, &place).await, expected, "{patch} changes nothing");
            cluster.edit(name, serde_json::from_str(&filled(&patch.to_string())).unwrap()).await;
            cluster.ready(name).await;
            assert_eq!(look(cluster, name, &place).await, expected, "{patch}");
        }
    }))
    .await;
    join_all(network().into_iter().map(async |(name, _)| {
        cluster.edit(name, json!({"tags": [{"key": "cost", "value": name.1}]})).await;
        assert_eq!(cluster.ready(name).await, ids[name.1]);
        let tags = cluster.tags(&ids[name.1]).await;
        assert_eq!((&*tags["cost"], tags.get("team")), (name.1, None));
    }))
    .await;

    let done = |action| cluster.gateway().calls_of(action).iter().filter(|call| call.error.is_none()).count();
    let count = |actions: [&'static str; 3]| actions.map(done);
    assert_eq!(count(["ReplaceRoute", "CreateRoute", "DeleteRoute"]), [1, 0, 0]);
    assert_eq!(
        count(["ReplaceNetworkAclEntry", "CreateNetworkAclEntry", "DeleteNetworkAclEntry"]),
        [2, 0, 0]
    );
}
