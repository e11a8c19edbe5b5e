//! `keelson explain` for the generated kinds.

use keelson_ec2 as ec2;
use keelson_sandbox::Fault;
use serde_json::{Value, json};

use crate::harness::{CRDS, Cluster, KEELSON, Name, to};

const VPC: Name = (&ec2::vpc::KIND, "main");
const SUBNET: Name = (&ec2::subnet::KIND, "public");
const NAT: Name = (&ec2::nat_gateway::KIND, "nat");
const TYPO: Name = (&ec2::route_table::KIND, "typo");
const BY_ID: Name = (&ec2::route_table::KIND, "by-id");
const WEB: Name = (&ec2::security_group::KIND, "web");
const DB: Name = (&ec2::security_group::KIND, "db");
const OF_ACK: Name = (&ec2::vpc::KIND, "of-ack");

/// As a user sees it.
async fn explain(cluster: &Cluster, (kind, name): Name<'_>, flags: &[&str]) -> String {
    let command = cluster.command(KEELSON).args(["explain", kind.name.kind, name]).args(flags);
    let output = command.output().await.unwrap();
    println!("{}{}", output.stdout, output.stderr);
    output.stdout + &output.stderr
}

/// Each line's indentation and mark, subject and reason.
async fn outline(cluster: &Cluster, name: Name<'_>) -> Vec<String> {
    explain(cluster, name, &[])
        .await
        .lines()
        .map(|line| line.split(": ").next().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn references_lead_to_the_root_cause_and_referrers_to_what_holds_a_deletion() {
    let cluster = Cluster::with_ec2_crds().await;
    let group = |name: &str, peer: &str| {
        let rule = json!({"ipProtocol": "-1", "userIDGroupPairs": [{"groupRef": to(peer)}]});
        json!({"name": name, "description": name, "vpcRef": to(VPC.1), "ingressRules": [rule]})
    };
    for (name, spec) in [
        (VPC, json!({"cidrBlocks": ["10.0.0.0/16"]})),
        (SUBNET, json!({"vpcRef": to(VPC.1), "cidrBlock": "10.0.1.0/24"})),
        (NAT, json!({"subnetRef": to(SUBNET.1), "connectivityType": "private"})),
        (TYPO, json!({"vpcRef": to("mian")})),
        (WEB, group(WEB.1, DB.1)),
        (DB, group(DB.1, WEB.1)),
    ] {
        cluster.create(name, json!({"spec": spec})).await;
    }

    // No controller has run yet.
    assert_eq!(
        outline(&cluster, WEB).await,
        [
            "… SecurityGroup default/web [NotReconciled]",
            "├─ … SecurityGroup default/db [NotReconciled]",
            "│  ├─ · SecurityGroup default/web [Cycle]",
            "│  └─ … VPC default/main [NotReconciled]",
            "├─ … VPC default/main [NotReconciled]",
            "└─ · The controller [NoController]",
        ]
    );
    assert!(explain(&cluster, TYPO, &[]).await.contains("does not exist, but VPC default/main does"));
    assert!(explain(&cluster, VPC, &["--", "--watch-namespace=other"]).await.contains("[NotWatched]"));
    assert!(explain(&cluster, (VPC.0, "none"), &[]).await.contains("error: VPC default/none does not exist"));

    cluster.create(OF_ACK, json!({"spec": {"cidrBlocks": ["10.0.0.0/8"]}})).await;
    let conditions = json!([
        {"type": "ACK.ResourceSynced", "status": "False", "message": "Resource not synced"},
        {"type": "ACK.Terminal", "status": "True", "message": "InvalidVpc.Range: too \u{1b}[2Jwide"},
    ]);
    let status = json!({"status": {"conditions": conditions}}).to_string();
    cluster
        .kubectl(["patch", "vpc", OF_ACK.1, "--subresource=status", "--type=merge", "-p", &status])
        .run()
        .await
        .unwrap();
    let said = explain(&cluster, OF_ACK, &[]).await;
    assert!(
        said.starts_with(r"✗ VPC default/of-ack [ACK.Terminal]: InvalidVpc.Range: too \u{1b}[2Jwide"),
        "{said}"
    );
    cluster.delete(OF_ACK).await;

    cluster.gateway().inject("CreateVpc", Fault::error("UnauthorizedOperation"));
    let controller = cluster.controller(&[]).await;
    cluster.not_ready(VPC, "NotPermitted").await;
    cluster.not_ready(SUBNET, "ReferenceNotReady").await;
    cluster.not_ready(NAT, "ReferenceNotReady").await;
    let answer: Value = serde_json::from_str(&explain(&cluster, NAT, &["-o=json"]).await).unwrap();
    let root = &answer["causes"][0]["causes"][0];
    assert_eq!(
        [&answer["health"], &root["subject"], &root["reason"]],
        ["bad", "VPC default/main", "NotPermitted"]
    );
    assert!(root["message"].as_str().unwrap().contains("ec2:CreateVpc is not permitted"));

    cluster.gateway().clear_faults();
    let vpc = cluster.ready(VPC).await;
    cluster.create(BY_ID, json!({"spec": {"vpcID": vpc}})).await;
    for name in [SUBNET, NAT, WEB, DB, BY_ID] {
        cluster.ready(name).await;
    }
    assert_eq!(
        outline(&cluster, VPC).await,
        [
            "✓ VPC default/main",
            "└─ · In it",
            "   ├─ ✓ RouteTable default/by-id",
            "   ├─ ✓ SecurityGroup default/db",
            "   ├─ ✓ SecurityGroup default/web",
            "   └─ ✓ Subnet default/public",
            "      └─ ✓ NATGateway default/nat",
        ]
    );

    let held = json!({"metadata": {"annotations": {"keelson.dev/protect-from-deletion": "true"}}});
    cluster.patch(NAT, held).await;
    let finalizers = json!([SUBNET.0.finalizer(), "example.com/backup"]);
    cluster.patch(SUBNET, json!({"metadata": {"finalizers": finalizers}})).await;
    for (name, reason) in [(NAT, "Protected"), (SUBNET, "StillReferenced"), (VPC, "StillReferenced")] {
        cluster.delete(name).await;
        cluster.not_ready(name, reason).await;
    }
    drop(controller);
    cluster
        .kubectl(["create", &format!("--filename={CRDS}/ec2nodeclasses.karpenter.k8s.aws.yaml")])
        .run()
        .await
        .unwrap();
    cluster
        .kubectl([
            "wait",
            "--for=condition=Established",
            "--timeout=110s",
            "crd/ec2nodeclasses.karpenter.k8s.aws",
        ])
        .run()
        .await
        .unwrap();
    let class = include_str!("../../../examples/pool.yaml").split("---").next().unwrap();
    cluster.apply(&class.replace("{name: example", "{name: public")).await.unwrap();
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "keelson-leader-election"},
        "spec": {"holderIdentity": "pod", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"},
    });
    cluster.apply(&lease.to_string()).await.unwrap();
    cluster.gateway().reset_calls();
    assert_eq!(
        outline(&cluster, VPC).await[..9],
        [
            "✗ VPC default/main [StillReferenced]",
            "├─ ✗ SecurityGroup default/db [Refers]",
            "├─ ✗ SecurityGroup default/web [Refers]",
            "├─ ✗ Subnet default/public [StillReferenced]",
            "│  ├─ ✗ NATGateway default/nat [Protected]",
            "│  ├─ ✗ EC2NodeClass example [Refers]",
            "│  └─ ✗ The finalizer example.com/backup [ForeignFinalizer]",
            "├─ ✗ No keelson acts [NoController]",
            "└─ · In it",
        ]
    );

    // A peer's group names the VPC in its rules, and is not in it.
    let pairs = json!([{"groupRef": to(WEB.1), "vpcID": vpc}, {"groupRef": to(DB.1), "vpcRef": to(VPC.1)}]);
    let rule = json!({"ipProtocol": "-1", "userIDGroupPairs": pairs});
    let peer =
        json!({"name": "peer", "description": "peer", "vpcID": "vpc-00000000", "ingressRules": [rule]});
    cluster.create((WEB.0, "peer"), json!({"spec": peer})).await;
    let said = explain(&cluster, VPC, &[]).await;
    let contents = said.split_once("In it").unwrap().1;
    assert!(contents.contains("default/web") && !contents.contains("default/peer"), "{said}");
    assert_eq!(cluster.writes(), [""; 0]);
}
