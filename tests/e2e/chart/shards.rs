//! Several releases in one cluster, each with its own share of the objects.

use std::collections::BTreeMap;

use super::*;

/// Each release tags what it manages with its own name, so two that shared an object would take turns to retag it.
async fn install(cluster: &Cluster, name: &str, share: &[&str]) {
    let place = [name, CHART, REQUIRED, "--namespace", name, "--create-namespace", "--wait"];
    let values = format!(
        "--set=crds.install=false,groups.autoscaler=false,deployment.replicas=1,reconcile.defaultResyncPeriod=1,\
         reconcile.resources={{VPC,Subnet}},resourceTags={{release={name}}}"
    );
    cluster.helm(["install"]).args(place).arg(values).args(share).run().await.unwrap();
}

/// By the ID of the resource.
async fn managers(cluster: &Cluster) -> BTreeMap<String, String> {
    let filter = aws_sdk_ec2::types::Filter::builder().name("key").values("release").build();
    let tags = cluster.ec2.describe_tags().filters(filter).send().await.unwrap().tags.unwrap_or_default();
    tags.into_iter().map(|tag| (tag.resource_id.unwrap(), tag.value.unwrap())).collect()
}

#[tokio::test]
async fn releases_divide_the_objects_by_label_or_namespace_and_one_hands_an_object_to_another() {
    let cluster = &whole_cluster().await;
    cluster.install(&[&vpc::KIND, &subnet::KIND]).await;
    cluster.run("create namespace team").await;
    let in_default = "--set=installScope=namespace,watchNamespace=default";
    install(cluster, "red", &[in_default, "--set=watchSelectors=shard=red"]).await;
    install(cluster, "rest", &[in_default, "--set=watchSelectors=shard!=red"]).await;
    install(cluster, "of-team", &["--set=installScope=namespace,watchNamespace=team"]).await;

    let network = || json!({"cidrBlocks": ["10.0.0.0/16"]});
    let inside = || json!({"vpcRef": crate::harness::to("main"), "cidrBlock": "10.0.1.0/24"});
    let objects = [
        ((&vpc::KIND, "main"), "red", network(), "red"),
        ((&subnet::KIND, "main"), "blue", inside(), "rest"),
        ((&vpc::KIND, "team/main"), "red", network(), "of-team"),
        ((&subnet::KIND, "team/main"), "blue", inside(), "of-team"),
    ];
    for (name, shard, spec, _) in &objects {
        cluster.create(*name, json!({"metadata": {"labels": {"shard": shard}}, "spec": spec})).await;
    }
    let mut wanted = BTreeMap::new();
    for (name, _, _, release) in &objects {
        wanted.insert(cluster.ready(*name).await, (*release).to_owned());
    }
    assert_eq!(managers(cluster).await, wanted);
    assert_eq!(["CreateVpc", "CreateSubnet"].map(|action| cluster.gateway().count(action)), [2, 2]);

    let moved = objects[0].0;
    wanted.insert(cluster.ready(moved).await, "rest".to_owned());
    cluster.patch(moved, json!({"metadata": {"labels": {"shard": "blue"}}})).await;
    let several_resyncs = async || {
        cluster.gateway().reset_calls();
        let reads = async || cluster.gateway().count("DescribeVpcs");
        wait_for("resyncs", reads, |count| *count >= 8).await.unwrap();
    };
    // A pass that the old release had begun may still end.
    several_resyncs().await;
    wait_for("the handover", async || managers(cluster).await, |now| *now == wanted).await.unwrap();
    several_resyncs().await;
    assert_eq!(cluster.writes(), [""; 0]);

    cluster.run("delete vpcs,subnets --all --all-namespaces").await;
    assert_eq!(cluster.resources().await, [""; 0]);
    assert_nothing_denied(cluster);
}
