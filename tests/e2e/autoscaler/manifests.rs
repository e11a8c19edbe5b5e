//! Manifests as users write them. Each takes fields to merge over its defaults.

use keelson_sandbox::fixtures;
use serde_json::{Value, json};

pub const DISCOVERY: &str = fixtures::DISCOVERY.0;
pub const TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// A null removes a key.
pub fn merged(base: Value, over: Value) -> Value {
    let (Value::Object(mut base), Value::Object(over)) = (base, over.clone()) else { return over };
    for (key, value) in over {
        let old = base.remove(&key).unwrap_or_default();
        base.extend((!value.is_null()).then(|| (key, merged(old, value))));
    }
    base.into()
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn class(name: &str, spec: Value) -> Value {
    merged(fixtures::node_class(name), json!({"spec": spec}))
}

pub fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// On demand in the m5, c5 and r5 families, whose list prices the tests know. Its nodes have the label `pool`,
/// and stay until they are empty.
pub fn pool(name: &str, class: &str, spec: Value) -> Value {
    let families = one_of("karpenter.k8s.aws/instance-family", &["m5", "c5", "r5"]);
    let template = json!({
        "metadata": {"labels": {"pool": name}},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class},
            "requirements": [families, one_of(CAPACITY_TYPE, &["on-demand"])],
        },
    });
    let disruption = json!({"consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty"});
    object(
        "karpenter.sh/v1",
        "NodePool",
        name,
        merged(json!({"template": template, "disruption": disruption}), spec),
    )
}

pub fn pod_spec(cpu: &str, memory: &str, spec: Value) -> Value {
    let container =
        json!({"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
    merged(json!({"containers": [container]}), spec)
}

/// Its pod fills most of a node with two cores.
pub fn filling(spec: Value) -> Value {
    pod_spec("1500m", "1Gi", spec)
}

pub fn in_pool(pool: &str) -> Value {
    json!({"nodeSelector": {"pool": pool}})
}

pub fn pod(name: &str, spec: Value) -> Value {
    merged(object("v1", "Pod", name, spec), json!({"metadata": {"labels": {"app": name}}}))
}

pub fn deployment(name: &str, replicas: u32, pod_spec: Value) -> Value {
    merged(workload("Deployment", name, pod_spec), json!({"spec": {"replicas": replicas}}))
}

pub fn workload(kind: &str, name: &str, pod_spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec});
    object("apps/v1", kind, name, json!({"selector": {"matchLabels": {"app": name}}, "template": template}))
}

/// Lets none of the app's pods be evicted.
pub fn strict_budget(app: &str) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        app,
        json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}}),
    )
}

pub fn overlay(name: &str, spec: Value) -> Value {
    object("karpenter.sh/v1alpha1", "NodeOverlay", name, spec)
}

pub fn buffer(name: &str, spec: Value) -> Value {
    object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, spec)
}

/// Fields for a pool whose nodes are of these types and capacity types.
pub fn of_types(types: &[&str], capacity_types: &[&str]) -> Value {
    json!({"template": {"spec": {"requirements": [one_of(TYPE, types), one_of(CAPACITY_TYPE, capacity_types)]}}})
}

/// Fields for a pod that shares no node with another of its app.
pub fn alone(app: &str) -> Value {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

/// Fields for a pod whose app is spread evenly over a label's values.
pub fn spread(app: &str, key: &str, when_unsatisfiable: &str) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    let rule = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when_unsatisfiable, "labelSelector": selector});
    json!({"topologySpreadConstraints": [rule]})
}

/// A pod that asks for this many of a device.
pub fn using(device: &str, count: u32, spec: Value) -> Value {
    let mut spec = pod_spec("100m", "100Mi", spec);
    spec["containers"][0]["resources"]["limits"] = json!({device: count});
    spec
}

/// A DaemonSet that makes its nodes report a device, given as `NAME=COUNT`.
pub fn device_plugin(name: &str, device: &str, spec: Value) -> Value {
    let template = json!({"metadata": {"annotations": {"keelson.dev/sandbox-device": device}}});
    merged(
        workload("DaemonSet", name, pod_spec("10m", "10Mi", spec)),
        json!({"spec": {"template": template}}),
    )
}

/// A claim of this name, and the volume that it is bound to, which attaches where the label has this value.
pub fn bound_volume(name: &str, (key, value): (&str, &str)) -> [Value; 2] {
    let volume = json!({
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [one_of(key, &[value])]}]}},
    });
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name});
    [object("v1", "PersistentVolume", name, volume), object("v1", "PersistentVolumeClaim", name, claim)]
}

pub fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

/// A ValidatingAdmissionPolicy, and the binding that enforces it.
pub fn denying_policy(name: &str, spec: Value) -> [Value; 2] {
    let version = "admissionregistration.k8s.io/v1";
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [
        object(version, "ValidatingAdmissionPolicy", name, spec),
        object(version, "ValidatingAdmissionPolicyBinding", name, binding),
    ]
}
