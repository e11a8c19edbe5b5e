//! The chart, installed with Helm. Its pods run as local processes, under the chart's own RBAC.

mod crds;
mod gitops;
mod leaving;
mod monitoring;
mod parts;
mod shards;
mod upgrades;
mod values;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use keelson_ec2::{security_group, subnet, vpc};
use keelson_sandbox::{Command, Options, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, KEELSON, Name};
use crate::identity::CHART;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
const NETWORK: &str = include_str!("../../../examples/network.yaml");
const POOL: &str = include_str!("../../../examples/pool.yaml");
const WORKLOAD: &str = include_str!("../../../examples/workload.yaml");
const OBJECTS: [Name; 3] =
    [(&vpc::KIND, "example"), (&subnet::KIND, "example"), (&security_group::KIND, "example")];
const REQUIRED: &str = "--set=settings.clusterName=sandbox,aws.region=us-east-1";
const INSTALL: [&str; 6] =
    ["upgrade", "--install", REQUIRED, "--namespace=keelson", "--create-namespace", "--wait"];

async fn whole_cluster() -> Cluster {
    Cluster::start(Options::with_keelson(KEELSON)).await
}

async fn helm_3(cluster: &Cluster) -> PathBuf {
    cluster.extra_program("kubernetes-helm==3.19.0", "helm").await.unwrap()
}

/// Installs or upgrades with Helm 4, and waits until the pods are ready.
async fn release(cluster: &Cluster, chart: impl AsRef<OsStr>, flags: &[&str]) {
    cluster.helm(INSTALL).arg("keelson").arg(chart).args(flags).run().await.unwrap();
}

fn template(cluster: &Cluster, flags: &[&str]) -> Command {
    cluster.helm(["template", "keelson", CHART]).args(flags)
}

async fn documents(command: Command) -> Vec<Value> {
    parse(&command.run().await.unwrap())
}

fn parse(yaml: &str) -> Vec<Value> {
    let documents = yaml.split("\n---\n").map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    documents.filter(Value::is_object).collect()
}

fn of_kind<'a>(documents: &'a [Value], kind: &str) -> Vec<&'a Value> {
    documents.iter().filter(|document| document["kind"] == kind).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn get(cluster: &Cluster, arguments: &str) -> Value {
    serde_json::from_str(&cluster.run(&format!("get --output=json {arguments}")).await).unwrap()
}

async fn list(cluster: &Cluster, arguments: &str) -> Vec<Value> {
    get(cluster, arguments).await["items"].as_array().unwrap().clone()
}

async fn until_count(cluster: &Cluster, arguments: &str, count: usize) -> Vec<Value> {
    let what = format!("{count} {arguments}");
    wait_for(&what, async || list(cluster, arguments).await, |found| found.len() == count).await.unwrap()
}

/// Whether it succeeded, and all that it printed.
async fn keelson(cluster: &Cluster, arguments: &str) -> (bool, String) {
    let output = cluster.command(KEELSON).args(arguments.split(' ')).output().await.unwrap();
    (output.status.success(), output.stdout + &output.stderr)
}

#[track_caller]
fn assert_says((succeeded, said): &(bool, String), success: bool, expected: &[&str]) {
    assert!(*succeeded == success && expected.iter().all(|part| said.contains(part)), "{expected:?}: {said}");
}

async fn copy_of_chart(cluster: &Cluster) -> PathBuf {
    let copy = cluster.directory().join("chart");
    cluster.command("cp").args(["-R", CHART]).arg(&copy).run().await.unwrap();
    copy
}

fn edit_yaml(path: &Path, edit: impl FnOnce(&mut Value)) {
    let mut content: Value = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    edit(&mut content);
    fs::write(path, content.to_string()).unwrap();
}

/// The schemas of the fields of a CRD's spec.
fn spec_fields(crd: &mut Value) -> &mut serde_json::Map<String, Value> {
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    crd.pointer_mut(fields).unwrap().as_object_mut().unwrap()
}

/// Waits until one of the chart's present pods has logged `line`, and returns its log.
async fn log_with(cluster: &Cluster, line: &str) -> String {
    let logs = async || -> Vec<_> {
        let mut pods = list(cluster, "pods -n=keelson").await;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods.iter().map(|pod| cluster.pod_log("keelson", text(&pod["metadata"]["name"]))).collect()
    };
    let logs = wait_for(line, logs, |logs| logs.iter().any(|log| log.contains(line))).await.unwrap();
    logs.into_iter().find(|log| log.contains(line)).unwrap()
}

async fn build_network(cluster: &Cluster) {
    cluster.apply(NETWORK).await.unwrap();
    for object in OBJECTS {
        cluster.ready(object).await;
    }
}

/// Runs one pod on a node of the example pool.
async fn launch_node(cluster: &Cluster) {
    cluster.apply(POOL).await.unwrap();
    cluster.apply(&WORKLOAD.replace("replicas: 10", "replicas: 1")).await.unwrap();
    cluster.run("rollout status deployment/web").await;
    cluster.run("wait --for=condition=Ready --timeout=100s nodeclaims --all").await;
}

#[track_caller]
fn assert_nothing_denied(cluster: &Cluster) {
    let denied: Vec<_> = cluster.api_calls().into_iter().filter(|call| !call.allowed).collect();
    assert_eq!(denied, []);
}

#[test]
fn the_chart_has_the_binarys_version() {
    let chart: Value = serde_saphyr::from_str(include_str!("../../../charts/keelson/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [&json!(env!("CARGO_PKG_VERSION")); 2]);
}
