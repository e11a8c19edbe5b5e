//! docs/migrating.md, there and back, from a cluster that is written as ACK and Karpenter leave one.

use std::fs;

use keelson_sandbox::wait_for_within;

use super::*;
use crate::preview::doctor::SLOW;

const THEIRS: [&str; 3] = ["vpc/example", "subnet/example", "securitygroup/example"];

#[tokio::test]
async fn the_guide_leads_there_and_back_with_no_write_drift_or_eviction() {
    let fleet = &Fleet::start(Options::with_keelson(KEELSON)).await;
    install_their_crds(fleet).await;
    build_as_they_would(fleet).await;
    let before = fleet.nodes_and_pods().await;
    fleet.gateway().reset_calls();

    crate::iam::assert_nothing_denied(fleet);
    let is_unhurried = |report: &String| !SLOW.iter().any(|words| report.contains(words));
    let check = async || fleet.follow(GUIDE, "Protect and check").await;
    let report =
        wait_for_within(Duration::from_secs(600), "a settled report", check, is_unhurried).await.unwrap();
    // The user's own probes, which the controller's policy need not allow.
    fleet.gateway().reset_denials();
    for words in [
        "Karpenter 1.14.0 can be taken over",
        "release kube-system/karpenter-crd would delete",
        "more: installed by another controller",
        "is ready to migrate",
    ] {
        assert!(report.contains(words), "{report}");
    }
    for object in ["crd/nodepools.karpenter.sh", "vpc/example", "nodepool/web", "ec2nodeclass/general"] {
        let refusal = fleet.kubectl(["delete", object, "--wait=false"]).output().await.unwrap().stderr;
        assert!(refusal.contains("protected during a migration"), "{object}: {refusal}");
    }
    fleet.follow(GUIDE, "Install").await;
    fleet.until_logged("autoscaler is standing down for Karpenter (Deployment kube-system/karpenter)").await;
    fleet.until_logged("VPC is standing down for ACK's ec2 controller").await;
    fleet.follow(GUIDE, "Stop Karpenter").await;
    let claim = fleet.list(CLAIMS, "").await.remove(0);
    fleet.until_staying(&claim, "Inherited", "would save money").await;
    fleet.follow(GUIDE, "Stop ACK").await;
    fleet.run("wait --for=condition=Ready --timeout=100s vpc/example subnet/example").await;
    let groups = ("ec2.services.k8s.aws", "v1alpha1", "securitygroups");
    fleet.until_condition(groups, "example", ("Ready", "False"), "spec.ingressRules").await;
    assert_eq!(
        (fleet.nodes_and_pods().await, fleet.evictions().await, fleet.writes()),
        (before, 0, Vec::new())
    );

    fleet.follow(GUIDE, "Repack").await;
    fleet.until_pool("web", |claims| types_of(claims) == ["m5.2xlarge", "m5.large"]).await;
    fleet.running("web", 6).await;
    fleet.follow(GUIDE, "Finish").await;
    hand_back(fleet).await;
}

/// Karpenter's are the templates of a release, as in its chart `karpenter-crd`.
async fn install_their_crds(fleet: &Fleet) {
    let (chart, of_ack) = (fleet.directory().join("karpenter-crd"), fleet.directory().join("ack-crds"));
    [chart.join("templates"), of_ack.clone()].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: karpenter-crd, version: 1.14.0}").unwrap();
    for file in fs::read_dir(CRDS).unwrap().map(Result::unwrap) {
        let mut crd: Value = serde_saphyr::from_str(&fs::read_to_string(file.path()).unwrap()).unwrap();
        crd["metadata"] = json!({"name": name(&crd)});
        let folder = match text_of(&crd["spec"]["group"]).as_str() {
            "karpenter.sh" | "karpenter.k8s.aws" => chart.join("templates"),
            "ec2.services.k8s.aws" | "services.k8s.aws"
                if crd["spec"]["names"]["kind"] != "PlacementGroup" =>
            {
                of_ack.clone()
            }
            _ => continue,
        };
        let spec =
            crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
        spec.as_object_mut().unwrap().remove("ipamPoolID");
        let rules = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations");
        if let Some(rules) = rules.and_then(Value::as_array_mut) {
            rules.retain(|rule| rule["fieldPath"] != ".spec.ipamPoolID");
        }
        fs::write(folder.join(file.file_name()), crd.to_string()).unwrap();
    }
    fleet.helm(["install", "karpenter-crd", "-n=kube-system"]).arg(chart).run().await.unwrap();
    fleet.install_crds([of_ack]).await.unwrap();
}

/// An overpriced node, and a security group with an edit that ACK ignored.
async fn build_as_they_would(fleet: &Fleet) {
    fleet.discoverable_network().await;
    let builder = fleet.controller_with(&["--resource-tags=services.k8s.aws/controller-version=ec2-1.25.1"]);
    fleet.apply(NETWORK).await.unwrap();
    let [pool, workload] = splittable("web", consolidating());
    fleet.put([class("general", json!({})), pool_of("web", &["m5.4xlarge"], json!({})), workload]).await;
    let claim = fleet.running("web", 6).await.remove(0);
    let is_named = |claim: &Value| annotation(claim, "karpenter.k8s.aws/tagged") == "true";
    wait_for("the instance's name", async || fleet.get(CLAIMS, &name(&claim)).await, is_named).await.unwrap();
    fleet.run(&format!("wait --for=condition=Ready --timeout=100s {}", THEIRS.join(" "))).await;
    builder.terminate().await.unwrap();

    fleet.run("delete instances,launchtemplates --all").await;
    fleet.leave_as_karpenter_does().await;
    for id in fleet.resources("").await {
        let keys = [
            ("Tag.1.Key", "keelson.dev/cluster"),
            ("Tag.2.Key", "keelson.dev/object"),
            ("Tag.3.Key", "keelson.dev/uid"),
        ];
        if ["vpc-", "subnet-", "sg-"].iter().any(|prefix| id.starts_with(prefix)) {
            fleet.gateway().ec2("DeleteTags", &[&keys[..], &[("ResourceId.1", &id)]].concat()).await.unwrap();
        }
    }
    let status = json!({"status": {"createRecord": null, "conditions": [{"type": "ACK.ResourceSynced", "status": "True"}]}});
    for object in THEIRS {
        fleet.run(&format!("annotate {object} keelson.dev/create-record- keelson.dev/spec-record-")).await;
        fleet.run(&format!("patch {object} --subresource=status --type=merge -p={status}")).await;
    }
    fleet.run(r#"patch securitygroup/example --type=merge -p={"spec":{"ingressRules":[]}}"#).await;
    fleet.run("create namespace ack-system").await;
    fleet.put([pool, ack("ack-system"), karpenter()]).await;
}

async fn hand_back(fleet: &Fleet) {
    let reference = json!([{"from": {"name": "example", "namespace": "default"}}]);
    let referring = class("referring", json!({"subnetSelectorTerms": null, "subnetRefs": reference}));
    let capped = merged(pool("capped", "referring", json!({})), json!({"spec": {"maxPodsPerNode": 20}}));
    let racks = json!({
        "apiVersion": "ec2.services.k8s.aws/v1alpha1", "kind": "PlacementGroup", "metadata": {"name": "racks"},
        "spec": {"groupName": "racks", "strategy": "spread"},
    });
    fleet.put([referring, capped, racks, vpc("ours", "10.1.0.0/16")]).await;
    fleet
        .run("wait --for=condition=Ready --timeout=100s nodepool/capped vpc/ours placementgroup/racks")
        .await;
    fleet.until_count(INSTANCES, "", 2).await;
    let command = |flags: &[&str]| fleet.command(KEELSON).arg("hand-back").args(flags);
    assert!(command(&[]).output().await.unwrap().stderr.contains("keelson would undo this"));
    let listed =
        command(&["--dry-run", "--crds"]).arg(fleet.directory().join("ack-crds")).run().await.unwrap();
    assert!(listed.contains("PlacementGroup default/racks: the old controller lacks this kind"), "{listed}");
    let before = fleet.nodes_and_pods().await;

    let said = fleet.follow(GUIDE, "Back to Karpenter").await;
    let subnet = fleet.run("get subnet/example -o=jsonpath={.status.subnetID}").await;
    for words in [
        &format!("subnetSelectorTerms: [{{id: {subnet}}}]"),
        "NodePool capped: the old controller lacks spec.maxPodsPerNode",
    ] {
        assert!(said.contains(words), "{said}");
    }
    let class = fleet.get(CLASSES, "referring").await;
    assert_eq!(
        [&class["spec"]["subnetSelectorTerms"], &class["spec"]["subnetRefs"]],
        [&json!([{"id": subnet}]), &Value::Null]
    );
    assert_eq!((fleet.list(INSTANCES, "").await.len(), fleet.list(TEMPLATES, "").await.len()), (0, 0));
    assert!(fleet.get(POOLS, "web").await["metadata"]["finalizers"].is_null());

    // As a controller that was killed in the middle of a move leaves a node.
    let node = name(&fleet.list(NODES, "pool=web").await[0]);
    fleet.run(&format!("taint node {node} {LEAVING}:PreferNoSchedule {DISRUPTED}:NoSchedule")).await;
    fleet.run(&format!("annotate node {node} keelson.dev/held-until=2030-01-01T00:00:00Z")).await;
    fleet.run(&format!("cordon {node}")).await;
    let is_cordoned =
        |node: &Value| node["spec"]["taints"].as_array().is_some_and(|taints| taints.len() == 3);
    wait_for("the cordon's taint", async || fleet.get(NODES, &node).await, is_cordoned).await.unwrap();
    let said = command(&["--groups=autoscaler"]).run().await.unwrap();
    assert_eq!(said.lines().filter(|line| line.contains("removed")).count(), 1, "{said}");
    let spec = fleet.get(NODES, &node).await["spec"].take();
    let karpenters_own = json!([{"key": DISRUPTED, "effect": "NoSchedule"}]);
    assert!(spec["unschedulable"].is_null() && spec["taints"] == karpenters_own, "{spec}");

    fleet.gateway().reset_calls();
    let said = fleet.follow(GUIDE, "Back to ACK").await;
    assert!(said.contains("SecurityGroup default/example: it is not ready"), "{said}");
    assert_eq!(fleet.writes(), ["DeleteTags"; 2]);
    let filled = [
        "vpc/ours -o=jsonpath={.spec.enableNetworkAddressUsageMetrics}",
        "subnet/example -o=jsonpath={.spec.hostnameType}",
    ];
    for (field, value) in filled.into_iter().zip(["false", "ip-name"]) {
        assert_eq!(fleet.run(&format!("get {field}")).await, value);
    }
    let keys = fleet.tag_keys().await;
    assert!(keys.contains("services.k8s.aws/namespace") && !keys.contains("keelson.dev/uid"), "{keys:?}");
    assert!(!fleet.run("get vpcs,subnets,securitygroups -o=yaml").await.contains("-record"));
    assert_eq!(fleet.nodes_and_pods().await, before);
}

#[test]
fn every_value_that_the_tables_lead_to_is_in_the_chart() {
    let values: Value = serde_saphyr::from_str(include_str!("../../../charts/keelson/values.yaml")).unwrap();
    let cells = GUIDE
        .split("| Karpenter's | keelson's |")
        .nth(1)
        .unwrap()
        .lines()
        .filter_map(|row| row.split(" | ").nth(1));
    let named: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(named.len() > 10);
    for value in named.into_iter().filter(|value| !value.starts_with("featureGates.")) {
        assert!(values.pointer(&format!("/{}", value.replace('.', "/"))).is_some(), "{value}");
    }
}
