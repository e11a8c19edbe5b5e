//! Every path between two versions of the chart, with each Helm.

use super::*;

/// A field that the older chart's SecurityGroup lacks. If a user had removed it, the rules would be revoked.
const NEWER_FIELD: &str = "ingressRules";

struct Helm {
    cluster: Cluster,
    program: PathBuf,
}

impl Helm {
    async fn run(&self, arguments: &str) -> String {
        let command = self.cluster.command(&self.program).current_dir(self.cluster.directory());
        command.args(arguments.split(' ')).run().await.unwrap()
    }

    async fn release(&self, arguments: &str) -> String {
        self.run(&format!("{} {arguments}", INSTALL.join(" "))).await
    }
}

#[tokio::test]
async fn helm_3_upgrades_rolls_back_and_uninstalls_without_touching_aws() {
    let cluster = whole_cluster().await;
    every_path(Helm { program: helm_3(&cluster).await, cluster }).await;
}

#[tokio::test]
async fn helm_4_upgrades_rolls_back_and_uninstalls_without_touching_aws() {
    every_path(Helm { program: "helm".into(), cluster: whole_cluster().await }).await;
}

async fn every_path(helm: Helm) {
    let cluster = &helm.cluster;
    cluster.run("create namespace keelson").await;
    cluster.run("label namespace keelson pod-security.kubernetes.io/enforce=restricted").await;
    make_older(&copy_of_chart(cluster).await);
    cluster
        .command(&helm.program)
        .args(["package", CHART, "-d"])
        .arg(cluster.directory())
        .run()
        .await
        .unwrap();
    let package = concat!("keelson-", env!("CARGO_PKG_VERSION"), ".tgz");

    helm.release("keelson ./chart").await;
    log_with(cluster, "waiting for the CRD subnets.ec2.services.k8s.aws").await;
    let outdated = format!("outdated: it is from keelson 0.0.1, and lacks spec.{NEWER_FIELD}");
    let expected = ["subnets.ec2.services.k8s.aws: missing", &outdated, "`helm upgrade keelson"];
    assert_says(&keelson(cluster, "crds check").await, false, &expected);

    let notes = helm.release(&format!("keelson {package}")).await;
    assert!(notes.contains("keelson finalizers release"), "{notes}");
    assert_says(&keelson(cluster, "crds check").await, true, &[]);
    build_network(cluster).await;
    let resources = cluster.resources().await;
    assert_eq!(resources.len(), 3);
    one_leads_and_one_stands_by(cluster).await;
    let (crds, objects) = (uids(cluster, "crds").await, uids(cluster, "ec2").await);
    cluster.gateway().reset_calls();
    let nothing_is_lost = async || {
        assert_eq!(
            (uids(cluster, "crds").await, uids(cluster, "ec2").await),
            (crds.clone(), objects.clone())
        );
        assert_eq!((cluster.resources().await, cluster.writes()), (resources.clone(), Vec::new()));
    };

    helm.run("rollback keelson 1 -n=keelson --wait").await;
    assert_says(&keelson(cluster, "crds check").await, false, &[&outdated, "error: 1 of "]);
    until_count(cluster, "pods -n=keelson", 2).await;
    log_with(cluster, "SecurityGroup is running").await;
    // Any write makes the pruning last.
    cluster.run("label securitygroup/example touched=true").await;
    helm.run("uninstall keelson -n=keelson --wait").await;
    until_count(cluster, "pods -n=keelson", 0).await;
    nothing_is_lost().await;

    helm.release(&format!("keelson {package}")).await;
    assert_says(&keelson(cluster, "crds check").await, true, &[]);
    let group = (&security_group::KIND, "example");
    let held = cluster.not_ready(group, "Held").await;
    assert!(held.contains(NEWER_FIELD), "{held}");
    build_network(cluster).await;
    nothing_is_lost().await;

    // The CRDs move to a release of their own, and the controller is rolled back alone.
    helm.release("keelson ./chart --set=crds.install=false").await;
    helm.run(&format!("install crds {package} -n=keelson --set=controller.enabled=false --take-ownership"))
        .await;
    helm.release(&format!("keelson {package} --set=crds.install=false")).await;
    helm.run("rollback keelson -n=keelson --wait").await;
    assert_says(&keelson(cluster, "crds check").await, true, &[]);
    helm.run("uninstall crds -n=keelson --wait").await;
    nothing_is_lost().await;

    helm.release(&format!("keelson {package} --take-ownership --reset-values")).await;
    cluster.kubectl(["delete", "--filename=-"]).stdin(NETWORK).run().await.unwrap();
    assert_eq!(cluster.resources().await, [""; 0]);
}

/// A release that has neither Subnet nor one field of SecurityGroup.
fn make_older(chart: &Path) {
    edit_yaml(&chart.join("Chart.yaml"), |metadata| {
        (metadata["version"], metadata["appVersion"]) = (json!("0.0.1"), json!("0.0.1"));
    });
    edit_yaml(&chart.join("files/kinds.yaml"), |file| {
        file["kinds"].as_array_mut().unwrap().retain(|entry| entry["kind"] != "Subnet");
    });
    edit_yaml(&chart.join("files/crds/securitygroups.ec2.services.k8s.aws.yaml"), |crd| {
        crd["metadata"]["annotations"]["keelson.dev/version"] = json!("0.0.1");
        spec_fields(crd).remove(NEWER_FIELD).unwrap();
    });
}

async fn one_leads_and_one_stands_by(cluster: &Cluster) {
    let pods = until_count(cluster, "pods -n=keelson", 2).await;
    log_with(cluster, "became the leader").await;
    let logs = pods.iter().map(|pod| cluster.pod_log("keelson", text(&pod["metadata"]["name"])));
    assert_eq!(
        logs.filter(|log| log.contains("VPC is running") || log.contains("became the leader")).count(),
        1
    );
    cluster
        .run("wait --timeout=100s -n=keelson --for=jsonpath={.status.disruptionsAllowed}=1 pdb/keelson")
        .await;
}

/// Of those that are not being deleted.
async fn uids(cluster: &Cluster, kinds: &str) -> String {
    let columns = "--output=custom-columns=UID:.metadata.uid,DELETED:.metadata.deletionTimestamp";
    cluster.run(&format!("get {kinds} {columns}")).await
}

#[tokio::test]
async fn a_kind_that_rbac_leaves_out_is_named_while_the_others_work() {
    let cluster = whole_cluster().await;
    release(&cluster, CHART, &["--set=deployment.replicas=0"]).await;
    let role = cluster.run("get clusterrole/keelson --output=json").await;
    let replace = async |role: &str| {
        let mut role: Value = serde_json::from_str(role).unwrap();
        role["metadata"] = json!({"name": "keelson"});
        cluster.kubectl(["replace", "--filename=-"]).stdin(role.to_string()).run().await.unwrap();
    };
    replace(&role.replace(r#""securitygroups""#, r#""securitygrups""#)).await;
    cluster.run("scale -n=keelson deployment/keelson --replicas=1").await;
    cluster.apply(NETWORK).await.unwrap();

    cluster.ready((&subnet::KIND, "example")).await;
    let log = log_with(&cluster, "SecurityGroup is stopped").await;
    assert!(log.contains(r#"keelson:keelson\" cannot list resource \"securitygroups\""#), "{log}");
    assert_eq!(cluster.gateway().count("CreateSecurityGroup"), 0);

    replace(&role).await;
    cluster.ready((&security_group::KIND, "example")).await;
}
