use keelson_sandbox::Options;

use super::*;
use crate::harness::KEELSON;
use crate::harness::ROOT;

#[tokio::test]
async fn one_apply_builds_network_role_and_pool_with_iam_in_a_release_of_its_own() {
    let cluster = Cluster::start(Options::with_keelson(KEELSON)).await;
    let install = async |release: &str, flags: &[&str]| {
        let helm =
            cluster.helm(["install", release, &format!("{ROOT}/charts/keelson"), "--namespace", release]);
        let common =
            ["--create-namespace", "--wait", "--set=settings.clusterName=sandbox,aws.region=us-east-1"];
        helm.args(common).args(flags).run().await.unwrap();
    };
    let kubectl = async |arguments: &str| cluster.kubectl(arguments.split(' ')).run().await.unwrap();
    install("keelson", &[]).await;
    let crds = kubectl("get crds --output=name").await;
    assert!(!crds.contains(".iam.") && !crds.contains(".ecr."), "{crds}");
    install(
        "keelson-iam",
        &["--set=groups.iam=true,groups.ec2=false,groups.autoscaler=false,crds.shared=false"],
    )
    .await;

    let example = format!("{ROOT}/examples/node-role");
    cluster.kubectl(["apply", "-f", &example]).run().await.unwrap();
    let workload = include_str!("../../../examples/workload.yaml");
    cluster
        .apply(&workload.replace("replicas: 10", "replicas: 1").replace(": example", ": nodes"))
        .await
        .unwrap();
    kubectl("rollout status deployment/web").await;
    let instances = cluster.gateway().ec2("DescribeInstances", &[]).await.unwrap();
    let profiles = instances.texts("reservationSet/item/instancesSet/item/iamInstanceProfile/arn");
    assert_eq!(profiles, ["arn:aws:iam::123456789012:instance-profile/example-nodes"]);
    let attached = iam(&cluster, "ListAttachedRolePolicies", &[("RoleName", "example-nodes")]).await;
    assert!(attached.to_string().contains("policy/Amazon"), "{attached}");

    kubectl("delete deployment web").await;
    cluster.kubectl(["delete", "--timeout=100s", "-f", &example]).run().await.unwrap();
    assert_eq!(cluster.resources().await, [""; 0]);
}
