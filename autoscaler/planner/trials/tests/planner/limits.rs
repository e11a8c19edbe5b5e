//! A huge pod is refused by name, and the others are planned as if it were not there.

use keelson_planner::*;
use serde_json::{Map, Value, json};

use crate::fixtures::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn many(count: usize, item: impl Fn(String) -> Value) -> Vec<Value> {
    (0..count).map(|number| item(format!("a{number}"))).collect()
}

fn ones(names: impl Iterator<Item = String>) -> Map<String, Value> {
    names.map(|name| (name, json!("1"))).collect()
}

/// Why each of the odd pods gets no node.
fn refusals_beside_others(odd: Vec<Pod>) -> Vec<String> {
    let others = web(5, "cpu=1 memory=1Gi", json!({}));
    let alone = audited(&snapshot(others.clone(), vec![m5()]));
    let together = audited(&snapshot([others, odd.clone()].concat(), vec![m5()]));
    assert_eq!((&together.nodes, together.unschedulable.len()), (&alone.nodes, odd.len()));
    together.unschedulable.iter().map(|each| each.reason.to_string()).collect()
}

#[test]
fn a_list_beyond_its_limit_is_named_and_binds_no_other_pod() {
    let node_term = |key| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
    let pod_term = |key| json!({"topologyKey": key, "labelSelector": {}, "namespaceSelector": {}});
    let weighted = |key| json!({"weight": 1, "podAffinityTerm": pod_term(key)});
    let spread = |key| json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let on_nodes = |terms| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
    let not_in = |values| json!({"key": "a", "operator": "NotIn", "values": values});
    let container = |more| json!({"containers": [both(json!({"name": "main"}), more)]});
    let numbered = |count| (0..count).map(|number| format!("example.com/a{number}"));
    let ports = Vec::from_iter((1..=3000).map(|port| json!({"containerPort": port, "hostPort": port})));
    let wide = both(pod_term("a".to_owned()), json!({"namespaces": many(6000, Value::from)}));
    // It would have every other pod settle its type.
    let binding = json!({"podAntiAffinity": {PREFERRED: [weighted(labels::INSTANCE_TYPE.to_owned())]}});
    for (more, words) in [
        (
            json!({"nodeSelector": ones(numbered(3000)), "affinity": binding}),
            "nodeSelector is not supported: it has 3000 labels, and the limit is 64",
        ),
        (on_nodes(many(3000, node_term)), "3000 terms"),
        (
            on_nodes(vec![json!({"matchExpressions": many(3000, |it| not_in(json!([it])))})]),
            "3000 expressions",
        ),
        (
            on_nodes(vec![json!({"matchExpressions": [not_in(json!(many(6000, Value::from)))]})]),
            "6000 values",
        ),
        (
            json!({"affinity": {"podAffinity": {REQUIRED: many(3000, pod_term)}}}),
            "podAffinity is not supported: it has 3000 terms",
        ),
        (
            json!({"affinity": {"podAntiAffinity": {PREFERRED: many(3000, weighted)}}}),
            "podAntiAffinity is not supported: it has 3000 terms",
        ),
        (json!({"affinity": {"podAntiAffinity": {REQUIRED: [wide]}}}), "6000 keys, values and namespaces"),
        (json!({"topologySpreadConstraints": many(3000, spread)}), "3000 constraints"),
        (
            json!({"tolerations": many(3000, |key| json!({"key": key}))}),
            "tolerations is not supported: it has 3000 items",
        ),
        (
            json!({"volumes": many(3000, |name| json!({"name": name}))}),
            "volumes is not supported: it has 3000 items",
        ),
        (json!({"initContainers": many(3000, |name| json!({"name": name}))}), "3001 containers"),
        (container(json!({"resources": {"limits": ones(numbered(3000))}})), "3000 kinds of resource"),
        (container(json!({"ports": ports})), "3000 host ports"),
    ] {
        let mut whole = spec("cpu=1", json!({}));
        whole.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let refusal = refusals_beside_others(replicas("huge", 1, whole)).remove(0);
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn many_pods_with_made_up_resources_are_each_told_theirs() {
    let asking = |number| {
        replicas(&format!("odd{number:03}"), 1, spec(&format!("example.com/a{number}=1"), json!({})))
    };
    for (number, refusal) in refusals_beside_others((0..500).flat_map(asking).collect()).iter().enumerate() {
        assert!(
            refusal.contains(&format!("example.com/a{number} ")) && refusal.ends_with("has it"),
            "{refusal}"
        );
    }
}
