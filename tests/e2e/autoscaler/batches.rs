//! Claims that ask for the same share a launch, and a launch that falls short holds nobody up.

use std::collections::BTreeSet;

use keelson_sandbox::{Fault, Options, Process, Shortage, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

/// A dry run would use up the faults that are meant for a launch.
const NO_DRY_RUN: &str = "--disable-dry-run";

#[tokio::test]
async fn shared_launches_give_each_claim_one_instance_through_crashes_and_partial_fleets() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let controller = fleet.controller_with(&[NO_DRY_RUN]);
    let small = of_types(&["m5.large"], &["on-demand"]);
    fleet
        .put([
            class("general", json!({})),
            pool("first", "general", small.clone()),
            pool("second", "general", small),
        ])
        .await;
    fleet.until_condition(POOLS, "second", ("Ready", "True"), "").await;

    launch_together(&fleet, deployment("first", 12, filling(in_pool("first"))), 12).await;
    fleet.running("first", 12).await;
    assert!(fleet.launch_sizes().len() <= 4, "{:?}", fleet.launch_sizes());
    instances_get_the_names_of_their_nodes(&fleet).await;

    let _controller = a_crash_in_a_shared_launch_is_resumed(&fleet, controller).await;
    a_quota_halfway_sends_the_rest_to_the_next_pool(&fleet).await;
    let claims = fleet.list(CLAIMS, "").await;
    let instances: BTreeSet<_> = claims.iter().map(instance_id).collect();
    assert_eq!((claims.len(), instances.len(), fleet.ever_launched().await), (26, 26, 27));
}

/// A pool's first claims all wait for its launch template. Holding that lets them go on at once, however slowly they came.
async fn launch_together(fleet: &Fleet, workload: Value, claims_in_all: usize) {
    let _hold = fleet.gateway().hold("CreateLaunchTemplate");
    fleet.put([workload]).await;
    fleet.until_count(CLAIMS, "", claims_in_all).await;
}

async fn instances_get_the_names_of_their_nodes(fleet: &Fleet) {
    let are_tagged =
        |claims: &Vec<Value>| claims.iter().all(|it| annotation(it, "karpenter.k8s.aws/tagged") == "true");
    let claim =
        wait_for("the tags", async || fleet.list(CLAIMS, "").await, are_tagged).await.unwrap().remove(0);
    let (node, own) = (text_of(&claim["status"]["nodeName"]), name(&claim));
    let filters = [
        ("Filter.1.Name", "tag:Name"),
        ("Filter.1.Value.1", node.as_str()),
        ("Filter.2.Name", "tag:karpenter.sh/nodeclaim"),
        ("Filter.2.Value.1", own.as_str()),
    ];
    let found = fleet.gateway().ec2("DescribeInstances", &filters).await.unwrap();
    assert_eq!(found.texts("reservationSet/item/instancesSet/item/instanceId"), [instance_id(&claim)]);
}

/// EC2 does not list the instances yet when the next controller looks for them.
async fn a_crash_in_a_shared_launch_is_resumed(fleet: &Fleet, controller: Process) -> Process {
    fleet.gateway().reset_calls();
    fleet.gateway().inject_times("CreateFleet", Fault::HeldReply, 1);
    fleet.gateway().inject_times("CreateFleet", Fault::Lag { seconds: 25 }, 1);
    launch_together(fleet, deployment("second", 6, filling(in_pool("second"))), 18).await;
    wait_for("the launch", async || fleet.ever_launched().await, |count| *count > 12).await.unwrap();
    controller.kill();
    assert!(fleet.launch_sizes()[0] > 1);
    // With one claim fewer, a repeat is another request, which EC2 refuses.
    let token = fleet
        .gateway()
        .calls_of("CreateFleet")
        .into_iter()
        .find(|call| call.write)
        .unwrap()
        .parameters["ClientToken"]
        .clone();
    let claims = fleet.list(CLAIMS, "").await;
    let one = claims.iter().find(|claim| annotation(claim, "keelson.dev/launch-id") == token).unwrap();
    fleet.run(&format!("delete nodeclaim {} --wait=false", name(one))).await;
    let controller = fleet.controller_with(&[NO_DRY_RUN]);
    fleet.running("second", 6).await;
    fleet.until_count(CLAIMS, "", 18).await;
    assert_eq!((fleet.ever_launched().await, fleet.resources("i-").await.len()), (19, 18));
    controller
}

async fn a_quota_halfway_sends_the_rest_to_the_next_pool(fleet: &Fleet) {
    let requirements =
        [one_of("karpenter.k8s.aws/instance-family", &["m5", "c5", "r5"]), one_of(CAPACITY_TYPE, &["spot"])];
    let any_spot = json!({"weight": 100, "template": {"spec": {"requirements": requirements}}});
    fleet.put([pool("spot", "general", any_spot)]).await;
    fleet.until_condition(POOLS, "spot", ("Ready", "True"), "").await;
    let quota = Some("MaxSpotInstanceCountExceeded".to_owned());
    fleet.gateway().exhaust_capacity(Shortage {
        spot: Some(true),
        after: 3,
        code: quota,
        ..Shortage::default()
    });
    fleet.gateway().reset_calls();
    launch_together(fleet, deployment("third", 8, filling(alone("third"))), 26).await;
    let claims = fleet.running("third", 8).await;
    assert_eq!(claims.iter().filter(|claim| label(claim, "pool") == "spot").count(), 3);
    assert!(fleet.launch_sizes().len() <= 12, "the offerings were not tried in turn");
    fleet.until_event("spot", "InsufficientCapacityError", "MaxSpotInstanceCountExceeded").await;
}

#[tokio::test]
async fn a_failing_pool_stops_only_itself_and_a_small_subnet_is_passed_over() {
    let fleet = Fleet::start(Options::default()).await;
    let (network, ()) = tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let tiny = fleet.discoverable_subnet(&network[2], ("us-east-1b", "10.0.16.0/28")).await;
    let _controller = fleet.controller_with(&[NO_DRY_RUN]);
    let small = || of_types(&["m5.large"], &["on-demand"]);
    fleet
        .put([
            class("general", json!({})),
            class("doomed", json!({})),
            pool("good", "general", small()),
            pool("bad", "doomed", small()),
        ])
        .await;
    fleet.until_condition(CLASSES, "doomed", ("Ready", "True"), "").await;

    // Its profile goes behind its back, so EC2 refuses each of its launches.
    let profile = text_of(&fleet.get(CLASSES, "doomed").await["status"]["instanceProfile"]);
    let role = [("InstanceProfileName", profile.as_str()), ("RoleName", keelson_sandbox::NODE_ROLE)];
    fleet.gateway().iam("RemoveRoleFromInstanceProfile", &role).await.unwrap();
    fleet.gateway().iam("DeleteInstanceProfile", &role[..1]).await.unwrap();
    fleet.gateway().inject("CreateInstanceProfile", Fault::error("ServiceUnavailable"));
    fleet.put([pod("stuck", filling(in_pool("bad"))), deployment("lost", 20, filling(in_pool("bad")))]).await;
    fleet.until_event("stuck", "FailedScheduling", "Invalid IAM Instance Profile").await;
    fleet.run("delete nodeclaims --selector=pool=bad --wait=false").await;

    // Each node's 19 pods need more than the 11 addresses of the small subnet.
    fleet.put([deployment("web", 76, pod_spec("100m", "50Mi", in_pool("good")))]).await;
    let claims = fleet.running("web", 76).await;
    assert!(claims.iter().all(|claim| label(claim, ZONE) == "us-east-1a"));

    let in_b = json!({"nodeSelector": {"pool": "good", ZONE: "us-east-1b"}});
    fleet.put([deployment("zonal", 12, filling(in_b))]).await;
    fleet.running("zonal", 11).await;
    let mut left = fleet.list(PODS, "app=zonal").await;
    left.retain(|pod| pod["spec"]["nodeName"].is_null());
    let note =
        fleet.until_event(&name(&left[0]), "FailedScheduling", "InsufficientFreeAddressesInSubnet").await;
    assert!(note.contains(&tiny), "{note}");
}
