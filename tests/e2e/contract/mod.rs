//! What holds for every generated kind alike: ACK's annotations and flags, and the brakes.

mod accounts;
mod adoption;
mod brakes;
mod others;
mod restores;
mod scope;
mod tenancy;

use serde_json::{Value, json};

use crate::harness::{Cluster, Name};
use crate::network::objects::{GROUP, INSTANCE, SUBNET, TEMPLATE, VPC};

async fn cluster(namespaces: &[&str]) -> Cluster {
    let cluster = Cluster::bare().await;
    cluster.install(&[VPC.0, SUBNET.0, GROUP.0, TEMPLATE.0, INSTANCE.0]).await;
    for namespace in namespaces {
        cluster.kubectl(["create", "namespace", namespace]).run().await.unwrap();
    }
    cluster
}

fn network() -> Value {
    json!({"cidrBlocks": ["10.0.0.0/16"]})
}

fn annotated(annotations: Value, spec: Value) -> Value {
    json!({"metadata": {"annotations": annotations}, "spec": spec})
}

/// As kubectl takes it: `key=value`, or `key-` to remove it.
async fn annotate_namespace(cluster: &Cluster, namespace: &str, annotation: &str) {
    cluster.kubectl(["annotate", "--overwrite", "namespace", namespace, annotation]).run().await.unwrap();
}

/// Of whichever generation.
fn stored_condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

async fn set_tag(cluster: &Cluster, id: &str, key: &str, value: &str) {
    let parameters = [("ResourceId.1", id), ("Tag.1.Key", key), ("Tag.1.Value", value)];
    cluster.gateway().ec2("CreateTags", &parameters).await.unwrap();
}

async fn hand_made_vpc(cluster: &Cluster) -> String {
    cluster.ec2.create_vpc().cidr_block("10.5.0.0/16").send().await.unwrap().vpc.unwrap().vpc_id.unwrap()
}

async fn map_accounts(cluster: &Cluster, data: Value) {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ack-role-account-map"}, "data": data});
    cluster.apply(&map.to_string()).await.unwrap();
}
