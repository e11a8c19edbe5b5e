//! References whose values are read from other objects' status.

use keelson_sandbox::Fault;

use super::*;

/// Stands in for the CRD of ACK's IAM controller.
const ROLES: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: roles.iam.services.k8s.aws}
spec:
  group: iam.services.k8s.aws
  names: {kind: Role, plural: roles}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

fn role(synced: &str) -> String {
    let conditions = json!([{"type": "ACK.ResourceSynced", "status": synced}]);
    let role = json!({
        "apiVersion": "iam.services.k8s.aws/v1alpha1", "kind": "Role", "metadata": {"name": "flows"},
        "status": {"ackResourceMetadata": {"arn": ROLE}, "conditions": conditions},
    });
    role.to_string()
}

#[tokio::test]
async fn a_reference_can_name_another_controllers_object_or_a_service() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&["--groups=ec2"]).await;
    build(&cluster, [VPC, SUBNET]).await;

    let mut spec = spec_of(FLOW_LOG);
    spec.as_object_mut().unwrap().remove("deliverLogsPermissionARN");
    spec["deliverLogsPermissionRef"] = to("flows");
    cluster.create(FLOW_LOG, json!({"spec": spec})).await;
    assert_eq!(
        cluster.not_ready(FLOW_LOG, "ReferenceNotReady").await,
        "spec.deliverLogsPermissionRef: Role default/flows does not exist"
    );
    cluster.apply(ROLES).await.unwrap();
    cluster
        .kubectl(["wait", "--for=condition=Established", "--timeout=100s", "crd/roles.iam.services.k8s.aws"])
        .run()
        .await
        .unwrap();
    cluster.apply(&role("False")).await.unwrap();
    cluster
        .until(FLOW_LOG, "to wait for the role", |it| {
            it["status"].to_string().contains("flows is not synced")
        })
        .await;
    assert_eq!(cluster.gateway().count("CreateFlowLogs"), 0);
    cluster.apply(&role("True")).await.unwrap();
    cluster.ready(FLOW_LOG).await;
    assert_eq!(described(&cluster, FLOW_LOG).await.text("deliverLogsPermissionArn"), ROLE);

    build(&cluster, [ENDPOINT, SERVICE]).await;
    let name = described(&cluster, SERVICE).await.text("serviceName").to_owned();
    assert_eq!(described(&cluster, ENDPOINT).await.text("serviceName"), name);

    // Ready is about the present generation, so a health check waits for an edit that AWS does not have yet.
    cluster.gateway().inject("ModifyVpcEndpoint", Fault::error("UnauthorizedOperation"));
    cluster.edit(ENDPOINT, json!({"subnetRefs": null})).await;
    assert!(cluster.not_ready(ENDPOINT, "NotPermitted").await.starts_with("spec.subnetIDs: "));
    cluster.gateway().clear_faults();
    cluster
        .kubectl(["wait", "--for=condition=Ready", "--timeout=100s", "vpcendpoint/client"])
        .run()
        .await
        .unwrap();
    let endpoint = described(&cluster, ENDPOINT).await;
    assert_eq!((endpoint.text("state"), endpoint.all("subnetIdSet/item").len()), ("available", 0));

    cluster.delete(SERVICE).await;
    assert!(cluster.not_ready(SERVICE, "StillReferenced").await.ends_with("VPCEndpoint default/client"));

    // AWS refuses this deletion inside a reply that succeeds.
    let vpc = id_of(&cluster, VPC).await;
    let by_hand = [("VpcId", &*vpc), ("ServiceName", &name), ("VpcEndpointType", "Interface")];
    let by_hand = cluster.gateway().ec2("CreateVpcEndpoint", &by_hand).await.unwrap();
    let by_hand = by_hand.text("vpcEndpoint/vpcEndpointId");
    cluster.delete(ENDPOINT).await;
    assert!(cluster.not_ready(SERVICE, "Rejected").await.contains("ExistingVpcEndpointConnections"));
    let delete =
        async || cluster.gateway().ec2("DeleteVpcEndpoints", &[("VpcEndpointId.1", by_hand)]).await.unwrap();
    keelson_sandbox::wait_for("its deletion", delete, |reply| reply.all("unsuccessful/item").is_empty())
        .await
        .unwrap();
    remove_all(&cluster).await;
}
