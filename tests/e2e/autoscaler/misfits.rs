//! No pod waits for a node that it will never fit, and no node is launched and removed in a loop.

use keelson_sandbox::Options;
use serde_json::json;

use super::fleet::*;
use super::manifests::*;

const STOPPED: &str = "launching has stopped";

#[tokio::test]
async fn hidden_sizes_are_counted_and_launching_stops_where_every_new_node_fails_the_same_way() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_zones(), fleet.install_karpenter_crds(), fleet.install(&[OVERLAYS]));
    let _controller = fleet.controller();
    let kept = json!({"disruption": {"consolidateAfter": "Never"}});
    let pools =
        ["sized", "zonal", "slow", "driverless", "promising"].map(|name| pool(name, "general", kept.clone()));
    fleet.put(pools.into_iter().chain([class("general", json!({}))])).await;

    tokio::join!(
        what_admission_adds_is_counted(&fleet),
        a_node_is_launched_where_the_volume_is(&fleet),
        a_pod_keeps_its_node_while_its_volume_is_made(&fleet),
        a_volume_whose_driver_never_runs_costs_two_nodes(&fleet),
        nodes_with_less_room_than_promised_cost_two_nodes(&fleet),
    );
    // The slowest case has given the others several plans in which to go on.
    for (pool, nodes) in [("sized", 1), ("zonal", 1), ("slow", 1), ("driverless", 2), ("promising", 2)] {
        assert_eq!(fleet.list(CLAIMS, &format!("pool={pool}")).await.len(), nodes, "{pool}");
    }
    assert_eq!(fleet.ever_launched().await, 7);
}

/// The pod takes 2 + 0.8 cores, and the daemon 0.7 + 0.8. Without any one of the four, 4 cores would do.
async fn what_admission_adds_is_counted(fleet: &Fleet) {
    let runtime = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"},
        "handler": "vm", "overhead": {"podFixed": {"cpu": "800m"}},
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "agents"}});
    let defaults = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults", "namespace": "agents"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "700m"}}]},
    });
    let in_vm = merged(in_pool("sized"), json!({"runtimeClassName": "vm"}));
    let agent = merged(in_vm.clone(), json!({"containers": [{"name": "agent", "image": "pause"}]}));
    let agent = merged(workload("DaemonSet", "agent", agent), json!({"metadata": {"namespace": "agents"}}));
    let init = json!([{"name": "init", "image": "pause", "resources": {"requests": {"cpu": "2"}}}]);
    let spec = pod_spec("100m", "100Mi", merged(in_vm, json!({"initContainers": init})));
    fleet.put([runtime, namespace, defaults, agent, pod("sized", spec)]).await;
    assert_eq!(label(&fleet.running("sized", 1).await[0], TYPE), "c5.2xlarge");
    fleet.running("agent", 1).await;
}

async fn a_node_is_launched_where_the_volume_is(fleet: &Fleet) {
    fleet.put([pod("zonal", filling(merged(in_pool("zonal"), mounting("zonal"))))]).await;
    fleet.until_event("zonal", "FailedScheduling", "zonal").await;
    fleet.put(bound_volume("zonal", (ZONE, "us-east-1c"))).await;
    assert_eq!(label(&fleet.running("zonal", 1).await[0], ZONE), "us-east-1c");
}

/// Nothing here makes volumes, so the scheduler waits for this one throughout.
async fn a_pod_keeps_its_node_while_its_volume_is_made(fleet: &Fleet) {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "slow"},
        "provisioner": "fsx.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer",
    });
    let [_, claim] = bound_volume("slow", (ZONE, ""));
    let claim = merged(claim, json!({"spec": {"volumeName": null, "storageClassName": "slow"}}));
    fleet.put([class, claim, pod("slow", filling(merged(in_pool("slow"), mounting("slow"))))]).await;
    fleet.until_count(NODES, "pool=slow,karpenter.sh/initialized", 1).await;
}

/// It is the CSI driver's pod that gives a node this label, and none runs.
async fn a_volume_whose_driver_never_runs_costs_two_nodes(fleet: &Fleet) {
    fleet.put(bound_volume("driverless", ("topology.ebs.csi.aws.com/zone", "us-east-1b"))).await;
    fleet.put([pod("driverless", filling(merged(in_pool("driverless"), mounting("driverless"))))]).await;
    fleet.until_count(CLAIMS, "pool=driverless", 2).await;
    let note = fleet.until_event("driverless", "FailedScheduling", STOPPED).await;
    assert!(note.to_lowercase().contains("volume"), "{note}");
}

async fn nodes_with_less_room_than_promised_cost_two_nodes(fleet: &Fleet) {
    let promise =
        json!({"requirements": [one_of("pool", &["promising"])], "capacity": {"example.com/fuse": 8}});
    let plugin = device_plugin("fuse", "example.com/fuse=4", in_pool("promising"));
    fleet
        .put([
            overlay("fuse", promise),
            plugin,
            pod("greedy", using("example.com/fuse", 6, in_pool("promising"))),
        ])
        .await;
    let note = fleet.until_event("greedy", "FailedScheduling", STOPPED).await;
    assert!(note.contains("Insufficient example.com/fuse"), "{note}");
}
