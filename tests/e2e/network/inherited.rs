//! Objects and resources as ACK leaves them.

use super::*;

const APPROVE: &str = "keelson.dev/approve-held";

async fn set_status(cluster: &Cluster, (kind, name): Name<'_>, status: Value) {
    let patch = json!({"status": status}).to_string();
    let command =
        ["patch", &kind.crd_name(), name, "--subresource=status", "--type=merge", "--patch", &patch];
    cluster.kubectl(command).run().await.unwrap();
}

fn synced() -> Value {
    json!([{"type": "ACK.ResourceSynced", "status": "True", "message": "Resource synced successfully"}])
}

#[tokio::test]
async fn every_kind_is_taken_over_with_no_write_and_stale_specs_are_held_until_edited_or_approved() {
    let cluster = Cluster::with_ec2_crds().await;
    let controller =
        cluster.controller(&["--resource-tags=services.k8s.aws/controller-version=ec2-1.0"]).await;
    create_all(&cluster, &network()).await;
    let ids = all_ready(&cluster).await;
    controller.terminate().await.unwrap();
    for (name, _) in network() {
        let id = id_of(&cluster, name).await;
        let keys = [
            ("Tag.1.Key", "keelson.dev/cluster"),
            ("Tag.2.Key", "keelson.dev/object"),
            ("Tag.3.Key", "keelson.dev/uid"),
        ];
        cluster.gateway().ec2("DeleteTags", &[&keys[..], &[("ResourceId.1", &id)]].concat()).await.unwrap();
        cluster.patch(name, json!({"metadata": {"annotations": null}})).await;
        set_status(&cluster, name, json!({"createRecord": null, "conditions": synced()})).await;
    }
    cluster.edit(GROUP, json!({"ingressRules": []})).await;
    cluster.edit(SUBNET, json!({"mapPublicIPOnLaunch": false})).await;
    let (group, log) = (id_of(&cluster, GROUP).await, id_of(&cluster, FLOW_LOG).await);
    cluster.gateway().ec2("DeleteFlowLogs", &[("FlowLogId.1", &log)]).await.unwrap();
    let stale = [GROUP, SUBNET, FLOW_LOG];

    cluster.gateway().reset_calls();
    let controller = cluster.controller(&["--consistency-window-seconds=2"]).await;
    for (name, _) in network().into_iter().filter(|(name, _)| stale.iter().all(|it| it.1 != name.1)) {
        assert!(ids.contains(&cluster.ready(name).await));
    }
    let message = cluster.not_ready(GROUP, "Held").await;
    assert!(message.contains("spec.ingressRules (RevokeSecurityGroupIngress)"), "{message}");
    assert!(message.ends_with(&format!("{APPROVE}=inherited")), "{message}");
    assert!(cluster.not_ready(SUBNET, "Held").await.contains("spec.mapPublicIPOnLaunch"));
    assert!(cluster.not_ready(FLOW_LOG, "Held").await.contains(&format!("in place of {log}")));
    assert_eq!(cluster.writes(), [""; 0]);

    // Holds outlast a restart and an edit of another field. What had matched is kept matching.
    controller.terminate().await.unwrap();
    let vpc = id_of(&cluster, VPC).await;
    cluster
        .gateway()
        .ec2("ModifyVpcAttribute", &[("VpcId", &vpc), ("EnableDnsHostnames.Value", "false")])
        .await
        .unwrap();
    let _controller = cluster.controller(&["--consistency-window-seconds=2"]).await;
    assert!(cluster.event(VPC, "DriftCorrected").await.contains("spec.enableDNSHostnames"));
    cluster.edit(GROUP, json!({"tags": [{"key": "team", "value": "web"}]})).await;
    cluster.not_ready(GROUP, "Held").await;
    let tags = cluster.tags(&group).await;
    assert_eq!((&*tags["team"], &*tags["keelson.dev/object"]), ("web", "default/web"));
    assert_eq!(grants(&cluster, &group).await.len(), 3);

    cluster.edit(GROUP, json!({"ingressRules": [spec_of(GROUP)["ingressRules"][0]]})).await;
    cluster.ready(GROUP).await;
    assert_eq!(grants(&cluster, &group).await, ["in tcp 443 10.2.0.0/16 office"]);
    cluster
        .kubectl(["annotate", "namespace", "default", &format!("{APPROVE}=inherited")])
        .run()
        .await
        .unwrap();
    assert_eq!(all_ready(&cluster).await, cluster.resources().await);
    assert_eq!(described(&cluster, SUBNET).await.text("mapPublicIpOnLaunch"), "false");
    remove_all(&cluster).await;
}

#[tokio::test]
async fn of_two_objects_that_ack_gave_one_resource_the_second_owns_nothing() {
    let cluster = Cluster::with_ec2_crds().await;
    let vpc =
        cluster.ec2.create_vpc().cidr_block("10.0.0.0/16").send().await.unwrap().vpc.unwrap().vpc_id.unwrap();
    let left_by_ack = async |name: Name<'_>| {
        let spec =
            json!({"cidrBlocks": ["10.0.0.0/16"], "instanceTenancy": "default", "enableDNSSupport": true});
        cluster.create(name, json!({"metadata": {"finalizers": [VPC.0.finalizer()]}, "spec": spec})).await;
        let home = json!({"ownerAccountID": keelson_sandbox::ACCOUNT_ID, "region": cluster.region()});
        set_status(
            &cluster,
            name,
            json!({"vpcID": vpc, "ackResourceMetadata": home, "conditions": synced()}),
        )
        .await;
    };
    left_by_ack(VPC).await;
    // The first time age decides, and the second time the ownership tags do.
    for writes in [vec![], vec!["CreateTags"]] {
        left_by_ack(PEER).await;
        let controller = cluster.controller(&[]).await;
        assert_eq!(cluster.ready(VPC).await, vpc);
        assert_eq!(cluster.not_ready(PEER, "NotOwned").await, format!("{vpc} belongs to VPC default/main"));
        cluster.delete(PEER).await;
        cluster.gone(PEER).await;
        assert_eq!(cluster.writes(), writes);
        cluster.edit(VPC, json!({"enableDNSHostnames": false})).await;
        cluster.ready(VPC).await;
        controller.terminate().await.unwrap();
    }
    assert_eq!(cluster.resources().await, [vpc]);
}

#[tokio::test]
async fn an_untagged_resource_and_its_holds_outlast_a_replace_and_a_restore() {
    let cluster = Cluster::with_ec2_crds().await;
    let vpc =
        cluster.ec2.create_vpc().cidr_block("10.0.0.0/16").send().await.unwrap().vpc.unwrap().vpc_id.unwrap();
    let spec = json!({"cidrBlocks": ["10.0.0.0/16"], "enableDNSSupport": false});
    cluster.create(VPC, json!({"metadata": {"finalizers": [VPC.0.finalizer()]}, "spec": spec})).await;
    set_status(&cluster, VPC, json!({"vpcID": vpc})).await;
    let controller = cluster.controller(&[]).await;
    cluster.not_ready(VPC, "Held").await;

    let mut bare = cluster.get(VPC).await;
    bare["metadata"] = json!({"name": VPC.1});
    cluster.kubectl(["replace", "-f", "-"]).stdin(bare.to_string()).run().await.unwrap();
    let backup =
        cluster.until(VPC, "to get its finalizer back", |it| it["metadata"]["finalizers"].is_array()).await;
    cluster.not_ready(VPC, "Held").await;
    controller.terminate().await.unwrap();

    let restore = async |annotations: &Value, status: Option<&Value>| {
        cluster.patch(VPC, json!({"metadata": {"finalizers": null}})).await;
        cluster.delete(VPC).await;
        let metadata = json!({"annotations": annotations, "finalizers": [VPC.0.finalizer()]});
        cluster.create(VPC, json!({"metadata": metadata, "spec": spec})).await;
        if let Some(status) = status {
            set_status(&cluster, VPC, json!({"vpcID": status["vpcID"]})).await;
        }
        cluster.controller(&[]).await
    };
    let mut annotations = backup["metadata"]["annotations"].clone();
    let of_another_cluster =
        serde_json::from_str(&annotations.to_string().replace("sandbox", "other")).unwrap();
    for (annotations, status, reason, words) in [
        (&annotations, Some(&backup["status"]), "Held", "spec.enableDNSSupport"),
        (&of_another_cluster, Some(&backup["status"]), "NotOwned", "belongs to the cluster \"other\""),
        (&annotations, None, "NotOwned", "adopt-or-create"),
    ] {
        let controller = restore(annotations, status).await;
        let message = cluster.not_ready(VPC, reason).await;
        assert!(message.contains(words) && message.contains(&vpc), "{message}");
        controller.terminate().await.unwrap();
    }
    assert_eq!(cluster.writes(), [""; 0]);

    annotations["services.k8s.aws/adoption-policy"] = json!("adopt-or-create");
    let _controller = restore(&annotations, None).await;
    assert_eq!([cluster.ready(VPC).await], *cluster.resources().await);
}
