//! What the API server refuses and fills in, with no controller running.

use keelson_sandbox::Options;
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

#[tokio::test]
async fn bad_manifests_are_refused_by_name_and_good_ones_get_karpenters_defaults() {
    let fleet = Fleet::start(Options::api_only()).await;
    fleet.install_karpenter_crds().await;
    for (manifest, named) in bad_pools().into_iter().chain(bad_classes()) {
        let refusal = format!("{:#}", fleet.apply(&manifest.to_string()).await.expect_err(named));
        assert!(refusal.contains(named), "{refusal}");
    }

    let budget =
        json!({"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h", "reasons": ["Drifted"]});
    let full = json!({"limits": {"cpu": 1000, "memory": "1Ti"}, "disruption": {"consolidateAfter": "Never", "budgets": [budget]}});
    let custom = json!({"amiFamily": "Custom", "amiSelectorTerms": [{"name": "mine-*", "owner": "self"}, {"id": "ami-1"}]});
    fleet
        .put([
            pool("plain", "plain", json!({"disruption": null})),
            pool("full", "plain", full),
            class("plain", json!({})),
            class("custom", custom),
        ])
        .await;
    let (plain, class) = (fleet.get(POOLS, "plain").await, fleet.get(CLASSES, "plain").await);
    assert_eq!(
        plain["spec"]["disruption"],
        json!({"consolidateAfter": "0s", "consolidationPolicy": "WhenEmptyOrUnderutilized", "budgets": [{"nodes": "10%"}]})
    );
    assert_eq!(plain["spec"]["template"]["spec"]["expireAfter"], "720h");
    assert_eq!(class["spec"]["metadataOptions"]["httpTokens"], "required");

    let made_static = fleet.apply(&pool("plain", "plain", json!({"replicas": 1})).to_string()).await;
    assert!(format!("{:#}", made_static.unwrap_err()).contains("replicas cannot be added"));
}

fn bad_pools() -> Vec<(Value, &'static str)> {
    let requiring = |requirement| json!({"template": {"spec": {"requirements": [requirement]}}});
    let budget = |budget| json!({"disruption": {"consolidateAfter": "0s", "budgets": [budget]}});
    let specs = [
        (requiring(json!({"key": "a", "operator": "In"})), "the operator In needs a value"),
        (
            requiring(json!({"key": "a", "operator": "Gt", "values": ["x"]})),
            "exactly one value, a whole number",
        ),
        (
            requiring(json!({"key": "a", "operator": "In", "values": ["x"], "minValues": 2})),
            "minValues is larger",
        ),
        (requiring(one_of("karpenter.k8s.aws/instance-famly", &["m5"])), "is restricted"),
        (
            json!({"template": {"metadata": {"labels": {"karpenter.sh/nodepool": "a"}}}}),
            "set from the pool's name",
        ),
        (json!({"template": {"spec": {"expireAfter": "30d"}}}), "spec.template.spec.expireAfter"),
        (json!({"limits": {"memory": "1GB"}}), "spec.limits.memory"),
        (json!({"weight": 0}), "spec.weight"),
        (budget(json!({"nodes": "101%"})), "spec.disruption.budgets[0].nodes"),
        (budget(json!({"nodes": "1", "schedule": "@daily"})), "schedule and duration must be set together"),
    ];
    specs.map(|(spec, named)| (pool("bad", "plain", spec), named)).into()
}

fn bad_classes() -> Vec<(Value, &'static str)> {
    let specs = [
        (json!({"instanceProfile": "too"}), "exactly one of role, instanceProfile and"),
        (json!({"subnetSelectorTerms": null}), "subnetSelectorTerms or subnetRefs is needed"),
        (json!({"subnetRefs": [{"from": {"name": "a"}}]}), "needs from.name and from.namespace"),
        (json!({"amiSelectorTerms": [{"alias": "al2023"}]}), "followed by @ and a version"),
        (json!({"amiSelectorTerms": [{"id": "ami-1"}]}), "amiFamily is needed without an alias"),
        (json!({"amiFamily": "AL2"}), "amiFamily must be the alias's family"),
        (json!({"tags": {"karpenter.sh/nodepool": "a"}}), "the autoscaler sets"),
        (
            json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"iops": 1}}]}),
            "a volumeSize or a snapshotID",
        ),
    ];
    specs.map(|(spec, named)| (class("bad", spec), named)).into()
}
