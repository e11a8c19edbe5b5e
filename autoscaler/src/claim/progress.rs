//! What a launched claim needs next.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::condition::{Condition, Status};
use keelson_api::karpenter::names::{annotation, condition as types, finalizer, label, taint};
use keelson_api::karpenter::{NodeClaim, duration};
use keelson_planner::resources::quantity_of;
use keelson_planner::{Resources, Taint};
use kube::ResourceExt;

use crate::cluster::{ClaimExt, NodeExt, has_finalizer};
use crate::fault::Fault;
use crate::node_class::ResolvedClass;
use crate::time::after;
use crate::wording::listed;

pub const DEVICE_MISSING: &str = "ResourceNotRegistered";
/// From launch to registration, and again from there to initialization.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// Most nodes have joined well before this.
const USUAL_START: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, PartialEq)]
pub enum Step {
    Remove(Fault),
    /// The node will not become usable. It is removed unless pods have settled on it all the same.
    GiveUp(Fault),
    /// The Node of this name registered, and is not in the cache any more.
    NodeMissing(String),
    Wait(Condition, Timestamp),
    Register(Arc<Node>),
    Initialize(Arc<Node>),
    Run(Arc<Node>),
}

pub fn expiry(claim: &NodeClaim) -> Option<Timestamp> {
    let lifetime = duration::parse_or_never(claim.spec.expire_after.as_deref()?).ok()??;
    Some(after(claim.created(), lifetime))
}

/// Whether the claim's node is still expected to become usable.
pub fn is_starting(claim: &NodeClaim, now: Timestamp) -> bool {
    !claim.is(types::INITIALIZED)
        && claim.since(types::REGISTERED).is_none_or(|since| now < after(since, PATIENCE))
}

pub fn next_step(
    claim: &NodeClaim,
    class: Option<&ResolvedClass>,
    nodes: &[Arc<Node>],
    now: Timestamp,
) -> Step {
    if expiry(claim).is_some_and(|expiry| expiry <= now) {
        let why = Fault::new(
            "Expired",
            format!(
                "it is older than expireAfter, {}",
                claim.spec.expire_after.as_deref().unwrap_or_default()
            ),
        );
        // A lifetime too short for a node to start in would otherwise launch one after another.
        return if nodes.is_empty() && !claim.is(types::REGISTERED) {
            Step::GiveUp(why)
        } else {
            Step::Remove(why)
        };
    }
    let registered_name = claim.status.as_ref().and_then(|status| status.node_name.clone());
    let registered_name = registered_name.filter(|_| claim.is(types::REGISTERED));
    let registered = nodes.iter().find(|node| node.metadata.name == registered_name);
    let wait = |type_, previous, why: Fault| {
        let deadline = after(claim.since(previous).unwrap_or(now), PATIENCE);
        if now < deadline {
            return Step::Wait(why.condition(type_, Status::Unknown), deadline);
        }
        Step::GiveUp(Fault {
            message: format!("not {} after 15 minutes: {why}", type_.to_lowercase()),
            ..why
        })
    };
    let node = match (registered, registered_name, nodes) {
        (Some(node), ..) | (None, None, [node]) => node.clone(),
        (None, Some(name), _) => return Step::NodeMissing(name),
        (None, None, []) => {
            return wait(
                types::REGISTERED,
                types::LAUNCHED,
                Fault::new("NodeNotFound", not_joined(claim, class)),
            );
        }
        (None, None, _) => {
            let why = Fault::new("MultipleNodesFound", "several Nodes have the instance's provider ID");
            return wait(types::REGISTERED, types::LAUNCHED, why);
        }
    };
    if node.metadata.deletion_timestamp.is_some() {
        Step::Remove(Fault::new("NodeDeleted", format!("its Node {} was deleted", node.name_any())))
    } else if registered.is_none() {
        Step::Register(node)
    } else if claim.is(types::INITIALIZED) {
        Step::Run(node)
    } else {
        match still_starting(claim, &node) {
            Some(why) => wait(types::INITIALIZED, types::REGISTERED, why),
            None => Step::Initialize(node),
        }
    }
}

/// What keeps a node that is late from being usable.
pub fn why_late(claim: &NodeClaim, now: Timestamp) -> Option<&str> {
    claim.since(types::LAUNCHED).filter(|launched| after(*launched, USUAL_START) <= now)?;
    let step = [types::REGISTERED, types::INITIALIZED].into_iter().find(|step| !claim.is(step))?;
    claim.condition(step).map(|step| step.message.as_str()).filter(|message| !message.is_empty())
}

/// Nothing outside the instance can tell these apart, so they go from the likeliest down.
fn not_joined(claim: &NodeClaim, class: Option<&ResolvedClass>) -> String {
    let id = claim.instance_id().unwrap_or_default();
    let profile = claim.annotation(annotation::INSTANCE_PROFILE).unwrap_or("of its class");
    let role = class.and_then(|class| class.spec.role.as_ref());
    let role = role.map_or_else(
        || format!("the role in the instance profile {profile}"),
        |role| format!("the role {role}"),
    );
    let groups = class.map(|class| format!(" {}", listed(&class.security_group_ids))).unwrap_or_default();
    let image = claim.status.as_ref().and_then(|status| status.image_id.as_deref()).unwrap_or_default();
    let start = match class.is_some_and(|class| class.spec.user_data.is_some()) {
        true => format!("that spec.userData suits the image {image} and ends"),
        false => format!("that the image {image} is an EKS image of the class's family"),
    };
    format!(
        "the instance {id} has not joined the cluster. If that lasts, check that {role} has an EKS access entry for \
         nodes, that its subnet and its security groups{groups} let it reach the API server and ECR, and {start}. \
         `aws ec2 get-console-output --instance-id {id}` shows its start"
    )
}

/// Gives a new Node what its kubelet could not, and lifts the taint that kept all pods off.
pub fn register(node: &mut Node, claim: &NodeClaim) {
    // Its kubelet has the taints already, and one that was lifted since must not come back.
    if node.labels().get(label::DO_NOT_SYNC_TAINTS).is_none_or(|value| value != "true")
        && !node.labels().contains_key(label::REGISTERED)
    {
        claim
            .spec
            .taints
            .iter()
            .chain(&claim.spec.startup_taints)
            .for_each(|taint| node.add_taint(taint.into()));
    }
    node.remove_taint(taint::UNREGISTERED);
    node.labels_mut().extend(claim.labels().clone());
    node.labels_mut().insert(label::REGISTERED.to_owned(), "true".to_owned());
    let own = [
        annotation::LAUNCH_ID,
        annotation::LAUNCH_TIME,
        annotation::REPLACES,
        annotation::POOL_FIELDS,
        annotation::CLASS_FIELDS,
        "kubectl.kubernetes.io/last-applied-configuration",
    ];
    node.annotations_mut()
        .extend(claim.annotations().clone().into_iter().filter(|(key, _)| !own.contains(&key.as_str())));
    if !has_finalizer(node, finalizer::TERMINATION) {
        node.finalizers_mut().push(finalizer::TERMINATION.to_owned());
    }
}

/// Names a resource of which the node has a tenth less than its claim expected.
pub fn shortfall(claim: &NodeClaim, node: &Node) -> Option<String> {
    let expected = Resources::from_k8s(&claim.status.as_ref()?.capacity).ok()?;
    let found = keelson_planner::Node::from_k8s(node).capacity;
    let (name, amount) =
        expected.iter().find(|(name, amount)| (1..amount - amount / 10).contains(&found.get(name)))?;
    let [found, expected] = [found.get(name), amount].map(|amount| quantity_of(name, amount));
    Some(format!("the Node has {name} {found}, where {expected} was expected"))
}

fn still_starting(claim: &NodeClaim, node: &Node) -> Option<Fault> {
    let requests = claim.spec.resources.as_ref().and_then(|it| Resources::from_k8s(&it.requests).ok());
    why_unfit(claim, node, &requests.unwrap_or_default(), &keelson_planner::Node::from_k8s(node).allocatable)
}

/// What the node's start has yet to do for pods with these requests.
pub fn why_unfit(
    claim: &NodeClaim,
    node: &Node,
    requests: &Resources,
    allocatable: &Resources,
) -> Option<Fault> {
    if !node.is_ready() {
        return Some(Fault::new("NodeNotReady", "the Node is not Ready"));
    }
    for taint in node.taints() {
        let is_startup = |startup: &keelson_api::karpenter::Taint| {
            startup.key == taint.key && startup.effect.as_str() == taint.effect
        };
        let reason = if claim.spec.startup_taints.iter().any(is_startup) {
            "StartupTaintsExist"
        } else if Taint::from_k8s(taint).is_ephemeral() {
            "KnownEphemeralTaintsExist"
        } else {
            continue;
        };
        return Some(Fault::new(reason, format!("the Node still has the taint {}", Taint::from_k8s(taint))));
    }
    let (missing, _) = requests.iter().find(|(name, amount)| *amount > 0 && allocatable.get(name) == 0)?;
    Some(Fault::new(DEVICE_MISSING, format!("the Node reports no {missing}; is its device plugin running?")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{self, at};

    fn step(claim: &NodeClaim, node: Option<Value>, second: i64) -> String {
        let nodes: Vec<_> = node.into_iter().map(|fields| Arc::new(fixture::node("a", fields))).collect();
        match next_step(claim, None, &nodes, at(second)) {
            Step::Remove(why) => format!("remove {}", why.reason),
            Step::GiveUp(why) => format!("give up {}", why.reason),
            Step::Wait(condition, _) => format!("wait {}", condition.reason),
            other => format!("{other:?}").split('(').next().unwrap().to_owned(),
        }
    }

    #[test]
    fn a_node_has_fifteen_minutes_to_register() {
        let claim = fixture::claim("a", &[types::LAUNCHED], json!({}));
        assert_eq!(step(&claim, None, 899), "wait NodeNotFound");
        assert_eq!(step(&claim, None, 900), "give up NodeNotFound");
        assert_eq!(step(&claim, Some(json!({})), 5000), "Register");
    }

    #[test]
    fn a_second_node_with_the_same_provider_id_is_never_registered() {
        let own = fixture::node("a", json!({}));
        let mut forged = own.clone();
        forged.metadata.name = Some("forged".into());
        let nodes = [forged, own].map(Arc::new);
        let step =
            |conditions: &[&str]| next_step(&fixture::claim("a", conditions, json!({})), None, &nodes, at(1));
        assert!(matches!(step(&[types::LAUNCHED]), Step::Wait(why, _) if why.reason == "MultipleNodesFound"));
        assert_eq!(step(&fixture::RUNNING), Step::Run(nodes[1].clone()));
    }

    #[test]
    fn a_late_node_has_its_likely_causes_named() {
        let mut claim = fixture::claim("a", &[types::LAUNCHED], json!({}));
        let Step::Wait(condition, _) = next_step(&claim, Some(&fixture::resolved_class()), &[], at(1)) else {
            panic!()
        };
        claim.set_condition(condition);
        assert_eq!(why_late(&claim, at(299)), None);
        let why = why_late(&claim, at(300)).unwrap();
        assert!(
            ["i-a has not joined", "access entry", "groups sg-1"].iter().all(|it| why.contains(it)),
            "{why}"
        );
    }

    #[test]
    fn initialization_waits_for_readiness_startup_taints_and_requested_devices() {
        let taints = json!([{"key": "cni", "effect": "NoSchedule"}]);
        let spec =
            json!({"spec": {"startupTaints": taints, "resources": {"requests": {"nvidia.com/gpu": "1"}}}});
        let claim = fixture::claim("a", &[types::LAUNCHED, types::REGISTERED], spec);
        assert_eq!(step(&claim, Some(json!({"status": {"conditions": []}})), 1), "wait NodeNotReady");
        assert_eq!(step(&claim, Some(json!({"spec": {"taints": taints}})), 1), "wait StartupTaintsExist");
        assert_eq!(step(&claim, Some(json!({})), 1), "wait ResourceNotRegistered");
        assert_eq!(step(&claim, Some(json!({})), 900), "give up ResourceNotRegistered");
        assert_eq!(
            step(&claim, Some(json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}})), 1),
            "Initialize"
        );
    }

    #[test]
    fn a_node_much_smaller_than_expected_is_named() {
        let claim = fixture::claim(
            "a",
            &fixture::RUNNING,
            json!({"status": {"capacity": {"cpu": "10", "pods": "9"}}}),
        );
        let with =
            |cpu| shortfall(&claim, &fixture::node("a", json!({"status": {"capacity": {"cpu": cpu}}})));
        assert_eq!(
            (with("9"), with("8").unwrap().as_str()),
            (None, "the Node has cpu 8, where 10 was expected")
        );
    }

    #[test]
    fn a_running_claim_ends_with_its_node_or_its_lifetime() {
        let claim = fixture::claim("a", &fixture::RUNNING, json!({"spec": {"expireAfter": "1h"}}));
        assert_eq!(step(&claim, Some(json!({})), 3599), "Run");
        assert_eq!(step(&claim, Some(json!({})), 3600), "remove Expired");
        assert_eq!(
            step(&claim, Some(json!({"metadata": {"deletionTimestamp": at(5)}})), 9),
            "remove NodeDeleted"
        );
        assert_eq!(step(&claim, None, 9), "NodeMissing");
    }

    #[test]
    fn registration_does_not_bring_back_a_startup_taint_that_the_kubelet_gave_and_an_agent_lifted() {
        let claim = fixture::claim(
            "a",
            &[],
            json!({"spec": {"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]}}),
        );
        let taints_after = |labels| {
            let unregistered = json!([{"key": taint::UNREGISTERED, "effect": "NoExecute"}]);
            let mut node =
                fixture::node("a", json!({"metadata": {"labels": labels}, "spec": {"taints": unregistered}}));
            register(&mut node, &claim);
            node.taints().iter().map(|taint| taint.key.clone()).collect::<Vec<_>>()
        };
        assert!(taints_after(json!({label::DO_NOT_SYNC_TAINTS: "true"})).is_empty());
        assert_eq!(taints_after(json!({})), ["cni"]);
    }
}
