//! The guide against the real ACK and Karpenter. Their Deployments run no process, so each is started and stopped here.

use futures::future::join_all;
use keelson_sandbox::{Call, Element, Port, Process, Sandbox, wait_for_within};

use super::*;
use crate::harness::{Cluster, to};
use crate::network::objects;

/// Longer than a round of either side's housekeeping.
const QUIET: Duration = Duration::from_secs(75);

fn given(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: see docs/migrating.md"))
}

struct Peer(Process, #[expect(dead_code, reason = "they stay claimed")] [Port; 2]);

impl Peer {
    fn ack(fleet: &Sandbox) -> Self {
        let ports = [Port::claim().unwrap(), Port::claim().unwrap()];
        let command = fleet.command(given("ACK")).env("ACK_SYSTEM_NAMESPACE", "ack-system").args([
            format!("--healthz-addr={}", ports[0]),
            format!("--metrics-addr={}", ports[1]),
            format!("--aws-endpoint-url={}", fleet.aws_endpoint()),
            format!("--aws-identity-endpoint-url={}", fleet.aws_endpoint()),
            "--allow-unsafe-aws-endpoint-urls".to_owned(),
        ]);
        Self(command.spawn().unwrap(), ports)
    }

    fn karpenter(fleet: &Fleet) -> Self {
        let interfaces = std::fs::read_to_string("/proc/self/net/dev").unwrap();
        assert_eq!(
            interfaces.matches(':').count(),
            1,
            "Karpenter listens on every interface: see docs/migrating.md"
        );
        let ports = [Port::claim().unwrap(), Port::claim().unwrap()];
        let command = fleet.command(given("KARPENTER")).args([
            format!("--health-probe-port={}", ports[0].number()),
            format!("--metrics-port={}", ports[1].number()),
            format!("--cluster-name={}", fleet.cluster_name()),
            "--leader-election-namespace=kube-system".to_owned(),
            "--isolated-vpc=true".to_owned(),
        ]);
        Self(command.spawn().unwrap(), ports)
    }
}

/// Each layer refers only to earlier ones.
fn network(name: &str) -> Vec<Vec<Value>> {
    let object = |kind: &str, spec: Value| {
        merged(vpc(name, ""), json!({"kind": kind, "spec": merged(json!({"cidrBlocks": null}), spec)}))
    };
    let (own, owns) = (to(name), [to(name)]);
    let rule = json!([{"ipProtocol": "tcp", "fromPort": 443, "toPort": 443, "ipRanges": [{"cidrIP": "10.0.0.0/8"}]}]);
    vec![
        vec![vpc(name, "10.1.0.0/16"), object("ElasticIPAddress", json!({}))],
        vec![
            object("InternetGateway", json!({"vpcRef": own})),
            object(
                "SecurityGroup",
                json!({"vpcRef": own, "name": name, "description": name, "ingressRules": rule}),
            ),
        ],
        vec![object(
            "RouteTable",
            json!({"vpcRef": own, "routes": [{"destinationCIDRBlock": "0.0.0.0/0", "gatewayRef": own}]}),
        )],
        vec![object(
            "Subnet",
            json!({"vpcRef": own, "cidrBlock": "10.1.0.0/24", "availabilityZone": "us-east-1a", "routeTableRefs": owns}),
        )],
        vec![object("NATGateway", json!({"subnetRef": own, "allocationRef": own}))],
    ]
}

async fn build_network(fleet: &Fleet, name: &str) {
    for layer in network(name) {
        let names: Vec<_> =
            layer.iter().map(|object| format!("{}/{name}", text_of(&object["kind"]))).collect();
        fleet.put(layer).await;
        fleet
            .run(&format!("wait --for=condition=ACK.ResourceSynced --timeout=100s {}", names.join(" ")))
            .await;
    }
}

fn is_acks_version_tag(call: &Call) -> bool {
    let mut keys = call.parameters.iter().filter(|(name, _)| name.ends_with(".Key"));
    call.action == "CreateTags" && keys.all(|(_, key)| key == "services.k8s.aws/controller-version")
}

/// Karpenter makes templates for its dry runs, and removes unused ones.
fn is_of_a_template(call: &Call) -> bool {
    ["CreateLaunchTemplate", "DeleteLaunchTemplate"].contains(&call.action.as_str())
}

fn without_tags(mut element: Element) -> Element {
    element.children.retain(|child| !["tagSet", "requestId"].contains(&child.name.as_str()));
    Element { children: element.children.into_iter().map(without_tags).collect(), ..element }
}

/// The writes that AWS gets from `step` until a quiet spell after it, in which no node or pod may change.
async fn quietly(fleet: &Fleet, what: &str, step: impl Future<Output = ()>) -> Vec<Call> {
    let before = fleet.nodes_and_pods().await;
    fleet.gateway().reset_calls();
    step.await;
    tokio::time::sleep(QUIET).await;
    fleet
        .gateway()
        .writes()
        .iter()
        .for_each(|call| println!("{what}: {} {:.300?}", call.action, call.parameters));
    assert_eq!((fleet.nodes_and_pods().await, fleet.evictions().await), (before, 0), "{what}");
    fleet.gateway().writes()
}

#[tokio::test]
#[ignore = "needs ACK's and Karpenter's binaries"]
async fn real_peers_are_taken_over_and_handed_back_to_one_half_at_a_time() {
    let fleet = &Fleet::start(Options::with_keelson(KEELSON)).await;
    fleet
        .gateway()
        .enforce(r#"{"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}"#)
        .unwrap();
    fleet.install_crds([given("ACK_CRDS")]).await.unwrap();
    fleet.install_crds([given("KARPENTER_CRDS")]).await.unwrap();
    fleet.discoverable_network().await;
    fleet.run("create namespace ack-system").await;
    let (old_ack, old_karpenter) = (Peer::ack(fleet), Peer::karpenter(fleet));
    fleet.put([ack("ack-system"), karpenter(), class("general", json!({}))]).await;
    fleet.put(splittable("web", consolidating())).await;
    let (claims, ()) = tokio::join!(fleet.running("web", 6), build_network(fleet, "theirs"));
    assert_eq!(types_of(&claims), ["m5.4xlarge"]);
    println!("{}", fleet.follow(GUIDE, "Protect and check").await);
    fleet.follow(GUIDE, "Install").await;
    fleet.until_logged("autoscaler is standing down for Karpenter").await;

    let from_karpenter = quietly(fleet, "from Karpenter", async {
        fleet.follow(GUIDE, "Stop Karpenter").await;
        old_karpenter.0.terminate().await.unwrap();
        fleet.until_staying(&claims[0], "Inherited", "would save money").await;
    })
    .await;

    let references = json!([{"from": {"name": "theirs", "namespace": "default"}}]);
    let terms = json!({"subnetSelectorTerms": null, "securityGroupSelectorTerms": null});
    let referring =
        class("referring", merged(terms, json!({"subnetRefs": references, "securityGroupRefs": references})));
    fleet.put([referring, pool("ours", "referring", json!({})), app("ours", 1, "1", "1Gi")]).await;
    let ours = fleet.running("ours", 1).await.remove(0);
    let is_named = |claim: &Value| annotation(claim, "karpenter.k8s.aws/tagged") == "true";
    wait_for("the instance's name", async || fleet.get(CLAIMS, &name(&ours)).await, is_named).await.unwrap();
    assert_eq!((fleet.list(INSTANCES, "").await.len(), fleet.list(TEMPLATES, "").await.len()), (0, 0));

    let from_ack = quietly(fleet, "from ACK", async {
        old_ack.0.terminate().await.unwrap();
        fleet.follow(GUIDE, "Stop ACK").await;
        fleet.until_condition(VPCS, "theirs", ("Ready", "True"), "").await;
    })
    .await;
    fleet.run("wait --for=condition=Ready --timeout=10s ec2 --all").await;

    println!("{}", fleet.follow(GUIDE, "Back to Karpenter").await);
    let mut peers = Vec::new();
    let to_karpenter = quietly(fleet, "to Karpenter", async {
        peers.push(Peer::karpenter(fleet));
        let is_its = |claims: &Vec<Value>| {
            claims.iter().all(|it| annotation(it, "karpenter.sh/nodepool-hash-version") == "v3")
        };
        wait_for_within(QUIET, "Karpenter's hashes", async || fleet.list(CLAIMS, "").await, is_its)
            .await
            .unwrap();
    })
    .await;
    fleet.put([deployment("later", 1, filling(merged(in_pool("ours"), alone("ours"))))]).await;
    tokio::join!(fleet.running("later", 1), build_network(fleet, "ours"));

    println!("{}", fleet.follow(GUIDE, "Back to ACK").await);
    let to_ack = quietly(fleet, "to ACK", async { peers.push(Peer::ack(fleet)) }).await;
    let reasons = fleet.run("get ec2 -o=jsonpath={..conditions[*].reason}").await;
    assert!(!reasons.contains("Synced"), "ACK has not written every object's conditions: {reasons}");
    fleet.run("wait --for=condition=ACK.ResourceSynced --timeout=10s ec2 --all").await;
    assert!(from_karpenter.is_empty() && from_ack.is_empty());
    assert!(to_karpenter.iter().all(is_of_a_template));
    assert!(to_ack.iter().all(|call| is_acks_version_tag(call) || is_of_a_template(call)));
}

#[tokio::test]
#[ignore = "needs ACK's binary"]
async fn real_peers_ack_changes_only_what_was_listed_among_objects_of_every_kind() {
    let cluster = Cluster::with_ec2_crds().await;
    let shared = ["fieldexports", "iamroleselectors"]
        .map(|it| format!("--filename={CRDS}/{it}.services.k8s.aws.yaml"));
    cluster.kubectl(["apply"]).args(shared).run().await.unwrap();
    let (controller, network) = (cluster.controller(&[]).await, objects::network());
    for (name, spec) in &network {
        cluster.create(*name, json!({"spec": spec})).await;
    }
    let mut ids = Vec::new();
    for (name, _) in &network {
        ids.push((format!("{} default/{}:", name.0.name.kind, name.1), cluster.ready(*name).await));
    }
    controller.process.terminate().await.unwrap();
    let flags = ["hand-back", "--groups=ec2", "--cluster-name=sandbox", "--crds", &given("ACK_CRDS")];
    let said = cluster.command(KEELSON).args(flags).run().await.unwrap();
    println!("{said}");
    let listed = said.split("Cannot go back").nth(1).unwrap();
    ids.retain(|(title, _)| listed.contains(title));
    let names: Vec<_> = ids.iter().map(|(title, _)| title.split(['/', ':']).nth(1).unwrap()).collect();
    assert_eq!(names, ["web", "racks", "offices", "routes", "acl", "flows"]);

    // ACK sends a modify call for these whenever it sees any difference, also in a field that it cannot change.
    let modified =
        [objects::RESERVATION, objects::ATTACHMENT, objects::ENDPOINT, objects::SERVICE].map(|it| it.0);
    let described = async || {
        let replies = modified.map(|kind| cluster.gateway().ec2(kind.read.operation, &[]));
        Vec::from_iter(join_all(replies).await.into_iter().map(|reply| without_tags(reply.unwrap())))
    };
    let before = described().await;
    cluster.gateway().reset_calls();
    let _ack = Peer::ack(&cluster);
    wait_for("ACK's passes", async || cluster.writes().len(), |count| *count > network.len() / 2)
        .await
        .unwrap();
    tokio::time::sleep(QUIET).await;
    let mut writes = cluster.gateway().writes();
    assert_eq!(described().await, before);
    let is_idle = |call: &Call| {
        let is_of = |kind: &&keelson_runtime::kind::Kind| {
            call.action.eq_ignore_ascii_case(&format!("Modify{}", kind.name.kind))
        };
        modified.iter().any(is_of) && call.error.is_none()
    };
    let was_listed = |call: &Call| ids.iter().any(|(_, id)| call.parameters.values().any(|it| it == id));
    writes.retain(|call| !is_acks_version_tag(call) && !is_idle(call) && !was_listed(call));
    assert!(writes.is_empty(), "{writes:#?}");
}
