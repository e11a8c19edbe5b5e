//! What constraints cost.

use serde_json::{Value, json};

use crate::objects::*;
use crate::{POOL, as_json, json_of};

const TYPE: &str = "node.kubernetes.io/instance-type";

/// What a family costs for four small pods, which one m5.large at $0.096 holds if nothing is in the way.
fn cost(family: &str, pod_spec: Value, more: &[Value]) -> Option<f64> {
    let container = json!({"name": "a", "resources": {"requests": {"cpu": "400m"}}});
    let spec = with(json!({"containers": [container]}), pod_spec);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
    let mut objects =
        vec![object("apps/v1", "Deployment", "web", json!({"replicas": 4, "template": template}))];
    objects.extend_from_slice(more);
    let report = json_of(&report(&objects));
    let costs = report["constraints"].as_array().unwrap();
    assert!(costs.is_sorted_by(|a, b| a["usdPerHour"].as_f64() >= b["usdPerHour"].as_f64()));
    costs.iter().find(|cost| cost["constraint"] == family)?["usdPerHour"].as_f64()
}

#[test]
fn each_rule_of_pods_costs_the_nodes_that_it_adds() {
    let selector = json!({"matchLabels": {"app": "web"}});
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [apart]});
    let spread = |when| {
        json!({"topologySpreadConstraints": [{"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1,
               "whenUnsatisfiable": when, "labelSelector": selector}]})
    };
    let port = json!({"containers": [{"name": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    for (family, spec, expected) in [
        ("anti-affinity", json!({"affinity": {"podAntiAffinity": required}}), 0.288),
        ("topology spread", spread("DoNotSchedule"), 0.192),
        ("preferences", spread("ScheduleAnyway"), 0.192),
        ("host ports", port, 0.288),
    ] {
        assert_eq!(cost(family, spec, &[pool()]), Some(expected), "{family}");
        assert_eq!(cost(family, json!({}), &[pool()]), None, "{family}");
    }
}

#[test]
fn each_rule_of_pools_costs_the_cheaper_nodes_that_it_forbids() {
    let either = one_of(TYPE, &["m5.large", "m6g.large"]);
    let intel = pool_of(&[either, one_of("kubernetes.io/arch", &["amd64"])]);
    assert_eq!(cost("architecture", json!({}), &[intel]), Some(0.019));
    let capped = with(pool(), json!({"spec": {"maxPodsPerNode": 2}}));
    assert_eq!(cost("pods per node", json!({}), &[capped]), Some(0.096));

    let big = with(pool_of(&[one_of(TYPE, &["m5.xlarge"])]), json!({"metadata": {"name": "big"}}));
    let heavy = with(big.clone(), json!({"spec": {"weight": 10}}));
    assert_eq!(cost("pool weights", json!({}), &[pool(), heavy]), Some(0.096));
    let selector = json!({"nodeSelector": {"karpenter.sh/nodepool": "big"}});
    assert_eq!(cost("dedicated pools", selector, &[pool(), big]), Some(0.096));

    let (kind, zone) = ("karpenter.sh/capacity-type", "topology.kubernetes.io/zone");
    for (family, key, allowed, cheap) in
        [("capacity type", kind, "on-demand", "spot"), ("zones", zone, "us-east-1a", "us-east-1b")]
    {
        let spec = json!({"requirements": [one_of(key, &[cheap])], "priceAdjustment": "-50%"});
        let overlay = object("karpenter.sh/v1alpha1", "NodeOverlay", "deal", spec);
        let pool = pool_of(&[one_of(TYPE, &["m5.large"]), one_of(key, &[allowed])]);
        assert_eq!(cost(family, json!({}), &[pool, overlay]), Some(0.048), "{family}");
    }
}

#[test]
fn what_ties_pods_together_or_to_a_zone_and_what_caps_a_pool_have_their_price() {
    let sized = |cpu| json!([{"name": "a", "resources": {"requests": {"cpu": cpu}}}]);
    let term =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let together = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let small_or_huge = pool_of(&[one_of(TYPE, &["m5.xlarge", "m5.8xlarge"])]);
    let spec = json!({"containers": sized("1500m"), "affinity": together});
    assert_eq!(cost("pod affinity", spec, std::slice::from_ref(&small_or_huge)), Some(1.152));
    let one_node = with(small_or_huge, json!({"spec": {"limits": {"nodes": 1}}}));
    assert_eq!(cost("pool limits", json!({"containers": sized("1500m")}), &[one_node]), Some(1.152));

    let zone = "topology.kubernetes.io/zone";
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"volumeName": "disk"}));
    let volume = labelled(object("v1", "PersistentVolume", "disk", json!({})), json!({zone: "us-east-1b"}));
    let mounts = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let db = with(pod("db", "", "100m"), json!({"spec": {"volumes": mounts}}));
    let elsewhere = json!({"nodeSelector": {zone: "us-east-1a"}});
    assert_eq!(cost("volumes", elsewhere, &[pool(), claim, volume, db]), Some(0.096));
}

#[test]
fn room_for_daemons_and_buffers_has_its_price_and_an_unplanned_pod_hides_none() {
    let template = json!({"spec": {"containers": pod("", "", "1")["spec"]["containers"]}});
    let agent = object("apps/v1", "DaemonSet", "agent", json!({"template": template}));
    // It fits an m5.24xlarge only once the DaemonSet is gone.
    assert_eq!(cost("DaemonSets", json!({}), &[pool(), agent, pod("huge", "", "95")]), Some(0.096));
    let spec =
        json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}, "replicas": 4});
    let buffer = object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "warm", spec);
    assert_eq!(cost("capacity buffers", json!({}), &[pool(), buffer]), Some(0.096));
}

#[test]
fn plain_manifests_are_planned_once_and_keep_their_fields() {
    let report = as_json(&[POOL, &pod("one", "", "1").to_string()]);
    let fields: Vec<_> = report.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(fields.len(), 6, "{fields:?}");
    assert!(!fields.contains(&"constraints") && !fields.contains(&"comparison"));
}
