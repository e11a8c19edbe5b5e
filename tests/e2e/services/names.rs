use std::time::Duration;

use super::*;

const ADOPTION: &str = "services.k8s.aws/adoption-policy";
const RETAIN: &str = "services.k8s.aws/deletion-policy";

/// Makes a resource under each object's name, as somebody else would.
async fn make_namesakes(cluster: &Cluster) {
    let path = ("Path", "/team/");
    let policy =
        [("PolicyName", "read"), path, ("Description", "Reads"), ("PolicyDocument", &allow("s3:Theirs"))];
    iam(cluster, "CreatePolicy", &policy).await;
    iam(cluster, "CreateRole", &[("RoleName", "app"), path, ("AssumeRolePolicyDocument", &trust())]).await;
    iam(cluster, "CreateInstanceProfile", &[("InstanceProfileName", "hosts")]).await;
    ecr(cluster, "CreateRepository", json!({})).await;
}

/// With no reference, so that each stands alone.
fn bare_spec(name: Name<'_>) -> Value {
    let mut spec = spec_of(name);
    let kept = ["name", "path", "description", "policyDocument", "assumeRolePolicyDocument", "tags"];
    spec.as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    spec
}

async fn all_clash(cluster: &Cluster) {
    for name in ALL {
        assert!(cluster.not_ready(name, "NotOwned").await.contains("was not made for this object"));
        assert_eq!(cluster.get(name).await["status"][name.0.id_field], Value::Null);
    }
}

#[tokio::test]
async fn what_has_the_name_is_never_changed_or_deleted_unless_it_is_adopted() {
    let cluster = cluster().await;
    let controller = cluster.controller(&[SHORT_WINDOW]).await;
    for name in ALL {
        cluster.create(name, json!({"spec": bare_spec(name)})).await;
    }
    all_ready(&cluster).await;

    // Each is replaced behind the controller's back, so only its name is as status has it.
    controller.terminate().await.unwrap();
    iam(&cluster, "DeletePolicy", &[("PolicyArn", POLICY_ARN)]).await;
    iam(&cluster, "DeleteRole", &[("RoleName", "app")]).await;
    iam(&cluster, "DeleteInstanceProfile", &[("InstanceProfileName", "hosts")]).await;
    ecr(&cluster, "DeleteRepository", json!({})).await;
    // The emulator gives a repository's creation time to the second.
    tokio::time::sleep(Duration::from_secs(1)).await;
    make_namesakes(&cluster).await;
    cluster.gateway().reset_calls();
    let _controller = cluster.controller(&[SHORT_WINDOW]).await;
    all_clash(&cluster).await;
    remove_all(&cluster).await;

    // New objects meet the same.
    for name in ALL {
        cluster.create(name, json!({"spec": bare_spec(name)})).await;
    }
    all_clash(&cluster).await;
    assert_eq!((cluster.writes(), cluster.resources().await), (Vec::new(), ARNS.map(String::from).into()));

    for name in ALL {
        cluster.annotate(name, json!({ADOPTION: "adopt-or-create"})).await;
    }
    all_ready(&cluster).await;
    until_in_aws(&cluster, POLICY, &["GetObject", "keelson.dev/uid"]).await;

    // An owner keeps its resource. In another region, the same name is another repository.
    let second = (REPOSITORY.0, "second");
    let content =
        |annotations| json!({"metadata": {"annotations": annotations}, "spec": bare_spec(REPOSITORY)});
    cluster.create(second, content(json!({ADOPTION: "adopt-or-create"}))).await;
    assert!(cluster.not_ready(second, "NotOwned").await.contains("belongs to Repository default/images"));
    cluster.annotate(second, json!({"services.k8s.aws/region": "eu-west-1"})).await;
    cluster.ready(second).await;
    assert!(cluster.get(second).await["status"]["repositoryURI"].as_str().unwrap().contains("eu-west-1"));

    let elsewhere = (REPOSITORY.0, "elsewhere");
    cluster.create(elsewhere, json!({"spec": {"name": "other", "registryID": "222222222222"}})).await;
    assert!(
        cluster
            .not_ready(elsewhere, "InvalidSpec")
            .await
            .starts_with("spec.registryID: must be 123456789012")
    );
    cluster.kubectl(["delete", "iam,ecr", "--all", "--timeout=100s"]).run().await.unwrap();
    assert_eq!(cluster.resources().await, [""; 0]);
}

#[tokio::test]
async fn adopt_fills_in_the_spec_and_what_ack_managed_is_taken_over_with_no_write() {
    let cluster = cluster().await;
    let controller = cluster.controller(&[]).await;
    build(&cluster).await;
    let mut left = Vec::new();
    for name in ALL {
        left.push((cluster.ready(name).await, cluster.get(name).await["status"].take()));
        cluster.annotate(name, json!({RETAIN: "retain"})).await;
    }
    remove_all(&cluster).await;

    cluster.gateway().reset_calls();
    for (name, (id, _)) in ALL.into_iter().zip(&left) {
        let fields = json!({name.0.id_field: id}).to_string();
        let annotations =
            json!({ADOPTION: "adopt", "services.k8s.aws/adoption-fields": fields, RETAIN: "retain"});
        cluster.create(name, json!({"metadata": {"annotations": annotations}})).await;
    }
    all_ready(&cluster).await;
    assert!(cluster.writes().iter().all(|action| action.starts_with("Tag")), "{:?}", cluster.writes());
    let role = cluster.get(ROLE).await["spec"].take();
    assert_eq!(
        (&role["policies"], &role["inlinePolicies"]),
        (&json!([POLICY_ARN]), &spec_of(ROLE)["inlinePolicies"])
    );
    assert_eq!(role["permissionsBoundary"], MANAGED);
    assert_eq!(cluster.get(POLICY).await["spec"], spec_of(POLICY));
    assert_eq!(cluster.get(PROFILE).await["spec"]["role"], "app");
    assert!(
        cluster.get(REPOSITORY).await["spec"]["lifecyclePolicy"].to_string().contains("imageCountMoreThan")
    );
    remove_all(&cluster).await;
    controller.terminate().await.unwrap();

    // ACK leaves a finalizer, the ARN and AWS's own identifier, and none of keelson's tags.
    let keys = ["keelson.dev/cluster", "keelson.dev/object", "keelson.dev/uid"];
    for (action, resource) in [
        ("UntagPolicy", ("PolicyArn", POLICY_ARN)),
        ("UntagRole", ("RoleName", "app")),
        ("UntagInstanceProfile", ("InstanceProfileName", "hosts")),
    ] {
        for key in keys {
            iam(&cluster, action, &[resource, ("TagKeys.member.1", key)]).await;
        }
    }
    ecr(&cluster, "UntagResource", json!({"resourceArn": REPOSITORY_ARN, "tagKeys": keys})).await;
    for (name, (_, status)) in ALL.into_iter().zip(left) {
        let (kind, incarnation) = (name.0, name.0.naming.as_ref().unwrap().incarnation);
        cluster
            .create(name, json!({"metadata": {"finalizers": [kind.finalizer()]}, "spec": spec_of(name)}))
            .await;
        let status = json!({"status": {
            "ackResourceMetadata": status["ackResourceMetadata"],
            incarnation: status[incarnation],
            "conditions": [{"type": "ACK.ResourceSynced", "status": "True"}],
        }});
        let patch = ["patch", &kind.crd_name(), name.1, "--subresource=status", "--type=merge", "--patch"];
        cluster.kubectl(patch).arg(status.to_string()).run().await.unwrap();
    }
    cluster.gateway().reset_calls();
    let _controller = cluster.controller(&[]).await;
    all_ready(&cluster).await;
    assert_eq!(cluster.writes(), [""; 0]);
    remove_all(&cluster).await;
    assert_eq!(cluster.resources().await, [""; 0]);
}

#[tokio::test]
async fn adopt_takes_one_resource_and_not_the_next_that_has_its_name() {
    let cluster = cluster().await;
    let trust = trust();
    let role = [("RoleName", "app"), ("AssumeRolePolicyDocument", &trust)];
    iam(&cluster, "CreateRole", &role).await;
    let controller = cluster.controller(&[SHORT_WINDOW]).await;
    let annotations = json!({ADOPTION: "adopt", "services.k8s.aws/adoption-fields": r#"{"name": "App"}"#});
    cluster.create(ROLE, json!({"metadata": {"annotations": annotations}})).await;
    cluster.ready(ROLE).await;
    cluster.edit(ROLE, json!({"policies": []})).await;
    cluster.ready(ROLE).await;

    controller.terminate().await.unwrap();
    iam(&cluster, "DeleteRole", &role[..1]).await;
    iam(&cluster, "CreateRole", &role).await;
    cluster.gateway().reset_calls();
    let controller = cluster.controller(&[SHORT_WINDOW]).await;
    cluster.not_ready(ROLE, "NotOwned").await;

    // Neither a restart nor a further pass forgets it.
    controller.terminate().await.unwrap();
    let _controller = cluster.controller(&[SHORT_WINDOW]).await;
    cluster.edit(ROLE, json!({"policies": [MANAGED]})).await;
    assert!(cluster.not_ready(ROLE, "NotOwned").await.contains("was not made for this object"));
    assert_eq!(cluster.writes(), [""; 0]);

    cluster.annotate(ROLE, json!({ADOPTION: "adopt-or-create"})).await;
    cluster.ready(ROLE).await;
    until_in_aws(&cluster, ROLE, &["ReadOnlyAccess"]).await;
}

#[tokio::test]
async fn the_advice_for_a_name_that_is_taken_under_another_path_works() {
    let cluster = cluster().await;
    make_namesakes(&cluster).await;
    let _controller = cluster.controller(&[]).await;
    for (name, reason, advice) in [
        (ROLE, "NotOwned", r#"set spec.path to "/team/" and services.k8s.aws/adoption-policy"#),
        (POLICY, "Rejected", "policy/other/read, make spec.path, spec.name match it and set"),
    ] {
        let mut spec = bare_spec(name);
        spec["path"] = json!("/other/");
        cluster.create(name, json!({"spec": spec})).await;
        let message = cluster.not_ready(name, reason).await;
        assert!(message.contains(advice), "{message}");
        let annotations = json!({ADOPTION: "adopt-or-create"});
        cluster
            .patch(name, json!({"metadata": {"annotations": annotations}, "spec": {"path": "/team/"}}))
            .await;
        cluster.ready(name).await;
    }
}
