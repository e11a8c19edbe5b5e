//! What a fleet that was packed by first fit comes to cost. The benchmarks are in docs/disruption.md.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use keelson_planner::catalogue::builtin;
use keelson_planner::{Effort, Expression, NodeSettings, Pod, PodKey, Pool, Requirements, Snapshot, plan};
use keelson_sandbox::{Options, wait_for_within};
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::cost::{MOST, SERVICES, wide_pool};
use super::fleet::*;
use super::manifests::*;
use super::moves::*;
use crate::harness::Controller;

const REPLICA_SETS: Kind = ("apps", "v1", "replicasets");
/// Longer than a node is left alone after a move.
const REST: Duration = Duration::from_secs(330);

#[tokio::test]
#[ignore = "a benchmark"]
async fn bench_settle_whole() {
    settle(false, 67.32).await;
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn bench_settle_half() {
    settle(true, HALF_BOUND).await;
}

/// The same linear program as for the whole workload, over the pods that `survivors` keeps.
const HALF_BOUND: f64 = 31.95;

async fn settle(is_halved: bool, bound: f64) {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_zones(), fleet.install_karpenter_crds());
    let controller = Controller::of(fleet.controller()).await;
    fleet.put([class("general", json!({})), wide_pool(json!({"consolidateAfter": "Never"}))]).await;
    let pods = build(&fleet, is_halved).await;
    let before = total_price(&fleet.list(CLAIMS, "").await);

    let started = Instant::now();
    fleet.put([wide_pool(consolidating())]).await;
    let (mut last, mut changed) = (0, started);
    while changed.elapsed() < REST {
        tokio::time::sleep(Duration::from_secs(5)).await;
        let (evictions, claims) = (fleet.evictions().await, fleet.until_launched().await);
        if std::mem::replace(&mut last, evictions) != evictions {
            changed = Instant::now();
            eprintln!(
                "{:.0?}: {evictions} evictions, {} nodes, ${:.2}/h",
                started.elapsed(),
                claims.len(),
                total_price(&claims)
            );
        }
    }
    until_ready(&fleet, pods).await;
    let claims = fleet.until_launched().await;
    let after = total_price(&claims);
    eprintln!(
        "{pods} pods: ${before:.2}/h became ${after:.2}/h on {} nodes after {:.0?}, {:.3} times the bound, with {last} evictions, {:.1} for each $/h",
        claims.len(),
        changed - started,
        after / bound,
        last as f64 / (before - after),
    );
    controller
        .http("/metrics")
        .1
        .lines()
        .filter(|line| line.starts_with("keelson_disruption_moved"))
        .for_each(|line| eprintln!("{line}"));
    assert!(after / bound <= MOST);
}

/// Launches the nodes of first fit and binds its pods to them. ReplicaSets then adopt the pods. Returns their number.
async fn build(fleet: &Fleet, is_halved: bool) -> usize {
    let (specs, mut snapshot) = workload();
    snapshot.options.effort = Effort::FirstFit;
    let (nodes, owner) = (plan(&snapshot).nodes, fleet.get(POOLS, "default").await);
    let claim = |(index, node): (usize, &keelson_planner::PlannedNode)| {
        let metadata = json!({"name": format!("first-{index}"), "labels": {"karpenter.sh/nodepool": "default", "pool": "default"}});
        let requirements = [one_of(TYPE, &[&node.instance_types[0]]), one_of(CAPACITY_TYPE, &["on-demand"])];
        let spec = json!({"nodeClassRef": owner["spec"]["template"]["spec"]["nodeClassRef"], "requirements": requirements});
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec})
    };
    fleet.put(nodes.iter().enumerate().map(claim)).await;
    let (claims, _) = fleet.until_pool("default", |claims| claims.len() == nodes.len()).await;

    let (api, mut counts) =
        (Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(fleet.client()), BTreeMap::new());
    let all =
        nodes.iter().zip(&claims).flat_map(|(node, claim)| node.pods.iter().map(move |key| (key, claim)));
    let homes: BTreeMap<_, _> = all.collect();
    for key in survivors(snapshot.pending.iter().map(|pod| &pod.key).collect(), is_halved) {
        let app = key.name.split('-').next().unwrap();
        let bound =
            pod(app, merged(specs[app].clone(), json!({"nodeName": homes[key]["status"]["nodeName"]})));
        let bound = merged(bound, json!({"metadata": {"name": &*key.name}}));
        api.create(&PostParams::default(), &serde_json::from_value(bound).unwrap()).await.unwrap();
        *counts.entry(app).or_insert(0) += 1;
    }
    let sets = counts
        .iter()
        .map(|(app, count)| merged(workload_of(app, &specs), json!({"spec": {"replicas": count}})));
    fleet.put(sets).await;
    let pods = counts.values().sum();
    until_ready(fleet, pods).await;
    pods
}

fn workload_of(app: &str, specs: &BTreeMap<String, Value>) -> Value {
    super::manifests::workload("ReplicaSet", app, specs[app].clone())
}

/// A seeded random half. `HALF_BOUND` holds for this very half, so no crate's update may change it.
fn survivors<T>(mut all: Vec<T>, is_halved: bool) -> Vec<T> {
    let mut state = 1u64;
    for _ in 0..if is_halved { all.len() / 2 } else { 0 } {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        all.remove((state >> 33) as usize % all.len());
    }
    all
}

/// The pod spec of each app, and all pods as pending.
fn workload() -> (BTreeMap<String, Value>, Snapshot) {
    let (mut specs, mut pending) = (BTreeMap::new(), Vec::new());
    for (index, row) in SERVICES.lines().skip(1).enumerate() {
        let cells: Vec<u32> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
        let spec = pod_spec(&format!("{}m", cells[0]), &format!("{}Mi", cells[1]), json!({}));
        let template = Pod::from_k8s(&serde_json::from_value(json!({"spec": spec})).unwrap());
        let replica =
            |number| Pod { key: PodKey::new("default", &format!("app{index}-{number}")), ..template.clone() };
        pending.extend((0..cells[3]).map(replica));
        specs.insert(format!("app{index}"), spec);
    }
    let asked = wide_pool(Value::Null)["spec"]["template"]["spec"]["requirements"].take();
    let asked: Vec<keelson_api::karpenter::Requirement> = serde_json::from_value(asked).unwrap();
    let pool = Pool {
        name: "default".to_owned(),
        requirements: Requirements::parse(asked.iter().map(Expression::from_k8s)).unwrap(),
        instance_types: builtin::instance_types(&NodeSettings::new(builtin::REGION), &builtin::ZONES),
        ..Pool::default()
    };
    (specs, Snapshot { pending, pools: vec![pool], ..Snapshot::default() })
}

async fn until_ready(fleet: &Fleet, pods: usize) {
    let probe = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let sets = fleet.list(REPLICA_SETS, "").await;
        sets.iter().filter_map(|set| set["status"]["readyReplicas"].as_u64()).sum()
    };
    wait_for_within(Duration::from_secs(900), "every pod to run", probe, |ready: &u64| *ready == pods as u64)
        .await
        .unwrap();
}
