//! Objects for tests: a class `general` with subnets in the zones `a` and `b`, and a pool `default`.

use std::collections::BTreeMap;
use std::sync::Arc;

use clap::Parser;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use keelson_api::karpenter::names::{condition as types, label};
use keelson_api::karpenter::{EC2NodeClass, NodeClaim, NodePool};
use keelson_planner::catalogue::builtin;
use keelson_planner::{CapacityType, NodeSettings};
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::aws::{ListedType, Reservation, Subnet};
use crate::catalogue::Market;
use crate::cluster::{Cluster, Pod, Watched};
use crate::launch::Launch;
use crate::node_class::{ClusterAccess, Resolution, ResolvedClass};
use crate::options::Options;

pub const RUNNING: [&str; 3] = [types::LAUNCHED, types::REGISTERED, types::INITIALIZED];

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Every fixture was made at second 0.
pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

pub fn merged(base: Value, over: Value) -> Value {
    let (Value::Object(mut base), Value::Object(over)) = (base, over.clone()) else { return over };
    for (key, value) in over {
        let old = base.remove(&key).unwrap_or_default();
        base.insert(key, merged(old, value));
    }
    base.into()
}

fn object<K: DeserializeOwned>(name: &str, base: Value, fields: Value) -> K {
    let metadata =
        json!({"metadata": {"name": name, "uid": name, "generation": 1, "creationTimestamp": at(0)}});
    serde_json::from_value(merged(merged(metadata, base), fields)).unwrap()
}

pub fn options() -> Options {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        options: Options,
    }
    Command::parse_from(["keelson"]).options
}

pub fn class() -> EC2NodeClass {
    class_with(json!({}))
}

pub fn class_with(spec: Value) -> EC2NodeClass {
    let base = json!({"spec": {"role": "nodes", "amiSelectorTerms": [{"alias": "al2023@latest"}]}});
    object("general", base, json!({"spec": spec}))
}

fn class_ref() -> Value {
    json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"})
}

pub fn pool_with(spec: Value) -> NodePool {
    let template = json!({"spec": {"nodeClassRef": class_ref(), "requirements": [], "expireAfter": "720h"}});
    object("default", json!({"spec": {"template": template}}), json!({"spec": spec}))
}

/// A claim of the pool that has come through these steps. Its node has its name.
pub fn claim(name: &str, steps: &[&str], fields: Value) -> NodeClaim {
    let conditions: Vec<_> = steps.iter().map(|step| json!({"type": step, "status": "True"})).collect();
    let status = json!({
        "conditions": conditions,
        "providerID": steps.contains(&types::LAUNCHED).then(|| format!("aws:///a/i-{name}")),
        "nodeName": steps.contains(&types::REGISTERED).then_some(name),
    });
    let spec = json!({"nodeClassRef": class_ref(), "requirements": []});
    object(
        name,
        json!({"metadata": {"labels": {label::NODE_POOL: "default"}}, "spec": spec, "status": status}),
        fields,
    )
}

pub fn claim_for(instance_types: &[&str], capacity_types: &[&str]) -> NodeClaim {
    let one_of = |key, values| json!({"key": key, "operator": "In", "values": values});
    let requirements =
        [one_of(label::INSTANCE_TYPE, instance_types), one_of(label::CAPACITY_TYPE, capacity_types)];
    claim("a", &[], json!({"spec": {"requirements": requirements}}))
}

pub fn node(name: &str, fields: Value) -> core::Node {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "2", "pods": "10"}});
    object(name, json!({"spec": {"providerID": format!("aws:///a/i-{name}")}, "status": status}), fields)
}

pub fn k8s_pod(name: &str, fields: Value) -> core::Pod {
    object(name, json!({"metadata": {"namespace": "default"}, "spec": {"containers": []}}), fields)
}

pub fn pod(name: &str, fields: Value) -> Pod {
    Pod::from_k8s(&k8s_pod(name, fields))
}

pub fn daemon_set(name: &str, pod_spec: Value) -> k8s_openapi::api::apps::v1::DaemonSet {
    let template = json!({"spec": merged(json!({"containers": []}), pod_spec)});
    object(
        name,
        json!({"metadata": {"namespace": "default"}}),
        json!({"spec": {"selector": {}, "template": template}}),
    )
}

pub fn unschedulable() -> Value {
    json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}})
}

pub fn nominated_by(manager: &str, node: &str) -> Value {
    let entry = json!({"manager": manager, "fieldsV1": {"f:status": {"f:nominatedNodeName": {}}}});
    json!({"metadata": {"managedFields": [entry]}, "status": {"nominatedNodeName": node}})
}

pub fn owned_by(kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "x", "uid": "x", "apiVersion": "", "controller": true}]}})
}

pub fn cluster_access() -> ClusterAccess {
    ClusterAccess {
        name: "prod".into(),
        endpoint: "https://api.example".into(),
        certificate_authority: "Y2E=".into(),
        service_cidr: "10.100.0.0/16".into(),
        dns_address: Some("10.100.0.10".into()),
    }
}

pub fn resolved_class() -> Arc<ResolvedClass> {
    let subnet = |(id, zone): (&str, &str)| Subnet { id: id.into(), zone: zone.into(), ..Subnet::default() };
    let image = |arch: &str| {
        let requirement = json!({"key": label::ARCH, "operator": "In", "values": [arch]});
        serde_json::from_value(json!({"id": format!("ami-{arch}"), "requirements": [requirement]})).unwrap()
    };
    Arc::new(ResolvedClass {
        name: "general".into(),
        spec: class().spec,
        settings: NodeSettings::new("us-east-1"),
        subnets: [("subnet-a1", "a"), ("subnet-b1", "b"), ("subnet-a2", "a")].map(subnet).into(),
        security_group_ids: vec!["sg-1".into()],
        images: ["amd64", "arm64"].map(image).into(),
        has_empty_image_term: false,
        reservations: Vec::new(),
        placement: None,
        instance_profile: "profile".into(),
        access: cluster_access(),
    })
}

/// For an m5.large in the zone `a`.
pub fn reservation(id: &str, free: u32) -> Reservation {
    Reservation {
        id: id.into(),
        instance_type: "m5.large".into(),
        zone: "a".into(),
        kind: "default".into(),
        platform: "Linux/UNIX".into(),
        tenancy: "default".into(),
        free,
        counted: at(0),
        ..Reservation::default()
    }
}

pub fn market() -> Market {
    let listed = builtin::rows().map(|(facts, _)| ListedType {
        facts,
        capacity_types: vec![CapacityType::Spot, CapacityType::OnDemand],
        zones: ["a", "b", "c"].map(str::to_owned).into(),
        ..ListedType::default()
    });
    let mut market = Market::default();
    market.set_types(listed.collect());
    market
}

pub fn launch(claim: &NodeClaim) -> Launch {
    let (class, mut market) = (resolved_class(), market());
    let offers = market.offers(&class);
    Launch::new(claim, class, &offers, market.shortages(), &mut Default::default()).unwrap()
}

/// Has the class, ready, and nothing else.
pub fn cluster() -> Cluster {
    let mut cluster = Cluster::new(Default::default());
    put(&mut cluster, class());
    let resolution =
        Resolution { uid: Some("general".into()), generation: Some(1), outcome: Ok(resolved_class()) };
    cluster.resolutions.insert("general".into(), resolution);
    cluster
}

pub fn put<K: Watched>(cluster: &mut Cluster, object: K) {
    let meta = object.meta().clone();
    let kept = object.keep(cluster);
    K::store(cluster).put(&meta, Ok(kept));
    cluster.around.admit_daemon_sets();
}

/// `i-a`, an m5.large on demand in the zone `a`.
pub fn instance() -> crate::aws::Instance {
    crate::aws::Instance {
        id: "i-a".into(),
        instance_type: "m5.large".into(),
        zone: "a".into(),
        subnet: None,
        capacity_type: keelson_planner::CapacityType::OnDemand,
        reservation: None,
        image_id: None,
        clusters: Vec::new(),
        launch_id: None,
        launched: Some(at(0)),
        phase: keelson_runtime::manager::Phase::Ready,
        end_reason: None,
    }
}
