//! 50,000 running pods on 2,000 nodes, through a search for moves and a relist.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keelson_sandbox::Options;
use keelson_sandbox::fixtures::node_class;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::copies::Copies;
use super::kubernetes::Stores;
use super::realistic::{App, fill_out_node};
use super::store::Store;
use super::{World, read_all, seed};
use crate::cluster::{lack, resource, text};
use crate::network::ZONES;
use crate::report::{Figures, figures};
use crate::trial::{self, Trial};
use crate::workloads::{self, scaled};
use crate::{Settings, account};

const SEED_NODES: usize = 4;
const COPIES: usize = 500;
/// With one of each DaemonSet.
const PODS_PER_NODE: usize = 25;
const DAEMON_SETS: usize = 2;
const DEPLOYMENTS: usize = 300;
const NAMESPACES: usize = 20;
const SEARCHES: &str = "disruption_search_duration_seconds";

pub async fn run(settings: &Settings) -> Result<Figures> {
    trial::in_sandbox(settings, Options::default(), async |sandbox, access| {
        let ((copies, stores), instances) = seed(sandbox, settings, access, &[], settle).await?;
        let [pods, nodes] = ["pods", "nodes"].map(|plural| stores[plural].count() as f64);
        let pod_bytes = stores["pods"].mean_bytes();
        let world = World::start(sandbox, settings, access, (copies, stores), &[]).await?;
        let metric = async |name: &str| world.trial.controller.metric(name).await.unwrap_or_default();

        let listed = world.listed().await?;
        let list_peak = world.trial.usage()?.peak_mib;
        world.until("a read of every instance", async || world.ec2.front.unread(&instances)).await?;
        let unsearched =
            async || (metric(&format!("{SEARCHES}_count")).await < 1.0).then(|| "none has ended".into());
        world.until("a search for moves", unsearched).await?;
        let search_peak = world.rest().await?;
        let relisted = world.relist().await?;
        world.rest().await?;
        let known = metric("cluster_state_node_count").await;
        ensure!(known == nodes, "the controller knows {known} of the {nodes} nodes");
        let own = figures([
            ("pods", pods),
            ("nodes", nodes),
            ("bytes of JSON a pod", pod_bytes),
            ("seconds to the first list", listed),
            ("seconds for the relist", relisted),
            ("searches", metric(&format!("{SEARCHES}_count")).await),
            ("seconds in searches", metric(&format!("{SEARCHES}_sum")).await),
            ("peak MiB after the first list", list_peak),
            ("peak MiB before the relist", search_peak),
        ]);
        Ok([own, world.costs()?].concat())
    })
    .await
}

/// Has a few nodes launched. Returns their copies, with pods, and the IDs of their instances.
async fn settle(trial: &Trial<'_>) -> Result<((Copies, Stores), Vec<String>)> {
    let all = async |version: &str, kind: &str| {
        read_all(trial, &resource(&json!({"apiVersion": version, "kind": kind}))).await
    };
    trial.within("the nodes' network", account::create_node_network(trial.gateway())).await?;
    let mut pool = workloads::pool(false, "0s");
    // Moves are still searched for, but none may start.
    pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "0"}]);
    let ready: Vec<_> =
        [node_class("default"), pool].into_iter().chain((0..SEED_NODES).map(seed_pod)).collect();
    trial.cluster.apply(&surroundings()).await?;
    trial.cluster.apply(&ready).await?;
    trial.cluster.until_ready(&ready).await?;
    let claims = async {
        loop {
            let claims = all("karpenter.sh/v1", "NodeClaim").await?;
            let mirrors = all("ec2.services.k8s.aws/v1alpha1", "Instance").await?;
            let ready = mirrors.iter().filter(|mirror| lack(mirror, None).is_none()).count();
            if claims.iter().all(is_settled) && ready == claims.len() {
                return Ok((claims, mirrors));
            }
            sleep(Duration::from_millis(500)).await;
        }
    };
    let (claims, mirrors) = trial.within("the claims and their Instances to settle", claims).await?;
    ensure!(claims.len() == SEED_NODES, "the seed has {} claims", claims.len());

    let mut nodes = all("v1", "Node").await?;
    nodes.retain(|node| claims.iter().any(|claim| claim["status"]["nodeName"] == node["metadata"]["name"]));
    nodes.iter_mut().for_each(fill_out_node);
    let instance = |node: &Value| text(&node["spec"]["providerID"]).rsplit('/').next().map(str::to_owned);
    let instances: Vec<_> =
        nodes.iter().map(instance).collect::<Option<_>>().context("a node has no instance")?;
    let own_words = claims.iter().chain(&nodes).chain(&mirrors).flat_map(|object| {
        let metadata = &object["metadata"];
        let words = [&metadata["name"], &metadata["uid"], &metadata["annotations"]["keelson.dev/launch-id"]];
        words.into_iter().filter_map(|word| Some(word.as_str()?.split('.').next()?.to_owned()))
    });
    let varying: BTreeSet<_> = own_words.chain(instances.clone()).collect();
    let copies = Copies::new(scaled(COPIES, trial.settings.scale), varying);

    let daemon_sets = all("apps/v1", "DaemonSet").await?;
    let stores = [
        ("pods", pods(&nodes, &daemon_sets, &copies, scaled(DEPLOYMENTS, trial.settings.scale))),
        ("nodes", Store::of(&nodes, &copies)),
        ("nodeclaims", Store::of(&claims, &copies)),
        ("instances", Store::of(&mirrors, &copies)),
    ];
    Ok(((copies, stores.map(|(plural, store)| (plural.to_owned(), store)).into()), instances))
}

/// It takes a node of 16 cores to itself, which the pods that stand in for it fill to about three quarters.
fn seed_pod(number: usize) -> Value {
    let mut pod = workloads::lone_pod();
    pod["metadata"]["name"] = format!("seed{number}").into();
    pod["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "14", "memory": "48Gi"});
    pod["spec"]["nodeSelector"] = json!({"topology.kubernetes.io/zone": ZONES[number % ZONES.len()], "karpenter.k8s.aws/instance-cpu": "16"});
    pod
}

/// The namespaces and the DaemonSets, which are few enough for the real API server.
fn surroundings() -> Vec<Value> {
    let namespace = |number| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team{number}")}});
    let daemon_set = |number| {
        let app = daemon(format!("agent{number}"), "");
        let container = json!({"name": "main", "image": "pause", "resources": {"requests": app.requests()}});
        workloads::owner("DaemonSet", &app.name, json!({"containers": [container]}))
    };
    (0..NAMESPACES).map(namespace).chain((0..DAEMON_SETS).map(daemon_set)).collect()
}

fn daemon(name: String, uid: &str) -> App {
    App {
        name,
        namespace: "default".into(),
        cpu_milli: 100,
        daemon_set: Some(uid.to_owned()),
        spreads: false,
    }
}

/// Its instance is named, and a search has judged its node.
fn is_settled(claim: &Value) -> bool {
    let mut conditions = claim["status"]["conditions"].as_array().into_iter().flatten();
    claim["metadata"]["annotations"]["karpenter.k8s.aws/tagged"] == "true"
        && conditions.any(|it| it["type"] == "Staying" && it["reason"] != "ConsolidateAfter")
}

/// Deals the Deployments' pods out to the copies of `nodes` in turn.
fn pods(nodes: &[Value], daemon_sets: &[Value], copies: &Copies, deployments: usize) -> Store {
    let daemons = daemon_sets
        .iter()
        .map(|it| daemon(text(&it["metadata"]["name"]).into(), text(&it["metadata"]["uid"])));
    let others = (0..deployments).map(|number| App {
        name: format!("service{number}"),
        namespace: format!("team{}", number % NAMESPACES),
        cpu_milli: 150 + 100 * (number % 8),
        daemon_set: None,
        spreads: number % 3 == 0,
    });
    let apps: Vec<_> =
        daemons.chain(others).enumerate().map(|(number, app)| Arc::new(app.pods(number))).collect();
    let (daemons, others) = apps.split_at(daemon_sets.len());
    let (mut store, mut others) = (Store::default(), others.iter().cycle());
    for node in nodes.iter().map(|node| copies.template(text(&node["metadata"]["name"]))) {
        for node in (0..copies.count).map(|number| Arc::<str>::from(node.copy(number))) {
            for app in daemons.iter().chain(&mut others).take(PODS_PER_NODE) {
                let (app, node, number) = (app.clone(), node.clone(), store.count());
                store.insert(app.key(number), Arc::new(move || app.json(number, &node)));
            }
        }
    }
    store
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_node_has_its_share_of_pods_and_one_of_each_daemon_set() {
        let named = |name| [json!({"metadata": {"name": name, "uid": "u"}})];
        let copies = Copies::new(3, ["ip".to_owned()].into());
        let mut on_node = BTreeMap::<_, (usize, usize)>::new();
        for pod in pods(&named("ip.internal"), &named("agent"), &copies, 7).page("", 100, |_| true).items {
            let pod: Value = serde_json::from_str(&pod()).unwrap();
            let (all, daemons) = on_node.entry(text(&pod["spec"]["nodeName"]).to_owned()).or_default();
            *all += 1;
            *daemons += usize::from(pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet");
        }
        assert_eq!(
            on_node,
            [0, 1, 2].map(|number| (format!("ip-{number}.internal"), (PODS_PER_NODE, 1))).into()
        );
    }
}
