//! What others do to a resource or to its object.

use keelson_sandbox::{Fault, Signal};

use super::*;

#[tokio::test]
async fn what_others_set_can_be_ignored_and_one_bad_object_affects_only_itself() {
    let cluster = cluster(&[]).await;
    let controller = cluster.controller(&[]).await;
    cluster.create(VPC, json!({"spec": network()})).await;
    let id = cluster.ready(VPC).await;
    let hostnames = async || {
        let attribute =
            cluster.ec2.describe_vpc_attribute().vpc_id(&id).attribute("enableDnsHostnames".into());
        attribute.send().await.unwrap().enable_dns_hostnames.unwrap().value.unwrap()
    };

    set_tag(&cluster, &id, "org:cost", "42").await;
    set_tag(&cluster, &id, "stray", "1").await;
    // Both tags together, and then the first alone. Only the call for the second gets through.
    cluster.gateway().inject_times("DeleteTags", Fault::error("UnauthorizedOperation"), 2);
    cluster.gateway().inject_times("DeleteTags", Fault::LostReply, 1);
    cluster.gateway().inject("DeleteTags", Fault::error("UnauthorizedOperation"));
    cluster.edit(VPC, json!({"enableDNSHostnames": true, "tags": [{"key": "new", "value": "1"}]})).await;
    keelson_sandbox::wait_for(
        "one tag to go",
        async || cluster.tags(&id).await,
        |it| !it.contains_key("stray"),
    )
    .await
    .unwrap();
    assert!(
        cluster.not_ready(VPC, "NotPermitted").await.starts_with(r#"spec.tags "org:cost": ec2:DeleteTags"#)
    );
    let present = cluster.tags(&id).await;
    assert!(hostnames().await && present.contains_key("new") && present.contains_key("org:cost"));
    cluster
        .annotate(
            VPC,
            json!({"keelson.dev/ignore-tags": "org:*", "keelson.dev/ignore-fields": "enableDnsHostnames"}),
        )
        .await;
    assert!(cluster.not_ready(VPC, "InvalidSpec").await.starts_with("keelson.dev/ignore-fields: "));
    cluster.annotate(VPC, json!({"keelson.dev/ignore-fields": "enableDNSHostnames"})).await;
    cluster.ready(VPC).await;
    cluster.gateway().reset_calls();
    cluster.edit(VPC, json!({"enableDNSHostnames": false})).await;
    cluster.ready(VPC).await;
    assert!(hostnames().await && cluster.writes().is_empty());

    // Under a looser CRD, an object can hold what the controller's types cannot.
    let at = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/cidrBlocks";
    let loosen =
        json!([{"op": "replace", "path": at, "value": {"x-kubernetes-preserve-unknown-fields": true}}]);
    let patch = ["patch", "crd", "vpcs.ec2.services.k8s.aws", "--type=json", "--patch", &loosen.to_string()];
    cluster.kubectl(patch).run().await.unwrap();
    let spoil = ["patch", "vpc", VPC.1, "--type=merge", "--patch", r#"{"spec": {"cidrBlocks": 7}}"#];
    let spoil = async || cluster.kubectl(spoil).run().await.is_ok();
    keelson_sandbox::wait_for("the looser schema", spoil, |accepted| *accepted).await.unwrap();
    controller.kill();
    let controller = cluster.controller(&[]).await;
    let good = (VPC.0, "good");
    cluster.create(good, json!({"spec": network()})).await;
    let first = cluster.ready(good).await;
    assert!(cluster.not_ready(VPC, "InvalidSpec").await.starts_with("spec.cidrBlocks: "));
    assert_eq!(cluster.get(VPC).await["status"]["vpcID"], id);

    // While the controller sees nothing, the object goes by force and comes back under the same name.
    controller.signal(Signal::STOP).unwrap();
    cluster.patch(good, json!({"metadata": {"finalizers": null}})).await;
    cluster.delete(good).await;
    cluster.create(good, json!({"spec": network()})).await;
    cluster.gateway().reset_calls();
    controller.signal(Signal::CONT).unwrap();
    assert!(cluster.not_ready(good, "NotOwned").await.starts_with(&first));
    assert_eq!((&cluster.get(good).await["status"]["vpcID"], cluster.writes()), (&Value::Null, Vec::new()));
    cluster.annotate(good, json!({"services.k8s.aws/adoption-policy": "adopt-or-create"})).await;
    assert_eq!(cluster.ready(good).await, first);
    assert_eq!(cluster.resources().await.len(), 2);
}
