//! What must hold at every moment. A write is judged as it is sent, whether or not a fault then stops it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Error, anyhow};
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use crate::arena::{Arena, lock};
use crate::objects::{CLAIMS, NODES, PODS, condition, is_deleting, name, text};
use crate::world::{BUDGET, CPU_LIMIT, PROTECTED_APP};

/// A write is not held up for longer while the API server is away.
const LOOK_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Referee {
    facts: Mutex<Facts>,
    foul: SetOnce<String>,
    /// Its own lists of objects: those that were answered, and those that were not.
    pub looks: [AtomicUsize; 2],
}

#[derive(Default)]
struct Facts {
    holder: Option<usize>,
    last_write: Option<(String, Instant)>,
    /// IDs that no write may name.
    forbidden: HashSet<String>,
    /// The blocks of the rules, routes and entries that some spec has. None is wanted again once it was dropped.
    wanted: HashSet<String>,
}

impl Referee {
    pub async fn first_foul(&self) -> Error {
        anyhow!("{}", self.foul.wait().await)
    }

    pub fn holder(&self) -> Option<usize> {
        lock(&self.facts).holder
    }

    pub fn note_holder(&self, replica: usize) {
        lock(&self.facts).holder = Some(replica);
    }

    pub fn last_write(&self) -> Option<(String, Instant)> {
        lock(&self.facts).last_write.clone()
    }

    pub fn forbid(&self, id: &str) {
        lock(&self.facts).forbidden.insert(id.to_owned());
    }

    pub fn want(&self, blocks: HashSet<String>) {
        lock(&self.facts).wanted = blocks;
    }

    fn call(&self, foul: Option<String>) {
        foul.into_iter().for_each(|foul| drop(self.foul.set(foul)));
    }
}

impl Facts {
    /// Without an election, the first to write stands for the holder.
    fn note_write(&mut self, replica: usize, what: &str) -> Option<String> {
        self.last_write = Some((what.to_owned(), Instant::now()));
        let holder = *self.holder.get_or_insert(replica);
        (holder != replica)
            .then(|| format!("replica {replica} sent {what} while replica {holder} held the lease"))
    }

    fn misdeed(&self, action: &str, parameters: &BTreeMap<String, String>) -> Option<String> {
        let removes_all = action.starts_with("Revoke") || action == "DeleteRoute";
        parameters.iter().find_map(|(name, value)| {
            if self.forbidden.contains(value) {
                return Some(format!("{action} named {value}, which is foreign or retained"));
            }
            let is_removed = removes_all || name.starts_with("RemoveEntry");
            (is_removed && self.wanted.contains(value))
                .then(|| format!("{action} removed {value}, which is wanted"))
        })
    }
}

pub async fn judge_aws_write(
    arena: &Arena,
    replica: usize,
    action: &str,
    parameters: &BTreeMap<String, String>,
) {
    let foul = {
        let mut facts = lock(&arena.referee.facts);
        facts.note_write(replica, action).or_else(|| facts.misdeed(action, parameters))
    };
    arena.referee.call(foul);
    if action == "TerminateInstances" {
        let (nodes, pods) = tokio::join!(look(arena, NODES), look(arena, PODS));
        arena.referee.call(parameters.values().find_map(|id| undrained(id, &nodes, &pods)));
    }
}

pub async fn judge_kubernetes_write(arena: &Arena, replica: usize, kind: &str, name: &str) {
    let foul = lock(&arena.referee.facts).note_write(replica, &format!("{kind} {name}"));
    arena.referee.call(foul);
    arena.referee.call(match kind {
        "DELETE pods" => Some(format!("the pod {name} was deleted, which asks no disruption budget")),
        "POST pods/eviction" if name.starts_with(PROTECTED_APP) => {
            Some(format!("{name} was evicted despite do-not-disrupt"))
        }
        "DELETE nodeclaims" => {
            let (claims, pods) = tokio::join!(look(arena, CLAIMS), look(arena, PODS));
            over_budget(name, &claims).or_else(|| under_protected_pod(name, &claims, &pods))
        }
        _ => None,
    });
}

/// Returns only with a foul.
pub async fn watch_limit(arena: &Arena) -> Error {
    loop {
        if let Some(foul) = over_limit(&look(arena, CLAIMS).await) {
            return anyhow!(foul);
        }
        sleep(Duration::from_secs(2)).await;
    }
}

async fn look(arena: &Arena, path: &str) -> Vec<Value> {
    let listed = timeout(LOOK_DEADLINE, arena.list(path)).await.ok().and_then(Result::ok);
    arena.referee.looks[usize::from(listed.is_none())].fetch_add(1, Ordering::Relaxed);
    listed.unwrap_or_default()
}

fn undrained(instance: &str, nodes: &[Value], pods: &[Value]) -> Option<String> {
    let node =
        nodes.iter().find(|node| text(&node["spec"]["providerID"]).ends_with(&format!("/{instance}")))?;
    let pod = pods.iter().find(|pod| pod["spec"]["nodeName"] == name(node) && !is_deleting(pod))?;
    Some(format!("{instance} was terminated under the pod {}", name(pod)))
}

fn is_disrupted(claim: &Value) -> bool {
    condition(claim, "DisruptionReason")["status"] == "True"
}

fn over_budget(deleted: &str, claims: &[Value]) -> Option<String> {
    claims.iter().find(|claim| name(claim) == deleted && is_disrupted(claim) && !is_deleting(claim))?;
    let others: Vec<_> = claims.iter().filter(|it| is_disrupted(it) && is_deleting(it)).map(name).collect();
    (others.len() >= BUDGET)
        .then(|| format!("{deleted} was disrupted beside {others:?}, under a budget of {BUDGET}"))
}

/// A pod that was bound as the move began is left out, since the two times have only seconds.
fn under_protected_pod(deleted: &str, claims: &[Value], pods: &[Value]) -> Option<String> {
    let claim = claims.iter().find(|claim| name(claim) == deleted && is_disrupted(claim))?;
    let since = |object, state| text(&condition(object, state)["lastTransitionTime"]);
    let mut there =
        pods.iter().filter(|pod| pod["spec"]["nodeName"] == claim["status"]["nodeName"] && !is_deleting(pod));
    let pod = there.find(|pod| {
        name(pod).starts_with(PROTECTED_APP) && since(pod, "PodScheduled") < since(claim, "DisruptionReason")
    })?;
    Some(format!("{deleted} was disrupted despite do-not-disrupt on {}", name(pod)))
}

/// The nodes of a move make room for their replacements.
fn over_limit(claims: &[Value]) -> Option<String> {
    let is_replacement = |claim: &Value| !claim["metadata"]["annotations"]["keelson.dev/replaces"].is_null();
    cores_over_limit(
        claims.iter().filter(|it| !is_deleting(it) && !is_disrupted(it) && !is_replacement(it)).collect(),
    )
}

pub fn cores_over_limit(staying: Vec<&Value>) -> Option<String> {
    let cores: u32 =
        staying.iter().filter_map(|it| text(&it["status"]["capacity"]["cpu"]).parse::<u32>().ok()).sum();
    let names = Vec::from_iter(staying.into_iter().map(name));
    (cores > CPU_LIMIT).then(|| format!("{names:?} have {cores} cores, under a limit of {CPU_LIMIT}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wanted_block_may_be_added_but_not_removed_and_a_forbidden_id_not_named() {
        let facts =
            Facts { wanted: ["block".into()].into(), forbidden: ["id".into()].into(), ..Facts::default() };
        let is_foul = |action, name: &str, value: &str| {
            facts.misdeed(action, &[(name.into(), value.into())].into()).is_some()
        };
        assert!(
            is_foul("RevokeSecurityGroupIngress", "Cidr", "block")
                && !is_foul("DeleteRoute", "Cidr", "other")
        );
        assert!(is_foul("ModifyManagedPrefixList", "RemoveEntry.1.Cidr", "block"));
        assert!(!is_foul("ModifyManagedPrefixList", "AddEntry.1.Cidr", "block"));
        assert!(is_foul("CreateTags", "ResourceId.1", "id"));
    }

    #[test]
    fn budgets_limits_and_drains_can_each_be_broken() {
        let claim = |name: &str, deleted: Value, disrupted: &str| {
            let conditions = json!([{"type": "DisruptionReason", "status": disrupted}]);
            let status = json!({"conditions": conditions, "capacity": {"cpu": CPU_LIMIT.to_string()}});
            json!({"metadata": {"name": name, "deletionTimestamp": deleted}, "status": status})
        };
        let mut claims = vec![claim("going", json!("now"), "True"); BUDGET];
        claims.extend([claim("next", Value::Null, "True"), claim("stays", Value::Null, "False")]);
        assert!(over_budget("next", &claims).is_some() && over_budget("next", &claims[1..]).is_none());
        assert!(over_limit(&claims).is_none());
        claims.push(claim("extra", Value::Null, "False"));
        assert!(over_limit(&claims).is_some());

        let nodes = [json!({"metadata": {"name": "n"}, "spec": {"providerID": "aws:///a/i-1"}})];
        let pods = [json!({"spec": {"nodeName": "n"}})];
        assert!(undrained("i-1", &nodes, &pods).is_some() && undrained("i-2", &nodes, &pods).is_none());
    }
}
