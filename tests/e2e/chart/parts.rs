//! Installing a part of keelson: it works, and has no right that only the other parts need.

use super::*;

async fn may(cluster: &Cluster, request: &str) -> bool {
    let ask = cluster.kubectl(["auth", "can-i", "--as=system:serviceaccount:keelson:keelson"]);
    ask.args(request.split(' ')).output().await.unwrap().status.success()
}

#[tokio::test]
async fn the_autoscaler_alone_launches_the_node_that_coredns_waits_for() {
    let cluster = &whole_cluster().await;
    let coredns = WORKLOAD.replace("replicas: 10", "replicas: 2").replace("web", "coredns");
    cluster.apply(&coredns.replace("namespace: default", "namespace: kube-system")).await.unwrap();
    release(cluster, CHART, &["--set=groups.ec2=false"]).await;
    assert!(!cluster.run("get crds --output=name").await.contains("services.k8s.aws"));

    let vpc = cluster.ec2.create_vpc().cidr_block("10.0.0.0/16").send().await.unwrap().vpc.unwrap().vpc_id;
    let subnet = cluster.ec2.create_subnet().set_vpc_id(vpc.clone()).cidr_block("10.0.0.0/20");
    let subnet = subnet.availability_zone("us-east-1a").send().await.unwrap().subnet.unwrap().subnet_id;
    let group = cluster.ec2.create_security_group().set_vpc_id(vpc).group_name("nodes").description("nodes");
    let group = group.send().await.unwrap().group_id;
    let mut pool = parse(POOL);
    let class = pool[0]["spec"].as_object_mut().unwrap();
    class.retain(|field, _| !field.ends_with("Refs"));
    class.insert("subnetSelectorTerms".to_owned(), json!([{"id": subnet}]));
    class.insert("securityGroupSelectorTerms".to_owned(), json!([{"id": group}]));
    cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": pool}).to_string()).await.unwrap();
    cluster.run("rollout status -n=kube-system deployment/coredns").await;

    // New pods stay off that node, although it has room and no taint.
    cluster.run("delete pods -n=keelson --all").await;
    cluster.run("rollout status -n=keelson deployment/keelson").await;
    for pod in until_count(cluster, "pods -n=keelson", 2).await {
        let found = ["nodeName", "dnsPolicy", "priority"].map(|field| pod["spec"][field].clone());
        assert_eq!(found, [json!(keelson_sandbox::SYSTEM_NODE), json!("Default"), json!(2_000_000_000)]);
    }
    cluster.run("delete nodepools,ec2nodeclasses --all").await;
    assert_nothing_denied(cluster);
    for request in
        ["get secrets", "list configmaps -n=keelson", "patch namespaces", "create pods", "patch crds"]
    {
        assert!(!may(cluster, request).await, "{request}");
    }
}

#[tokio::test]
async fn three_kinds_in_one_namespace_work_beside_another_charts_shared_crds() {
    let cluster = &whole_cluster().await;
    let shared = ["fieldexports", "iamroleselectors"]
        .map(|it| format!("--filename={}/{it}.services.k8s.aws.yaml", crate::harness::CRDS));
    cluster.kubectl(["create"]).args(shared).run().await.unwrap();
    let flags = [
        "--set=groups.autoscaler=false,crds.shared=false,reconcile.resources={VPC,Subnet,SecurityGroup}",
        "--set=installScope=namespace,watchNamespace=default",
    ];
    release(cluster, CHART, &flags).await;
    assert_eq!(list(cluster, "crds").await.len(), 5);
    assert_eq!(list(cluster, "crds --selector=app.kubernetes.io/managed-by=Helm").await.len(), 3);

    build_network(cluster).await;
    cluster.kubectl(["delete", "--filename=-"]).stdin(NETWORK).run().await.unwrap();
    assert_eq!(cluster.resources().await, [""; 0]);
    assert_nothing_denied(cluster);
    assert!(may(cluster, "patch vpcs").await);
    for request in
        ["list vpcs -A", "patch vpcs -n=keelson", "delete vpcs", "get secrets -n=keelson", "list nodes"]
    {
        assert!(!may(cluster, request).await, "{request}");
    }
}
