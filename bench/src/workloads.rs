//! Pods, and the pool and class that they get nodes from.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

const GPU: &str = "nvidia.com/gpu";

pub const SERVICES: &str = include_str!("../../autoscaler/planner/data/pods-services.csv");
const TRACE_CPU: &str = include_str!("../../autoscaler/planner/data/pods-trace-cpu.csv");
const TRACE_GPU: &str = include_str!("../../autoscaler/planner/data/pods-trace-gpu.csv");
pub const TABLES: [(&str, &str); 3] =
    [("services", SERVICES), ("trace-cpu", TRACE_CPU), ("trace-gpu", TRACE_GPU)];

/// Rounds up, so that nothing vanishes at a small scale.
pub fn scaled(count: usize, scale: f64) -> usize {
    // 100 times 0.07 is a little over 7 in floating point.
    (count as f64 * scale - 1e-9).ceil() as usize
}

#[derive(Clone, Default, Deserialize)]
struct App {
    cpu_milli: u32,
    memory_mib: u32,
    gpus: u32,
    replicas: usize,
    /// No two of its pods share a node.
    #[serde(skip)]
    is_apart: bool,
}

/// A Deployment for each app.
pub struct Workload(Vec<App>);

impl Workload {
    pub fn from_table(table: &str, scale: f64) -> Result<Self> {
        let apps: Result<_, _> = csv::Reader::from_reader(table.as_bytes()).deserialize().collect();
        Ok(Self(apps?).scaled(scale))
    }

    /// 5,000 small pods, of which 500 need a node each.
    pub fn burst(scale: f64) -> Self {
        let app =
            |index| App { cpu_milli: 100, memory_mib: 128, gpus: 0, replicas: 500, is_apart: index == 0 };
        Self((0..10).map(app).collect()).scaled(scale)
    }

    pub fn scaled(&self, scale: f64) -> Self {
        Self(self.0.iter().map(|app| App { replicas: scaled(app.replicas, scale), ..app.clone() }).collect())
    }

    pub fn pods(&self) -> usize {
        self.0.iter().map(|app| app.replicas).sum()
    }

    pub fn has_gpus(&self) -> bool {
        self.0.iter().any(|app| app.gpus > 0)
    }

    pub fn manifests(&self) -> Vec<Value> {
        let deployment = |(index, app): (usize, &App)| {
            let name = format!("app{index}");
            let mut deployment = owner("Deployment", &name, pod_spec(&name, app));
            deployment["spec"]["replicas"] = app.replicas.into();
            deployment
        };
        self.0.iter().enumerate().map(deployment).collect()
    }
}

pub fn lone_pod() -> Value {
    let spec = pod_spec("lone", &App { cpu_milli: 1000, memory_mib: 1024, ..App::default() });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "lone", "namespace": "default"}, "spec": spec})
}

/// A node reports its GPUs only while this runs there.
pub fn device_plugin() -> Value {
    owner("DaemonSet", "gpus", json!({"containers": [{"name": "main", "image": "k8s-device-plugin"}]}))
}

fn pod_spec(name: &str, app: &App) -> Value {
    let requests = json!({"cpu": format!("{}m", app.cpu_milli), "memory": format!("{}Mi", app.memory_mib)});
    let mut spec =
        json!({"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]});
    if app.gpus > 0 {
        spec["containers"][0]["resources"]["limits"] = json!({GPU: app.gpus.to_string()});
    }
    if app.is_apart {
        let term =
            json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }
    spec
}

pub fn owner(kind: &str, name: &str, pod_spec: Value) -> Value {
    let labels = json!({"app": name});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec}},
    })
}

/// The pool of the planner's own benchmarks, so that their lower bounds hold here too.
pub fn pool(has_gpus: bool, consolidate_after: &str) -> Value {
    let categories = if has_gpus { &["c", "m", "r", "g", "p"][..] } else { &["c", "m", "r"] };
    let node = json!({
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
            {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
            {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": categories},
            {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["2"]},
        ],
    });
    let disruption =
        json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": consolidate_after});
    let spec = json!({"template": {"spec": node}, "disruption": disruption});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_are_read_whole() {
        let read = [SERVICES, TRACE_CPU, TRACE_GPU].map(|table| Workload::from_table(table, 1.0).unwrap());
        assert_eq!(read.map(|it| (it.pods(), it.has_gpus())), [(2261, false), (544, false), (1993, true)]);
    }

    #[test]
    fn scaling_rounds_up_and_reaches_the_manifests() {
        assert_eq!([scaled(100, 0.07), scaled(3, 0.5), scaled(1, 0.001)], [7, 2, 1]);
        assert_eq!(Workload::burst(1.0).pods(), 5000);
        let manifests = Workload::burst(0.1).manifests();
        assert!(manifests.iter().all(|it| it["spec"]["replicas"] == 50));
        assert_eq!(manifests.iter().filter(|it| it.to_string().contains("podAntiAffinity")).count(), 1);
    }
}
