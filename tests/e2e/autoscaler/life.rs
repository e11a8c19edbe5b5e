//! The life of a fleet under the chart's RBAC, from one apply to a clean account.

use keelson_sandbox::{Options, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;
use crate::harness::KEELSON;
use crate::harness::ROOT;

const INSTANCES: Kind = ("ec2.services.k8s.aws", "v1alpha1", "instances");
const TEMPLATES: Kind = ("ec2.services.k8s.aws", "v1alpha1", "launchtemplates");
const SUBNETS: Kind = ("ec2.services.k8s.aws", "v1alpha1", "subnets");

#[tokio::test]
async fn pods_get_the_cheapest_nodes_and_every_way_of_removing_a_node_drains_it() {
    let fleet = Fleet::start(Options::with_keelson(KEELSON)).await;
    let chart = format!("{ROOT}/charts/keelson");
    let values = format!(
        "--set=settings.clusterName=sandbox,aws.region=us-east-1,aws.endpoint_url={}",
        fleet.aws_endpoint()
    );
    fleet
        .helm(["install", "keelson", &chart, "--namespace=keelson", "--create-namespace", "--wait", &values])
        .run()
        .await
        .unwrap();

    let web = pools_launch_what_their_pods_need(&fleet).await;
    mirrors_show_the_fleet_and_deleting_them_touches_no_node(&fleet, &web).await;
    an_empty_node_goes_unless_it_is_protected(&fleet).await;
    let web = a_deleted_node_is_replaced(&fleet, &web).await;
    a_deleted_pool_waits_for_a_disruption_budget(&fleet, &web).await;
    the_grace_period_overrides_do_not_disrupt(&fleet).await;

    fleet.run("delete subnet example --wait=false").await;
    fleet.until_condition(SUBNETS, "example", ("Ready", "False"), "EC2NodeClass general").await;
    fleet.run("delete nodepools,ec2nodeclasses --all").await;
    fleet
        .kubectl(["delete", "--ignore-not-found", "-f", &format!("{ROOT}/examples/network.yaml")])
        .run()
        .await
        .unwrap();
    assert_eq!(fleet.resources("").await, [""; 0]);
    fleet.until_count(INSTANCES, "", 0).await;
    fleet.until_count(TEMPLATES, "", 0).await;
    assert_eq!(
        fleet.list(NODES, "").await.iter().map(name).collect::<Vec<_>>(),
        [keelson_sandbox::SYSTEM_NODE]
    );
}

/// Returns the claim of `web`.
async fn pools_launch_what_their_pods_need(fleet: &Fleet) -> Value {
    let example = json!([{"from": {"name": "example", "namespace": "default"}}]);
    let by_reference = json!({
        "subnetSelectorTerms": null,
        "securityGroupSelectorTerms": null,
        "subnetRefs": example,
        "securityGroupRefs": example,
        "userData": "#!/bin/bash\necho 'it: \"works\"'\n",
        "kubelet": {"maxPods": 20},
    });
    let taint = json!({"key": "dedicated", "value": "batch", "effect": "NoSchedule"});
    let template =
        json!({"metadata": {"labels": {"node-role.kubernetes.io/batch": ""}}, "spec": {"taints": [taint]}});
    let on_batch =
        merged(in_pool("batch"), json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}));
    fleet
        .put([
            class("general", by_reference),
            pool("web", "general", json!({})),
            pool("batch", "general", json!({"weight": 50, "template": template})),
            workload("DaemonSet", "agent", pod_spec("500m", "100Mi", on_batch.clone())),
            deployment("web", 3, pod_spec("500m", "2Gi", json!({}))),
            deployment("job", 1, filling(on_batch)),
        ])
        .await;
    let missing = "spec.subnetRefs[0]: Subnet default/example does not exist";
    fleet.until_condition(POOLS, "web", ("Ready", "False"), missing).await;
    fleet.kubectl(["apply", "-f", &format!("{ROOT}/examples/network.yaml")]).run().await.unwrap();

    // 6 GiB rule out c5.large. The job would fit one, but not beside its DaemonSet.
    let (web, job) = (fleet.running("web", 3).await, fleet.running("job", 1).await);
    let priced = |claims: &[Value]| -> Vec<_> {
        claims
            .iter()
            .map(|it| [label(it, "pool"), label(it, TYPE), annotation(it, "keelson.dev/usd-per-hour")])
            .collect()
    };
    assert_eq!(priced(&web), [["web", "m5.large", "0.096"]]);
    assert_eq!(priced(&job), [["batch", "c5.xlarge", "0.17"]]);
    assert_eq!(name(&fleet.running("agent", 1).await[0]), name(&job[0]));
    assert_eq!(fleet.ever_launched().await, 2);
    assert!(fleet.run("get nodeclaims").await.contains("0.096"));

    let node = fleet.get(NODES, &text_of(&job[0]["status"]["nodeName"])).await;
    assert_eq!(
        (&node["spec"]["taints"], &node["status"]["capacity"]["pods"]),
        (&json!([taint]), &json!("20"))
    );
    assert_eq!(node["metadata"]["labels"]["node-role.kubernetes.io/batch"], "");
    assert_eq!(label(&node, "karpenter.sh/initialized"), "true");
    fleet.until_event(&name(&fleet.list(PODS, "app=job").await[0]), "Nominated", &name(&job[0])).await;
    let usage = async || fleet.get(POOLS, "batch").await["status"].clone();
    wait_for("the pool's usage", usage, |status| status["nodes"] == 1 && status["resources"]["cpu"] == "4")
        .await
        .unwrap();
    web[0].clone()
}

async fn mirrors_show_the_fleet_and_deleting_them_touches_no_node(fleet: &Fleet, web: &Value) {
    let mirror = async || fleet.get(INSTANCES, &name(web)).await;
    let mirror = wait_for("a mirror", mirror, |mirror| mirror["status"]["instanceID"] == instance_id(web))
        .await
        .unwrap();
    assert_eq!(
        (&mirror["metadata"]["namespace"], &mirror["metadata"]["finalizers"]),
        (&json!("keelson"), &Value::Null)
    );
    let (templates, before) = (fleet.resources("lt-").await, fleet.resources("").await);
    let shown = async || {
        fleet.list(TEMPLATES, "").await.iter().map(|it| text_of(&it["status"]["id"])).collect::<Vec<_>>()
    };
    wait_for("mirrors of the templates", shown, |ids| *ids == templates).await.unwrap();

    fleet.run("delete instances,launchtemplates --all --namespace=keelson").await;
    fleet.until_count(INSTANCES, "", 2).await;
    assert_eq!(fleet.resources("").await, before);
}

async fn an_empty_node_goes_unless_it_is_protected(fleet: &Fleet) {
    let claim = fleet.running("job", 1).await.remove(0);
    fleet.run("annotate nodes --selector=pool=batch karpenter.sh/do-not-disrupt=true").await;
    fleet.run("delete deployment job").await;
    fleet
        .until_event(&name(&claim), "DisruptionBlocked", "it has the annotation karpenter.sh/do-not-disrupt")
        .await;
    fleet.run("annotate nodes --selector=pool=batch karpenter.sh/do-not-disrupt-").await;
    fleet.until_count(CLAIMS, "pool=batch", 0).await;
    assert!(!fleet.resources("i-").await.contains(&instance_id(&claim)));
}

async fn a_deleted_node_is_replaced(fleet: &Fleet, old: &Value) -> Value {
    fleet.run("delete nodes --selector=pool=web").await;
    let new = fleet.running("web", 3).await;
    assert_ne!(name(&new[0]), name(old));
    assert_eq!(fleet.resources("i-").await, [instance_id(&new[0])]);
    assert_eq!(fleet.ever_launched().await, 3);
    new[0].clone()
}

async fn a_deleted_pool_waits_for_a_disruption_budget(fleet: &Fleet, old: &Value) {
    let grace = json!({"template": {"spec": {"terminationGracePeriod": "40s"}}});
    fleet.put([strict_budget("web"), pool("next", "general", grace)]).await;
    fleet.run("delete nodepool web").await;
    let blocked = fleet
        .until_condition(CLAIMS, &name(old), ("Drained", "Unknown"), "disruption budget web needs")
        .await;
    assert!(text_of(&blocked["message"]).contains("default/web-"), "{blocked}");
    assert_eq!(name(&fleet.running("web", 3).await[0]), name(old));

    fleet.run("delete poddisruptionbudget web").await;
    fleet.until_count(CLAIMS, "pool=web", 0).await;
    let new = fleet.running("web", 3).await;
    assert_eq!((new.len(), label(&new[0], "pool")), (1, "next".to_owned()));
    assert_eq!(fleet.ever_launched().await, 4);
}

async fn the_grace_period_overrides_do_not_disrupt(fleet: &Fleet) {
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    fleet.put([merged(pod("stubborn", pod_spec("10m", "10Mi", json!({}))), protected)]).await;
    let claim = name(&fleet.running("stubborn", 1).await[0]);
    fleet.run("delete deployment web --cascade=foreground").await;
    fleet.run(&format!("delete nodeclaim {claim} --wait=false")).await;
    fleet
        .until_event(
            &claim,
            "FailedDraining",
            "default/stubborn (it has the annotation karpenter.sh/do-not-disrupt)",
        )
        .await;
    fleet.until_event("stubborn", "Disrupted", "its node must end within its grace period").await;
    fleet.until_count(CLAIMS, "", 0).await;
}
