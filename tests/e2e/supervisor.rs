//! The process as a whole: kinds that come and go with their CRDs, its endpoints, and how it starts and stops.

use keelson_ec2::{subnet, vpc};
use keelson_sandbox::fixtures::kubeconfig_for;
use keelson_sandbox::{Fault, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, KEELSON, Name, to};

const VPC: Name = (&vpc::KIND, "main");
const SUBNET: Name = (&subnet::KIND, "private");

#[tokio::test]
async fn kinds_start_and_stop_with_their_crds_in_one_process() {
    let cluster = Cluster::bare().await;
    let controller = cluster.controller(&[]).await;
    controller.says("VPC: waiting for the CRD vpcs.ec2.services.k8s.aws").await;
    controller.says("nodepools.karpenter.sh").await;
    assert_eq!((controller.http("/healthz").0, controller.http("/readyz").0), (200, 200));

    cluster.install(&[SUBNET.0]).await;
    cluster.create(SUBNET, json!({"spec": {"vpcRef": to(VPC.1), "cidrBlock": "10.0.1.0/24"}})).await;
    assert!(
        cluster
            .not_ready(SUBNET, "ReferenceNotReady")
            .await
            .ends_with("waiting for the CRD vpcs.ec2.services.k8s.aws")
    );
    cluster.install(&[VPC.0]).await;
    cluster.create(VPC, json!({"spec": {"cidrBlocks": ["10.0.0.0/16"]}})).await;
    let resources = [cluster.ready(SUBNET).await, cluster.ready(VPC).await];

    cluster.kubectl(["delete", "crd", "subnets.ec2.services.k8s.aws", "--timeout=100s"]).run().await.unwrap();
    controller.says("Subnet: waiting for the CRD").await;
    assert_eq!(cluster.resources().await, resources);
    cluster.edit(VPC, json!({"enableDNSHostnames": true})).await;
    cluster.ready(VPC).await;
    let metrics = controller.http("/metrics").1;
    for line in [
        r#"keelson_unit_running{unit="Subnet"} 0"#,
        r#"keelson_unit_running{unit="VPC"} 1"#,
        r#"ack_outbound_api_requests_total{service="ec2",op_type="CREATE",op_id="CreateVpc"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }

    cluster.install(&[SUBNET.0]).await;
    let other = (SUBNET.0, "other");
    cluster.create(other, json!({"spec": {"vpcRef": to(VPC.1), "cidrBlock": "10.0.2.0/24"}})).await;
    cluster.ready(other).await;

    assert!(controller.terminate().await.unwrap().success());
    let log: Vec<Value> = controller.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_instance: Vec<_> =
        log.iter().filter(|line| line["unit"] == "Instance").map(|line| &line["message"]).collect();
    assert_eq!(of_instance, ["Instance is waiting for the CRD instances.ec2.services.k8s.aws"]);
    assert!(log.iter().all(|line| line["level"] == "INFO"), "{log:?}");
}

#[tokio::test]
async fn a_shutdown_lets_a_create_in_hand_reach_status() {
    let cluster = Cluster::with_ec2_crds().await;
    let controller = cluster.controller(&[]).await;
    // The retries after throttling keep the pass in hand while the signal arrives.
    cluster.gateway().inject_times("CreateVpc", Fault::error("RequestLimitExceeded"), 3);
    cluster.create(VPC, json!({"spec": {"cidrBlocks": ["10.0.0.0/16"]}})).await;
    wait_for("the first attempt", async || cluster.gateway().count("CreateVpc"), |count| *count > 0)
        .await
        .unwrap();
    assert!(controller.terminate().await.unwrap().success());
    assert_eq!(json!(cluster.resources().await), json!([cluster.get(VPC).await["status"]["vpcID"]]));
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_said_in_one_line() {
    let cluster = Cluster::bare().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = keelson_sandbox::Port::claim().unwrap();
    let unreachable = cluster.directory().join("unreachable");
    kubeconfig_for(&format!("http://127.0.0.1:{}", closed.number()), &unreachable).unwrap();

    let run = || cluster.command(KEELSON).args(["run", "--metrics-addr=127.0.0.1:0"]);
    let on = |address: &str| run().arg("--cluster-name=c").arg(format!("--healthz-addr={address}"));
    let named = || on("127.0.0.1:0");
    for (command, says) in [
        (run(), "--cluster-name"),
        (run().arg("--cluster-name=a b"), "invalid value 'a b' for '--cluster-name"),
        (named().arg("--aws-regoin=x"), "--aws-region"),
        (named().arg("--deletion-policy=keep"), "it must be delete or retain"),
        (named().arg("--resource-tags=team"), "it must be key=value"),
        (named().arg("--reconcile-resources=VPC,Bucket"), "\"Bucket\" is not a kind"),
        (named().arg("--reconcile-resource-resync-seconds=VPC=0"), "is not a number from 1"),
        (named().env("RECONCILE_RESOURCE_MAX_CONCURRENT_SYNCS_VPC", "many"), "SYNCS_VPC: "),
        (named().arg("--watch-selectors=a b"), "is not a term"),
        (named().arg("--feature-gates=IAMRoleSelector"), "Name=true"),
        (named().args(["--feature-gates=IAMRoleSelector=true", "--enable-carm"]), "exclude each other"),
        (named().arg("--enable-webhook-server"), "--enable-webhook-server is not supported"),
        (named().arg("--aws-identity-endpoint-url=http://127.0.0.1:9"), "--allow-unsafe-aws-endpoint-urls"),
        (named().arg("--aws-endpoint-url=127.0.0.1:9"), "is not an http or https URL"),
        (named().env_remove("AWS_REGION").env_remove("AWS_DEFAULT_REGION"), "no AWS region"),
        (named().env_remove("KUBECONFIG"), "no cluster"),
        (named().env("KUBECONFIG", &unreachable), "cannot reach the cluster at http://127.0.0.1:"),
        (on(&taken.local_addr().unwrap().to_string()), "(--healthz-addr)"),
    ] {
        let output = command.output().await.unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
        assert!(output.stderr.starts_with("error: ") && output.stderr.contains(says), "{output:?}");
        assert_eq!((output.stderr.lines().count(), output.stdout.as_str()), (1, ""), "{output:?}");
    }
}
