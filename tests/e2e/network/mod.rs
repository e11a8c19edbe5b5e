//! The generated kinds, from kubectl to the emulated AWS.

mod deletion;
mod edits;
pub mod every_edit;
mod example;
mod exports;
mod faults;
mod inherited;
mod lagging_watch;
mod life;
mod near_misses;
pub mod objects;
mod older_crds;
mod outside;
mod placement;
mod refusals;
mod sharing;

use keelson_sandbox::{Element, IMAGE_ID};
use serde_json::{Value, json};

use self::objects::*;
use crate::harness::{Cluster, Name, to};

const EVERY_SECOND: &str = "--reconcile-default-resync-seconds=1";

async fn create_all(cluster: &Cluster, objects: &[Object]) {
    for (name, spec) in objects {
        cluster.create(*name, json!({"spec": spec})).await;
    }
}

/// The sorted IDs of the whole network, once it is ready.
async fn all_ready(cluster: &Cluster) -> Vec<String> {
    let mut ids = Vec::new();
    for (name, _) in network() {
        ids.push(cluster.ready(name).await);
    }
    ids.sort();
    ids
}

async fn remove_all(cluster: &Cluster) {
    cluster.kubectl(["delete", "ec2", "--all", "--wait=false"]).run().await.unwrap();
    for (name, _) in network().into_iter().rev() {
        cluster.gone(name).await;
    }
    assert_eq!(cluster.resources().await, [""; 0]);
}

/// An object's resource as EC2 lists it, read without any of keelson's conversions.
async fn described(cluster: &Cluster, name: Name<'_>) -> Element {
    let (id, key) = (id_of(cluster, name).await, id_member(name));
    let mut open = vec![cluster.gateway().ec2(name.0.read.operation, &[]).await.unwrap()];
    // Breadth first, since the ID also turns up deeper, as in associations.
    while open.iter().all(|element| element.text(&key) != id) {
        open = open.into_iter().flat_map(|element| element.children).collect();
        assert!(!open.is_empty(), "{id} is not listed");
    }
    open.into_iter().find(|element| element.text(&key) == id).unwrap()
}

async fn id_of(cluster: &Cluster, name: Name<'_>) -> String {
    cluster.get(name).await["status"][name.0.id_field].as_str().unwrap().to_owned()
}

/// As on the wire.
fn id_member((kind, _): Name) -> String {
    kind.read.key.replace("ID", "Id").replace("ACL", "Acl")
}

/// A table's routes as `destination target`, without the local ones.
async fn routes(cluster: &Cluster, name: Name<'_>) -> Vec<String> {
    let table = described(cluster, name).await;
    let routes = table.all("routeSet/item").into_iter().filter(|route| route.text("gatewayId") != "local");
    routes.map(|route| format!("{} {}", route.children[0].content, route.children[1].content)).collect()
}

/// Creates these objects of the network, and returns their IDs once they are ready.
async fn build<const N: usize>(cluster: &Cluster, names: [Name<'_>; N]) -> [String; N] {
    for name in names {
        cluster.create(name, json!({"spec": spec_of(name)})).await;
    }
    let mut ids = Vec::new();
    for name in names {
        ids.push(cluster.ready(name).await);
    }
    ids.try_into().unwrap()
}

/// A group's grants as AWS has them, such as `in tcp 443 10.2.0.0/16 office`.
async fn grants(cluster: &Cluster, id: &str) -> Vec<String> {
    let group = cluster
        .ec2
        .describe_security_groups()
        .group_ids(id)
        .send()
        .await
        .unwrap()
        .security_groups
        .unwrap()
        .remove(0);
    let mut grants = Vec::new();
    for (direction, rules) in [("in", group.ip_permissions()), ("out", group.ip_permissions_egress())] {
        for rule in rules {
            let ranges = rule.ip_ranges().iter().map(|it| (it.cidr_ip(), it.description()));
            for (peer, note) in
                ranges.chain(rule.user_id_group_pairs().iter().map(|it| (it.group_id(), it.description())))
            {
                let port = rule.from_port().map(|port| port.to_string());
                let words = [Some(direction), rule.ip_protocol(), port.as_deref(), peer, note];
                grants.push(words.into_iter().flatten().collect::<Vec<_>>().join(" "));
            }
        }
    }
    grants.sort();
    grants
}
