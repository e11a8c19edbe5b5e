use keelson_runtime::kind::Source;
use keelson_sandbox::{Fault, wait_for};

use super::*;

#[tokio::test]
async fn a_kill_between_a_create_and_its_status_write_leaves_one_resource_of_every_kind() {
    let cluster = Cluster::with_ec2_crds().await;
    let mut controller = cluster.controller(&[]).await;
    for layer in layers() {
        cluster.gateway().reset_calls();
        for (name, _) in &layer {
            cluster.gateway().inject_times(name.0.create.operation, Fault::HeldReply, 1);
        }
        create_all(&cluster, &layer).await;
        let done = async || cluster.gateway().writes().iter().filter(|call| call.processed).count();
        wait_for("the creates to take effect", done, |count| *count == layer.len()).await.unwrap();
        controller.kill();
        for (name, _) in &layer {
            assert_eq!(cluster.get(*name).await["status"][name.0.id_field], Value::Null);
        }
        controller = cluster.controller(&[]).await;
        for (name, _) in &layer {
            cluster.ready(*name).await;
        }
    }
    assert_eq!(all_ready(&cluster).await, cluster.resources().await);
    remove_all(&cluster).await;
}

#[tokio::test]
async fn a_lost_reply_while_reads_lag_leaves_one_resource_of_every_kind() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    cluster.gateway().inject("*", Fault::Lag { seconds: 2 });
    for (name, _) in network() {
        cluster.gateway().inject_times(name.0.create.operation, Fault::LostReply, 1);
    }
    create_all(&cluster, &network()).await;
    assert_eq!(all_ready(&cluster).await, cluster.resources().await);
    for kind in keelson_ec2::KINDS.iter().filter(|kind| !kind.create.takes(&Source::Token)) {
        let objects = network().iter().filter(|(name, _)| name.0.name == kind.name).count();
        assert_eq!(cluster.gateway().count(kind.create.operation), objects, "{}", kind.create.operation);
    }
    remove_all(&cluster).await;
}

#[tokio::test]
async fn a_resource_that_fails_says_why_and_is_tried_again_or_can_be_deleted() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    let [vpc, _, _] = build(&cluster, [VPC, SUBNET, ADDRESS]).await;
    let nat = json!({"spec": {"subnetRef": to(SUBNET.1), "allocationRef": to(ADDRESS.1)}});

    cluster.create(NAT, nat.clone()).await;
    let message = cluster.not_ready(NAT, "ResourceFailed").await;
    assert!(message.contains(&format!("failed: {vpc} has no internet gateway")), "{message}");
    build(&cluster, [GATEWAY]).await;
    cluster.ready(NAT).await;
    assert!(!cluster.event(NAT, "Created").await.contains("outside"));
    let before = cluster.resources().await;
    assert_eq!(before.len(), 5, "{before:?}");

    let second = (NAT.0, "second");
    cluster.create(second, nat).await;
    let message = cluster.not_ready(second, "ResourceFailed").await;
    assert!(message.contains("is in use. Mend the cause"), "{message}");

    let route = json!({"destinationCIDRBlock": "0.0.0.0/0", "natGatewayRef": to(second.1)});
    cluster.create(ROUTES, json!({"spec": {"vpcRef": to(VPC.1), "routes": [route]}})).await;
    assert!(cluster.not_ready(ROUTES, "ReferenceNotReady").await.contains("is in use"));

    // This call fails inside a reply that succeeds.
    let to_no_bucket = json!({
        "resourceRef": to(VPC.1), "resourceType": "VPC", "trafficType": "ALL",
        "logDestinationType": "s3", "logDestination": "arn:aws:s3:::missing",
    });
    cluster.create(FLOW_LOG, json!({"spec": to_no_bucket})).await;
    assert!(cluster.not_ready(FLOW_LOG, "Rejected").await.contains("missing does not exist"));

    assert_eq!(cluster.gateway().count("CreateRoute"), 0);
    for name in [ROUTES, second, FLOW_LOG] {
        cluster.delete(name).await;
        cluster.gone(name).await;
    }
    assert_eq!(cluster.resources().await, before);
}

#[tokio::test]
async fn a_create_in_doubt_is_followed_up_whatever_happens_next() {
    let cluster = Cluster::with_ec2_crds().await;
    let controller = cluster.controller(&[]).await;

    // The object is deleted before anyone knows the ID, and before AWS lists the resource.
    cluster.gateway().inject("*", Fault::Lag { seconds: 3600 });
    cluster.gateway().inject_times("CreateVpc", Fault::LostReply, 1);
    cluster.create(VPC, json!({"spec": spec_of(VPC)})).await;
    assert!(cluster.not_ready(VPC, "Pending").await.starts_with("the outcome of CreateVpc is not known"));
    cluster.delete(VPC).await;
    cluster.not_ready(VPC, "Pending").await;
    cluster.gateway().clear_faults();
    cluster.gone(VPC).await;
    assert_eq!(cluster.resources().await, [""; 0]);

    // AWS lags for longer than the window, so the create is repeated and the first one turns up late.
    cluster.gateway().inject("*", Fault::Lag { seconds: 3600 });
    cluster.gateway().inject_times("CreateVpc", Fault::LostReply, 1);
    cluster.create(VPC, json!({"spec": spec_of(VPC)})).await;
    cluster.not_ready(VPC, "Pending").await;
    controller.terminate().await.unwrap();
    let _controller = cluster.controller(&["--consistency-window-seconds=8"]).await;
    let second = cluster.until(VPC, "to be created again", |it| it["status"]["vpcID"].is_string()).await;
    assert_eq!(cluster.resources().await.len(), 2);
    cluster.gateway().clear_faults();
    cluster.event(VPC, "TwinRemoved").await;
    assert_eq!(json!(cluster.resources().await), json!([second["status"]["vpcID"]]));
}

#[tokio::test]
async fn a_failure_names_its_cause_keeps_the_resource_and_heals_by_itself() {
    let cluster = Cluster::with_ec2_crds().await;
    let controller = cluster.controller(&[]).await;
    let denied = || Fault::error("UnauthorizedOperation");

    // An object whose create was refused can be deleted while the role is still broken.
    cluster.gateway().inject("CreateVpc", denied());
    cluster.create(VPC, json!({"spec": spec_of(VPC)})).await;
    let message = cluster.not_ready(VPC, "NotPermitted").await;
    assert!(message.starts_with("ec2:CreateVpc is not permitted"), "{message}");
    assert_eq!(cluster.event(VPC, "NotPermitted").await, message);
    assert!(controller.log().contains(&message));
    assert!(
        controller
            .http("/metrics")
            .1
            .contains(r#"keelson_reconciles_total{kind="VPC",reason="NotPermitted"}"#)
    );
    cluster.delete(VPC).await;
    cluster.gone(VPC).await;

    // A follow-up call that fails must not lose the ID.
    cluster.gateway().clear_faults();
    cluster.gateway().inject("ModifyVpcAttribute", denied());
    cluster.create(VPC, json!({"spec": spec_of(VPC)})).await;
    assert!(
        cluster
            .not_ready(VPC, "NotPermitted")
            .await
            .starts_with("spec.enableDNSHostnames: ec2:ModifyVpcAttribute")
    );
    cluster.gateway().clear_faults();
    assert_eq!([cluster.ready(VPC).await], *cluster.resources().await);
}

#[tokio::test]
async fn with_every_kind_a_failed_follow_up_loses_nothing_and_a_blocked_deletion_names_its_cause() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    let follow_ups = [
        "Accept*",
        "Associate*",
        "Attach*",
        "Authorize*",
        "Modify*",
        "Replace*",
        "Revoke*",
        "CreateRoute",
        "CreateNetworkAclEntry",
    ];
    let mut denied = Vec::new();
    for layer in layers() {
        for action in follow_ups {
            cluster.gateway().inject(action, Fault::error("UnauthorizedOperation"));
        }
        create_all(&cluster, &layer).await;
        for (name, _) in &layer {
            let reason = |it: &Value| crate::harness::ready_condition(it)["reason"].clone();
            let has_ended = |it: &Value| reason(it) == "Synced" || reason(it) == "NotPermitted";
            let object = cluster.until(*name, "to get as far as it can", has_ended).await;
            assert!(object["status"][name.0.id_field].is_string(), "{object}");
            denied.extend((reason(&object) == "NotPermitted").then_some(name.1));
        }
        cluster.gateway().clear_faults();
        for (name, _) in &layer {
            cluster.ready(*name).await;
        }
    }
    assert!(denied.len() >= 10, "{denied:?}");
    assert_eq!(all_ready(&cluster).await, cluster.resources().await);

    for layer in layers().into_iter().rev() {
        for (name, _) in &layer {
            let (code, message) = ("DependencyViolation".to_owned(), "eni-0123 still uses it".to_owned());
            cluster.gateway().inject(name.0.delete.operation, Fault::Error { code, message, status: 400 });
            cluster.delete(*name).await;
        }
        for (name, _) in &layer {
            assert!(cluster.not_ready(*name, "InUse").await.contains("eni-0123 still uses it"));
            assert!(cluster.resources().await.contains(&id_of(&cluster, *name).await));
        }
        cluster.gateway().clear_faults();
        for (name, _) in &layer {
            cluster.gone(*name).await;
        }
    }
    assert_eq!(cluster.resources().await, [""; 0]);
}

#[tokio::test]
async fn an_instance_that_ends_before_its_lost_reply_is_followed_up_is_launched_anew() {
    let cluster = Cluster::with_ec2_crds().await;
    let controller = cluster.controller(&[]).await;
    let instance = (&keelson_ec2::instance::KIND, "spent");
    cluster.gateway().inject_times("RunInstances", Fault::Lag { seconds: 3600 }, 1);
    cluster.gateway().inject_times("RunInstances", Fault::HeldReply, 1);
    cluster
        .create(instance, json!({"spec": {"imageID": keelson_sandbox::IMAGE_ID, "instanceType": "t3.micro"}}))
        .await;
    let first = wait_for("the launch", async || cluster.resources().await, |ids| !ids.is_empty())
        .await
        .unwrap()
        .remove(0);
    controller.kill();
    cluster.gateway().ec2("TerminateInstances", &[("InstanceId.1", &first)]).await.unwrap();

    let _controller = cluster.controller(&[]).await;
    assert_eq!([cluster.ready(instance).await][..], cluster.resources().await);
    let errors =
        Vec::from_iter(cluster.gateway().calls_of("RunInstances").into_iter().filter_map(|call| call.error));
    assert_eq!(errors, ["IdempotentInstanceTerminated"]);
}
