use futures::future::join_all;
use keelson_ec2::{flow_log, vpc};

use super::*;
use crate::harness::Controller;

async fn resync(controller: &Controller) {
    join_all(ALL.map(|(kind, _)| controller.settled_passes(kind, 2))).await;
}

#[tokio::test]
async fn objects_applied_in_any_order_are_built_settle_without_a_write_are_mended_and_go() {
    let cluster = cluster().await;
    cluster.install(&[&vpc::KIND, &flow_log::KIND]).await;
    // With the default resync, only a reference's wake-up can start a dependant.
    let controller = cluster.controller(&[]).await;
    let (network, log): (Name, Name) = ((&vpc::KIND, "main"), (&flow_log::KIND, "log"));
    cluster.create(network, json!({"spec": {"cidrBlocks": ["10.0.0.0/16"]}})).await;
    let spec = json!({
        "resourceRef": to(network.1), "resourceType": "VPC", "trafficType": "ALL",
        "logGroupName": "flows", "deliverLogsPermissionRef": to(ROLE.1),
    });
    cluster.create(log, json!({"spec": spec})).await;
    assert!(cluster.not_ready(log, "ReferenceNotReady").await.contains("Role default/app does not exist"));
    for name in ALL.into_iter().rev() {
        create(&cluster, name).await;
    }
    all_ready(&cluster).await;
    cluster.ready(log).await;
    assert_eq!(
        cluster.gateway().calls_of("CreateFlowLogs")[0].parameters["DeliverLogsPermissionArn"],
        ARNS[3]
    );
    assert_eq!(cluster.resources().await[..4], ARNS);

    // Documents go as they are written, and a role never exists without its boundary.
    let sent = &cluster.gateway().calls_of("CreateRole")[0].parameters;
    assert_eq!((&sent["AssumeRolePolicyDocument"], &*sent["PermissionsBoundary"]), (&trust(), MANAGED));
    until_in_aws(&cluster, ROLE, &[POLICY_ARN, "PutObject", "ListBucket", "DeleteObject"]).await;
    until_in_aws(&cluster, PROFILE, &["<RoleName>app<"]).await;
    until_in_aws(&cluster, REPOSITORY, &["IMMUTABLE", ":key/", "BatchGetImage", "imageCountMoreThan"]).await;
    for name in ALL {
        let object = cluster.get(name).await;
        assert_eq!((&object["spec"], &object["metadata"]["generation"]), (&spec_of(name), &json!(1)));
        assert!(ARNS.contains(&object["status"]["ackResourceMetadata"]["arn"].as_str().unwrap()));
        until_in_aws(&cluster, name, &[object["metadata"]["uid"].as_str().unwrap()]).await;
    }
    let table = cluster.kubectl(["get", "iam,ecr", "--no-headers"]).run().await.unwrap();
    assert!(table.contains(POLICY_ARN) && table.contains("amazonaws.com/team/images"), "{table}");

    // IAM has no regions, so the annotation moves nothing.
    cluster.annotate(ROLE, json!({"services.k8s.aws/region": "eu-west-1"})).await;
    controller.terminate().await.unwrap();
    cluster.gateway().reset_calls();
    let controller = cluster.controller(&[EVERY_SECOND, SHORT_WINDOW]).await;
    resync(&controller).await;
    let versions = async || {
        cluster
            .kubectl(["get", "iam,ecr", "-o", "jsonpath={.items[*].metadata.resourceVersion}"])
            .run()
            .await
            .unwrap()
    };
    let before = versions().await;
    resync(&controller).await;
    assert_eq!((cluster.writes(), versions().await), (Vec::new(), before));

    outside_edits_are_reported_while_paused_and_then_undone(&cluster).await;
    outside_deletions_are_made_good(&cluster).await;

    cluster.delete(ROLE).await;
    let message = cluster.not_ready(ROLE, "StillReferenced").await;
    assert!(
        message.contains("FlowLog default/log") && message.contains("InstanceProfile default/hosts"),
        "{message}"
    );
    cluster.kubectl(["delete", "iam,ecr,ec2", "--all", "--timeout=100s"]).run().await.unwrap();
    assert_eq!(cluster.resources().await, [""; 0]);
}

async fn outside_edits_are_reported_while_paused_and_then_undone(cluster: &Cluster) {
    let pause =
        async |value| cluster.kubectl(["annotate", "namespace", "default", value]).run().await.unwrap();
    pause("keelson.dev/paused=true").await;
    for name in ALL {
        cluster
            .until(name, "to be paused", |it| it["status"]["conditions"].to_string().contains("Paused"))
            .await;
    }
    let all = allow("s3:*");
    iam(cluster, "AttachRolePolicy", &[("RoleName", "app"), ("PolicyArn", MANAGED)]).await;
    iam(cluster, "PutRolePolicy", &[("RoleName", "app"), ("PolicyName", "z"), ("PolicyDocument", &all)])
        .await;
    iam(cluster, "DeleteRolePermissionsBoundary", &[("RoleName", "app")]).await;
    let version = [("PolicyArn", POLICY_ARN), ("PolicyDocument", &all), ("SetAsDefault", "true")];
    iam(cluster, "CreatePolicyVersion", &version).await;
    let untag = [("InstanceProfileName", "hosts"), ("TagKeys.member.1", "keelson.dev/uid")];
    iam(cluster, "UntagInstanceProfile", &untag).await;
    ecr(cluster, "SetRepositoryPolicy", json!({"policyText": for_account("*", "ecr:PutImage")})).await;
    for name in ALL {
        cluster.not_ready(name, "Paused").await;
    }
    assert_eq!(cluster.writes(), [""; 0]);

    pause("keelson.dev/paused-").await;
    all_ready(cluster).await;
    let attached = format!("!<PolicyArn>{MANAGED}");
    until_in_aws(cluster, ROLE, &["PermissionsBoundaryArn", "!<PolicyName>z<", &attached]).await;
    until_in_aws(cluster, POLICY, &["GetObject", ">v3<"]).await;
    until_in_aws(cluster, PROFILE, &["keelson.dev/uid"]).await;
    until_in_aws(cluster, REPOSITORY, &["BatchGetImage", "!PutImage"]).await;
    ecr(cluster, "DeleteLifecyclePolicy", json!({})).await;
    assert!(cluster.event(REPOSITORY, "DriftCorrected").await.contains("spec.lifecyclePolicy"));
}

async fn outside_deletions_are_made_good(cluster: &Cluster) {
    // Or the controller would put back what must go first.
    for name in ALL {
        cluster.annotate(name, json!({"keelson.dev/paused": "true"})).await;
        cluster
            .until(name, "to be paused", |it| it["status"]["conditions"].to_string().contains("Paused"))
            .await;
    }
    let (role, profile, policy) =
        (("RoleName", "app"), ("InstanceProfileName", "hosts"), ("PolicyArn", POLICY_ARN));
    iam(cluster, "RemoveRoleFromInstanceProfile", &[role, profile]).await;
    iam(cluster, "DeleteInstanceProfile", &[profile]).await;
    iam(cluster, "DetachRolePolicy", &[role, policy]).await;
    for name in ["a", "b", "c"] {
        iam(cluster, "DeleteRolePolicy", &[role, ("PolicyName", name)]).await;
    }
    iam(cluster, "DeleteRole", &[role]).await;
    for version in ["v1", "v2"] {
        iam(cluster, "DeletePolicyVersion", &[policy, ("VersionId", version)]).await;
    }
    iam(cluster, "DeletePolicy", &[policy]).await;
    ecr(cluster, "DeleteRepository", json!({})).await;
    for name in ALL {
        cluster.not_ready(name, "Paused").await;
    }
    cluster.gateway().reset_calls();
    for name in ALL {
        cluster.annotate(name, json!({"keelson.dev/paused": null})).await;
    }
    all_ready(cluster).await;
    until_in_aws(cluster, ROLE, &[POLICY_ARN, "PutObject"]).await;
    until_in_aws(cluster, PROFILE, &["<RoleName>app<"]).await;
    until_in_aws(cluster, REPOSITORY, &["BatchGetImage"]).await;
    assert_eq!(ALL.map(|(kind, _)| cluster.gateway().count(kind.create.operation)), [1; 4]);
}
