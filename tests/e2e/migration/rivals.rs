//! A rival that comes back stops its own group, and only that.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::*;

const EXPORTS: Kind = ("services.k8s.aws", "v1alpha1", "fieldexports");

#[tokio::test]
async fn each_half_stands_down_for_its_rival_and_works_beside_the_others() {
    let fleet = &Fleet::start(Options::default()).await;
    fleet.install_crds([CRDS]).await.unwrap();
    let controller = &Controller::of(fleet.controller()).await;
    fleet.apply(&format!("{NETWORK}\n---\n{POOL}")).await.unwrap();
    fleet.put([deployment("web", 1, filling(alone("web")))]).await;
    fleet.running("web", 1).await;
    fleet.until_count(INSTANCES, "", 1).await;

    // Anyone can name an image, so outside the usual namespaces the rights decide.
    fleet.run("create namespace team").await;
    fleet.put([ack("team"), vpc("first", "10.1.0.0/16")]).await;
    let reviews = async || fleet.api_calls().iter().any(|call| call.resource == "subjectaccessreviews");
    wait_for("a review of its rights", reviews, |is_made| *is_made).await.unwrap();
    fleet.until_condition(VPCS, "first", ("Ready", "True"), "").await;
    controller.says("VPC: running").await;
    fleet
        .run("create clusterrolebinding ack --clusterrole=cluster-admin --serviceaccount=team:default")
        .await;
    for unit in ["VPC", "Instance"] {
        controller
            .says(&format!(
                "{unit}: standing down for ACK's ec2 controller (Deployment team/ack-ec2-controller-ec2-chart)"
            ))
            .await;
    }
    assert!(controller.http("/metrics").1.contains(r#"keelson_rival_running{group="ec2"} 1"#));
    fleet.until_count(INSTANCES, "", 0).await;
    fleet.until_count(TEMPLATES, "", 0).await;

    // The class names objects that are ACK's now, and is looked up again for this edit.
    fleet.gateway().reset_calls();
    fleet.run(r#"patch ec2nodeclass example --type=merge -p={"spec":{"tagUpdatePolicy":"Replace"}}"#).await;
    fleet.put([vpc("second", "10.2.0.0/16"), deployment("web", 2, filling(alone("web")))]).await;
    let from =
        json!({"path": ".status.vpcID", "resource": {"group": VPCS.0, "kind": "VPC", "name": "first"}});
    let spec = json!({"from": from, "to": {"kind": "configmap", "name": "ids"}});
    let export = json!({"apiVersion": "services.k8s.aws/v1alpha1", "kind": "FieldExport", "metadata": {"name": "id"}, "spec": spec});
    fleet.put([export]).await;
    fleet.running("web", 2).await;
    for untouched in [fleet.get(VPCS, "second").await, fleet.get(EXPORTS, "id").await] {
        assert!(
            untouched["status"].is_null() && untouched["metadata"]["finalizers"].is_null(),
            "{untouched}"
        );
    }
    assert_eq!((fleet.gateway().count("CreateVpc"), fleet.list(INSTANCES, "").await.len()), (0, 0));

    // This Karpenter is known by its lease alone.
    let node = name(&fleet.list(NODES, "karpenter.sh/nodepool").await[0]);
    let renew = async |holder: &str| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 120, "renewTime": MicroTime(Timestamp::now())});
        let metadata = json!({"name": "karpenter-leader-election", "namespace": "kube-system"});
        fleet.put([json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})]).await;
    };
    renew("pod").await;
    controller
        .says("autoscaler: standing down for Karpenter (Lease kube-system/karpenter-leader-election)")
        .await;
    fleet.put([deployment("web", 3, filling(alone("web")))]).await;
    fleet.run("delete -n=team deployment/ack-ec2-controller-ec2-chart").await;
    fleet.until_condition(VPCS, "second", ("Ready", "True"), "").await;
    fleet.until_condition(EXPORTS, "id", ("Ready", "False"), "ConfigMap default/ids does not exist").await;
    assert_eq!(fleet.list(CLAIMS, "").await.len(), 2);

    // A controller that starts beside Karpenter lifts what an earlier one left.
    controller.process.kill();
    fleet.run(&format!("taint node {node} {LEAVING}:PreferNoSchedule")).await;
    renew("pod").await;
    let _successor = fleet.controller();
    let is_lifted = |node: &Value| node["spec"]["taints"].is_null();
    wait_for("the taint to go", async || fleet.get(NODES, &node).await, is_lifted).await.unwrap();
    assert_eq!(fleet.list(CLAIMS, "").await.len(), 2);

    renew("").await;
    let claims = fleet.running("web", 3).await;
    assert!(claims.iter().any(|claim| claim["status"]["nodeName"] == node));
    assert_eq!((fleet.ever_launched().await, fleet.resources("vpc-").await.len()), (3, 3));
}
