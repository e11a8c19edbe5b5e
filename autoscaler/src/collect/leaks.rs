//! Terminates instances of this cluster's autoscaler that have neither a claim nor a Node that has ever taken pods.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, label, taint};
use keelson_runtime::breaker::Deletion;
use keelson_runtime::util::lock;
use kube::ResourceExt;

use crate::aws::Instance;
use crate::cluster::{ClaimExt, NodeExt, list_afresh};
use crate::fault::Fault;
use crate::ownership::Owner;
use crate::shared::Shared;
use crate::time::{after, until};

/// A launch of ours is on its claim beforehand. This covers one of Karpenter's during a takeover.
const GRACE: Duration = Duration::from_secs(60);
const UNREGISTERED_GRACE: Duration = Duration::from_secs(15 * 60);

/// The instance IDs and launch ids that something in the cluster holds.
type Held = HashSet<String>;
/// Stands for every launch of Karpenter's, which have no id.
const UNRECORDED: &str = "";

/// When each leak was first seen, which stands for the time at which its deletion was asked for.
#[derive(Default)]
pub struct Found(Mutex<HashMap<String, Timestamp>>);

pub async fn collect(shared: &Shared, found: &Found) -> Result<(), Fault> {
    if !super::is_in_use(shared) {
        return Ok(());
    }
    let (leaked, foreign) = unheld(shared).await?;
    let mut outcome = foreign.map_or(Ok(()), Err);
    let admitted: Vec<_> = {
        let (mut found, now) = (lock(&found.0), Timestamp::now());
        let ended = found.extract_if(|id, _| leaked.iter().all(|instance| instance.id != *id));
        ended.for_each(|(id, _)| shared.context.breaker.withdraw(&id));
        let ask = |instance: &Instance| {
            let asked = *found.entry(instance.id.clone()).or_insert(now);
            shared.ask_breaker(Deletion { key: &instance.id, asked, was_held: false })
        };
        leaked.iter().map(ask).collect()
    };
    // All have asked before any goes, so that too many at once are all spared.
    admitted.into_iter().collect::<Result<(), _>>()?;
    for instance in leaked {
        match shared.cloud.terminate(&instance.id).await {
            Ok(_) => tracing::warn!(
                instance = instance.id,
                "terminated an instance that had no NodeClaim and no Node"
            ),
            Err(error) => outcome = Err(error.into()),
        }
    }
    outcome
}

pub async fn find(shared: &Shared) -> Result<Vec<Instance>, Fault> {
    Ok(unheld(shared).await?.0)
}

/// This cluster's own, and why the first of the others is left alone.
async fn unheld(shared: &Shared) -> Result<(Vec<Instance>, Option<Fault>), Fault> {
    let listed = shared.cloud.instances_of_cluster(&shared.context.cluster_name).await.map_err(Fault::from);
    let mut suspects = listed.inspect_err(|fault| shared.metrics.count_cloud_error("List", fault))?;
    let cached: Held = {
        let cluster = shared.cluster();
        let of_claims = cluster.claims.iter().filter_map(|claim| held_by_claim(claim));
        of_claims.chain(cluster.nodes.iter().filter_map(|node| held_by_node(node))).collect()
    };
    suspects.retain(|instance| is_leaked(instance, &cached, Timestamp::now()));
    let owner = Owner::of(shared);
    let foreign = suspects.iter().find_map(|instance| owner.refuse_foreign(instance).err());
    suspects.retain(|instance| owner.refuse_foreign(instance).is_ok());
    if suspects.is_empty() {
        return Ok((suspects, foreign));
    }
    // These lists are complete or fail, as they do on one object that cannot be read.
    let of_claims = list_afresh(shared, "", |claim: &NodeClaim| held_by_claim(claim)).await?;
    let of_nodes = list_afresh(shared, "", |node: &Node| held_by_node(node)).await?;
    let held: Held = of_claims.into_iter().chain(of_nodes).flatten().collect();
    suspects.retain(|instance| is_leaked(instance, &held, Timestamp::now()));
    Ok((suspects, foreign))
}

fn held_by_claim(claim: &NodeClaim) -> Option<String> {
    let unrecorded = (claim.is_made_by_karpenter() && claim.is_launching()).then_some(UNRECORDED);
    claim.instance_id().or(claim.annotation(annotation::LAUNCH_ID)).or(unrecorded).map(str::to_owned)
}

/// A leaked instance has its user data, and so joins. But no claim lifts the taint that keeps pods off it.
fn held_by_node(node: &Node) -> Option<String> {
    let is_old = node
        .creation_timestamp()
        .is_some_and(|created| until(after(created.0, UNREGISTERED_GRACE)).is_zero());
    let is_dead =
        is_old && node.has_taint(taint::UNREGISTERED) && !node.labels().contains_key(label::REGISTERED);
    node.instance_id().filter(|_| !is_dead).map(str::to_owned)
}

fn is_leaked(instance: &Instance, held: &Held, now: Timestamp) -> bool {
    let is_old = instance.launched.is_some_and(|at| after(at, GRACE) <= now);
    is_old
        && !held.contains(&instance.id)
        && !held.contains(instance.launch_id.as_deref().unwrap_or(UNRECORDED))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at};

    #[test]
    fn an_instance_is_held_by_its_claim_its_launch_its_node_or_its_youth() {
        let instance = Instance { launch_id: Some("launch".into()), ..fixture::instance() };
        let leaked =
            |held: Option<String>, second| is_leaked(&instance, &held.into_iter().collect(), at(second));
        let launch = json!({"metadata": {"annotations": {annotation::LAUNCH_ID: "launch"}}});
        assert!(leaked(None, 60) && !leaked(None, 59));
        assert!(!leaked(held_by_claim(&fixture::claim("a", &fixture::RUNNING, json!({}))), 60));
        assert!(!leaked(held_by_claim(&fixture::claim("b", &[], launch.clone())), 60));
        assert!(!leaked(held_by_node(&fixture::node("a", json!({"status": {"conditions": []}}))), 60));
        let hashed = json!({"metadata": {"annotations": {annotation::POOL_HASH_VERSION: "v3"}}});
        let waiting: Held = held_by_claim(&fixture::claim("c", &[], hashed)).into_iter().collect();
        assert!(is_leaked(&instance, &waiting, at(60)));
        assert!(!is_leaked(&Instance { launch_id: None, ..instance.clone() }, &waiting, at(60)));
        let joined = |created: Timestamp| {
            let taints = json!([{"key": taint::UNREGISTERED, "effect": "NoExecute"}]);
            let mut node = fixture::node(
                "a",
                json!({"metadata": {"creationTimestamp": created}, "spec": {"taints": taints}}),
            );
            node.labels_mut().remove(label::REGISTERED);
            held_by_node(&node)
        };
        assert!(leaked(joined(Timestamp::UNIX_EPOCH), 60) && !leaked(joined(Timestamp::now()), 60));
        assert!(
            leaked(held_by_claim(&fixture::claim("b", &fixture::RUNNING, launch)), 60),
            "a twin of the claim's own"
        );
    }
}
