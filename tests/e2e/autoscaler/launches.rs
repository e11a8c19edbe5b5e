//! One instance for each claim, whatever happens to the launch. Only Karpenter's CRDs are installed.

use std::collections::BTreeSet;
use std::time::Duration;

use keelson_sandbox::{Fault, Options, Process, Shortage, wait_for, wait_for_within};
use serde_json::json;

use super::fleet::*;
use super::manifests::*;

#[tokio::test]
async fn lost_replies_crashes_and_shortages_give_each_claim_one_instance_and_leak_none() {
    let fleet = Fleet::start(Options::default()).await;
    let (network, ()) = tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    fleet.gateway().inject("GetProducts", Fault::Hang);
    let controller = fleet.controller();
    fleet.put([class("general", json!({})), pool("default", "general", json!({}))]).await;

    a_lost_reply_is_repeated_with_its_token(&fleet).await;
    fleet.gateway().clear_faults();
    let controller = a_crash_in_mid_launch_is_resumed(&fleet, controller).await;
    let controller = a_claim_deleted_in_mid_launch_takes_its_instance_along(&fleet, controller).await;
    shortages_fall_back_to_other_offerings_and_pools(&fleet).await;
    assert_eq!(controller.log().matches("so built-in prices apply").count(), 1);

    fleet.run("delete nodepools,ec2nodeclasses --all").await;
    assert_eq!(fleet.resources("").await, network);
    // AWS makes the first by itself, and no class here selects reservations or a placement group.
    let unneeded =
        ["iam:CreateServiceLinkedRole", "ec2:DescribeCapacityReservations", "ec2:DescribePlacementGroups"];
    // Status checks are read once a minute, and this may have taken less.
    let unneeded = [&unneeded[..], &["ec2:DescribeInstanceStatus"]].concat();
    let unused = fleet.gateway().unused_actions();
    assert!(
        unused.iter().all(|action| unneeded.contains(&action.as_str())),
        "the policy could lose {unused:?}"
    );
}

async fn a_lost_reply_is_repeated_with_its_token(fleet: &Fleet) {
    fleet.gateway().inject_times("CreateFleet", Fault::LostReply, 1);
    fleet.put([pod("first", filling(json!({})))]).await;
    let claim = fleet.running("first", 1).await.remove(0);
    let tokens: Vec<_> = fleet
        .gateway()
        .calls_of("CreateFleet")
        .iter()
        .map(|call| call.parameters["ClientToken"].clone())
        .collect();
    assert_eq!(tokens, [(); 2].map(|()| annotation(&claim, "keelson.dev/launch-id")));
    assert_eq!(fleet.ever_launched().await, 1);
    // The Pricing API has hung all along.
    assert_eq!([label(&claim, TYPE), annotation(&claim, "keelson.dev/usd-per-hour")], ["c5.large", "0.085"]);
}

/// Kills the controller after EC2 has launched an instance for the pod that it does not list yet.
async fn crash_while_launching(fleet: &Fleet, controller: Process, pod_name: &str) {
    let before = fleet.ever_launched().await;
    fleet.gateway().inject_times("CreateFleet", Fault::HeldReply, 1);
    fleet.gateway().inject_times("CreateFleet", Fault::Lag { seconds: 15 }, 1);
    fleet.put([pod(pod_name, filling(json!({})))]).await;
    wait_for("the launch", async || fleet.ever_launched().await, |count| *count > before).await.unwrap();
    controller.kill();
}

async fn a_crash_in_mid_launch_is_resumed(fleet: &Fleet, controller: Process) -> Process {
    crash_while_launching(fleet, controller, "second").await;
    let controller = fleet.controller();
    let claim = fleet.running("second", 1).await.remove(0);
    assert!(fleet.resources("i-").await.contains(&instance_id(&claim)));
    assert_eq!((fleet.ever_launched().await, fleet.list(CLAIMS, "").await.len()), (2, 2));
    controller
}

async fn a_claim_deleted_in_mid_launch_takes_its_instance_along(
    fleet: &Fleet,
    controller: Process,
) -> Process {
    let before = fleet.resources("i-").await;
    crash_while_launching(fleet, controller, "third").await;
    fleet.run("delete pod third").await;
    fleet.run(&format!("delete nodeclaims --selector=!{TYPE} --wait=false")).await;
    let controller = fleet.controller();
    fleet.until_count(CLAIMS, "", 2).await;
    assert_eq!(fleet.resources("i-").await, before);
    fleet.until_count(NODES, "pool=default", 2).await;
    controller
}

async fn shortages_fall_back_to_other_offerings_and_pools(fleet: &Fleet) {
    let requirements = json!([one_of(TYPE, &["m5.large"]), one_of(CAPACITY_TYPE, &["spot"])]);
    fleet
        .put([pool(
            "spot",
            "general",
            json!({"weight": 100, "template": {"spec": {"requirements": requirements}}}),
        )])
        .await;
    fleet.until_condition(POOLS, "spot", ("Ready", "True"), "").await;
    fleet.put([pod("cheap", filling(json!({})))]).await;
    let claim = fleet.running("cheap", 1).await.remove(0);
    assert_eq!(label(&claim, CAPACITY_TYPE), "spot");
    assert!(annotation(&claim, "keelson.dev/usd-per-hour").parse::<f64>().unwrap() < 0.096);

    fleet.gateway().exhaust_capacity(Shortage { spot: Some(true), ..Shortage::default() });
    fleet.gateway().exhaust_capacity(Shortage::of_type("c5.large"));
    fleet.put([pod("flexible", filling(json!({})))]).await;
    let claim = fleet.running("flexible", 1).await.remove(0);
    assert_eq!([label(&claim, "pool"), label(&claim, TYPE)], ["default", "m5.large"]);
    fleet.put([pod("picky", filling(in_pool("spot")))]).await;
    fleet
        .until_event(
            "picky",
            "FailedScheduling",
            "InsufficientInstanceCapacity: There is not enough m5.large",
        )
        .await;
}

#[tokio::test]
async fn only_instances_without_a_claim_or_a_node_are_collected_and_deleting_the_crds_leaves_nodes_running() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let mut tags = vec![("kubernetes.io/cluster/sandbox", "owned"), ("eks:eks-cluster-name", "sandbox")];
    let node_group = fleet.run_instance(&tags).await;
    tags.extend([("karpenter.sh/nodepool", "gone"), ("karpenter.k8s.aws/ec2nodeclass", "gone")]);
    let leaked = fleet.run_instance(&tags).await;

    let _controller = fleet.controller();
    let manifests = || [class("general", json!({})), pool("default", "general", json!({}))];
    fleet.put(manifests().into_iter().chain([deployment("web", 1, filling(json!({})))])).await;
    let lost = fleet.running("web", 1).await.remove(0);
    fleet.gateway().ec2("TerminateInstances", &[("InstanceId.1", &instance_id(&lost))]).await.unwrap();
    wait_for("the dead claim to go", async || fleet.get(CLAIMS, &name(&lost)).await, |claim| claim.is_null())
        .await
        .unwrap();
    let web = async || fleet.running("web", 1).await.remove(0);
    let kept = wait_for("a new node", web, |claim| name(claim) != name(&lost)).await.unwrap();

    // The pool's CRD goes first and alone, which would take its claims along through their owner references.
    fleet.run("delete crd nodepools.karpenter.sh").await;
    fleet.install(&[POOLS]).await;
    // Only a running autoscaler lets go of its objects.
    fleet.put(manifests()).await;
    fleet.until_condition(POOLS, "default", ("Ready", "True"), "").await;
    let claim = fleet.running("web", 1).await.remove(0);
    assert_eq!((name(&claim), claim["metadata"].get("ownerReferences")), (name(&kept), None));
    fleet
        .run("delete crd nodeclaims.karpenter.sh ec2nodeclasses.karpenter.k8s.aws nodepools.karpenter.sh")
        .await;
    fleet.install_karpenter_crds().await;
    fleet.put(manifests()).await;

    // A second leak, younger than the node, shows that a collection has run since the node's grace ended.
    let younger = fleet.run_instance(&tags).await;
    let is_collected = |ids: &Vec<String>| !ids.contains(&leaked) && !ids.contains(&younger);
    let left = wait_for_within(
        Duration::from_secs(300),
        "the leaks to go",
        async || fleet.resources("i-").await,
        is_collected,
    );
    assert_eq!(BTreeSet::from_iter(left.await.unwrap()), [node_group, instance_id(&kept)].into());
    let node = fleet.list(NODES, "pool=default").await.remove(0);
    assert_eq!((node["spec"].get("taints"), node["metadata"].get("finalizers")), (None, None));
    assert_eq!(fleet.list(PODS, "app=web").await[0]["spec"]["nodeName"], node["metadata"]["name"]);
}
