//! The workloads. `data/README.md` gives the source of those that are read from files.

use std::collections::HashMap;
use std::sync::Arc;

use keelson_planner::catalogue::builtin;
use keelson_planner::resources::{CPU, GIB, MEMORY, MIB, PODS};
use keelson_planner::*;
use serde_json::{Value, json};

const SERVICES: &str = include_str!("../../../data/pods-services.csv");
const TRACE_CPU: &str = include_str!("../../../data/pods-trace-cpu.csv");
const TRACE_GPU: &str = include_str!("../../../data/pods-trace-gpu.csv");
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// A name, a tighter bound than `bound::pooled` if one is known, and the snapshot.
type Workload = (&'static str, Option<f64>, fn() -> Snapshot);

pub const ALL: [Workload; 15] = [
    ("services", Some(67.32), services),
    ("trace-cpu", Some(385.53), || table(TRACE_CPU, |_| json!({}))),
    ("trace-gpu", Some(1974.56), || table(TRACE_GPU, |_| json!({}))),
    ("services, DaemonSets", None, || with_daemons(table(SERVICES, |_| json!({})))),
    ("services, DaemonSets, zone spread", None, || {
        with_daemons(table(SERVICES, |app| spread(app, labels::ZONE)))
    }),
    ("services, DaemonSets, anti-affinity", None, || with_daemons(table(SERVICES, apart))),
    ("trace-cpu, DaemonSets, anti-affinity", None, || with_daemons(table(TRACE_CPU, apart))),
    ("30 deployments", None, || deployments(30)),
    ("400 deployments", None, || deployments(400)),
    ("5,000 sizes", None, || many_sizes(5000)),
    ("50,000 running", None, crowded_cluster),
    ("mix 2,000", None, || mix(2000)),
    ("mix 20,000", None, || mix(20_000)),
    ("mix 200,000", None, || mix(200_000)),
    ("mix 20,000 on EC2", None, || Snapshot { pools: vec![pool(false)], ..mix(20_000) }),
];

/// The published figures hold for this very sequence, so no crate's update may change it.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, list: &[T]) -> T {
        list[self.below(list.len())]
    }
}

/// On demand, amd64, categories c, m and r (and g and p for GPUs), after the second generation.
pub fn pool(has_gpus: bool) -> Pool {
    let categories = if has_gpus { &["c", "m", "r", "g", "p"][..] } else { &["c", "m", "r"] };
    let requirements = [
        Expression::new(labels::ARCH, "In", &["amd64"]),
        Expression::new(labels::CATEGORY, "In", categories),
        Expression::new(labels::GENERATION, "Gt", &["2"]),
    ];
    Pool {
        name: "default".to_owned(),
        requirements: Requirements::parse(requirements).unwrap(),
        instance_types: builtin::instance_types(&NodeSettings::new(builtin::REGION), &builtin::ZONES),
        ..Pool::default()
    }
}

fn spec([cpu, memory, gpus]: [usize; 3], mut more: Value) -> Value {
    let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi"), "nvidia.com/gpu": gpus.to_string()});
    more["containers"] = json!([{"name": "main", "resources": {"requests": requests}}]);
    more
}

fn replicas(name: &str, labels: &Value, spec: &Value, count: usize) -> Vec<Pod> {
    let template = Pod::from_k8s(
        &serde_json::from_value(json!({"metadata": {"labels": labels}, "spec": spec})).unwrap(),
    );
    (0..count)
        .map(|index| Pod { key: PodKey::new("default", &format!("{name}-{index}")), ..template.clone() })
        .collect()
}

pub fn deployment(app: &str, size: [usize; 3], more: Value, count: usize) -> Vec<Pod> {
    replicas(app, &json!({"app": app}), &spec(size, more), count)
}

fn spread(app: &str, key: &str) -> Value {
    spread_by(&json!({"app": app}), key)
}

fn spread_by(labels: &Value, key: &str) -> Value {
    let rule = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": labels}});
    json!({"topologySpreadConstraints": [rule]})
}

fn apart(app: &str) -> Value {
    affinity("podAntiAffinity", &json!({"app": app}), labels::HOSTNAME)
}

fn affinity(kind: &str, labels: &Value, key: &str) -> Value {
    json!({"affinity": {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]}}})
}

pub fn services() -> Snapshot {
    table(SERVICES, |_| json!({}))
}

/// A deployment for each row.
fn table(text: &str, more: impl Fn(&str) -> Value) -> Snapshot {
    let (mut pending, mut has_gpus) = (Vec::new(), false);
    for (index, line) in text.lines().skip(1).enumerate() {
        let row: Vec<usize> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        let app = format!("app{index}");
        pending.extend(deployment(&app, [row[0], row[1], row[2]], more(&app), row[3]));
        has_gpus |= row[2] > 0;
    }
    Snapshot { pending, pools: vec![pool(has_gpus)], ..Snapshot::default() }
}

fn with_daemons(snapshot: Snapshot) -> Snapshot {
    let daemon = |(name, cpu, memory)| {
        let template = json!({"spec": spec([cpu, memory, 0], json!({}))});
        let object = json!({"metadata": {"name": name}, "spec": {"selector": {}, "template": template}});
        DaemonSet::from_k8s(&serde_json::from_value(object).unwrap())
    };
    Snapshot {
        daemon_sets: [("cni", 50, 64), ("proxy", 100, 128), ("logs", 200, 400)].map(daemon).into(),
        ..snapshot
    }
}

/// A quarter spread over zones, and a quarter keep apart by node.
pub fn deployments(count: usize) -> Snapshot {
    let mut random = Random(1);
    let pending = (0..count).flat_map(|index| {
        let (app, cpu) =
            (format!("app{index}"), random.pick(&[50, 100, 250, 500, 750, 1000, 1500, 2000, 3000, 4000]));
        let size = [cpu, cpu * random.pick(&[1, 2, 2, 4, 4, 8, 12]) * 128 / 125, 0];
        let more = [json!({}), spread(&app, labels::ZONE), json!({}), apart(&app)][index % 4].clone();
        deployment(&app, size, more, random.pick(&[1, 2, 3, 3, 5, 8, 12, 20, 40, 60]))
    });
    with_daemons(Snapshot { pending: pending.collect(), pools: vec![pool(false)], ..Snapshot::default() })
}

/// As under a vertical autoscaler: no two pods are alike.
fn many_sizes(count: usize) -> Snapshot {
    let mut random = Random(2);
    let pending = (0..count).flat_map(|index| {
        let cpu = 50 + random.below(8000);
        deployment(&format!("app{index}"), [cpu, cpu * (500 + random.below(8000)) / 1000, 0], json!({}), 1)
    });
    with_daemons(Snapshot { pending: pending.collect(), pools: vec![pool(false)], ..Snapshot::default() })
}

/// 2,000 nearly full nodes of 25 pods each, and 400 deployments to add.
fn crowded_cluster() -> Snapshot {
    let running = (0..500).flat_map(|index| {
        let app = format!("old{index}");
        deployment(&app, [600, 2048, 0], if index % 4 == 0 { apart(&app) } else { json!({}) }, 100)
    });
    let node = |index: usize| Node {
        name: format!("node{index}"),
        labels: [
            (labels::HOSTNAME.to_owned(), format!("node{index}")),
            (labels::ZONE.to_owned(), builtin::ZONES[index % 3].to_owned()),
        ]
        .into(),
        allocatable: Resources::from_iter([(CPU, 15_890), (MEMORY, 57 * GIB), (PODS, 234)]),
        ..Node::default()
    };
    let mut nodes: Vec<_> = (0..2000).map(node).collect();
    running.enumerate().for_each(|(index, pod)| nodes[index % 2000].pods.push(pod));
    Snapshot { nodes, ..deployments(400) }
}

/// The distribution of Karpenter's scheduling benchmark, on its 400 made-up types.
fn mix(count: usize) -> Snapshot {
    const VALUES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
    let (mut random, mut templates) = (Random(42), HashMap::new());
    let pending = (0..count).map(|index| {
        let size =
            [random.pick(&[100, 250, 500, 1000, 1500]), random.pick(&[100, 256, 512, 1024, 2048, 4096]), 0];
        let draw = (index * 5 / count, random.pick(&VALUES), random.pick(&VALUES), size);
        let template = templates.entry(draw).or_insert_with(|| {
            let (own, other, friends) =
                (json!({"my-label": draw.1}), json!({"my-label": draw.2}), json!({"my-affinity": draw.1}));
            let (labels, more) = match draw.0 {
                0 => (own, json!({})),
                1 => (own, spread_by(&other, labels::ZONE)),
                2 => (own, spread_by(&other, labels::HOSTNAME)),
                3 => (friends.clone(), affinity("podAffinity", &friends, labels::ZONE)),
                _ => (json!({"app": "nginx"}), apart("nginx")),
            };
            replicas("", &labels, &spec(size, more), 1).remove(0)
        });
        Pod { key: PodKey::new("default", &format!("pod-{index}")), ..template.clone() }
    });
    let pool = Pool {
        name: "default".to_owned(),
        instance_types: made_up_types(),
        limits: Resources::from_iter([(CPU, 10_000_000_000), (MEMORY, 10_000_000 * GIB)]),
        ..Pool::default()
    };
    Snapshot { pending: pending.collect(), pools: vec![pool], ..Snapshot::default() }
}

fn made_up_types() -> Arc<[InstanceType]> {
    let made_up = |n: i64| {
        let price = Price::from_nanodollars((n * (100_000_000 + 2 * GIB / 10)) as u64);
        let places = [(1, CapacityType::Spot), (2, CapacityType::Spot)]
            .into_iter()
            .chain((1..4).map(|zone| (zone, CapacityType::OnDemand)));
        let offerings = places
            .map(|(zone, capacity_type)| Offering::new(format!("test-zone-{zone}"), capacity_type, price));
        let facts = InstanceFacts {
            name: format!("fake-it-{}", n - 1),
            architecture: "amd64".to_owned(),
            ..InstanceFacts::default()
        };
        let mut known = InstanceType::new(&facts, &NodeSettings::new("test"), offerings.collect());
        known.capacity = Resources::from_iter([(CPU, 1000 * n), (MEMORY, 2 * n * GIB), (PODS, 10 * n)]);
        known.allocatable = known.capacity.clone();
        known.allocatable.subtract(&Resources::from_iter([(CPU, 100), (MEMORY, 10 * MIB)]));
        known
    };
    (1..=400).map(made_up).collect()
}
