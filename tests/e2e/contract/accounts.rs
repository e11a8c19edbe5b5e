use keelson_sandbox::{ACCOUNT_ID, Fault};

use super::*;
use crate::harness::CRDS;

const OTHER: &str = "111111111111";
const ROLE: &str = "arn:aws:iam::111111111111:role/network";

/// The owner as AWS gives it, and the account and region as the controller does.
async fn whereabouts(cluster: &Cluster, name: Name<'_>) -> Value {
    cluster.ready(name).await;
    let status = &cluster.get(name).await["status"];
    json!([
        status["ownerID"],
        status["ackResourceMetadata"]["ownerAccountID"],
        status["ackResourceMetadata"]["region"]
    ])
}

#[tokio::test]
async fn a_resource_goes_where_its_annotations_say_and_never_to_the_wrong_account() {
    let cluster = cluster(&["tenant", "west", "private"]).await;
    annotate_namespace(&cluster, "tenant", &format!("services.k8s.aws/owner-account-id={OTHER}")).await;
    let (tenant, second) = ((VPC.0, "tenant/main"), (VPC.0, "tenant/second"));
    cluster.create(tenant, json!({"spec": network()})).await;
    let controller = cluster.controller(&["--allow-unsafe-aws-endpoint-urls"]).await;
    assert!(
        cluster.not_ready(tenant, "RoleNotAvailable").await.contains("ack-role-account-map has no entry")
    );

    cluster.gateway().inject("AssumeRole", Fault::error("AccessDenied"));
    map_accounts(&cluster, json!({OTHER: ROLE})).await;
    let message = cluster.not_ready(tenant, "NotPermitted").await;
    assert!(message.starts_with("sts:AssumeRole is not permitted") && message.contains(ROLE), "{message}");
    assert!(cluster.gateway().calls().iter().all(|call| call.service == "sts"));
    cluster.gateway().clear_faults();
    assert_eq!(whereabouts(&cluster, tenant).await, json!([OTHER, OTHER, "us-east-1"]));
    cluster.gateway().reset_calls();
    cluster.create(second, json!({"spec": network()})).await;
    cluster.ready(second).await;
    assert_eq!((cluster.gateway().count("AssumeRole"), cluster.resources().await), (0, Vec::new()));

    cluster.gateway().inject_times("DescribeVpcs", Fault::error("ExpiredToken"), 1);
    cluster.edit(second, json!({"enableDNSHostnames": true})).await;
    cluster.ready(second).await;
    assert_eq!(cluster.gateway().count("AssumeRole"), 1);

    cluster.gateway().reset_calls();
    map_accounts(&cluster, json!({OTHER: format!("{ROLE}-2")})).await;
    let assumed = async || cluster.gateway().calls_of("AssumeRole");
    let calls = keelson_sandbox::wait_for("the new role", assumed, |calls| !calls.is_empty()).await.unwrap();
    assert_eq!(calls[0].parameters["RoleArn"], format!("{ROLE}-2"));
    map_accounts(&cluster, json!({})).await;
    cluster.not_ready(second, "RoleNotAvailable").await;
    cluster.delete(second).await;
    annotate_namespace(&cluster, "tenant", &format!("services.k8s.aws/owner-account-id={ACCOUNT_ID}")).await;
    for name in [tenant, second] {
        cluster.until(name, "to stay", |it| it.to_string().contains("its resource is in account")).await;
    }
    annotate_namespace(&cluster, "tenant", "services.k8s.aws/owner-account-id-").await;
    map_accounts(&cluster, json!({OTHER: ROLE})).await;
    cluster.gone(second).await;
    assert_eq!(cluster.gateway().count("DeleteVpc"), 1);

    annotate_namespace(&cluster, "west", "services.k8s.aws/default-region=us-west-2").await;
    let (west, east) = ((VPC.0, "west/main"), (VPC.0, "west/east"));
    cluster.create(west, json!({"spec": network()})).await;
    cluster.create(east, annotated(json!({"services.k8s.aws/region": "us-east-1"}), network())).await;
    assert_eq!(whereabouts(&cluster, west).await, json!([ACCOUNT_ID, ACCOUNT_ID, "us-west-2"]));
    assert_eq!([cluster.ready(east).await][..], cluster.resources().await);
    cluster.annotate(west, json!({"services.k8s.aws/region": "us-east-1"})).await;
    assert!(cluster.not_ready(west, "ImmutableField").await.ends_with("the resource is in us-west-2"));

    // Calls to the gateway's second endpoint are not recorded.
    let endpoint = format!("services.k8s.aws/endpoint-url={}", cluster.direct_aws_endpoint());
    annotate_namespace(&cluster, "private", &endpoint).await;
    cluster.gateway().reset_calls();
    cluster.create((VPC.0, "private/main"), json!({"spec": network()})).await;
    let id = cluster.ready((VPC.0, "private/main")).await;
    assert!(cluster.resources().await.contains(&id) && cluster.writes().is_empty());
    assert!(controller.terminate().await.unwrap().success());

    let identity = format!("--aws-identity-endpoint-url={}", cluster.direct_aws_endpoint());
    let flags = ["--feature-gates=IAMRoleSelector=true", "--allow-unsafe-aws-endpoint-urls", &identity];
    let _controller = cluster.controller(&flags).await;
    assert!(cluster.not_ready(tenant, "KubernetesError").await.contains("IAMRoleSelectors"));
    cluster.install_crds([format!("{CRDS}/iamroleselectors.services.k8s.aws.yaml")]).await.unwrap();
    cluster.not_ready(tenant, "RoleNotAvailable").await;
    let select = async |name: &str| {
        let spec = json!({"arn": ROLE, "namespaceSelector": {"names": ["tenant"]}});
        let selector = json!({"apiVersion": "services.k8s.aws/v1alpha1", "kind": "IAMRoleSelector", "metadata": {"name": name}, "spec": spec});
        cluster.apply(&selector.to_string()).await.unwrap();
    };
    select("one").await;
    cluster.ready(tenant).await;
    let selected = stored_condition(&cluster.get(tenant).await, "ACK.IAMRoleSelected")["message"].to_string();
    assert!(selected.contains(&format!("roleARN: {ROLE}, selectorName: one")), "{selected}");
    select("two").await;
    assert!(cluster.not_ready(tenant, "RoleNotAvailable").await.contains("one, two all match"));
    assert_eq!((cluster.gateway().count("AssumeRole"), cluster.writes()), (0, Vec::new()));
}
