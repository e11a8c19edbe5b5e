use keelson_sandbox::Fault;

use super::*;

#[tokio::test]
async fn flags_narrow_what_is_acted_on_and_what_may_be_referred_to() {
    let cluster = cluster(&["team", "unwatched"]).await;
    let labelled = |spec: Value| json!({"metadata": {"labels": {"shard": "a"}}, "spec": spec});
    let (unwatched, unlabelled, across) =
        ((VPC.0, "unwatched/main"), (VPC.0, "unlabelled"), (SUBNET.0, "team/across"));
    cluster.create(unwatched, labelled(network())).await;
    cluster.create(unlabelled, json!({"spec": network()})).await;
    cluster.create(TEMPLATE, labelled(json!({"name": "base", "data": {}}))).await;
    cluster.create(VPC, labelled(network())).await;
    let reference = json!({"from": {"namespace": "default", "name": VPC.1}});
    cluster.create(across, labelled(json!({"vpcRef": reference, "cidrBlock": "10.0.1.0/24"}))).await;
    let scope = [
        "--watch-namespace=default,team",
        "--watch-selectors=shard in (a,b)",
        "--reconcile-resources=VPC,subnet",
    ];
    let strict = [
        "--enable-cross-namespace=false",
        "--reconcile-resource-resync-seconds=VPC=1",
        "--feature-gates=ResourceAdoption=false,NodeRepair=false,SpotToSpotConsolidation=true,Typo=true",
        "--http-client-timeout=3s",
    ];
    let controller = cluster.controller(&[&scope[..], &strict].concat()).await;
    let id = cluster.ready(VPC).await;
    assert!(cluster.not_ready(across, "ReferenceNotAllowed").await.starts_with("spec.vpcRef: "));
    assert_eq!(stored_condition(&cluster.get(across).await, "ACK.ReferencesResolved")["status"], "False");
    let adopting = (VPC.0, "adopting");
    let mut manifest = labelled(network());
    manifest["metadata"]["annotations"] = json!({"services.k8s.aws/adoption-policy": "adopt-or-create"});
    cluster.create(adopting, manifest).await;
    assert!(cluster.not_ready(adopting, "NotSupported").await.ends_with("ResourceAdoption is off"));
    cluster.delete(adopting).await;
    controller.settled_passes(VPC.0, 2).await;
    for name in [unwatched, unlabelled, TEMPLATE] {
        assert_eq!(cluster.get(name).await["status"], Value::Null);
    }
    assert_eq!(cluster.resources().await, [id]);
    let log = controller.log();
    assert!(
        log.contains("Typo is unknown")
            && !log.contains("SpotToSpotConsolidation")
            && !log.contains("NodeRepair")
    );
    cluster.gateway().inject("DescribeVpcs", Fault::Hang);
    assert!(cluster.not_ready(VPC, "TimedOut").await.ends_with("no reply in 3 s"));
    cluster.gateway().clear_faults();
    controller.kill();

    let _controller = cluster.controller(&scope).await;
    cluster.ready(across).await;
    assert_eq!(
        stored_condition(&cluster.get(across).await, "ACK.Advisory")["reason"],
        "CrossNamespaceOptInRequired"
    );
    cluster.patch(unlabelled, json!({"metadata": {"labels": {"shard": "b"}}})).await;
    cluster.ready(unlabelled).await;
}

#[tokio::test]
async fn an_object_in_another_controllers_namespace_can_be_referred_to_and_is_not_adopted() {
    let cluster = cluster(&["team"]).await;
    let _of_team = cluster.controller(&["--watch-namespace=team"]).await;
    let (across, adopting) = ((SUBNET.0, "team/across"), (VPC.0, "team/adopting"));
    let reference = json!({"from": {"namespace": "default", "name": VPC.1}});
    cluster.create(across, json!({"spec": {"vpcRef": reference, "cidrBlock": "10.0.1.0/24"}})).await;
    assert_eq!(
        cluster.not_ready(across, "ReferenceNotReady").await,
        "spec.vpcRef: VPC default/main does not exist"
    );

    let _of_default = cluster.controller(&["--watch-namespace=default"]).await;
    cluster.create(VPC, json!({"spec": network()})).await;
    let fields = json!({"vpcID": cluster.ready(VPC).await}).to_string();
    cluster.ready(across).await;
    let annotations =
        json!({"services.k8s.aws/adoption-policy": "adopt", "services.k8s.aws/adoption-fields": fields});
    cluster.create(adopting, annotated(annotations, network())).await;
    assert!(
        cluster
            .not_ready(adopting, "NotOwned")
            .await
            .contains("\"default/main\", whose namespace is not watched")
    );
}
