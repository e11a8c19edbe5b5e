//! In a burst, nodes are launched in waves, and a pod that comes later does not wait for them all.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use keelson_sandbox::{Options, wait_for_within};
use serde_json::json;

use super::fleet::*;
use super::manifests::*;

const WAVE: usize = 50;
const PATIENCE: Duration = Duration::from_secs(600);

#[tokio::test]
async fn a_late_pod_overtakes_a_burst() {
    burst(400).await;
}

/// `PODS` sets the size.
#[tokio::test]
#[ignore = "a benchmark"]
async fn bench_burst() {
    burst(std::env::var("PODS").map_or(20_000, |pods| pods.parse().unwrap()) / 2).await;
}

/// Half the pods need a node each. The others are spread over zones or free.
async fn burst(nodes: u32) {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_zones(), fleet.install_karpenter_crds());
    let _controller = fleet.controller();
    fleet.put([class("general", json!({})), pool("default", "general", json!({}))]).await;
    fleet.until_condition(POOLS, "default", ("Ready", "True"), "").await;

    let small = |spec| pod_spec("250m", "256Mi", spec);
    let started = Instant::now();
    fleet
        .put([
            deployment("alone", nodes, small(alone("alone"))),
            deployment("spread", nodes / 2, small(spread("spread", ZONE, "DoNotSchedule"))),
            deployment("free", nodes / 2, small(json!({}))),
        ])
        .await;
    let launches = async || fleet.launch_sizes().into_iter().sum::<usize>();
    wait_for_within(PATIENCE, "the first launch", launches, |count| *count > 0).await.unwrap();
    let first_launch = started.elapsed();

    // No node of the burst has room for it.
    fleet.put([pod("late", pod_spec("1", "600Gi", json!({})))]).await;
    // kube-scheduler has a queue of its own, and until it has tried a pod no autoscaler may act on it.
    let tried = async || fleet.get(PODS, "late").await["status"]["conditions"][0]["reason"].clone();
    wait_for_within(PATIENCE, "the scheduler's verdict", tried, |reason| reason == "Unschedulable")
        .await
        .unwrap();
    let (arrived, earlier) = (Instant::now(), launch_calls(&fleet).len());
    let probe = async || {
        assert!(fleet.list(CLAIMS, &format!("!{TYPE}")).await.len() <= WAVE);
        tokio::time::sleep(Duration::from_millis(500)).await;
        fleet.list(CLAIMS, "karpenter.k8s.aws/instance-memory=786432").await.pop()
    };
    let late =
        wait_for_within(PATIENCE, "the late pod's node", probe, Option::is_some).await.unwrap().unwrap();
    let (waited, own) = (arrived.elapsed(), annotation(&late, "keelson.dev/launch-id"));
    let calls = launch_calls(&fleet);
    let place = calls.iter().position(|(token, _)| *token == own).unwrap();
    let overtaken: usize = calls[..place].iter().skip(earlier).map(|(_, count)| count).sum();
    eprintln!(
        "{} pods: the first launch after {first_launch:.1?}; a late pod's node {waited:.1?} and {overtaken} instances after it",
        2 * nodes
    );
    assert!(overtaken <= 4 * WAVE, "{overtaken}");
    wait_for_within(PATIENCE, "a third wave", launches, |count| *count > 2 * WAVE).await.unwrap();
}

/// Each launch's token and size, in the order in which EC2 first saw them.
fn launch_calls(fleet: &Fleet) -> Vec<(String, usize)> {
    let mut seen = HashSet::new();
    let calls = fleet.gateway().calls_of("CreateFleet").into_iter().filter(|call| call.write);
    let tokens = calls.map(|call| call.parameters["ClientToken"].clone());
    tokens.zip(fleet.launch_sizes()).filter(|(token, _)| seen.insert(token.clone())).collect()
}

/// `NODES` sets the size.
#[tokio::test]
#[ignore = "a benchmark"]
async fn bench_launch_calls() {
    let nodes = std::env::var("NODES").map_or(1000, |nodes| nodes.parse().unwrap());
    let fleet = Fleet::start(Options::api_only()).await;
    tokio::join!(fleet.discoverable_zones(), fleet.install_karpenter_crds());
    let _controller = fleet.controller();
    let fixed = merged(of_types(&["m5.large"], &["on-demand"]), json!({"replicas": nodes}));
    let started = Instant::now();
    fleet.put([class("general", json!({})), pool("default", "general", fixed)]).await;
    let asked = async || fleet.launch_sizes().into_iter().sum::<usize>();
    wait_for_within(PATIENCE, "every launch", asked, |count| *count >= nodes).await.unwrap();
    assert_eq!(fleet.until_launched().await.len(), nodes);
    assert!(fleet.launch_sizes().len() <= nodes.div_ceil(5));
    eprintln!("{nodes} instances in {} calls, after {:.0?}", fleet.launch_sizes().len(), started.elapsed());
}
