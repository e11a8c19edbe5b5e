//! A new node is held back until it has started and its pods are nominated to it.

use std::time::Duration;

use keelson_sandbox::{Options, Process, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;
use crate::lagging::LaggingServer;

const HELD: &str = "keelson.dev/held-until";
const CORDON: &str = "node.kubernetes.io/unschedulable";
const GPU: &str = "nvidia.com/gpu";

#[tokio::test]
async fn a_held_node_gets_its_gpu_and_then_its_own_pod_and_no_hold_outlasts_a_restart_or_the_switch() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let controller = fleet.controller();
    let gpu = pool("gpu", "general", of_types(&["g4dn.xlarge"], &["on-demand"]));
    fleet.put([class("general", json!({})), gpu, slow_pool()]).await;

    let controller = a_device_plugin_starts_under_the_hold(&fleet, controller).await;
    a_pod_whose_room_was_taken_gets_another_node(&fleet).await;
    without_steering_nothing_is_held(&fleet, controller).await;
}

#[tokio::test]
async fn the_taint_of_a_hold_comes_and_goes_with_it_and_one_that_lingers_buys_no_node() {
    let fleet = Fleet::with_class().await;
    let columns =
        format!(r#"jsonpath={{.spec.unschedulable}}/{{.spec.taints[?(@.key=="{CORDON}")].effect}} "#);
    let watch = fleet.kubectl(["get", "nodes", "--watch", "--output", &columns]).spawn().unwrap();
    wait_for("the watch", async || watch.log(), |log| log.contains('/')).await.unwrap();
    let _controller = fleet.controller();
    let small = || pod_spec("100m", "100Mi", in_pool("general"));
    fleet.put([pool("general", "general", json!({})), pod("first", small())]).await;
    let claim = fleet.running("first", 1).await.remove(0);
    let is_released = |log: &String| log.contains("true/") && log.ends_with(" / ");
    let states = wait_for("the release", async || watch.log(), is_released).await.unwrap();
    assert!(states.split_whitespace().all(|state| ["/", "true/NoSchedule"].contains(&state)), "{states}");

    let node = node_of(&claim);
    fleet.run(&format!("cordon {node}")).await;
    keep_the_cordons_taint(&fleet, &node).await;
    fleet.run(&format!("uncordon {node}")).await;
    fleet.put([pod("second", small())]).await;
    fleet.until_event("second", "Nominated", &name(&claim)).await;
    assert!(fleet.get(PODS, "second").await["spec"]["nodeName"].is_null());
    assert_eq!(fleet.list(CLAIMS, "").await.len(), 1);
}

#[tokio::test]
async fn a_pod_that_was_bound_while_the_watch_had_stalled_gets_no_second_node() {
    let fleet = Fleet::with_class().await;
    let server = LaggingServer::start(&fleet, "pods").await;
    let _controller = fleet.controller_through(&server.kubeconfig, &[]);
    fleet.put([slow_pool(), pod("unseen", filling(in_pool("slow")))]).await;
    let node = held_node(&fleet, "slow").await;
    server.set_lag(Duration::from_secs(3600));
    fleet.lift_taint(&node, "starting").await;
    fleet.running("unseen", 1).await;

    let has_acted =
        |claims: &Vec<Value>| claims.len() > 1 || !claims[0]["status"]["lastPodEventTime"].is_null();
    let claims = wait_for("the pod to be seen", async || fleet.list(CLAIMS, "").await, has_acted).await;
    assert_eq!(claims.unwrap().len(), 1);
}

fn slow_pool() -> Value {
    let taint = json!({"key": "starting", "effect": "NoSchedule"});
    pool("slow", "general", json!({"template": {"spec": {"startupTaints": [taint]}}}))
}

/// As if kube-controller-manager were slow to lift it.
async fn keep_the_cordons_taint(fleet: &Fleet, node: &str) {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["UPDATE"]});
    let kept = format!("has(object.spec.taints) && object.spec.taints.exists(it, it.key == '{CORDON}')");
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": kept, "message": "the taint stays"}],
    });
    let is_tainted = |node: &Value| node["spec"]["taints"][0]["key"] == CORDON;
    wait_for("the taint", async || fleet.get(NODES, node).await, is_tainted).await.unwrap();
    fleet.put(denying_policy("slow", policy)).await;
    let lift = format!("{CORDON}-");
    let attempt = async || fleet.kubectl(["taint", "node", node, &lift, "--dry-run=server"]).run().await;
    let is_refused = |outcome: &anyhow::Result<String>| format!("{outcome:?}").contains("the taint stays");
    wait_for("the policy", attempt, is_refused).await.unwrap().unwrap_err();
}

async fn held_node(fleet: &Fleet, pool: &str) -> Value {
    let held = async || {
        let nodes = fleet.list(NODES, &format!("pool={pool}")).await;
        nodes
            .into_iter()
            .find(|node| node["spec"]["unschedulable"] == true && !annotation(node, HELD).is_empty())
    };
    wait_for("a held node", held, Option::is_some).await.unwrap().unwrap()
}

async fn until_open(fleet: &Fleet, node: &Value) {
    let is_open = |node: &Value| node["spec"]["unschedulable"].is_null() && annotation(node, HELD).is_empty();
    wait_for("the hold to end", async || fleet.get(NODES, &name(node)).await, is_open).await.unwrap();
}

async fn a_device_plugin_starts_under_the_hold(fleet: &Fleet, controller: Process) -> Process {
    fleet.put([pod("train", using(GPU, 1, in_pool("gpu")))]).await;
    let node = held_node(fleet, "gpu").await;
    let claim = name(&fleet.list(CLAIMS, "").await[0]);
    fleet.until_condition(CLAIMS, &claim, ("Initialized", "Unknown"), "reports no nvidia.com/gpu").await;
    controller.kill();

    let mut plugin = pod_spec("10m", "10Mi", in_pool("gpu"));
    plugin["containers"][0]["image"] = json!("nvidia/k8s-device-plugin:v1");
    fleet.put([workload("DaemonSet", "plugin", plugin)]).await;
    let gpus = async || fleet.get(NODES, &name(&node)).await["status"]["allocatable"][GPU].take();
    wait_for("the GPU", gpus, |count| count == "1").await.unwrap();
    assert!(fleet.get(PODS, "train").await["spec"]["nodeName"].is_null());

    let controller = fleet.controller();
    fleet.running("train", 1).await;
    assert_eq!(fleet.get(PODS, "train").await["status"]["nominatedNodeName"], name(&node));
    until_open(fleet, &node).await;
    assert_eq!(fleet.ever_launched().await, 1);
    controller
}

async fn a_pod_whose_room_was_taken_gets_another_node(fleet: &Fleet) {
    fleet.put([pod("planned", filling(in_pool("slow")))]).await;
    let first = held_node(fleet, "slow").await;
    fleet.put([pod("squatter", filling(json!({"nodeName": name(&first)})))]).await;
    fleet.lift_taint(&first, "starting").await;
    until_open(fleet, &first).await;

    let second = held_node(fleet, "slow").await;
    fleet.lift_taint(&second, "starting").await;
    assert_eq!(fleet.running("planned", 1).await[0]["status"]["nodeName"], name(&second));
    assert_eq!(fleet.ever_launched().await, 3);
}

async fn without_steering_nothing_is_held(fleet: &Fleet, controller: Process) {
    fleet.put([pod("before", filling(in_pool("slow")))]).await;
    let node = held_node(fleet, "slow").await;
    controller.kill();
    let _controller = fleet.controller_with(&["--steer-pods=false"]);
    until_open(fleet, &node).await;
    fleet.lift_taint(&node, "starting").await;
    fleet.running("before", 1).await;

    fleet.put([pod("after", using(GPU, 1, in_pool("gpu")))]).await;
    fleet.running("after", 1).await;
    for pod in ["before", "after"] {
        assert!(fleet.get(PODS, pod).await["status"]["nominatedNodeName"].is_null());
    }
}
