//! What a fleet costs once kube-scheduler has bound every pod. The benchmarks are in docs/steering.md.

use std::time::{Duration, Instant};

use keelson_sandbox::{Options, wait_for_within};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

pub const SERVICES: &str = include_str!("../../../autoscaler/planner/data/pods-services.csv");
const TRACE_CPU: &str = include_str!("../../../autoscaler/planner/data/pods-trace-cpu.csv");
pub const MOST: f64 = 1.12;

struct Workload {
    name: &'static str,
    table: &'static str,
    /// Each row's replicas are divided by this, rounding up.
    divisor: u32,
    /// In dollars an hour: the linear program in which nodes can be bought in fractions.
    bound: f64,
}

#[tokio::test]
async fn a_quarter_of_the_cpu_trace_costs_little_more_than_its_bound_once_bound() {
    let workload = Workload { name: "trace-cpu / 4", table: TRACE_CPU, divisor: 4, bound: 101.84 };
    assert!(ratio(&workload, true).await <= MOST);
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn bench_bound_fleet_trace_cpu() {
    compare(&Workload { name: "trace-cpu", table: TRACE_CPU, divisor: 1, bound: 385.53 }).await;
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn bench_bound_fleet_services() {
    compare(&Workload { name: "services", table: SERVICES, divisor: 1, bound: 67.32 }).await;
}

/// `STEER_PODS=false` measures the same without steering.
async fn compare(workload: &Workload) {
    let steers = std::env::var("STEER_PODS").as_deref() != Ok("false");
    let ratio = ratio(workload, steers).await;
    assert!(!steers || ratio <= MOST);
}

/// Every node that was launched counts, also one that has stayed empty.
async fn ratio(workload: &Workload, steers: bool) -> f64 {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_zones(), fleet.install_karpenter_crds());
    let controller = fleet.controller_with(&[&format!("--steer-pods={steers}")]);
    fleet.put([class("general", json!({})), wide_pool(json!({"consolidateAfter": "Never"}))]).await;
    fleet.until_condition(POOLS, "default", ("Ready", "True"), "").await;

    let (deployments, started) = (deployments(workload), Instant::now());
    let pods: u64 = deployments.iter().filter_map(|each| each["spec"]["replicas"].as_u64()).sum();
    fleet.put(deployments).await;
    let probe = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        fleet
            .list(("apps", "v1", "replicasets"), "")
            .await
            .iter()
            .filter_map(|set| set["status"]["readyReplicas"].as_u64())
            .sum()
    };
    wait_for_within(Duration::from_secs(900), "every pod to run", probe, |ready: &u64| *ready == pods)
        .await
        .unwrap();

    let claims = fleet.until_launched().await;
    let cost: f64 = claims.iter().map(price).sum();
    let ratio = cost / workload.bound;
    eprintln!(
        "{}, steering {steers}: {pods} pods on {} nodes after {:.0?}, ${cost:.2}/h, {ratio:.3} times the bound",
        workload.name,
        claims.len(),
        started.elapsed(),
    );
    assert!(!controller.log().contains(r#""level":"ERROR""#), "{}", controller.log());
    ratio
}

/// The pool that the bounds hold for.
pub fn wide_pool(disruption: Value) -> Value {
    let requirements = json!([
        one_of("kubernetes.io/arch", &["amd64"]),
        one_of(CAPACITY_TYPE, &["on-demand"]),
        one_of("karpenter.k8s.aws/instance-category", &["c", "m", "r"]),
        {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["2"]},
    ]);
    pool(
        "default",
        "general",
        json!({"template": {"spec": {"requirements": requirements}}, "disruption": disruption}),
    )
}

fn deployments(workload: &Workload) -> Vec<Value> {
    let rows = workload.table.lines().filter(|line| line.starts_with(|first: char| first.is_ascii_digit()));
    let to_deployment = |(index, row): (usize, &str)| {
        let cells: Vec<u32> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
        let spec = pod_spec(&format!("{}m", cells[0]), &format!("{}Mi", cells[1]), json!({}));
        deployment(&format!("app-{index}"), cells[3].div_ceil(workload.divisor), spec)
    };
    rows.enumerate().map(to_deployment).collect()
}
