//! Each family's nodes join as they were planned, and a class's settings reach EC2.

use std::collections::BTreeMap;

use keelson_api::quantity::Quantity;
use keelson_sandbox::{ARM64_IMAGE_ID, Fault, IMAGE_ID, Options, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

const EFA: &str = "vpc.amazonaws.com/efa";
const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

#[tokio::test]
async fn every_family_joins_and_every_field_takes_effect() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds(), fleet.install(&[OVERLAYS]));
    let _controller = fleet.controller_with(&["--eks-control-plane"]);
    tokio::join!(
        families_join_with_the_room_that_was_planned(&fleet),
        nodes_go_into_partitions_and_onto_dedicated_hardware(&fleet),
        efa_is_attached_for_a_pod_that_asks(&fleet),
        blocks_and_lent_reservations_are_used_and_a_block_is_left_in_time(&fleet),
        the_instance_store_holds_what_the_volume_cannot(&fleet),
        a_missing_image_or_price_is_named_and_mending_it_is_enough(&fleet),
    );
    nodes_of_an_ipv6_cluster_ask_for_an_address_in_the_subnets_that_have_a_block(&fleet).await;
    eks_gives_the_version_and_the_address_family(&fleet).await;
}

async fn kubernetes_version(fleet: &Fleet) -> String {
    let version = fleet.client().apiserver_version().await.unwrap();
    format!("{}.{}", version.major, version.minor.trim_end_matches('+'))
}

async fn the_instance_store_holds_what_the_volume_cannot(fleet: &Fleet) {
    let mut spec = filling(in_pool("store"));
    spec["containers"][0]["resources"]["requests"]["ephemeral-storage"] = json!("50Gi");
    let types = of_types(&["m5.large", "m5d.large"], &["on-demand"]);
    let striped = class("store", json!({"instanceStorePolicy": "RAID0"}));
    fleet.put([striped, pool("store", "store", types), pod("store", spec)]).await;
    let claim = fleet.running("store", 1).await.remove(0);
    let node = fleet.get(NODES, &text_of(&claim["status"]["nodeName"])).await;
    let bytes = |object: &Value| {
        text_of(&object["status"]["capacity"]["ephemeral-storage"]).parse::<Quantity>().unwrap().units()
    };
    assert_eq!(
        (label(&claim, TYPE), [bytes(&claim), bytes(&node)]),
        ("m5d.large".into(), [75_000_000_000; 2])
    );
}

/// The t8i is newer than the built-in prices.
async fn a_missing_image_or_price_is_named_and_mending_it_is_enough(fleet: &Fleet) {
    let version = kubernetes_version(fleet).await;
    let images = |second: &str| {
        let terms = ["x86_64", second].map(|it| {
            let folder = format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023");
            json!({"ssmParameter": format!("{folder}/{it}/standard/recommended/image_id")})
        });
        class("half", json!({"amiFamily": "AL2023", "amiSelectorTerms": terms}))
    };
    let of_type = |name: &str, instance_type| {
        [pool(name, "half", of_types(&[instance_type], &["on-demand"])), pod(name, filling(in_pool(name)))]
    };
    fleet
        .put(
            [of_type("arm", "m6g.large"), of_type("new", "t8i.medium")]
                .concat()
                .into_iter()
                .chain([images("aarch64")]),
        )
        .await;
    for (pod, said) in [
        (
            "arm",
            "its EC2NodeClass half has no image for the types that its requirements allow (m6g.large): \
             spec.amiSelectorTerms finds images only for amd64",
        ),
        ("new", "no price is known for the types that its requirements allow (t8i.medium): a NodeOverlay"),
    ] {
        fleet
            .until_event(pod, "FailedScheduling", &format!("no node for this pod: NodePool {pod}: {said}"))
            .await;
    }
    fleet.until_event("arm", "NoCompatibleInstanceTypes", "its EC2NodeClass half has no image").await;
    // A parameter that does not exist spoils no other term.
    fleet.until_condition(CLASSES, "half", ("Ready", "True"), "").await;
    let found = fleet.get(CLASSES, "half").await["status"]["amis"].take();
    assert_eq!((&found[0]["id"], &found[1]), (&json!(IMAGE_ID), &Value::Null));

    let priced = json!({"requirements": [one_of(TYPE, &["t8i.medium"])], "price": "0.05"});
    fleet.put([images("arm64"), overlay("new", priced)]).await;
    assert_eq!(fleet.running("arm", 1).await[0]["status"]["imageID"], ARM64_IMAGE_ID);
    assert_eq!(price(&fleet.running("new", 1).await[0]), 0.05);
}

/// Only EKS says that the cluster uses IPv6. So it is Bottlerocket that joins: nodeadm would miss the real CIDR.
async fn nodes_of_an_ipv6_cluster_ask_for_an_address_in_the_subnets_that_have_a_block(fleet: &Fleet) {
    let ec2 =
        async |action, parameters: &[(&str, &str)]| fleet.gateway().ec2(action, parameters).await.unwrap();
    let vpc =
        ec2("CreateVpc", &[("CidrBlock", "10.6.0.0/16"), ("AmazonProvidedIpv6CidrBlock", "true")]).await;
    let block = vpc.text("vpc/ipv6CidrBlockAssociationSet/item/ipv6CidrBlock").replace("/56", "/64");
    let vpc = ("VpcId", vpc.text("vpc/vpcId"));
    let in_zone = ("AvailabilityZone", "us-east-1a");
    let roomy = ec2("CreateSubnet", &[vpc, in_zone, ("CidrBlock", "10.6.0.0/20")]).await;
    let dual =
        ec2("CreateSubnet", &[vpc, in_zone, ("CidrBlock", "10.6.16.0/24"), ("Ipv6CidrBlock", &block)]).await;
    let group = ec2("CreateSecurityGroup", &[vpc, ("GroupName", "dual"), ("GroupDescription", "dual")]).await;
    let subnets = [&roomy, &dual].map(|it| it.text("subnet/subnetId"));

    let endpoint = fleet.run("config view --output=jsonpath={.clusters[0].cluster.server}").await;
    let network = json!({"serviceIpv6Cidr": "fd00::/108"});
    let cluster = json!({"version": kubernetes_version(fleet).await, "endpoint": endpoint.trim(), "kubernetesNetworkConfig": network});
    fleet.gateway().inject("DescribeCluster", Fault::Reply { body: json!({"cluster": cluster}).to_string() });
    let fields = json!({
        "amiSelectorTerms": [{"alias": "bottlerocket@latest"}],
        "subnetSelectorTerms": subnets.map(|id| json!({"id": id})),
        "securityGroupSelectorTerms": [{"id": group.text("groupId")}],
    });
    // The t2 is cheaper, and not Nitro.
    let types = of_types(&["t2.medium", "m5.large"], &["on-demand"]);
    fleet
        .put([class("dual", fields), pool("dual", "dual", types), pod("dual", filling(in_pool("dual")))])
        .await;
    fleet.until_condition(CLASSES, "dual", ("Ready", "True"), "").await;
    let claim = fleet.running("dual", 1).await.remove(0);
    let reply = ec2("DescribeInstances", &[("InstanceId.1", &instance_id(&claim))]).await;
    let real = |path| reply.text(&format!("reservationSet/item/instancesSet/item/{path}"));
    assert_eq!([real("instanceType"), real("subnetId")], ["m5.large", subnets[1]]);
    let data = template(fleet, "dual");
    let interface = |name| data[&format!("NetworkInterface.1.{name}")].as_str();
    assert_eq!(["Ipv6AddressCount", "PrimaryIpv6"].map(interface), ["1", "true"]);
    fleet.gateway().clear_faults();
}

async fn eks_gives_the_version_and_the_address_family(fleet: &Fleet) {
    let cluster = json!({"version": "1.20", "endpoint": "https://127.0.0.1:1", "kubernetesNetworkConfig": {"serviceIpv6Cidr": "fd00::/108"}});
    fleet.gateway().inject("DescribeCluster", Fault::Reply { body: json!({"cluster": cluster}).to_string() });
    let by_id = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": IMAGE_ID}]});
    fleet.put([class("older", json!({})), class("six", by_id)]).await;
    fleet
        .until_condition(CLASSES, "older", ("AMIsReady", "False"), "no available image for Kubernetes 1.20")
        .await;
    fleet.until_condition(CLASSES, "six", ("Ready", "False"), "none of the subnets has an IPv6 block").await;
}

/// The data of a template that was made for the pool's launches.
fn template(fleet: &Fleet, pool: &str) -> BTreeMap<String, String> {
    let mut calls = fleet.gateway().calls_of("CreateLaunchTemplate").into_iter().map(|call| call.parameters);
    let mentions = |all: &BTreeMap<String, String>, text: &str| all.values().any(|value| value == text);
    let call = calls.find(|all| mentions(all, pool) && !mentions(all, "dry-run")).unwrap();
    call.into_iter()
        .filter_map(|(key, value)| Some((key.strip_prefix("LaunchTemplateData.")?.to_owned(), value)))
        .collect()
}

async fn families_join_with_the_room_that_was_planned(fleet: &Fleet) {
    let alias = |alias: &str| json!({"amiSelectorTerms": [{"alias": alias}]});
    let al2 = json!({"amiFamily": "AL2", "amiSelectorTerms": [{"name": "amazon-eks-node-1.*", "owner": "602401143452"}]});
    let toml =
        "[settings.kubernetes.node-labels]\nown = 'yes'\n[settings.motd]\ntext = \"it's\\n\\\"here\\\"\"";
    let families = [
        ("al2", merged(al2, json!({"userData": "echo \"it's\"\necho --//"})), "linux", 20_u64, "/dev/xvda"),
        (
            "rocket",
            merged(alias("bottlerocket@v1.50.0"), json!({"userData": toml})),
            "linux",
            20_u64,
            "/dev/xvda",
        ),
        (
            "windows",
            merged(alias("windows2022@latest"), json!({"userData": "Write-Host 'hi'"})),
            "windows",
            50,
            "/dev/sda1",
        ),
    ];
    let kubelet = json!({"kubelet": {"maxPods": 17, "systemReserved": {"cpu": "100m"}, "evictionHard": {"memory.available": "200Mi"}}});
    let small = of_types(&["c5.large"], &["on-demand"]);
    let tainted =
        json!({"template": {"spec": {"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}}});
    for (name, fields, system, ..) in &families {
        let wanted = json!({"nodeSelector": {"pool": name, "kubernetes.io/os": system}, "tolerations": [{"key": "team", "value": "a"}]});
        let class = class(name, merged(fields.clone(), kubelet.clone()));
        fleet
            .put([
                class,
                pool(name, name, merged(small.clone(), tainted.clone())),
                pod(name, filling(wanted)),
            ])
            .await;
    }
    for (name, _, system, gib, root) in families {
        let claim = fleet.running(name, 1).await.remove(0);
        let node = fleet.get(NODES, &text_of(&claim["status"]["nodeName"])).await;
        let room = |object: &Value| json!(["cpu", "pods"].map(|it| &object["status"]["allocatable"][it]));
        assert_eq!([room(&claim), room(&node)], [json!(["1830m", "17"]), json!(["1830m", "17"])], "{name}");
        let storage = |object: &Value| text_of(&object["status"]["capacity"]["ephemeral-storage"]);
        assert_eq!(
            [storage(&claim), storage(&node)],
            [format!("{gib}Gi"), (gib << 30).to_string()],
            "{name}"
        );
        assert_eq!(
            [&node["status"]["nodeInfo"]["operatingSystem"], &node["spec"]["taints"][0]["key"]],
            [system, "team"]
        );
        assert_eq!(label(&node, "own") == "yes", name == "rocket");
        assert_eq!(label(&claim, "node.kubernetes.io/windows-build") == "10.0.20348", name == "windows");
        assert_eq!(template(fleet, name)["BlockDeviceMapping.1.DeviceName"], root);
    }
}

async fn nodes_go_into_partitions_and_onto_dedicated_hardware(fleet: &Fleet) {
    let group = [("GroupName", "racks"), ("Strategy", "partition"), ("PartitionCount", "3")];
    let group = fleet.gateway().ec2("CreatePlacementGroup", &group).await.unwrap();
    let fields =
        json!({"placementGroupSelector": {"name": "racks"}, "connectionTracking": {"udpTimeout": 45}});
    let dedicated =
        merged(in_pool("parted"), json!({"nodeSelector": {TENANCY: "dedicated", PARTITION: "3"}}));
    let on_xen = in_pool("xen");
    fleet
        .put([
            class("parted", fields),
            pool("parted", "parted", of_types(&["c5.large", "m5.large"], &["on-demand"])),
            pool("xen", "parted", of_types(&["m4.large"], &["on-demand"])),
            deployment("parted", 3, filling(merged(in_pool("parted"), alone("parted")))),
            pod("xen", filling(on_xen)),
        ])
        .await;
    fleet.running("parted", 3).await;
    fleet.put([pod("dedicated", filling(dedicated))]).await;
    fleet.running("dedicated", 1).await;
    let mut sitings = Vec::new();
    for claim in fleet.list(CLAIMS, "pool=parted").await {
        let reply = fleet
            .gateway()
            .ec2("DescribeInstances", &[("InstanceId.1", &instance_id(&claim))])
            .await
            .unwrap();
        let real =
            |name| reply.text(&format!("reservationSet/item/instancesSet/item/placement/{name}")).to_owned();
        let labelled =
            [TENANCY, PARTITION, "karpenter.k8s.aws/placement-group-id"].map(|key| label(&claim, key));
        assert_eq!(labelled, ["tenancy", "partitionNumber", "groupId"].map(real));
        assert_eq!(labelled[2], group.text("placementGroup/groupId"));
        sitings.push(labelled[..2].join(" "));
    }
    sitings.sort();
    assert_eq!(sitings, ["dedicated 3", "default 1", "default 2", "default 3"]);
    assert_eq!(
        template(fleet, "parted")["NetworkInterface.1.ConnectionTrackingSpecification.UdpTimeout"],
        "45"
    );
    fleet
        .until_event(
            "xen",
            "FailedScheduling",
            "parted offers only types that support spec.connectionTracking",
        )
        .await;
}

async fn efa_is_attached_for_a_pod_that_asks(fleet: &Fleet) {
    let fabric = of_types(&["m5.large", "c6in.32xlarge"], &["on-demand"]);
    let plugin = device_plugin("efa", &format!("{EFA}=2"), in_pool("fabric"));
    fleet
        .put([
            class("fabric", json!({})),
            pool("fabric", "fabric", fabric),
            plugin,
            pod("mpi", using(EFA, 2, in_pool("fabric"))),
        ])
        .await;
    assert_eq!(label(&fleet.running("mpi", 1).await[0], TYPE), "c6in.32xlarge");
    let data = template(fleet, "fabric");
    let place = |number| {
        ["InterfaceType", "NetworkCardIndex"]
            .map(|name| data[&format!("NetworkInterface.{number}.{name}")].clone())
    };
    assert_eq!([place(1), place(2)], [["efa", "0"], ["efa", "1"]]);
}

async fn blocks_and_lent_reservations_are_used_and_a_block_is_left_in_time(fleet: &Fleet) {
    let reserve = async |kind: (&str, &str)| {
        let request = [
            ("InstanceType", "m5.large"),
            ("InstancePlatform", "Linux/UNIX"),
            ("AvailabilityZone", "us-east-1a"),
            ("InstanceCount", "1"),
            kind,
        ];
        let reply = fleet.gateway().ec2("CreateCapacityReservation", &request).await.unwrap();
        reply.text("capacityReservation/capacityReservationId").to_owned()
    };
    let states = async || fleet.gateway().ec2("DescribeCapacityReservations", &[]).await.unwrap();
    let settled = async || {
        wait_for("active reservations", &states, |all| {
            all.texts("capacityReservationSet/item/state") == ["active"; 2]
        })
        .await
        .unwrap()
    };
    let (block, lent) =
        (reserve(("ReservationType", "capacity-block")).await, reserve(("Interruptible", "true")).await);
    settled().await;
    let selecting = |ids: [&str; 2]| {
        class("booked", json!({"capacityReservationSelectorTerms": ids.map(|id| json!({"id": id}))}))
    };
    let reserved = of_types(&["m5.large"], &["reserved"]);
    fleet
        .put([
            selecting([&block, &lent]),
            pool("booked", "booked", reserved),
            deployment("booked", 2, filling(in_pool("booked"))),
        ])
        .await;
    let kind = |claim: &Value| {
        ["type", "interruptible"]
            .map(|it| label(claim, &format!("karpenter.k8s.aws/capacity-reservation-{it}")))
    };
    let mut kinds: Vec<_> = fleet.running("booked", 2).await.iter().map(kind).collect();
    kinds.sort();
    assert_eq!(kinds, [["capacity-block", "false"], ["default", "true"]]);
    let fleets = fleet.gateway().calls_of("CreateFleet");
    for target in ["capacity-block", "reserved-capacity"] {
        assert!(
            fleets.iter().any(
                |call| call.parameters["TargetCapacitySpecification.DefaultTargetCapacityType"] == target
            )
        );
    }

    let soon = (k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_secs(39 * 60)).to_string();
    let ending = [("CapacityReservationId", block.as_str()), ("EndDateType", "limited"), ("EndDate", &soon)];
    fleet.gateway().ec2("ModifyCapacityReservation", &ending).await.unwrap();
    settled().await;
    // The edit saves waiting a minute for the next lookup.
    fleet.put([selecting([&lent, &block])]).await;
    assert_eq!(kind(&fleet.until_count(CLAIMS, "pool=booked", 1).await[0]), ["default", "true"]);
}
