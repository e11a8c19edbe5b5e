//! `keelson import`, on a network that was made without keelson.

use std::collections::{BTreeMap, BTreeSet};

use keelson_ec2 as ec2;
use keelson_sandbox::{Element, Output, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, KEELSON, Name, to};

const OWNERSHIP: [&str; 3] = ["keelson.dev/cluster", "keelson.dev/object", "keelson.dev/uid"];
const AWKWARD: [(&str, &str); 8] = [
    ("on", "No"),
    ("1_000", "1:30"),
    ("0777", "2001-01-01"),
    ("empty", ""),
    ("a: b #c", "it's \"<ü>\" \\ & {d}"),
    ("- *x", "~"),
    ("1.2.3.4", "1e3"),
    ("turn", "a\u{202e}b\u{2028}c"),
];

/// IDs by the names that the test gives them, which stand for them in calls as `$name`.
struct Account<'a> {
    cluster: &'a Cluster,
    ids: BTreeMap<&'static str, String>,
}

impl Account<'_> {
    /// `call` is an action and its parameters, as `CreateSubnet VpcId=$vpc`.
    async fn call(&self, call: &str) -> Element {
        let mut words = call.split_whitespace();
        let action = words.next().unwrap();
        let parameters = words.map(|word| word.split_once('=').unwrap());
        let parameters: Vec<_> =
            parameters.map(|(key, it)| (key, it.strip_prefix('$').map_or(it, |it| &self.ids[it]))).collect();
        self.cluster
            .gateway()
            .ec2(action, &parameters)
            .await
            .unwrap_or_else(|error| panic!("{call}: {error}"))
    }

    async fn make(&mut self, name: &'static str, id_at: &str, call: &str) {
        let id = self.call(call).await.text(id_at).to_owned();
        assert!(name.is_empty() || !id.is_empty(), "{call}");
        self.ids.insert(name, id);
    }

    async fn tag(&self, name: &str, key: &str, value: &str) {
        let parameters = [("ResourceId.1", &*self.ids[name]), ("Tag.1.Key", key), ("Tag.1.Value", value)];
        self.cluster.gateway().ec2("CreateTags", &parameters).await.unwrap();
    }

    async fn import(&self, flags: &[&str]) -> Output {
        let command = self.cluster.command(KEELSON).env("KUBECONFIG", "/dev/null");
        command.args(["import", "--vpc-id", &self.ids["vpc"]]).args(flags).output().await.unwrap()
    }
}

async fn build(cluster: &Cluster) -> Account<'_> {
    let mut it = Account { cluster, ids: BTreeMap::new() };
    let group = |name: &str| format!("CreateSecurityGroup VpcId=$vpc GroupName={name} GroupDescription=yes");
    let subnet = |block: u8| {
        format!("CreateSubnet VpcId=$vpc CidrBlock=10.0.{block}.0/24 AvailabilityZone=us-east-1a")
    };
    let peering = "vpcPeeringConnection/vpcPeeringConnectionId";
    let endpoint = "CreateVpcEndpoint VpcId=$vpc ServiceName=com.amazonaws.us-east-1";
    let logs = "CreateFlowLogs TrafficType=ALL LogGroupName=flows DeliverLogsPermissionArn=arn:aws:iam::123456789012:role/f";
    for (name, id_at, call) in [
        ("vpc", "vpc/vpcId", "CreateVpc CidrBlock=10.0.0.0/16"),
        ("other", "vpc/vpcId", "CreateVpc CidrBlock=10.8.0.0/16"),
        ("third", "vpc/vpcId", "CreateVpc CidrBlock=10.9.0.0/16"),
        ("foreign", "subnet/subnetId", "CreateSubnet VpcId=$other CidrBlock=10.8.0.0/24"),
        ("public", "subnet/subnetId", &subnet(1)),
        ("private", "subnet/subnetId", &subnet(2)),
        ("twin", "subnet/subnetId", &subnet(3)),
        ("ack", "subnet/subnetId", &subnet(4)),
        ("owned", "subnet/subnetId", &subnet(5)),
        ("igw", "internetGateway/internetGatewayId", "CreateInternetGateway"),
        ("", "return", "AttachInternetGateway InternetGatewayId=$igw VpcId=$vpc"),
        (
            "eigw",
            "egressOnlyInternetGateway/egressOnlyInternetGatewayId",
            "CreateEgressOnlyInternetGateway VpcId=$vpc",
        ),
        ("address", "allocationId", "AllocateAddress Domain=vpc"),
        ("spare", "allocationId", "AllocateAddress Domain=vpc"),
        ("nat", "natGateway/natGatewayId", "CreateNatGateway SubnetId=$public AllocationId=$address"),
        ("out", "routeTable/routeTableId", "CreateRouteTable VpcId=$vpc"),
        ("in", "routeTable/routeTableId", "CreateRouteTable VpcId=$vpc"),
        ("acl", "networkAcl/networkAclId", "CreateNetworkAcl VpcId=$vpc"),
        ("web", "groupId", &group("web")),
        ("db", "groupId", &group("db")),
        ("nodes", "groupId", &group("nodes")),
        ("edge", "groupId", &group("edge")),
        ("guard", "groupId", &group("guard")),
        ("balancer", "groupId", &group("k8s-traffic")),
        ("pcx", peering, "CreateVpcPeeringConnection VpcId=$vpc PeerVpcId=$other"),
        ("incoming", peering, "CreateVpcPeeringConnection VpcId=$third PeerVpcId=$vpc"),
        ("tgw", "transitGateway/transitGatewayId", "CreateTransitGateway"),
        (
            "offices",
            "prefixList/prefixListId",
            "CreateManagedPrefixList PrefixListName=Offices AddressFamily=IPv4 MaxEntries=3 Entry.1.Cidr=192.0.2.0/24",
        ),
        (
            "dhcp",
            "dhcpOptions/dhcpOptionsId",
            "CreateDhcpOptions DhcpConfiguration.1.Key=domain-name DhcpConfiguration.1.Value.1=example.com",
        ),
        ("log", "flowLogIdSet/item", &format!("{logs} ResourceType=VPC ResourceId.1=$vpc")),
        ("subnet-log", "flowLogIdSet/item", &format!("{logs} ResourceType=Subnet ResourceId.1=$public")),
        ("s3", "vpcEndpoint/vpcEndpointId", &format!("{endpoint}.s3 RouteTableId.1=$in")),
        (
            "ecr",
            "vpcEndpoint/vpcEndpointId",
            &format!(
                "{endpoint}.ecr.api VpcEndpointType=Interface SubnetId.1=$private SecurityGroupId.1=$web SecurityGroupId.2=$balancer"
            ),
        ),
    ] {
        it.make(name, id_at, call).await;
    }
    settle(cluster).await;
    let attach = "CreateTransitGatewayVpcAttachment TransitGatewayId=$tgw VpcId=$vpc SubnetIds.1=$private";
    it.make("attachment", "transitGatewayVpcAttachment/transitGatewayAttachmentId", attach).await;
    it.call("AcceptVpcPeeringConnection VpcPeeringConnectionId=$pcx").await;
    settle(cluster).await;
    let acls = it.call("DescribeNetworkAcls Filter.1.Name=vpc-id Filter.1.Value.1=$vpc").await;
    let associations = acls.all("networkAclSet/item/associationSet/item");
    let association = associations.iter().find(|item| item.text("subnetId") == it.ids["private"]).unwrap();
    let rule = |group: &str, from: &str| {
        let ports = "IpPermissions.1.IpProtocol=tcp IpPermissions.1.FromPort=443 IpPermissions.1.ToPort=443";
        format!("AuthorizeSecurityGroupIngress GroupId=${group} {ports} IpPermissions.1.{from}")
    };
    for call in [
        "AssociateVpcCidrBlock VpcId=$vpc CidrBlock=10.1.0.0/16",
        "ModifyVpcAttribute VpcId=$vpc EnableDnsHostnames.Value=true",
        "ModifySubnetAttribute SubnetId=$public MapPublicIpOnLaunch.Value=true",
        "AssociateDhcpOptions DhcpOptionsId=$dhcp VpcId=$vpc",
        "AssociateRouteTable RouteTableId=$out SubnetId=$public",
        "AssociateRouteTable RouteTableId=$in SubnetId=$private",
        "CreateRoute RouteTableId=$out DestinationCidrBlock=0.0.0.0/0 GatewayId=$igw",
        "CreateRoute RouteTableId=$in DestinationCidrBlock=0.0.0.0/0 NatGatewayId=$nat",
        "CreateRoute RouteTableId=$in DestinationIpv6CidrBlock=::/0 EgressOnlyInternetGatewayId=$eigw",
        "CreateRoute RouteTableId=$in DestinationCidrBlock=10.8.0.0/16 VpcPeeringConnectionId=$pcx",
        "CreateRoute RouteTableId=$in DestinationPrefixListId=$offices TransitGatewayId=$tgw",
        "CreateNetworkAclEntry NetworkAclId=$acl RuleNumber=100 Protocol=-1 RuleAction=allow Egress=false CidrBlock=10.0.0.0/8",
        &format!(
            "ReplaceNetworkAclAssociation NetworkAclId=$acl AssociationId={}",
            association.text("networkAclAssociationId")
        ),
        &rule("web", "Groups.1.GroupId=$db"),
        &rule("web", "Groups.1.GroupId=$web"),
        &rule("web", "Groups.1.GroupId=$guard"),
        &rule("edge", "Groups.1.GroupId=$balancer"),
        &rule("db", "Groups.1.GroupId=$web"),
        &rule("db", "PrefixListIds.1.PrefixListId=$offices"),
        &rule(
            "nodes",
            "Groups.1.GroupId=$balancer IpPermissions.1.Groups.1.Description=elbv2.k8s.aws/targetGroupBinding=shared",
        ),
    ] {
        it.call(call).await;
    }
    for (name, key, value) in [
        ("vpc", "Name", "Prod VPC"),
        ("public", "Name", "prod/Public (1a)"),
        ("private", "Name", "Private"),
        ("twin", "Name", "private"),
        ("nat", "Name", "Out!"),
        ("out", "Name", "public"),
        ("in", "Name", "private"),
        ("igw", "Name", "入口"),
        ("acl", "Name", &"long ".repeat(50)),
        ("ack", "services.k8s.aws/controller-version", "ec2-1.20.0"),
        ("owned", "keelson.dev/cluster", "elsewhere"),
        ("owned", "keelson.dev/object", "team/owned"),
        ("guard", "GuardDutyManaged", "true"),
        ("balancer", "elbv2.k8s.aws/cluster", "sandbox"),
    ] {
        it.tag(name, key, value).await;
    }
    for (key, value) in AWKWARD {
        it.tag("vpc", key, value).await;
    }
    it
}

/// Waits until AWS has finished with what takes time.
async fn settle(cluster: &Cluster) {
    let kinds = [
        "NatGateways",
        "TransitGateways",
        "TransitGatewayVpcAttachments",
        "VpcEndpoints",
        "ManagedPrefixLists",
    ];
    for kind in kinds.into_iter().chain(["VpcPeeringConnections"]) {
        let listed =
            async || format!("{}", cluster.gateway().ec2(&format!("Describe{kind}"), &[]).await.unwrap());
        let busy = [">pending<", "in-progress<", ">initiating-request<", ">provisioning<"];
        wait_for(kind, listed, |it| busy.iter().all(|state| !it.to_lowercase().contains(state)))
            .await
            .unwrap();
    }
}

fn name_of(manifest: &Value) -> Name<'_> {
    let kind = ec2::KINDS.iter().find(|kind| manifest["kind"] == kind.name.kind).unwrap();
    (kind, manifest["metadata"]["name"].as_str().unwrap())
}

fn id_of(manifest: &Value) -> String {
    let fields = manifest["metadata"]["annotations"]["services.k8s.aws/adoption-fields"].as_str().unwrap();
    serde_json::from_str::<BTreeMap<String, String>>(fields).unwrap().into_values().next().unwrap()
}

#[tokio::test]
async fn an_imported_network_is_adopted_with_nothing_but_ownership_tags_and_outlives_its_objects() {
    let cluster = Cluster::with_ec2_crds().await;
    let account = build(&cluster).await;
    let ids = &account.ids;
    let tags = "--resource-tags=team=platform,services.k8s.aws/namespace=%K8S_NAMESPACE%";
    let yaml = account.import(&["-n=default", "--", tags]).await;
    assert!(yaml.status.success(), "{}", yaml.stderr);
    println!("{}{}", yaml.stdout, yaml.stderr);
    assert_eq!(cluster.writes(), [""; 0]);
    assert!(!yaml.stdout.contains(['\u{202e}', '\u{2028}']));
    let list: Value = serde_json::from_str(&account.import(&["-o=json", "--", tags]).await.stdout).unwrap();
    let manifests = list["items"].as_array().unwrap();

    let left_out = ["ack", "owned", "balancer", "guard", "incoming"];
    let outside = ["", "other", "third", "foreign", "spare", "tgw"];
    let expected = ids.iter().filter(|(name, _)| !left_out.contains(name) && !outside.contains(name));
    let expected: BTreeSet<_> = expected.map(|(_, id)| id.clone()).collect();
    assert_eq!(manifests.iter().map(id_of).collect::<BTreeSet<_>>(), expected);
    for name in left_out {
        assert!(yaml.stderr.contains(&ids[name]), "{name}: {}", yaml.stderr);
    }
    assert_eq!(yaml.stderr.matches("the VPC's default").count(), 3, "{}", yaml.stderr);
    assert!(account.import(&["--include-ack"]).await.stdout.contains(&ids["ack"]));

    let place = |name: &str| manifests.iter().position(|it| id_of(it) == ids[name]).unwrap();
    let spec = |name: &str| &manifests[place(name)]["spec"];
    assert!(["vpc", "igw", "out", "public", "nat", "in", "private", "acl"].map(place).is_sorted());
    assert_eq!(name_of(&manifests[place("twin")]).1, format!("prod-private-{}", ids["twin"]));
    assert_eq!(
        *spec("public"),
        json!({
            "vpcRef": to("prod"), "cidrBlock": "10.0.1.0/24", "availabilityZone": "us-east-1a",
            "mapPublicIPOnLaunch": true, "routeTableRefs": [to("prod-public")],
            "tags": [{"key": "Name", "value": "prod/Public (1a)"}],
        })
    );
    assert_eq!(spec("nat")["allocationRef"], to("prod-eipalloc"));
    for name in ["nodes", "edge"] {
        assert_eq!(spec(name)["ingressRules"], Value::Null);
        assert!(
            yaml.stderr.contains(&format!("prod-{name} leaves its ingress rules alone")),
            "{}",
            yaml.stderr
        );
    }
    assert!(spec("web")["ingressRules"].is_array());
    assert_eq!(name_of(&manifests[place("offices")]).1, "offices");
    // IDs remain where a kind has no reference, and in a list with something that is left out.
    let by_id = |name: &&&str| {
        let quoted = format!("ID\":\"{}\"", ids[**name]);
        expected.contains(&ids[**name]) && manifests.iter().any(|it| it["spec"].to_string().contains(&quoted))
    };
    assert_eq!(ids.keys().filter(by_id).collect::<Vec<_>>(), [&"offices", &"public"]);
    assert_eq!(spec("ecr")["securityGroupIDs"].as_array().unwrap().len(), 2);

    // Backwards, so that every reference is unresolved at first.
    let controller = cluster.controller(&[tags]).await;
    controller.says("VPC").await;
    let backwards: Vec<_> = yaml.stdout.split("---\n").collect::<Vec<_>>().into_iter().rev().collect();
    cluster.apply(&backwards.join("---\n")).await.unwrap();
    for manifest in manifests {
        assert_eq!(cluster.ready(name_of(manifest)).await, id_of(manifest));
        assert_eq!(cluster.get(name_of(manifest)).await["spec"], manifest["spec"]);
    }
    let mut tagged = BTreeSet::new();
    for call in cluster.gateway().writes() {
        let keys = call.parameters.iter().filter(|(name, _)| name.ends_with(".Key")).map(|(_, key)| &**key);
        assert_eq!((&*call.action, keys.collect()), ("CreateTags", BTreeSet::from(OWNERSHIP)), "{call:?}");
        tagged.insert(call.parameters["ResourceId.1"].clone());
    }
    assert_eq!(tagged, expected);

    // Another run gives the same although a namesake has come, and applying it is no edit.
    cluster.gateway().reset_calls();
    account.tag("third", "Name", "prod").await;
    let again = account.import(&["-n=default", "--", tags]).await;
    assert_eq!(again.stdout, yaml.stdout);
    let applied = cluster.apply(&again.stdout).await.unwrap();
    assert_eq!(applied.matches("unchanged").count(), manifests.len(), "{applied}");

    // A manifest with the name of an object that has another resource changes nothing, nor does one that refers to it.
    let [table, twin] = ["in", "twin"].map(|name| &manifests[place(name)]);
    let mut collision = manifests[place("out")].clone();
    collision["metadata"]["name"] = table["metadata"]["name"].clone();
    cluster.apply(&collision.to_string()).await.unwrap();
    let refusal = cluster.not_ready(name_of(table), "InvalidSpec").await;
    assert!(refusal.contains(&ids["out"]) && refusal.contains(&ids["in"]), "{refusal}");
    cluster.edit(name_of(twin), json!({"routeTableRefs": [to(name_of(table).1)]})).await;
    cluster.not_ready(name_of(twin), "ReferenceNotReady").await;
    cluster.edit(name_of(twin), json!({"routeTableRefs": null})).await;
    cluster.ready(name_of(twin)).await;
    cluster.apply(&table.to_string()).await.unwrap();
    assert_eq!(cluster.ready(name_of(table)).await, ids["in"]);
    assert_eq!(cluster.writes(), [""; 0]);

    cluster
        .kubectl(["delete", "--filename=-", "--wait=false"])
        .stdin(yaml.stdout.clone())
        .run()
        .await
        .unwrap();
    for manifest in manifests {
        cluster.gone(name_of(manifest)).await;
    }
    assert_eq!(account.import(&["-n=default", "--", tags]).await.stdout, yaml.stdout);

    // What has vanished since the import is not made anew.
    account.call("DeleteFlowLogs FlowLogId.1=$subnet-log").await;
    let log = &manifests[place("subnet-log")];
    cluster.apply(&log.to_string()).await.unwrap();
    assert!(cluster.not_ready(name_of(log), "ResourceMissing").await.contains("is not created again"));
    // Nor is a resource taken in its place that has its tags and its name.
    let group = &manifests[place("db")];
    cluster.apply(&group.to_string().replace(&ids["db"], "sg-0123456789abcdef0")).await.unwrap();
    assert!(cluster.not_ready(name_of(group), "ResourceMissing").await.contains("sg-0123456789abcdef0"));
    assert_eq!(cluster.writes(), [""; 0]);

    for (id, says) in [("vpc-00000000", "does not exist in the account"), ("vpc-*", "must be an ID")] {
        let output = cluster.command(KEELSON).args(["import", "--vpc-id", id]).output().await.unwrap();
        assert!(
            !output.status.success() && output.stdout.is_empty() && output.stderr.contains(says),
            "{}",
            output.stderr
        );
    }
}
