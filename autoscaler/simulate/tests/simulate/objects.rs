//! Objects as a cluster returns them.

use keelson_simulate::{Report, Settings, simulate};
use serde_json::{Value, json};

use crate::file;

/// Merges `change` into the object. A null removes a field.
pub fn with(mut object: Value, change: Value) -> Value {
    let Value::Object(members) = change else { return change };
    for (name, member) in members {
        if member.is_null() {
            object[&name] = Value::Null;
            object.as_object_mut().unwrap().remove(&name);
        } else {
            object[&name] = with(object[&name].take(), member);
        }
    }
    object
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": name}, "spec": spec})
}

pub fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

pub fn pool_of(requirements: &[Value]) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    object("karpenter.sh/v1", "NodePool", "default", spec)
}

pub fn pool() -> Value {
    pool_of(&[one_of("karpenter.k8s.aws/instance-family", &["m5"])])
}

/// An m5.2xlarge of the pool, at $0.384 an hour.
pub fn node(name: &str) -> Value {
    let labels = json!({
        "karpenter.sh/nodepool": "default",
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.k8s.aws/instance-hypervisor": "nitro",
        "node.kubernetes.io/instance-type": "m5.2xlarge",
        "topology.kubernetes.io/zone": "eu-west-1b",
        "kubernetes.io/hostname": name,
    });
    let size = json!({"cpu": 8, "memory": "30Gi", "pods": "58"});
    let status = json!({"capacity": size, "allocatable": size});
    with(object("v1", "Node", name, json!({})), json!({"metadata": {"labels": labels}, "status": status}))
}

pub fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({"metadata": {"labels": labels}}))
}

pub fn pod(name: &str, node: &str, cpu: &str) -> Value {
    let containers = json!([{"name": "a", "resources": {"requests": {"cpu": cpu, "memory": "3Gi"}}}]);
    object("v1", "Pod", name, json!({"nodeName": node, "containers": containers}))
}

pub fn owned(pod: Value, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    with(pod, json!({"metadata": {"ownerReferences": [owner], "labels": {"pod-template-hash": "5d"}}}))
}

/// Two nodes that one m5.xlarge, at $0.192, could stand in for.
pub fn cluster() -> Vec<Value> {
    vec![pool(), node("a"), node("b"), pod("one", "a", "1"), pod("two", "b", "1")]
}

pub fn dump(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

pub fn report(objects: &[Value]) -> Report {
    simulate(&file(&dump(objects)), &Settings { price_constraints: true, ..Settings::default() }).unwrap()
}
