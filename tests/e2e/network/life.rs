use aws_sdk_ec2::types::VpcAttributeName;
use futures::future::join_all;
use keelson_runtime::kind::Kind;

use super::*;
use crate::harness::{Controller, ready_condition};

/// Waits until every object has had two more passes.
async fn resync(controller: &Controller) {
    let objects = |kind: &Kind| network().iter().filter(|(name, _)| name.0.name == kind.name).count() as u64;
    join_all(keelson_ec2::KINDS.iter().map(|kind| controller.settled_passes(kind, 2 * objects(kind)))).await;
}

#[tokio::test]
async fn a_network_applied_in_any_order_is_built_settles_without_a_write_and_is_removed() {
    let cluster = Cluster::with_ec2_crds().await;
    // With the default resync of ten minutes, only a reference's wake-up can start a dependant.
    let controller = cluster.controller(&[]).await;
    for (name, spec) in network().into_iter().rev() {
        if name.1 == VPC.1 {
            assert_eq!(
                cluster.not_ready(SUBNET, "ReferenceNotFound").await,
                "spec.vpcRef: VPC default/main does not exist"
            );
            let root_cause = |it: &Value| {
                ready_condition(it)["message"].to_string().contains("VPC default/main does not exist")
            };
            cluster.until(INSTANCE, "to name the missing VPC", root_cause).await;
        }
        cluster.create(name, json!({"spec": spec})).await;
    }
    assert_eq!(all_ready(&cluster).await, cluster.resources().await);
    cluster.kubectl(["wait", "--for=condition=Ready", "--timeout=100s", "--all", "ec2"]).run().await.unwrap();

    let [vpc, subnet, group, instance] = [
        cluster.ready(VPC).await,
        cluster.ready(SUBNET).await,
        cluster.ready(GROUP).await,
        cluster.ready(INSTANCE).await,
    ];
    let hostnames =
        cluster.ec2.describe_vpc_attribute().vpc_id(&vpc).attribute(VpcAttributeName::EnableDnsHostnames);
    assert_eq!(hostnames.send().await.unwrap().enable_dns_hostnames.unwrap().value, Some(true));
    let listed =
        cluster.ec2.describe_subnets().subnet_ids(&subnet).send().await.unwrap().subnets.unwrap().remove(0);
    assert_eq!((listed.vpc_id(), listed.map_public_ip_on_launch()), (Some(vpc.as_str()), Some(true)));
    let own = format!("in -1 {group} peers");
    assert_eq!(
        grants(&cluster, &group).await,
        [&own, "in tcp 443 10.2.0.0/16 office", "in tcp 443 10.3.0.0/16"]
    );
    let reply = cluster.ec2.describe_instances().instance_ids(&instance).send().await.unwrap();
    let listed = &reply.reservations()[0].instances()[0];
    assert_eq!((listed.subnet_id(), listed.source_dest_check()), (Some(subnet.as_str()), Some(false)));
    assert_eq!(cluster.tags(&vpc).await["team"], "a&b <\"ü\">");
    let table = cluster.kubectl(["get", "vpc", "main", "--no-headers"]).run().await.unwrap();
    assert_eq!(
        table.split_whitespace().collect::<Vec<_>>()[1..6],
        [&vpc, "available", "10.0.0.0/16", "True", "Synced"]
    );

    for (name, spec) in network() {
        let (object, id) = (cluster.get(name).await, cluster.ready(name).await);
        assert_eq!((&object["spec"], &object["metadata"]["generation"]), (&spec, &json!(1)));
        assert_eq!(object["metadata"]["finalizers"], json!([name.0.finalizer()]));
        assert_eq!(object["status"]["ackResourceMetadata"]["ownerAccountID"], keelson_sandbox::ACCOUNT_ID);
        assert!(cluster.event(name, "Created").await.contains(&format!("created {id}")));
        let tags = cluster.tags(&id).await;
        assert_eq!(tags["keelson.dev/uid"], object["metadata"]["uid"]);
        assert_eq!(tags["keelson.dev/object"], format!("default/{}", name.1));
        assert_eq!(
            (&*tags["keelson.dev/cluster"], &*tags["services.k8s.aws/namespace"]),
            ("sandbox", "default")
        );
    }

    assert!(controller.terminate().await.unwrap().success());

    // Later objects have left news for the status of earlier ones, such as an address in use.
    cluster.gateway().reset_calls();
    let controller = cluster.controller(&[EVERY_SECOND]).await;
    resync(&controller).await;
    assert_eq!(cluster.get(SUBNET).await["status"]["availableIPAddressCount"], 250);
    let of_s3 = format!(" {}", cluster.ready(S3).await);
    assert!(routes(&cluster, ROUTES).await.iter().any(|it| it.starts_with("pl-") && it.ends_with(&of_s3)));
    let versions = async || {
        cluster
            .kubectl(["get", "ec2", "-o", "jsonpath={.items[*].metadata.resourceVersion}"])
            .run()
            .await
            .unwrap()
    };
    let before = versions().await;
    resync(&controller).await;
    assert!(controller.terminate().await.unwrap().success());
    let controller = cluster.controller(&[EVERY_SECOND]).await;
    resync(&controller).await;
    assert_eq!((cluster.writes(), versions().await), (Vec::new(), before));

    // Each is deleted before those that need it.
    for (name, _) in network() {
        cluster.delete(name).await;
    }
    for (name, _) in network().into_iter().rev() {
        cluster.gone(name).await;
    }
    assert_eq!(cluster.resources().await, [""; 0]);
}

#[tokio::test]
async fn many_objects_are_read_in_few_calls() {
    const SUBNETS: u64 = 40;
    let cluster = Cluster::with_ec2_crds().await;
    let controller = cluster.controller(&[]).await;
    build(&cluster, [VPC]).await;
    for number in 0..SUBNETS {
        let spec = json!({"vpcRef": to(VPC.1), "cidrBlock": format!("10.0.{number}.0/24")});
        cluster.create((SUBNET.0, &format!("s{number}")), json!({"spec": spec})).await;
    }
    cluster
        .kubectl(["wait", "--for=condition=Ready", "--timeout=100s", "--all", "subnets"])
        .run()
        .await
        .unwrap();
    controller.terminate().await.unwrap();

    cluster.gateway().reset_calls();
    let controller = cluster.controller(&[]).await;
    controller.passes_reach(SUBNET.0, SUBNETS).await;
    assert_eq!(cluster.gateway().count("GetCallerIdentity"), 1);
    let calls = cluster.gateway().calls().len();
    assert!(
        calls < 20,
        "{calls} calls: {:?}",
        cluster.gateway().calls().iter().map(|it| &it.action).collect::<Vec<_>>()
    );
}
