use keelson_sandbox::Fault;

use super::*;

fn made(cluster: &Cluster, (kind, _): Name<'_>) -> usize {
    let calls = cluster.gateway().calls_of(kind.create.operation);
    calls.iter().filter(|call| call.processed && call.error.is_none()).count()
}

#[tokio::test]
async fn a_lost_reply_a_lagging_read_a_failed_follow_up_or_a_kill_neither_duplicates_nor_leaks() {
    let cluster = cluster().await;
    let (gateway, mut controller) = (cluster.gateway(), cluster.controller(&[]).await);
    for (kind, _) in ALL {
        gateway.inject_times(kind.create.operation, Fault::LostReply, 1);
        gateway.inject_times(kind.create.operation, Fault::Lag { seconds: 2 }, 1);
    }
    for action in ["AttachRolePolicy", "PutRolePolicy", "AddRoleToInstanceProfile", "SetRepositoryPolicy"] {
        gateway.inject_times(action, Fault::error("InternalFailure"), 1);
    }
    build(&cluster).await;
    assert_eq!(
        (ALL.map(|name| made(&cluster, name)), cluster.resources().await),
        ([1; 4], ARNS.map(String::from).into())
    );
    for (kind, _) in ALL {
        gateway.inject_times(kind.delete.operation, Fault::LostReply, 1);
    }
    // The object of a deletion whose reply is lost waits out the window, so this one is short.
    controller.terminate().await.unwrap();
    controller = cluster.controller(&[SHORT_WINDOW]).await;
    remove_all(&cluster).await;
    assert_eq!(cluster.resources().await, [""; 0]);

    // The controller dies before it hears of each create, and the name is edited meanwhile.
    for name in ALL {
        gateway.reset_calls();
        gateway.inject_times(name.0.create.operation, Fault::HeldReply, 1);
        create(&cluster, name).await;
        wait_for("the create", async || made(&cluster, name), |count| *count == 1).await.unwrap();
        controller.kill();
        cluster.edit(name, json!({"name": "renamed"})).await;
        controller = cluster.controller(&[]).await;
        assert!(cluster.not_ready(name, "ImmutableField").await.starts_with("spec.name: "));
        cluster.edit(name, json!({"name": spec_of(name)["name"]})).await;
        cluster.ready(name).await;
        assert_eq!(gateway.count(name.0.create.operation), 1);
    }
    assert_eq!(cluster.resources().await, ARNS);
    remove_all(&cluster).await;
    assert_eq!(cluster.resources().await, [""; 0]);
}

#[tokio::test]
async fn a_blocked_deletion_names_what_blocks_it_and_takes_nothing_away_meanwhile() {
    let cluster = cluster().await;
    let _controller = cluster.controller(&[]).await;
    build(&cluster).await;
    let (profile, boundary) = (("InstanceProfileName", "theirs"), ("RoleName", keelson_sandbox::NODE_ROLE));
    iam(&cluster, "CreateInstanceProfile", &[profile]).await;
    iam(&cluster, "AddRoleToInstanceProfile", &[profile, ("RoleName", "app")]).await;
    iam(&cluster, "PutRolePermissionsBoundary", &[boundary, ("PermissionsBoundary", POLICY_ARN)]).await;
    let manifest =
        json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "layers": []});
    ecr(&cluster, "PutImage", json!({"imageManifest": manifest.to_string(), "imageTag": "v1"})).await;
    for name in ALL {
        cluster.delete(name).await;
    }

    assert_eq!(
        cluster.not_ready(ROLE, "InUse").await,
        "deletion waits, because app is used by the instance profile theirs"
    );
    until_in_aws(&cluster, ROLE, &[POLICY_ARN, "PutObject"]).await;
    iam(&cluster, "RemoveRoleFromInstanceProfile", &[profile, ("RoleName", "app")]).await;
    iam(&cluster, "DeleteInstanceProfile", &[profile]).await;
    cluster.gone(ROLE).await;
    assert!(cluster.not_ready(POLICY, "InUse").await.ends_with("is used by the role KeelsonNodeRole"));
    iam(&cluster, "DeleteRolePermissionsBoundary", &[boundary]).await;

    assert!(cluster.not_ready(REPOSITORY, "InUse").await.contains("RepositoryNotEmptyException"));
    until_in_aws(&cluster, REPOSITORY, &["BatchGetImage"]).await;
    cluster.annotate(REPOSITORY, json!({"ecr.services.k8s.aws/force-delete": "true"})).await;
    for name in ALL {
        cluster.gone(name).await;
    }
    assert_eq!(cluster.resources().await, [""; 0]);
}
