//! What marks a node as drifted, and tags in place. Budgets keep the nodes, so only the marks are judged.

use std::collections::BTreeMap;

use keelson_sandbox::{Fault, IMAGE_ID, Options, Process, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

const DRIFTED: (&str, &str) = ("Drifted", "True");
pub const OTHER_IMAGE: &str = "ami-0123456789abcdef2";
const FLAGS: [&str; 1] = ["--eks-control-plane"];

fn general(fields: Value) -> Value {
    let disks = json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "20Gi"}}]);
    let tags = json!({"team": "a", "old": "yes"});
    let base = json!({"blockDeviceMappings": disks, "tags": tags, "userData": "#!/bin/sh\n# hunter2"});
    class("general", merged(base, fields))
}

fn web(fields: Value) -> Value {
    let frozen = json!({"disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}});
    pool("web", "general", merged(frozen, fields))
}

#[tokio::test]
async fn drift_names_its_cause_and_neither_tags_nor_a_takeover_nor_an_older_crd_cause_it() {
    let fleet = Fleet::start(Options::default()).await;
    let (network, ()) = tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let controller = fleet.controller_with(&FLAGS);
    fleet.put([general(json!({})), web(json!({})), deployment("web", 2, filling(alone("web")))]).await;
    let claims = fleet.running("web", 2).await;

    each_edit_drifts_until_it_is_reverted(&fleet, &claims, &network[2]).await;
    assert_eq!(looks_at_instances(&fleet), 0, "the claims record all that is needed");
    let _controller = a_takeover_restamps(&fleet, &claims, controller).await;
    let retagged = tags_change_in_place_once_permitted(&fleet, &claims).await;
    a_minor_upgrade_changes_the_image(&fleet, &claims).await;
    a_pruned_field_is_no_edit(&fleet, &claims, retagged).await;
    assert_eq!(fleet.ever_launched().await, 2);
}

#[tokio::test]
async fn a_launch_that_is_repeated_after_an_edit_has_not_drifted() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let _controller = fleet.controller_with(&["--disable-dry-run"]);
    fleet.gateway().inject_mentioning("CreateFleet", "first-edition", Fault::error("ServiceUnavailable"));
    let edition = |name: &str| general(json!({"tags": {"team": name}}));
    fleet.put([edition("first-edition"), web(json!({})), deployment("web", 1, filling(alone("web")))]).await;
    let launch_id = |claim: &Value| claim["metadata"]["annotations"]["keelson.dev/launch-id"].clone();
    let is_sent = |claims: &Vec<Value>| claims.iter().any(|claim| launch_id(claim).is_string());
    let sent = wait_for("a launch", async || fleet.list(CLAIMS, "").await, is_sent).await.unwrap();

    fleet.put([edition("second-edition")]).await;
    let claim = fleet.running("web", 1).await.remove(0);
    assert_eq!(launch_id(&claim), launch_id(&sent[0]));
    let hash = "karpenter.k8s.aws/ec2nodeclass-hash";
    assert_eq!(annotation(&claim, hash), annotation(&fleet.get(CLASSES, "general").await, hash));
    assert!(is_current(&claim));
}

async fn until_drifted(fleet: &Fleet, claims: &[Value], reason: &str, text: &str) {
    for claim in claims {
        let found = fleet.until_condition(CLAIMS, &name(claim), DRIFTED, text).await;
        assert_eq!(found["reason"], reason);
    }
}

async fn until_all(fleet: &Fleet, what: &str, holds: impl Fn(&Value) -> bool) -> Vec<Value> {
    wait_for(what, async || fleet.list(CLAIMS, "").await, |claims| claims.iter().all(&holds)).await.unwrap()
}

fn is_current(claim: &Value) -> bool {
    condition(claim, "Drifted").is_null()
}

fn looks_at_instances(fleet: &Fleet) -> usize {
    let calls = fleet.gateway().calls_of("DescribeInstances").into_iter();
    let has = |call: &keelson_sandbox::Call, filter| call.parameters.values().any(|value| value == filter);
    calls.filter(|call| has(call, "instance-id") && has(call, "instance-state-name")).count()
}

async fn each_edit_drifts_until_it_is_reverted(fleet: &Fleet, claims: &[Value], vpc: &str) {
    let create = async |action, id, more: [(&str, &str); 2]| {
        let reply = fleet.gateway().ec2(action, &[("VpcId", vpc), more[0], more[1]]).await.unwrap();
        reply.text(id).to_owned()
    };
    let group =
        create("CreateSecurityGroup", "groupId", [("GroupName", "b"), ("GroupDescription", "b")]).await;
    let place = [("CidrBlock", "10.0.16.0/20"), ("AvailabilityZone", "us-east-1a")];
    let subnet = create("CreateSubnet", "subnet/subnetId", place).await;
    let larger = json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "50Gi"}}]);
    for (edited, reason, text) in [
        (
            web(json!({"template": {"metadata": {"labels": {"tier": "front"}}}})),
            "NodePoolDrifted",
            r#"spec.template.metadata.labels.tier from unset to "front""#,
        ),
        (web(of_types(&["m5.4xlarge"], &["on-demand"])), "RequirementsDrifted", "In [m5.4xlarge]"),
        (
            general(json!({"blockDeviceMappings": larger})),
            "NodeClassDrift",
            r#"spec.blockDeviceMappings[0].ebs.volumeSize from "20Gi" to "50Gi""#,
        ),
        (general(json!({"userData": "#!/bin/sh\n# hunter3"})), "NodeClassDrift", "spec.userData"),
        (
            general(json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": OTHER_IMAGE}]})),
            "AMIDrift",
            OTHER_IMAGE,
        ),
        (general(json!({"securityGroupSelectorTerms": [{"id": group}]})), "SecurityGroupDrift", &group),
        (general(json!({"subnetSelectorTerms": [{"id": subnet}]})), "SubnetDrift", "no longer selects"),
    ] {
        fleet.put([edited]).await;
        until_drifted(fleet, claims, reason, text).await;
        assert!(!json!(fleet.list(CLAIMS, "").await).to_string().contains("hunter"));
        fleet.put([general(json!({})), web(json!({}))]).await;
        until_all(fleet, &format!("{reason} to be taken back"), is_current).await;
    }
}

async fn a_takeover_restamps(fleet: &Fleet, claims: &[Value], controller: Process) -> Process {
    controller.kill();
    fleet
        .run(
            "annotate nodeclaims --all --overwrite karpenter.sh/nodepool-hash=1 karpenter.sh/nodepool-hash-version=v3 \
             karpenter.k8s.aws/ec2nodeclass-hash=2 karpenter.k8s.aws/ec2nodeclass-hash-version=v6 \
             keelson.dev/nodepool-fields- keelson.dev/ec2nodeclass-fields- keelson.dev/subnet-id- \
             keelson.dev/security-group-ids-",
        )
        .await;
    let controller = fleet.controller_with(&FLAGS);
    let stamps = |claim: &Value| {
        let keys = ["karpenter.sh/nodepool-hash", "karpenter.k8s.aws/ec2nodeclass-hash"];
        let records = ["keelson.dev/subnet-id", "keelson.dev/security-group-ids"];
        [keys, records].map(|keys| keys.map(|key| annotation(claim, key)))
    };
    let restamped = until_all(fleet, "new stamps", |claim| stamps(claim) == stamps(&claims[0])).await;
    assert!(restamped.iter().all(is_current));
    assert_eq!(looks_at_instances(fleet), 1);
    controller
}

/// By resource.
async fn tagged(fleet: &Fleet, key: &str) -> BTreeMap<String, String> {
    let filter = [("Filter.1.Name", "key"), ("Filter.1.Value.1", key)];
    let reply = fleet.gateway().ec2("DescribeTags", &filter).await.unwrap();
    let tags = reply.all("tagSet/item").into_iter();
    let tags = tags.map(|tag| (tag.text("resourceId").to_owned(), tag.text("value").to_owned()));
    tags.filter(|(id, _)| ["i-", "vol-", "eni-"].iter().any(|prefix| id.starts_with(prefix))).collect()
}

/// Returns the class's new fields.
async fn tags_change_in_place_once_permitted(fleet: &Fleet, claims: &[Value]) -> Value {
    let (gateway, instance) = (fleet.gateway(), instance_id(&claims[0]));
    // The sandbox leaves a launch's interfaces untagged.
    let described = gateway.ec2("DescribeInstances", &[("InstanceId.1", &instance)]).await.unwrap();
    let interface =
        described.text("reservationSet/item/instancesSet/item/networkInterfaceSet/item/networkInterfaceId");
    for (id, key, value) in [
        (interface, "karpenter.k8s.aws/ec2nodeclass", "general"),
        (interface, "karpenter.sh/nodepool", "web"),
        (interface, "kubernetes.io/cluster/sandbox", "owned"),
        (interface, "team", "a"),
        (&instance, "owner", "someone"),
    ] {
        gateway
            .ec2("CreateTags", &[("ResourceId.1", id), ("Tag.1.Key", key), ("Tag.1.Value", value)])
            .await
            .unwrap();
    }
    let of_a_pod =
        gateway.ec2("CreateVolume", &[("Size", "1"), ("AvailabilityZone", "us-east-1a")]).await.unwrap();
    let attach = [("VolumeId", of_a_pod.text("volumeId")), ("InstanceId", &instance), ("Device", "/dev/sdf")];
    gateway.ec2("AttachVolume", &attach).await.unwrap();
    let before = tagged(fleet, "team").await;
    assert_eq!(before.len(), 5, "two instances, their volumes and one interface: {before:?}");

    let fields = json!({"tagUpdatePolicy": "InPlace", "tags": {"team": "b", "old": null}});
    fleet.run("annotate namespace default keelson.dev/paused=true keelson.dev/pause-disruption=true").await;
    fleet.put([general(fields.clone())]).await;
    fleet.until_condition(CLAIMS, &name(&claims[0]), ("TagsUpdated", "False"), "keelson.dev/paused").await;
    assert!(gateway.denials().is_empty() && gateway.calls_of("DeleteTags").is_empty());
    fleet.run("annotate namespace default keelson.dev/paused-").await;
    let remedy = "keelson iam-policy --tags-in-place";
    fleet.until_event("general", "FailedTagging", remedy).await;
    let denied = fleet.until_condition(CLAIMS, &name(&claims[0]), ("TagsUpdated", "False"), remedy).await;
    assert_eq!(denied["reason"], "NotPermitted");
    assert!(fleet.list(CLAIMS, "").await.iter().all(is_current));

    let flags = "--groups=autoscaler --node-role=* --cluster-name=sandbox --tags-in-place";
    gateway.enforce(&crate::iam::print(flags)).unwrap();
    let hash = "karpenter.k8s.aws/ec2nodeclass-hash";
    let wanted = annotation(&fleet.get(CLASSES, "general").await, hash);
    let is_done =
        |claim: &Value| annotation(claim, hash) == wanted && condition(claim, "TagsUpdated").is_null();
    assert!(until_all(fleet, "the new tags", is_done).await.iter().all(is_current));
    assert_eq!(tagged(fleet, "team").await, before.into_keys().map(|id| (id, "b".to_owned())).collect());
    assert_eq!((tagged(fleet, "old").await.len(), tagged(fleet, "owner").await.len()), (0, 1));
    assert!(gateway.denials().iter().all(|denial| denial.contains("Tags")));
    gateway.reset_denials();
    fields
}

/// EKS reports another version, whose alias has [`OTHER_IMAGE`].
pub fn upgrade_control_plane(fleet: &Fleet) {
    let gateway = fleet.gateway();
    let parameter = Fault::Reply { body: json!({"Parameter": {"Value": OTHER_IMAGE}}).to_string() };
    gateway.inject_mentioning("GetParameter", "/1.99/amazon-linux-2023/x86_64/standard/", parameter);
    let network = json!({"ipFamily": "ipv4", "serviceIpv4Cidr": "10.100.0.0/16"});
    let cluster =
        json!({"version": "1.99", "endpoint": "https://127.0.0.1", "kubernetesNetworkConfig": network});
    gateway.inject("DescribeCluster", Fault::Reply { body: json!({"cluster": cluster}).to_string() });
}

async fn a_minor_upgrade_changes_the_image(fleet: &Fleet, claims: &[Value]) {
    upgrade_control_plane(fleet);
    until_drifted(fleet, claims, "AMIDrift", &format!("and the node runs {IMAGE_ID}")).await;
    fleet.gateway().clear_faults();
}

async fn a_pruned_field_is_no_edit(fleet: &Fleet, claims: &[Value], fields: Value) {
    let pinned = json!({"amiSelectorTerms": [{"alias": "al2023@v20260101"}]});
    fleet.put([general(merged(fields, pinned))]).await;
    until_all(fleet, "the old image to be current", is_current).await;
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/userData";
    let patch = json!([{"op": "remove", "path": path}]);
    fleet.run(&format!("patch crd ec2nodeclasses.karpenter.k8s.aws --type=json --patch={patch}")).await;
    fleet.until_event("general", "DriftUnchecked", "lacks spec.userData").await;
    assert!(fleet.get(CLASSES, "general").await["spec"]["userData"].is_null());
    // Pools are still judged. A drift of the class would take this reason's place when it goes.
    fleet.put([web(json!({"template": {"spec": {"expireAfter": "100h"}}}))]).await;
    until_drifted(fleet, claims, "NodePoolDrifted", "expireAfter").await;
    fleet.put([web(json!({}))]).await;
    until_all(fleet, "no drift", is_current).await;
}
